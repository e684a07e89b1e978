"""The forms in which a session is stored, and how each gives its document and its references."""

import hashlib
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from blobkit.adapters.sessions.database import BodyDigestDiffers, has_column, marked, tables
from blobkit.adapters.sessions.homes import is_pinned, read_file
from blobkit.adapters.sessions.strands import CONTINUITY_ROWS, ROWS, live_rows, spans
from blobkit.sessions.members import member_of
from blobkit.sessions.source import Form, Reference, ReferenceKind, StoredSession
from blobkit.sessions.walker import Walker, live_bytes
from blobkit.transcript.document import Document, compact, parse_document

RUNTIME_PREFIX = "rt:session:"
_CELLS = (
    "SELECT metadata_key, CAST(metadata_json AS BLOB) FROM session_head_metadata_current"
    " JOIN session_head_metadata_cells USING (session_id, metadata_key, exact_value_digest)"
    " WHERE session_id = ? AND {} ORDER BY metadata_key"
)
_NAME = "its document"


class Table(NamedTuple):
    """A table with one row for each session. `column` has its head if it has message `rows`, else its document."""

    name: str
    key: str
    column: str
    rows: str | None = None


WHOLE_BLOB = Table("runtime_whole_blob_authority", "runtime_id", "blob_sha256")
TABLES = (
    Table("runtime_session_authority", "runtime_id", "boundary_head_json", ROWS),
    WHOLE_BLOB,
    Table("session_heads", "session_id", "head_json", ROWS),
    Table("runtime_session_snapshots", "runtime_id", "session_snapshot"),
    Table("sessions", "session_id", "session_json"),
    Table("continuity_session_heads", "session_id", "head_json", CONTINUITY_ROWS),
    Table("session_snapshots", "session_id", "data"),
)
"""In order of authority: the first that has a session holds the live one."""


class _Head(msgspec.Struct):
    strand: str
    message_count: Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]
    head_revision: str
    version: int
    id: str
    created_at: msgspec.Raw
    updated_at: msgspec.Raw
    usage: msgspec.Raw = msgspec.Raw()
    model_routing_control: msgspec.Raw = msgspec.Raw()
    metadata: dict[str, msgspec.Raw] = {}
    metadata_identity: object = None


_head = msgspec.json.Decoder(_Head).decode


