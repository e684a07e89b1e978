"""The one description of a deployment's files: what makes a folder a realm or a state directory, and what is where."""

import os
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from blobkit.adapters.disk import is_file, is_folder, names_in, read_file
from blobkit.artifacts import looks_set_aside
from blobkit.deployment import DeploymentKind
from blobkit.home import DefaultRoot
from blobkit.ids import SCHEME
from blobkit.sessions.source import Loss

BLOBS, BACKUPS, SESSION_FILES = "blobs", "blobkit-backups", "sessions_jsonl"
TOMBSTONES = {Loss.ERASED: "blobkit-erased", Loss.LOST: "blobkit-lost"}
CONVERSIONS = "blobkit-converted"
GARBAGE = "blobkit-garbage"
"""Each folder in it is a blob store of what one run has set aside."""
REALM_MANIFEST = "realm_manifest.json"
UPGRADE_JOURNAL, FIRST_BOOT = "storage-migrate-native.journal.json", "storage-migrate-native.first-boot.json"
ADOPTION = "meta-adoption.json"
PROJECT_REALMS = Path(".rkat", "realms")
EVENTS = Path(".rkat", "events")
SMALL_REALMS = ("meta", "mobkit")
"""The names of the realm inside a Meta state directory."""

FENCE, PRESENCE, CUSTODY = ".mfence", ".mpresence", ".execution-custody"
SQLITE_SIBLINGS = ("-wal", "-shm", "-journal")

META_RUNTIME = "runtime.sqlite"
CONTINUITY = ("continuity.sqlite3", "continuity.db", "identity_continuity.sqlite")
META_SESSIONS = ("sessions.sqlite3", "sessions.db", "sessions.sqlite")
REALM_DATABASES = {
    "jobs.sqlite3": ("jobs",),
    "memory/memory.sqlite3": ("memory",),
    "runtime.sqlite3": ("runtime-store",),
    "sessions.sqlite3": ("session-store", "schedule-store", "runtime-store"),
    f"{SESSION_FILES}/session_index.sqlite3": ("jsonl-index",),
    "tasks.db": ("tools-tasks",),
    "workgraph.sqlite3": ("workgraph",),
}
"""Each database of a realm, in the order of meerkat's fences, and the ledger domains expected in it."""

SESSION_DATABASES = (META_RUNTIME, "runtime.sqlite3", *CONTINUITY, *META_SESSIONS)
_DATABASE_NAMES = {*map(os.path.basename, REALM_DATABASES), *SESSION_DATABASES}
_META_DATABASE = re.compile(
    r"((meta|mobkit)_(console|metadata)|event_log|council|schedule|extension_state|mob_announcements)\.sqlite3?"
)
META_MEMORY = ("agent-memory", "agent-memory-sqlite")
_META_SIGN = re.compile(
    r"runtime\.sqlite(\.mfence|\.execution-custody)?|meta-runtime\.lock|meta-adoption\.json"
    r"|(meta|mobkit)_(console|metadata)\.sqlite3?|continuity\.sqlite3|identity_continuity\.sqlite"
)
_REALM_SIGN = re.compile(r"realm_manifest\.json|realm\.mfence|(sessions|runtime)\.sqlite3\.execution-custody")
_OLD_META_FILES = {"continuity.db", "sessions.db", "sessions.sqlite"}
_REALM_SESSIONS = {"sessions.sqlite3", "runtime.sqlite3", SESSION_FILES}


@dataclass(frozen=True)
class HomeFolder(ABC):
    """A method that lists something raises OSError where it cannot."""

    path: Path
    kind: ClassVar[DeploymentKind]
    blob_layout: ClassVar[str]
    inner_folders: ClassVar[tuple[str, ...]] = ("memory", "mobs", SESSION_FILES)
    """The folders of a realm that hold databases, beside the realm's own."""

    @property
    @abstractmethod
    def blob_fence(self) -> Path:
        """The file whose fence a write to `blobs/` honours."""

    @abstractmethod
    def session_files(self) -> list[Path]:
        """The databases that may hold sessions, there or not. The first has the authority."""

    @abstractmethod
    def fenced(self) -> list[Path]:
        """What maintenance fences, in the runtime's own order."""

    def realms(self) -> list[Path]:
        """The folder, and the small realm inside a state directory."""
        return [self.path]

    def realm_id(self) -> str | None:
        return None

    @property
    def blobs(self) -> Path:
        return self.path / BLOBS

    @property
    def default_root(self) -> DefaultRoot | None:
        return default_root(self.path.parent)

    def session_databases(self) -> list[Path]:
        """Those of `session_files` that are there."""
        return [path for path in self.session_files() if os.path.lexists(path)]

    def database_folders(self) -> list[Path]:
        return [realm / below for realm in self.realms() for below in ("", *self.inner_folders)]

    def databases(self) -> list[Path]:
        """Every live database of meerkat's and Meta's. Backups, and whatever else lies there, are never opened."""
        return [path for folder in self.database_folders() for path in entries(folder) if is_database(path)]

    def session_documents(self) -> list[Path]:
        """The session files of the JSONL backend."""
        return [path for path in entries(self.path / SESSION_FILES, ".jsonl") if not looks_set_aside(path.name)]

    def event_logs(self) -> list[Path]:
        return [path for realm in self.realms() for path in entries(realm / EVENTS, ".jsonl")]

    def event_logs_of(self, session_id: str) -> list[Path]:
        return list(filter(is_file, (realm / EVENTS / f"{session_id}.jsonl" for realm in self.realms())))

    def artifact_records(self) -> list[Path]:
        return [path for realm in self.realms() for path in entries(realm / "artifacts", ".json")]

    def lifetime_locks(self) -> list[Path]:
        """The locks that a runtime holds from its start to its end, there or not."""
        custody = map(custody_lock, self.session_databases())
        return [*custody, self.path / "meta-runtime.lock", self.path / "mobs" / "child-mobs.lock"]


