"""The copies of blobs that are inline in a database, each with its table and row."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from blobkit.adapters.sessions.database import (
    FAULTS,
    from_database,
    has_column,
    in_memory,
    primary_key,
    quoted,
    tables,
    unread,
)
from blobkit.adapters.sessions.forms.row import RUNTIME_PREFIX
from blobkit.adapters.sessions.holders import JSON_COLUMNS
from blobkit.copies import Candidate, Origin, Place, embedded, may_hold_copy
from blobkit.sessions.source import Unread
from blobkit.transcript.document import parse

# Only these are ever read. The same files have tables of login state, keys and grants.
_COLUMNS = (
    *JSON_COLUMNS,
    ("session_strand_messages", "message_json"),
    ("session_head_metadata_cells", "metadata_json"),
    ("session_heads", "head_json"),
    ("runtime_session_authority", "boundary_head_json"),
    ("runtime_whole_blob_bodies", "session_snapshot"),
    ("runtime_session_snapshots", "session_snapshot"),
    ("runtime_compaction_projection_outbox", "intent_json"),
    ("sessions", "session_json"),
    ("session_snapshots", "data"),
    ("continuity_strand_messages", "message_json"),
    ("continuity_session_heads", "head_json"),
    ("mob_specs", "spec_json"),
    ("mob_identity_intents", "record_json"),
    ("mob_runtime_placed_spawns", "record_json"),
    ("mob_external_deliveries", "record_json"),
    ("detached_job_predicate_deliveries", "receipt_json"),
    ("workgraph_events", "event_json"),
)

_Found = Iterator[Candidate | Unread]


def in_database(path: Path, *, is_live: bool) -> _Found:
    """Every row counts, whether or not the runtime would load it."""
    return from_database(path, partial(_in_tables, Place(str(path))), is_live=is_live)


def in_database_bytes(data: bytes, place: Place) -> _Found:
    """The same of a database that is in an archive."""
    try:
        with closing(in_memory(data)) as db:
            yield from _in_tables(place, db)
    except FAULTS as error:
        yield _fault(place, error)


def _in_tables(file: Place, db: sqlite3.Connection) -> _Found:
    present = tables(db)
    for table, column in _COLUMNS:
        if table in present:
            try:
                yield from _in_column(file, db, table, column)
            except FAULTS as error:
                yield _fault(file, error, table)


def _in_column(file: Place, db: sqlite3.Connection, table: str, column: str) -> _Found:
    if not has_column(db, table, column):
        return
    key = primary_key(db, table)
    owner = next((name for name in ("session_id", "runtime_id") if has_column(db, table, name)), "NULL")
    selected = f"CAST({column} AS BLOB), CAST({owner} AS TEXT), {', '.join(map(quoted, key))}"
    query = f"SELECT {selected} FROM {table} WHERE {column} NOT NULL"
    for data, session, *values in db.execute(query):
        if may_hold_copy(data):
            row, session_id = tuple(zip(key, values, strict=True)), session and session.removeprefix(RUNTIME_PREFIX)
            place = replace(file, table=table, column=column, row=row, session_id=session_id)
            try:
                yield from embedded(parse(data), Origin.INLINE, place)
            except (ValueError, RecursionError) as error:
                yield _fault(place, error)


def _fault(place: Place, error: BaseException, table: str = "") -> Unread:
    return replace(unread(Path(place.path), error, place.session_id, table), location=str(place))
