"""References outside the sessions' own documents: rewrites, inputs, jobs, console frames, artifacts and event logs."""

import os
import sqlite3
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from blobkit.adapters.disk import is_file, read_file
from blobkit.adapters.home.layout import HomeFolder, read_object
from blobkit.adapters.sessions.database import from_database, guarded, has_column, marked, tables, unread
from blobkit.adapters.sessions.forms.row import RUNTIME_PREFIX
from blobkit.sessions.source import Reference, ReferenceKind as Kind, Unread
from blobkit.sessions.walker import Walker, may_refer


class _Holder(NamedTuple):
    """A JSON column, the column that names its session, and the one that names its row."""

    table: str
    column: str
    kind: Kind
    session: str = "NULL"
    key: str = "rowid"


# Only these are ever read. The same files have tables of login state, keys and grants.
_HOLDERS = (
    _Holder("session_rewrites", "graph_edge_json", Kind.HISTORY, "session_id", "rewrite_idx"),
    _Holder("session_transcript_retirements", "base_json", Kind.HISTORY, "session_id", "retired_count"),
    _Holder("session_component_events", "event_json", Kind.METADATA, "session_id", "seq"),
    _Holder("runtime_input_states", "state_json", Kind.QUEUED_INPUT, "runtime_id", "input_id"),
    _Holder("runtime_delivery_inbox", "submission_json", Kind.QUEUED_INPUT, "runtime_id", "delivery_id"),
    _Holder("runtime_recovery_boundaries", "boundary_json", Kind.OTHER, "runtime_id", "candidate_id"),
    _Holder("runtime_ops_lifecycle", "state_json", Kind.OTHER, "runtime_id", "runtime_id"),
    _Holder("console_frames", "payload_json", Kind.CONSOLE_FRAME, "session_id", "cursor_seq"),
    _Holder("detached_jobs", "job_json", Kind.JOB, key="job_id"),
    _Holder("mob_events", "event_json", Kind.EVENT_LOG),
    _Holder("mob_runs", "run_json", Kind.OTHER, key="run_id"),
    _Holder("mob_run_remote_turn_intents", "intent_json", Kind.OTHER, key="run_id"),
    _Holder("mob_temporary_councils", "record_json", Kind.OTHER, key="council_id"),
    _Holder("schedule_schedules", "schedule_json", Kind.OTHER, key="schedule_id"),
    _Holder("schedule_occurrences", "occurrence_json", Kind.OTHER, key="occurrence_id"),
    _Holder("workgraph_items", "item_json", Kind.OTHER, key="item_id"),
)
_UNFINISHED_RUNS = _Holder(
    "runtime_whole_blob_provisional_tails", "session_snapshot", Kind.OTHER, "session_id", "session_id"
)
JSON_COLUMNS = tuple((holder.table, holder.column) for holder in _HOLDERS)
_CANDIDATES = f"{_UNFINISHED_RUNS.table} JOIN runtime_whole_blob_bodies ON blob_sha256 = candidate_blob_sha256"


def references(home: HomeFolder) -> Iterator[Reference | Unread]:
    try:
        for path in home.databases():
            yield from from_database(path, partial(_in_database, path))
        for path in home.artifact_records():
            yield from guarded(_in_artifact(path), path)
        for path in home.event_logs():
            yield from guarded(_in_event_log(path), path, path.stem)
    except OSError as error:
        yield unread(Path(error.filename or home.path), error)


def _in_database(path: Path, db: sqlite3.Connection) -> Iterator[Reference | Unread]:
    present = tables(db)
    for holder in _HOLDERS:
        if holder.table in present and has_column(db, holder.table, holder.column):
            yield from _in_table(db, path, holder, holder.table)
    if _UNFINISHED_RUNS.table in present:
        yield from _in_table(db, path, _UNFINISHED_RUNS, _CANDIDATES)


def _in_table(db: sqlite3.Connection, path: Path, holder: _Holder, source: str) -> Iterator[Reference | Unread]:
    query = (
        f"SELECT CAST({holder.session} AS TEXT), {holder.key}, CAST({holder.column} AS BLOB)"
        f" FROM {source} WHERE {marked(holder.column)}"
    )
    for owner, key, data in db.execute(query):
        session_id, place = owner and owner.removeprefix(RUNTIME_PREFIX), f"{holder.table}[{key}]"
        yield from guarded(Walker(str(path), session_id).value(data, holder.kind, place), path, session_id, place)


def _in_artifact(path: Path) -> Iterator[Reference]:
    if may_refer(data := read_file(path)):
        owner = read_object(path).get("owner")
        session_id = owner.get("session_id") if isinstance(owner, dict) else None
        walker = Walker(str(path), session_id if isinstance(session_id, str) else None)
        yield from walker.value(data, Kind.ARTIFACT, f"artifacts[{path.stem}]")


def _in_event_log(path: Path) -> Iterator[Reference | Unread]:
    """A last line without its newline is still being written."""
    if os.path.lexists(path) and not is_file(path):
        raise OSError("it is not a regular file")
    walker = Walker(str(path), path.stem)
    with path.open("rb") as log:
        for number, line in enumerate(log, 1):
            if not line.endswith(b"\n"):
                return
            if may_refer(line):
                place = f"events[line {number}]"
                yield from guarded(walker.value(line, Kind.EVENT_LOG, place), path, path.stem, place)
