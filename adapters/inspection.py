"""The facts about a deployment's own files that `doctor` judges."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from blobkit.adapters.disk import is_file, names_in, read_file
from blobkit.adapters.home.generations import generation
from blobkit.adapters.home.keys import find_keys, key_folders
from blobkit.adapters.home.layout import (
    EVENTS,
    FENCE,
    PRESENCE,
    REALM_DATABASES,
    REALM_MANIFEST,
    UPGRADE_JOURNAL,
    HomeFolder,
    RealmFolder,
    entries,
    home_if_readable,
    read_leniently,
)
from blobkit.adapters.home.leases import leases
from blobkit.adapters.sessions.database import FAULTS, reading, tables, unread
from blobkit.adapters.sessions.ledger import DOMAINS, is_pinned, ledger, too_new
from blobkit.adapters.targets import folder_of
from blobkit.artifacts import ArtifactKind, looks_set_aside
from blobkit.deployment import Deployment
from blobkit.errors import Refused
from blobkit.home import DatabaseFacts, Generation, Halt, HomeFacts, Mark, MarkKind, RealmManifest
from blobkit.sessions.source import ReadFault, Unread


class _Manifest(msgspec.Struct):
    realm_id: str
    backend: str
    manifest_format: int = 1
    provider: str | None = None


def inspect_deployment(deployment: Deployment, keys: Sequence[Path] = ()) -> HomeFacts:
    """It takes no lock, not even to probe one, which could turn a runtime away. `keys` replace the usual folders."""
    facts = HomeFacts()
    if (home := folder_of(deployment)) is None:
        parent = Path(deployment.location).parent
        facts.around = str(parent) if parent.is_absolute() and home_if_readable(parent) else None
        return facts
    for read in (_read_manifest, _read_generation, _read_databases, _read_halts, _read_leases, _read_marks):
        try:
            read(home, facts)
        except OSError as error:
            facts.unlisted.append(unread(Path(error.filename or home.path), error))
    if not (facts.generation is Generation.MOBKIT and _was_shut_down(home)):
        facts.find_keys = partial(find_keys, keys or key_folders(home.path))
    return facts


def _was_shut_down(home: HomeFolder) -> bool:
    """MobKit gives its members new keys after a clean shutdown. Meta never does."""
    with suppress(*FAULTS), reading(home.path / "event_log.sqlite3") as db:
        last = "SELECT json_extract(CAST(event_json AS TEXT), '$.event.kind.type') FROM mob_events ORDER BY cursor DESC"
        return db.execute(f"{last} LIMIT 1").fetchall() == [("mob_stopped",)]
    return False


def _read_manifest(home: HomeFolder, facts: HomeFacts) -> None:
    path = home.path / REALM_MANIFEST
    if isinstance(home, RealmFolder) and _is_usable(path, facts):
        try:
            found = msgspec.json.decode(read_file(path), type=_Manifest)
        except FileNotFoundError as error:
            facts.manifest_fault = Unread(str(path), error.strerror or "", fault=ReadFault.UNDECODABLE)
        except FAULTS as error:
            facts.manifest_fault = unread(path, error)
        else:
            facts.manifest = RealmManifest(str(path), found.backend, found.manifest_format, found.provider)


def _is_usable(path: Path, facts: HomeFacts) -> bool:
    """False for a folder, a pipe or a link that leads nowhere."""
    with suppress(PermissionError):
        if os.path.lexists(path) and not (os.path.exists(path) and is_file(path)):
            facts.wrong_types.append(str(path))
            return False
    return True


def _read_generation(home: HomeFolder, facts: HomeFacts) -> None:
    with suppress(Refused, OSError):  # The check of that database says why.
        facts.generation = generation(home)
    if facts.generation is Generation.UPGRADING:
        is_native = os.path.lexists(home.path / UPGRADE_JOURNAL)
        facts.unfinished_upgrade = "storage-migrate-native" if is_native else "storage-adopt-predecessor"


def _read_databases(home: HomeFolder, facts: HomeFacts) -> None:
    for path in home.databases():
        facts.databases.append(found := DatabaseFacts(str(path)))
        if not _is_usable(path, facts):
            continue
        try:
            with reading(path) as db:
                _read_database(db, path, found)
        except FAULTS as error:
            facts.unread.append(unread(path, error))
            continue
        versions = found.versions or {}
        facts.unread += (Unread(str(path), each, fault=ReadFault.UNKNOWN_SCHEMA) for each in too_new(versions, DOMAINS))
        found.unknown_domains = [each for each in versions if each.replace("mobkit-", "meta-", 1) not in DOMAINS]
        if isinstance(home, RealmFolder):
            expected = REALM_DATABASES.get(path.relative_to(home.path).as_posix(), ())
            found.absent_domains = [domain for domain in expected if domain not in versions]


def _read_database(db: sqlite3.Connection, path: Path, found: DatabaseFacts) -> None:
    def total(query: str) -> int:
        return int(db.execute(query).fetchone()[0] or 0)

    present = tables(db)
    found.versions, found.has_tables = ledger(db), bool(present)
    if {"sessions", "session_heads"} <= present:
        shadowed = "sessions WHERE session_id IN (SELECT session_id FROM session_heads)"
        found.shadowed_bytes = total(f"SELECT sum(length(session_json)) FROM {shadowed}")
    if "runtime_whole_blob_bodies" in present and is_pinned(db):
        found.frozen_bytes = total("SELECT sum(length(session_snapshot)) FROM runtime_whole_blob_bodies")
    if "session_index" in present:
        indexed = {session_id for (session_id,) in db.execute("SELECT session_id FROM session_index")}
        files = {file.stem for file in entries(path.parent, ".jsonl")}
        found.unindexed_files, found.fileless_rows = len(files - indexed), len(indexed - files)


def _read_halts(home: HomeFolder, facts: HomeFacts) -> None:
    for realm in home.realms():
        for path in entries(realm / EVENTS / ".projection-halts", ".json"):
            reason = read_leniently(path).get("reason", "its marker gives no reason")
            facts.halts.append(Halt(str(path), path.stem, str(reason)))


def _read_leases(home: HomeFolder, facts: HomeFacts) -> None:
    facts.leases += (lease for realm in home.realms() for lease in leases(realm))


def _read_marks(home: HomeFolder, facts: HomeFacts) -> None:
    for realm in home.realms():
        facts.marks += _aged(MarkKind.MANIFEST_LOCK, realm / ".realm_manifest.lock")
        for kind in (MarkKind.HOSTING_LOCKS, MarkKind.DELIVERY_LOCKS):
            if files := entries(realm / kind):
                facts.marks.append(Mark(kind, str(realm / kind), len(files)))
    for path in (path for folder in home.database_folders() for path in entries(folder)):
        if path.name.endswith((FENCE, PRESENCE)):
            facts.marks.append(Mark(MarkKind.FENCE, str(path)))
        elif path.name.endswith(".incarnation-custody"):
            facts.marks.append(Mark(MarkKind.MOB_CUSTODY, str(path)))
        elif set_aside := looks_set_aside(path.name):
            facts.marks.append(
                Mark(MarkKind.BACKUP if set_aside is ArtifactKind.BACKUP else MarkKind.QUARANTINE, str(path))
            )


def root_marks(root: Path) -> Iterator[Mark]:
    for name in names_in(root):
        if name.startswith(".realm-first-start."):
            yield from _aged(MarkKind.FIRST_START, root / name)


def _aged(kind: MarkKind, path: Path) -> Iterator[Mark]:
    with suppress(FileNotFoundError):
        yield Mark(kind, str(path), int(time.time() - path.lstat().st_mtime))
