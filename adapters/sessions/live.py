"""The live sessions of a deployment, each from the one copy that the runtime would load."""

import sqlite3
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

from blobkit.adapters.sessions.database import from_database, guarded, tables
from blobkit.adapters.sessions.forms import TABLES, File, Row, sessions_in
from blobkit.adapters.sessions.homes import entries, is_pinned, is_set_aside, session_databases
from blobkit.adapters.sessions.ledger import SESSION_DOMAINS, ledger, too_new
from blobkit.deployment import DeploymentKind
from blobkit.errors import BadInput, ReadFailed
from blobkit.sessions.source import Fault, Reference, StoredSession, Unread
from blobkit.transcript.document import Document

_Item = TypeVar("_Item")
_KNOWN_TABLES = {table.name for table in TABLES} | {"continuity_records", "runtime_states", "meerkat_schema"}
_CANDIDATES_SHOWN = 10


def references(folder: Path, kind: DeploymentKind) -> Iterator[Reference | Unread]:
    def find(stored: Row | File) -> Iterator[Reference]:
        try:
            yield from stored.references()
        except (ValueError, RecursionError):
            stored.load()  # It names the fault best, and in the words that `documents` uses.
            raise

    return _each(folder, kind, find)


def documents(folder: Path, kind: DeploymentKind) -> Iterator[StoredSession | Unread]:
    def load(stored: Row | File) -> Iterator[StoredSession]:
        yield stored.load()

    return _each(folder, kind, load)


def document(folder: Path, kind: DeploymentKind, session_id: str) -> Document:
    prefix = session_id.strip().lower()
    matches: list[str] = []

    def first_match(stored: Row | File) -> Iterator[StoredSession]:
        if prefix and stored.session_id.startswith(prefix):
            matches.append(stored.session_id)
            if len(matches) == 1:
                yield stored.load()

    found = list(_each(folder, kind, first_match))
    if len(matches) > 1:
        shown = ", ".join(matches[:_CANDIDATES_SHOWN]) + ", ..." * (len(matches) > _CANDIDATES_SHOWN)
        raise BadInput(f"{len(matches)} sessions start with {prefix}: {shown}")
    faults = [each for each in found if isinstance(each, Unread)]
    for each in found:
        if isinstance(each, StoredSession) and not any(
            fault.location == each.location and fault.fault is Fault.UNREADABLE for fault in faults
        ):
            return each.document
    if faults:
        subject = f"session {faults[-1].session_id} in " if faults[-1].session_id else ""
        raise ReadFailed(f"{subject}{faults[-1].location}: {faults[-1].detail}")
    raise BadInput(f"there is no session {session_id} in {folder}")


def _each(
    folder: Path, kind: DeploymentKind, read: Callable[[Row | File], Iterator[_Item]]
) -> Iterator[_Item | Unread]:
    """What `read` gives for each session. Where a database fails, the copies behind it never stand in for it."""
    seen, is_only_copy = set[str](), False

    def in_database(path: Path, db: sqlite3.Connection) -> Iterator[_Item | Unread]:
        nonlocal is_only_copy
        is_only_copy = is_pinned(db)
        yield from _unknown_schema(db, path)
        for row in sessions_in(db, path, seen):
            yield from guarded(read(row), path, row.session_id)

    def in_files(path: Path) -> Iterator[_Item | Unread]:
        for file in entries(path, ".jsonl"):
            if file.stem not in seen and not is_set_aside(file.name):
                yield from guarded(read(File(file.stem, file)), file, file.stem)

    for path in session_databases(folder, kind):
        is_read = yield from from_database(path, partial(in_database, path))
        if is_only_copy or not is_read:
            return
    yield from guarded(in_files(folder / "sessions_jsonl"), folder / "sessions_jsonl")


def _unknown_schema(db: sqlite3.Connection, path: Path) -> Iterator[Unread]:
    """What is familiar in such a file is still read, but there may be more."""
    details = too_new(ledger(db) or {}, SESSION_DOMAINS)
    if (present := tables(db)) and not present & _KNOWN_TABLES:
        details.append("it has none of the tables in which blobkit knows sessions to be kept")
    return (Unread(str(path), detail, fault=Fault.UNKNOWN_SCHEMA) for detail in details)