@dataclass(frozen=True)
class Row:
    """A session in an open database. Its methods raise one of FAULTS."""

    session_id: str
    path: Path
    db: sqlite3.Connection
    table: Table
    key: str

    def load(self) -> StoredSession:
        if self.table is WHOLE_BLOB:
            digest, body = self._body()
            if digest != body_digest(body):
                raise BodyDigestDiffers(f"its body does not hash to {digest}, which the store's authority names")
            return _whole(self, body, Form.WHOLE_BLOB)
        if not self.table.rows:
            return _whole(self, self._value(), Form.SNAPSHOT)
        head = _head(self._value())
        rows = live_rows(self.db, self.session_id, head.strand, head.message_count, self.table.rows)
        envelope = {"version": head.version, "id": head.id, "messages": list(map(msgspec.Raw, rows))}
        envelope |= {"created_at": head.created_at, "updated_at": head.updated_at, "metadata": self._metadata(head)}
        envelope |= {key: raw for key in ("usage", "model_routing_control") if (raw := getattr(head, key))}
        document = parse_document(compact(envelope), _NAME)
        if len(document["messages"]) != len(rows):
            raise ValueError("one of its rows is not one message")
        stored = self._size(self.table.rows, "message_json") + self._size("session_rewrites", "graph_edge_json")
        return _session(self, document, Form.HEAD_CANONICAL, head.head_revision, sum(map(len, rows)), stored)

    def references(self) -> Iterator[Reference]:
        walker = Walker(str(self.path), self.session_id)
        if not self.table.rows:
            yield from walker.document(self._body()[1] if self.table is WHOLE_BLOB else self._value())
            return
        head = _head(self._value())
        query = (
            f"SELECT strand, seq, CAST(message_json AS BLOB) FROM {self.table.rows}"
            f" WHERE session_id = ? AND {marked('message_json')} ORDER BY strand, seq"
        )
        live = spans(self.db, self.session_id, head.strand, head.message_count)
        for strand, seq, data in self.db.execute(query, (self.session_id,)):
            at = [s.at + seq - s.start for s in live if s.strand == strand and s.start <= seq < s.stop]
            for index in at:
                yield from walker.message(data, index)
            if not at:
                is_uncommitted = strand == head.strand and seq >= head.message_count
                kind = ReferenceKind.OTHER if is_uncommitted else ReferenceKind.HISTORY
                yield from walker.value(data, kind, f"{self.table.rows}[{strand}, {seq}]")
        for key, value in self._metadata(head, marked("metadata_json")).items():
            yield from walker.metadata(key, bytes(value))

    def _metadata(self, head: _Head, condition: str = "1") -> dict[str, msgspec.Raw]:
        if head.metadata_identity is None or self.table.rows != ROWS:
            return head.metadata
        return {key: msgspec.Raw(cell) for key, cell in self.db.execute(_CELLS.format(condition), (self.session_id,))}

    def _size(self, table: str, column: str) -> int:
        query = f"SELECT total(length({column})) FROM {table} WHERE session_id = ?"
        return (
            int(self.db.execute(query, (self.session_id,)).fetchone()[0]) if has_column(self.db, table, column) else 0
        )

    def _value(self) -> bytes:
        query = f"SELECT CAST({self.table.column} AS BLOB) FROM {self.table.name} WHERE {self.table.key} = ?"
        return bytes(self.db.execute(query, (self.key,)).fetchone()[0] or b"")

    def _body(self) -> tuple[str, bytes]:
        digest = self._value().decode()
        query = "SELECT CAST(session_snapshot AS BLOB) FROM runtime_whole_blob_bodies WHERE blob_sha256 = ?"
        if not (found := self.db.execute(query, (digest,)).fetchone()):
            raise BodyDigestDiffers(f"the body {digest}, which the store's authority names, is not stored")
        return digest, found[0] or b""


@dataclass(frozen=True)
class File:
    """A session file of the JSONL backend, which holds one JSON document."""

    session_id: str
    path: Path

    def load(self) -> StoredSession:
        return _whole(self, read_file(self.path), Form.SNAPSHOT)

    def references(self) -> Iterator[Reference]:
        yield from Walker(str(self.path), self.session_id).document(read_file(self.path))


def body_digest(body: bytes) -> str:
    """What a WholeBlob body is kept under."""
    return "row-sha256:" + hashlib.sha256(body).hexdigest()


def live_tables(db: sqlite3.Connection) -> set[str]:
    """All but the WholeBlob authority where an upgrade has frozen it."""
    return tables(db) - ({WHOLE_BLOB.name} if is_pinned(db) else set())


def sessions_in(db: sqlite3.Connection, path: Path, seen: set[str]) -> Iterator[Row]:
    """A database's live sessions that are not in `seen`, to which they are added."""
    present = live_tables(db)
    for table in TABLES:
        if table.name in present:
            # A bare id is an old alias of a runtime id, and sorts after it here.
            query = f"SELECT {table.key} FROM {table.name} ORDER BY {table.key} NOT GLOB 'rt:*', {table.key}"
            for (key,) in db.execute(query):
                if (session_id := str(key).removeprefix(RUNTIME_PREFIX)) not in seen:
                    seen.add(session_id)
                    yield Row(session_id, path, db, table, key)


def _whole(source: Row | File, data: bytes, form: Form) -> StoredSession:
    return _session(source, parse_document(data, _NAME), form, None, live_bytes(data), len(data))


def _session(source: Row | File, document: Document, form: Form, revision: str | None, *sizes: int) -> StoredSession:
    if document.get("id") != source.session_id:
        raise ValueError(f"its document is that of session {document.get('id')}")
    return StoredSession(source.session_id, str(source.path), document, member_of(document), form, revision, *sizes)
