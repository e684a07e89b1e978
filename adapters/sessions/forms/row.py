"""What the forms of a stored session share. Reading raises one of FAULTS, and the caller holds the transaction."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import msgspec

from blobkit.adapters.sessions.database import has_column, row_of, update
from blobkit.adapters.sessions.ledger import ledger
from blobkit.sessions.members import member_of
from blobkit.sessions.revision import revision
from blobkit.sessions.source import Closed, Reference, SessionForm, StoredSession
from blobkit.sessions.walker import Outline, Walker, outline
from blobkit.sessions.writer import Blocked, Cure, Resolve, unfinished
from blobkit.transcript.document import Document, parse, parse_document

RUNTIME_PREFIX = "rt:session:"
DOCUMENT = "its document"


class Order(NamedTuple):
    """A gateway orders two copies of a session by this, and wants equal ones to have one revision."""

    rewrites: int
    messages: int


@dataclass
class Stored(ABC):
    """One copy of a session. Unless a form says otherwise, it is one whole document."""

    session_id: str
    path: Path
    form: ClassVar[SessionForm] = SessionForm.SNAPSHOT

    @abstractmethod
    def text(self) -> bytes:
        """Its document, or its head."""

    @cached_property
    def _outline(self) -> Outline:
        return outline(self._text)

    @cached_property
    def _text(self) -> bytes:
        return self.text()

    def load(self) -> StoredSession:
        return self._session(parse_document(self._text, DOCUMENT), None, self._outline.live_bytes, len(self._text))

    def references(self) -> Iterator[Reference]:
        return Walker(str(self.path), self.session_id).document(self._outline)

    def unreproduced(self) -> str | None:
        return None

    def order(self) -> Order:
        return Order(self._outline.rewrites, len(self._outline.messages))

    def revision(self) -> str:
        return revision(self.load().document["messages"])

    def closed(self) -> Closed | None:
        return None

    def _session(self, document: Document, head_revision: str | None, live: int, stored: int) -> StoredSession:
        if document.get("id") != self.session_id:
            raise ValueError(f"its document is that of session {document.get('id')}")
        where = self.session_id, str(self.path)
        return StoredSession(
            *where, document, member_of(document), self.form, head_revision, live, stored, self.closed()
        )


class Table(NamedTuple):
    """A table with one row for each session, whose `column` has the document or the head."""

    name: str
    key: str
    column: str


@dataclass
class Row(Stored):
    """A session in an open database."""

    db: sqlite3.Connection
    table: Table
    key: str

    def first(self, query: str, *values: object) -> Any:
        return self.db.execute(query, values).fetchone()

    def text(self) -> bytes:
        query = f"SELECT CAST({self.table.column} AS BLOB) FROM {self.table.name} WHERE {self.table.key} = ?"
        return bytes((self.first(query, self.key) or [None])[0] or b"")

    def closed(self) -> Closed | None:
        if not has_column(self.db, "meerkat_schema", "domain"):
            return Closed.NEEDS_BRIDGE
        state = self._runtime_value("runtime_states", "runtime_state_json", "runtime_state")
        terminal = self._runtime_value("runtime_session_catalog", "entry_json", "lifecycle_terminal")
        return Closed.RETIRED if state in ("retired", "destroyed") or terminal == "archived" else None

    def _runtime_value(self, table: str, column: str, key: str) -> object:
        query = f"SELECT CAST({column} AS BLOB) FROM {table} WHERE runtime_id = ?"
        if not has_column(self.db, table, column) or not (row := self.first(query, RUNTIME_PREFIX + self.session_id)):
            return None
        value = parse(row[0] or b"")
        return value.get(key) if isinstance(value, dict) else value


class Change(msgspec.Struct, frozen=True):
    """A proven cure. `write` leaves the state `after`. `parent` is a WholeBlob document, with any wedge healed."""

    cure: Cure
    after: str
    write: Callable[[], None]
    parent: Document | None = None


class AuthorityRow(Row):
    """A session that a runtime store has the authority for. Only these are ever written."""

    token_column: ClassVar[str]
    unfinished_runs: ClassVar[str]
    schemas: ClassVar[dict[str, int]]

    @abstractmethod
    def plan(self, resolve: Resolve) -> Change | None:
        """Prove the cure without writing. None if the session needs none."""

    @abstractmethod
    def restore(self, backup: Self) -> None:
        """Put back the rows that a cure replaced, and remove those that it added."""

    def authority(self) -> tuple[int, str]:
        query = f"SELECT store_revision, {self.token_column} FROM {self.table.name} WHERE runtime_id = ?"
        store_revision, token = self.first(query, self.key)
        return store_revision, token

    @property
    def state(self) -> str:
        """It changes with every commit."""
        return "{}:{}".format(*self.authority())

    def require_known_schema(self) -> None:
        versions = ledger(self.db) or {}
        for domain, known in self.schemas.items():
            if (version := versions.get(domain, 0)) != known:
                remedy = "update blobkit" if version > known else "let meerkat 0.9 open it once, and migrate again"
                raise Blocked(f"its {domain} schema is at version {version}, and blobkit writes {known}", remedy)

    def has_unfinished_run(self) -> bool:
        query = f"SELECT 1 FROM {self.unfinished_runs} WHERE runtime_id = ?"
        return has_column(self.db, self.unfinished_runs, "runtime_id") and bool(self.first(query, self.key))

    def require_at_rest(self) -> None:
        if self.has_unfinished_run():
            raise unfinished("an unfinished run")
        outbox = "SELECT 1 FROM runtime_compaction_projection_outbox WHERE runtime_id = ? AND state = 'pending'"
        if self.first(outbox, self.key):
            raise unfinished("a compaction that is not yet finalised")

    def advance(self, store_revision: int, **columns: object) -> None:
        update(self.db, self.table.name, "runtime_id", self.key, columns | {"store_revision": store_revision})

    def take_row(self, backup: Self, table: str, key: str, value: str) -> None:
        columns = row_of(backup.db, table, key, value)
        del columns[key]  # Triggers watch the key.
        update(self.db, table, key, value, columns)
