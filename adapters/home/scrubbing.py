"""Changing records in place, so that no file of a stopped deployment keeps their old bytes."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from blobkit.adapters.disk import is_file, replacing, status_of, sync_folder, walk
from blobkit.adapters.formats.file_contents import HEAD, is_database_file
from blobkit.adapters.home.contents import beside
from blobkit.adapters.home.layout import BACKUPS, BLOBS, GARBAGE, HomeFolder
from blobkit.adapters.sessions.database import quoted, refusing_faults, writing
from blobkit.artifacts import looks_set_aside
from blobkit.contents import IN_A_COPY, overlapping
from blobkit.copies import Place
from blobkit.errors import Refused
from blobkit.hashing.payload import read_chunks

Change = Callable[[bytes], bytes]

_RECORDS = {
    ("console_frames", "payload_json"),
    ("runtime_input_states", "state_json"),
    ("runtime_delivery_inbox", "submission_json"),
    ("schedule_schedules", "schedule_json"),
    ("schedule_occurrences", "occurrence_json"),
    ("mob_events", "event_json"),
    ("mob_runs", "run_json"),
    ("workgraph_items", "item_json"),
    ("workgraph_events", "event_json"),
}
"""The cells that no stored digest covers."""
_BOUND = (b'"parent_revision"', b"ontinuation")
"""A record that has one of these is a rewrite's receipt or a continuation, which a digest covers after all."""
_LOGS = (".rkat/events/*.jsonl", ".rkat/sessions/*/events.jsonl", "trajectories/*.jsonl", "trajectories/*/*.jsonl")


def why_fixed(home: HomeFolder, place: Place) -> str | None:
    path = Path(place.path)
    if _is_leftover(home, path) and not place.members:
        return None
    if (
        place.members
        or not path.is_relative_to(home.path)
        or any(map(looks_set_aside, path.relative_to(home.path).parts))
    ):
        return IN_A_COPY
    if os.stat(path).st_nlink > 1 or not path.resolve().is_relative_to(home.path.resolve()):
        return "the file has another name, which another deployment may use: replace it by a plain copy"
    if place.table and path in _own_databases(home):
        is_free = (place.table, place.column) in _RECORDS
        return None if is_free else "a session's history or another digest may cover that record, so it cannot change"
    return None if any(map(path.match, _LOGS)) else "blobkit does not know that file: edit or delete it yourself"


def _is_leftover(home: HomeFolder, path: Path) -> bool:
    """A file in a store that is no blob: an unfinished write, or a copy that was set aside."""
    is_in_store = path.is_relative_to(home.path / BLOBS) or path.is_relative_to(home.path / GARBAGE)
    is_ours = path.is_relative_to(home.path) and path.name.startswith(".") and path.suffix == ".tmp"
    return is_in_store or is_ours


def _own_databases(home: HomeFolder) -> list[Path]:
    """The live ones, and blobkit's backups of them."""
    backups = (Path(entry.path) for entry in walk(home.path / BACKUPS))
    return [*home.databases(), *(path for path in backups if path.suffix == ".backup" and _is_database(path))]


def _is_database(path: Path) -> bool:
    if not is_file(path):
        return False
    with open(path, "rb") as file:
        return is_database_file(path.name, file.read(HEAD))


def compaction_size(home: HomeFolder) -> int:
    """VACUUM writes a database twice more: as a temporary file, and into its WAL."""
    return 2 * max((path.stat().st_size for path in _own_databases(home)), default=0)


def scrub(home: HomeFolder, places: Sequence[Place], change: Change) -> None:
    def unless_bound(record: bytes) -> bytes:
        return record if any(mark in record for mark in _BOUND) else change(record)

    by_file: defaultdict[Path, list[Place]] = defaultdict(list)
    for place in places:
        by_file[Path(place.path)].append(place)
    for path in _own_databases(home):
        if path.stat().st_nlink == 1:
            _scrub_database(path, by_file.pop(path, []), change, unless_bound)
    for path in by_file:
        if _is_leftover(home, path):
            path.unlink(missing_ok=True)
            sync_folder(path.parent)
        else:
            _scrub_lines(path, unless_bound)


def _scrub_database(path: Path, places: list[Place], change: Change, unless_bound: Change) -> None:
    """meerkat never has freed pages wiped, so any database may hold old bytes."""
    with refusing_faults(path), writing(path) as db:
        db.execute("PRAGMA secure_delete = ON")
        db.execute("PRAGMA ignore_check_constraints = ON")  # They may call functions that only the runtime has.
        db.execute("BEGIN IMMEDIATE")
        for place in places:
            _scrub_cell(db, place, unless_bound if place.table == "runtime_delivery_inbox" else change)
        db.execute("COMMIT")
        db.execute("VACUUM")
        if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise Refused(f"another process reads {path}, so its old pages stay: stop it, and erase again")


def _scrub_cell(db: sqlite3.Connection, place: Place, change: Change) -> None:
    table, column = quoted(place.table or ""), quoted(place.column or "")
    row, key = " AND ".join(f"{quoted(name)} = ?" for name, _ in place.row), [value for _, value in place.row]
    query = f"SELECT CAST({column} AS BLOB), typeof({column}) FROM {table} WHERE {row}"
    for old, kind in db.execute(query, key).fetchall():
        if (new := change(old)) != old:
            db.execute(f"UPDATE {table} SET {column} = CAST(? AS {kind}) WHERE {row}", [new, *key])


def _scrub_lines(path: Path, change: Change) -> None:
    with open(path, "rb") as old, replacing(path) as new:
        for line in old:
            record = line.rstrip(b"\r\n")
            new.write(change(record) + line[len(record) :])


def with_remnants(home: HomeFolder, samples: Sequence[bytes]) -> list[str]:
    own = set(_own_databases(home))
    tops = [home.path, *beside(home)]
    files = [
        *tops,
        *(Path(entry.path) for top in tops if os.path.isdir(top) for entry in walk(top) if _may_be_database(entry)),
    ]
    fixed = (path for path in files if path not in own and _is_database(path))
    return [str(path) for path in fixed if any(_has_any(Path(f"{path}{suffix}"), samples) for suffix in ("", "-wal"))]


def _may_be_database(entry: os.DirEntry[str]) -> bool:
    return ".sqlite" in entry.name or ".db" in entry.name


def _has_any(path: Path, samples: Sequence[bytes]) -> bool:
    if not (samples and status_of(path)):
        return False
    with open(path, "rb") as file:
        return any(sample in data for data in overlapping(read_chunks(file.read), HEAD) for sample in samples)
