"""Which files of a deployment hold what."""

import os
import re
import sqlite3
from enum import StrEnum
from pathlib import Path
from typing import Any

import msgspec

from blobkit.adapters.home.layout import REALM_MANIFEST, SMALL_REALMS, UPGRADE_JOURNAL
from blobkit.adapters.sessions.database import has_rows, reading
from blobkit.adapters.sessions.ledger import RETIRED, ledger
from blobkit.deployment import DeploymentKind

META_RUNTIME = "runtime.sqlite"
_CONTINUITY = ("continuity.sqlite3", "continuity.db", "identity_continuity.sqlite")
_META_SESSIONS = ("sessions.sqlite3", "sessions.db", "sessions.sqlite")
_SUFFIXES = (".sqlite3", ".sqlite", ".db")
REALM_DATABASES = {
    "sessions.sqlite3": ("session-store", "schedule-store", "runtime-store"),
    "runtime.sqlite3": ("runtime-store",),
    "workgraph.sqlite3": ("workgraph",),
    "jobs.sqlite3": ("jobs",),
    "memory.sqlite3": ("memory",),
    "tasks.db": ("tools-tasks",),
    "session_index.sqlite3": ("jsonl-index",),
}
"""The name of each database of a realm, and the ledger domains expected in it."""
_NAMES = {*REALM_DATABASES, META_RUNTIME, *_CONTINUITY, *_META_SESSIONS}
_META_NAMES = re.compile(
    r"((meta|mobkit)_(console|metadata)|event_log|council|schedule|extension_state|mob_announcements)\.sqlite3?"
)


class Generation(StrEnum):
    """The layout of a Meta state directory."""

    MOBKIT = "mobkit"
    """MobKit 0.8: WholeBlob sessions, and a second copy."""
    EARLY_META = "meta-0.9.3"
    """Meta 0.9.0 to 0.9.3: the same under Meta's names."""
    NATIVE = "meta-native"
    """Meta 0.9.4 and later: head-canonical sessions, and no second copy."""
    UPGRADING = "upgrading"
    """An upgrade was begun and not finished."""


def session_databases(folder: Path, kind: DeploymentKind) -> list[Path]:
    """The databases that may hold sessions. The first has the authority, and the others at most a second copy."""
    names = [META_RUNTIME, *_CONTINUITY, *_META_SESSIONS]
    if kind is DeploymentKind.REALM:
        names = ["sessions.sqlite3", "runtime.sqlite3"]
        if _lenient(folder / REALM_MANIFEST).get("backend") == "jsonl":
            names.reverse()
    return [folder / name for name in names if os.path.lexists(folder / name)]


def is_pinned(db: sqlite3.Connection) -> bool:
    """Whether the file is head-canonical for good. Any WholeBlob rows in it are then frozen copies."""
    return has_rows(db, "runtime_head_canonical_profile_pin")


def realms(folder: Path, kind: DeploymentKind) -> list[Path]:
    """The folder, and the small realm inside a state directory."""
    inner = [folder / name for name in SMALL_REALMS] if kind is DeploymentKind.META else []
    return [folder, *filter(Path.is_dir, inner)]


def entries(folder: Path, *suffixes: str) -> list[Path]:
    """What a folder holds, if it exists, less hidden files. Unlike a glob, it raises if it cannot be listed."""
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [folder / name for name in names if name.endswith(suffixes or "") and not name.startswith(".")]


def databases(folder: Path, kind: DeploymentKind) -> list[Path]:
    """Every live database of meerkat's and Meta's. Backups, and whatever else lies there, are never opened."""
    places = [realm / below for realm in realms(folder, kind) for below in ("", "memory", "mobs", "sessions_jsonl")]
    return [path for place in places for path in entries(place, *_SUFFIXES) if _is_known(path)]


def _is_known(path: Path) -> bool:
    if path.parent.name == "mobs" and path.suffix == ".db":
        return path.name != "Thumbs.db" and not is_set_aside(path.name)
    return path.name in _NAMES or bool(_META_NAMES.fullmatch(path.name))


def is_set_aside(name: str) -> bool:
    return ".pre-" in name or ".corrupt-" in name


def generation(folder: Path) -> Generation:
    """A state directory's layout, as Meta tells it. Raises one of FAULTS if a session database cannot be read."""
    adoption = folder / "meta-adoption.json"
    if (folder / UPGRADE_JOURNAL).exists() or (adoption.exists() and _lenient(adoption).get("status") != "complete"):
        return Generation.UPGRADING
    if any(path.name.startswith("mobkit_") for path in entries(folder, *_SUFFIXES)):
        return Generation.MOBKIT
    found = Generation.NATIVE
    for path in session_databases(folder, DeploymentKind.META):
        with reading(path) as db:
            if any(domain.startswith("mobkit-") for domain in ledger(db) or ()):
                return Generation.MOBKIT
            if _awaits_migration(path.name, db):
                found = Generation.EARLY_META
    return found


def _awaits_migration(name: str, db: sqlite3.Connection) -> bool:
    if name in _CONTINUITY:
        return has_rows(db, "session_snapshots") or has_rows(db, "continuity_session_heads")
    if name in _META_SESSIONS:
        return RETIRED not in (ledger(db) or {}).values()
    return (
        (has_rows(db, "runtime_whole_blob_authority") and not is_pinned(db))
        or has_rows(db, "runtime_head_canonical_activation_queue")
        or has_rows(db, "runtime_head_canonical_activations", "state = 'in_progress'")
    )


def read_object(path: Path) -> dict[str, Any]:
    """A small JSON file that holds an object. Raises OSError or ValueError."""
    return msgspec.json.decode(read_file(path), type=dict[str, Any])


def read_file(path: Path) -> bytes:
    """A regular file's JSON text, less any BOM. Raises OSError for a pipe, rather than wait for it."""
    if path.exists() and not path.is_file():
        raise OSError(f"{path} is not a regular file")
    return path.read_bytes().removeprefix(b"\xef\xbb\xbf")


def _lenient(path: Path) -> dict[str, Any]:
    try:
        return read_object(path)
    except (OSError, ValueError, RecursionError):
        return {}