class RealmFolder(HomeFolder):
    kind = DeploymentKind.REALM
    blob_layout = "meerkat"

    @property
    def blob_fence(self) -> Path:
        return self.path / "realm"

    def session_files(self) -> list[Path]:
        names = ["sessions.sqlite3", "runtime.sqlite3"]
        if read_leniently(self.path / REALM_MANIFEST).get("backend") == "jsonl":
            names.reverse()
        return [self.path / name for name in names]

    def fenced(self) -> list[Path]:
        mobs = entries(self.path / "mobs", ".db")
        return [self.blob_fence, *(self.path / name for name in REALM_DATABASES), *mobs]

    def realm_id(self) -> str:
        """A manifest that cannot be read is the doctor's finding, so here the folder's name serves."""
        return str(read_leniently(self.path / REALM_MANIFEST).get("realm_id", self.path.name))


class MetaFolder(HomeFolder):
    kind = DeploymentKind.META
    blob_layout = "meta"

    @property
    def blob_fence(self) -> Path:
        """Meta has no fence for its blobs, but its maintenance holds that of every database."""
        return self.path / META_RUNTIME

    def session_files(self) -> list[Path]:
        return [self.path / name for name in (META_RUNTIME, *CONTINUITY, *META_SESSIONS)]

    def fenced(self) -> list[Path]:
        return sorted(self.databases())

    def realms(self) -> list[Path]:
        return [self.path, *filter(is_folder, (self.path / name for name in SMALL_REALMS))]

    def database_folders(self) -> list[Path]:
        return [*super().database_folders(), *(self.path / name for name in META_MEMORY)]


def home_at(folder: Path) -> HomeFolder | None:
    """The state directory or realm that a folder is. Meta comes first, as it holds a small realm.

    A lock file is enough, since a deployment may have lost all else. Other programs have a `sessions.db` too, so such
    a name counts only beside `blobs/`.
    """
    names = set(names_in(folder))
    if any(map(_META_SIGN.fullmatch, names)):
        return MetaFolder(folder)
    if any(map(_REALM_SIGN.fullmatch, names)):
        return RealmFolder(folder)
    if BLOBS in names and names & (_OLD_META_FILES | _REALM_SESSIONS):
        is_meta = names & _OLD_META_FILES or os.path.isdir(folder / BLOBS / "objects")
        return MetaFolder(folder) if is_meta else RealmFolder(folder)
    return None


def home_if_readable(folder: Path) -> HomeFolder | None:
    """The folder around a target may be closed to a user who can read the target."""
    try:
        return home_at(folder)
    except OSError:
        return None


def default_root(folder: Path) -> DefaultRoot | None:
    if folder.name != PROJECT_REALMS.name:
        return None
    return {".rkat": DefaultRoot.PROJECT, "meerkat": DefaultRoot.USER}.get(folder.parent.name)


def is_database(path: Path) -> bool:
    """Whether a file in one of a deployment's `database_folders` has the name of a live database."""
    if path.parent.name in ("mobs", *META_MEMORY):
        suffixes = (".db",) if path.parent.name == "mobs" else (".sqlite3", ".sqlite")
        return path.suffix in suffixes and path.name != "Thumbs.db" and not looks_set_aside(path.name)
    return path.name in _DATABASE_NAMES or bool(_META_DATABASE.fullmatch(path.name))


def custody_lock(database: Path) -> Path:
    return Path(f"{os.path.realpath(database)}{CUSTODY}")


def entries(folder: Path, *suffixes: str) -> list[Path]:
    """What a folder holds, if it exists, less hidden files. Unlike a glob, it raises if it cannot be listed."""
    return [folder / name for name in names_in(folder) if name.endswith(suffixes or "") and not name.startswith(".")]


def read_object(path: Path) -> dict[str, Any]:
    """A small JSON file that holds an object. Raises OSError or ValueError."""
    return msgspec.json.decode(read_file(path), type=dict[str, Any])


def read_leniently(path: Path) -> dict[str, Any]:
    try:
        return read_object(path)
    except OSError, ValueError, RecursionError:
        return {}


def is_runtime_name(path: Path, home: Path) -> bool:
    """Whether the runtime would take a new file below its folder for one of its own."""
    first, *below = path.relative_to(home).parts
    if below:
        own = (BACKUPS, CONVERSIONS, GARBAGE, *TOMBSTONES.values())
        return first in (BLOBS, ".rkat", "artifacts", "leases", *HomeFolder.inner_folders, *SMALL_REALMS, *own)
    is_a_databases = re.search(r"\.(sqlite3?|db)\b", first) is not None
    return is_a_databases or first in (BLOBS, REALM_MANIFEST, UPGRADE_JOURNAL, FIRST_BOOT, ADOPTION)


def erased_ids(home: Path) -> set[str]:
    """By the files' names alone, so that a damaged tombstone still keeps its image out."""
    return {SCHEME + path.stem for path in entries(home / TOMBSTONES[Loss.ERASED], ".json")}
