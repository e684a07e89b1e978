"""The live sessions of a deployment, each from the one copy that the runtime would load."""

import sqlite3
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import msgspec

from blobkit.adapters.home.layout import SESSION_FILES, HomeFolder
from blobkit.adapters.sessions.database import FAULTS, from_database, guarded, tables
from blobkit.adapters.sessions.forms import FORMS, SessionFile, SessionTables
from blobkit.adapters.sessions.forms.row import Stored
from blobkit.adapters.sessions.ledger import SESSION_DOMAINS, ledger, too_new
from blobkit.adapters.sessions.second_copy import SecondCopies
from blobkit.adapters.sessions.soundness import lost_authority
from blobkit.sessions.source import (
    IdRange,
    ReadFault,
    Reference,
    ReferenceKind,
    SecondCopy,
    SessionRecord,
    StoredSession,
    Unread,
)

type Job[Found] = Callable[[SessionRecord], Iterable[Found]]
_KNOWN_TABLES = {table.name for table in FORMS} | {"continuity_records", "runtime_states", "meerkat_schema"}


@dataclass
class _Record:
    stored: Stored
    copies: SecondCopies | None = None

    @property
    def session_id(self) -> str:
        return self.stored.session_id

    def load(self) -> StoredSession:
        return self.stored.load()

    def unreproduced(self) -> str | None:
        return self.stored.unreproduced()

    def references(self) -> Iterator[Reference | Unread]:
        try:
            yield from self.stored.references()
        except ValueError, RecursionError:
            self.load()  # It names the fault best, and in the words that `documents` uses.
            raise
        if self.copies and self.copies.are_kept_of(self.stored):
            order = self.stored.order()
            try:
                if (copy := self.copies.find(self.session_id)) and copy.order() > order:
                    yield from (
                        msgspec.structs.replace(each, kind=ReferenceKind.SECOND_COPY)
                        for each in _typed(copy.references())
                    )
            except FAULTS as error:
                yield self.copies.unread(error, self.session_id)

    def second_copy(self) -> SecondCopy | Unread | None:
        if not (self.copies and self.copies.are_kept_of(self.stored)):
            return None
        order = self.stored.order()
        try:
            if copy := self.copies.find(self.session_id):
                copy.load()
            return self.copies.standing(self.session_id, order, self.stored.revision)
        except FAULTS as error:
            return self.copies.unread(error, self.session_id)


def _typed(references: Iterable[Reference]) -> Iterator[Reference]:
    return (each for each in references if each.kind is not ReferenceKind.TOOL_ARGUMENT)


def each[Found](home: HomeFolder, job: Job[Found], ids: IdRange) -> Iterator[Found | Unread]:
    """Where a database is lost or fails, the copies behind it never stand in for it."""
    yield from guarded(_each(home, job, ids), home.path / SESSION_FILES)


def _each[Found](home: HomeFolder, job: Job[Found], ids: IdRange) -> Iterator[Found | Unread]:
    if lost := lost_authority(home):
        yield lost
        return
    seen: set[str] = set()
    for path in home.session_databases():
        with ExitStack() as stack:
            may_go_on = yield from in_database(path, job, ids, seen, SecondCopies(home, stack))
        if not may_go_on:
            return
    for path in home.session_documents():
        if path.stem not in seen and ids.start <= path.stem < ids.stop:
            yield from guarded(_run(job, _Record(SessionFile(path.stem, path))), path, path.stem)


def in_database[Found](
    path: Path, job: Job[Found], ids: IdRange, seen: set[str], copies: SecondCopies | None = None
) -> Generator[Found | Unread, None, bool]:
    """What a job gives for the sessions of one database, and whether other files may hold more."""
    is_only_copy = False

    def read(db: sqlite3.Connection) -> Iterator[Found | Unread]:
        nonlocal is_only_copy
        sessions = SessionTables(db, path)
        is_only_copy = sessions.is_pinned
        yield from _unknown_schema(db, path)
        for row in sessions.rows(seen, ids):
            yield from guarded(_run(job, _Record(row, copies)), path, row.session_id)

    is_read = yield from from_database(path, read)
    return is_read and not is_only_copy


def _run[Found](job: Job[Found], record: _Record) -> Iterator[Found]:
    yield from job(record)


def _unknown_schema(db: sqlite3.Connection, path: Path) -> Iterator[Unread]:
    """What is familiar in such a file is still read, but there may be more."""
    details = too_new(ledger(db) or {}, SESSION_DOMAINS)
    if (present := tables(db)) and not present & _KNOWN_TABLES:
        details.append("it has none of the tables in which blobkit knows sessions to be kept")
    return (Unread(str(path), detail, fault=ReadFault.UNKNOWN_SCHEMA) for detail in details)
