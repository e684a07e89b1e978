"""The doctor's checks of one database: its ledger, its frozen copies and the JSONL index."""

import shlex
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from blobkit.adapters.sessions.database import FAULTS, reading, tables, unread
from blobkit.adapters.sessions.homes import REALM_DATABASES, entries, is_pinned
from blobkit.adapters.sessions.ledger import DOMAINS, ledger, too_new
from blobkit.deployment import Deployment, DeploymentKind
from blobkit.operations.doctor.report import Database, Finding, Severity, not_read
from blobkit.sessions.source import Fault, Unread

_RECLAIMABLE = 1 << 20
_FROZEN = "frozen-blob-archive-reclaimable"


def check_database(path: Path, deployment: Deployment, found: list[Finding]) -> Database:
    """The database's entry in the inventory. Its findings are added to `found`."""
    if not path.is_file():
        found.append(Finding(Severity.ERROR, "storage-path-wrong-type", f"{path} is not a regular file", str(path)))
        return Database(str(path), [])
    try:
        with reading(path) as db:
            versions = ledger(db)
            if versions is None and tables(db):
                found.append(_no_ledger(path, deployment))
            found += [*_domains(path, versions or {}), *_frozen(db, path), *_index(db, path)]
    except FAULTS as error:
        found.append(not_read(unread(path, error)))
        return Database(str(path), [])
    expected = REALM_DATABASES.get(path.name, ()) if deployment.kind is DeploymentKind.REALM else ()
    absent = [(domain, None) for domain in expected if domain not in (versions or {})]
    return Database(str(path), [*(versions or {}).items(), *absent])


def _no_ledger(path: Path, deployment: Deployment) -> Finding:
    folder = Path(deployment.location)
    message, fix = f"{path.name} has no schema ledger", ["meta_gateway", "storage-migrate", "--state-dir", str(folder)]
    if deployment.kind is DeploymentKind.REALM:
        message += ": it is from before meerkat 0.8.10, and today's meerkat opens it only after a bridge"
        fix = ["rkat", "--state-root", str(folder.parent), "--realm", deployment.realm or folder.name]
        fix += ["storage", "migrate", "--apply", "--bridge-pre-0-8-10"]
    return Finding(Severity.WARNING, "no-schema-ledger", message, str(path), fix=shlex.join(fix))


def _domains(path: Path, versions: dict[str, int]) -> Iterator[Finding]:
    for detail in too_new(versions, DOMAINS):
        yield not_read(Unread(str(path), detail, fault=Fault.UNKNOWN_SCHEMA))
    for domain, version in versions.items():
        if domain.replace("mobkit-", "meta-", 1) not in DOMAINS:
            message = f"{path.name} has the ledger domain {domain} (version {version}), which blobkit does not know"
            yield Finding(Severity.WARNING, "unknown-ledger-domain", message, str(path))


def _frozen(db: sqlite3.Connection, path: Path) -> Iterator[Finding]:
    present = tables(db)
    if {"sessions", "session_heads"} <= present:
        shadowed = "sessions WHERE session_id IN (SELECT session_id FROM session_heads)"
        if size := db.execute(f"SELECT sum(length(session_json)) FROM {shadowed}").fetchone()[0]:
            message = f"{size:,} bytes of whole documents are never read again, as their sessions now have heads"
            yield Finding(Severity.WARNING if size >= _RECLAIMABLE else Severity.INFO, _FROZEN, message, str(path))
    if "runtime_whole_blob_bodies" in present and is_pinned(db):
        (size,) = db.execute("SELECT sum(length(session_snapshot)) FROM runtime_whole_blob_bodies").fetchone()
        if size:
            message = f"{size:,} bytes of WholeBlob bodies were frozen by an upgrade, and are never read again"
            yield Finding(Severity.INFO, _FROZEN, message, str(path))


def _index(db: sqlite3.Connection, path: Path) -> Iterator[Finding]:
    if "session_index" in tables(db):
        indexed = {session_id for (session_id,) in db.execute("SELECT session_id FROM session_index")}
        if (files := {file.stem for file in entries(path.parent, ".jsonl")}) != indexed:
            message = (
                f"session files not in the index: {len(files - indexed)}; rows without one: {len(indexed - files)}"
            )
            yield Finding(Severity.WARNING, "jsonl-session-index-diverged", message, str(path))
