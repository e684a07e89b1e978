"""Reading all of a deployment, and of its backups and archives beside it: every cell of every table, and every file.

Closing a file drops the process's locks on it, so no database of the deployment may be open meanwhile.
"""

import io
import os
import re
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from blobkit.adapters.backends.local import LocalBackend
from blobkit.adapters.disk import names_in, status_of
from blobkit.adapters.formats.archives import Budget, is_archive, members
from blobkit.adapters.formats.file_contents import HEAD, NESTING_LIMIT, is_database_file, why_closed
from blobkit.adapters.home.layout import GARBAGE, SQLITE_SIBLINGS, HomeFolder, home_if_readable
from blobkit.adapters.search import is_store
from blobkit.adapters.sessions.database import FAULTS, in_memory, primary_key, quoted, reading, require_sound, unread
from blobkit.artifacts import ArtifactName
from blobkit.contents import BATCH_SIZE, Batch, Content, overlapping
from blobkit.copies import Place
from blobkit.errors import BlobkitError, describe
from blobkit.hashing.payload import read_chunks
from blobkit.sessions.source import Unread
from blobkit.store.layouts import layout_store


def everything(home: HomeFolder, longest: int) -> Iterator[Content]:
    """Whatever is up to `longest` bytes long lies whole in one batch. It follows links, to each file once."""
    try:
        pending, live = [*beside(home), home.path], set(home.databases())
    except OSError as error:
        yield unread(Path(error.filename or home.path), error)
        return
    seen: set[str] = set()
    while pending:
        path = pending.pop()
        try:
            if (real := os.path.realpath(path)) in seen or (status := status_of(path)) is None:
                continue
            seen.add(real)
            if stat.S_ISDIR(status.st_mode):
                names = names_in(path)
                is_own = real == os.path.realpath(home.blobs)
                if is_own or is_store(path):
                    store = layout_store(LocalBackend(str(path)), known=home.blob_layout if is_own else None)
                    names = [stray.key for stray in store.strays()]
                    if not (is_own or path.parent == home.path / GARBAGE):
                        yield store
                siblings = {name + suffix for name in names for suffix in SQLITE_SIBLINGS}  # SQLite reads those.
                pending += (path / name for name in reversed(names) if name not in siblings)
            elif stat.S_ISREG(status.st_mode) and (status.st_size or path in live):
                yield from _in_file(path, status.st_size, longest, is_live=path in live)
        except FileNotFoundError:  # A running deployment's temporary files come and go.
            continue
        except (BlobkitError, OSError) as error:
            yield Unread(str(path), getattr(error, "strerror", None) or describe(error))


def beside(home: HomeFolder) -> list[Path]:
    """The archives and copies next to a deployment, and any other deployment there that uses its store."""
    found, name = [], home.path.name
    for path in (home.path.parent / other for other in names_in(home.path.parent) if other != name):
        archive = ArtifactName.parse(path.name)
        is_named_after = re.match(rf"{re.escape(name)}[.~_-]", path.name)
        if archive:
            other = home_if_readable(path)
            is_related = archive.original == name or bool(
                other and home.realm_id() and other.realm_id() == home.realm_id()
            )
        elif other := home_if_readable(path):
            is_related = path.name.startswith((f"{name}.", f"{name}~")) or _shares_store(other, home)
        else:
            is_related = bool(is_named_after) and not os.path.isdir(path)
        if is_related:
            found.append(path)
    return found


def _shares_store(other: HomeFolder, home: HomeFolder) -> bool:
    with suppress(OSError):
        return os.path.samefile(other.blobs, home.blobs)
    return False


def _in_file(path: Path, size: int, longest: int, *, is_live: bool) -> Iterator[Content]:
    place = Place(str(path))
    if not is_live:
        with open(path, "rb") as file:
            if not is_database_file(path.name, file.read(HEAD)):
                file.seek(0)
                yield from _in_stream(file, place, longest, Budget.for_size(size))
                return
    try:
        with reading(path, is_live=is_live) as db:
            yield from _in_database(db, place)
    except FAULTS as error:
        yield unread(path, error)


def _in_stream(file: IO[bytes], place: Place, longest: int, budget: Budget) -> Iterator[Content]:
    head = file.read(HEAD)
    file.seek(0)
    if reason := why_closed(head):
        yield Unread(str(place), reason)
    elif not is_archive(head):
        yield from _in_lines(file, place, longest)
    elif len(place.members) >= NESTING_LIMIT:
        yield Unread(str(place), f"it is inside {NESTING_LIMIT} other archives: unpack them")
    else:
        for found in members(file, place, budget):
            if isinstance(found, Unread):
                yield found
            elif found[0].members[-1].endswith("-shm"):
                continue
            elif is_database_file(found[0].members[-1], found[1][:HEAD]):
                yield from _in_packed_database(*found)
            else:
                yield from _in_stream(io.BytesIO(found[1]), found[0], longest, budget)


def _in_lines(file: IO[bytes], place: Place, longest: int) -> Iterator[Batch]:
    line = 1
    for data in overlapping(read_chunks(file.read), longest):
        yield Batch(place, data, partial(_lines, place, data, line))
        line += data.count(b"\n", 0, max(len(data) - longest, 0))


def _lines(place: Place, data: bytes, first: int) -> Iterator[tuple[Place, bytes]]:
    return ((replace(place, line=number), line) for number, line in enumerate(data.split(b"\n"), first))


def _in_packed_database(place: Place, data: bytes) -> Iterator[Content]:
    try:
        with closing(in_memory(data)) as db:
            yield from _in_database(db, place)
    except FAULTS as error:
        yield replace(unread(Path(place.path), error), location=str(place))


def _in_database(db: sqlite3.Connection, file: Place) -> Iterator[Batch]:
    """A virtual table has no rows of its own. A damaged page would hide some."""
    require_sound(db)
    names = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage")]
    keys = {name: primary_key(db, name) for name in names} | {"sqlite_master": ["rowid"]}
    db.text_factory = bytes
    for table, key in keys.items():
        cursor = db.execute(f"SELECT {', '.join(map(quoted, key))}, * FROM {quoted(table)}")
        batch = partial(_batch, replace(file, table=table), key, [column[0] for column in cursor.description])
        rows, cells, size = [], list[bytes](), 0
        for row in cursor:
            rows.append(row)
            for cell in row:
                if type(cell) is bytes:
                    cells.append(cell)
                    size += len(cell) + 16
            if size > BATCH_SIZE:
                yield batch(rows, cells)
                rows, cells, size = [], [], 0
        yield batch(rows, cells)


def _batch(
    table: Place, key: list[str], columns: list[str], rows: list[tuple[object, ...]], cells: list[bytes]
) -> Batch:
    def parts() -> Iterator[tuple[Place, bytes]]:
        for row in rows:
            values = dict(zip(columns[len(key) :], row[len(key) :], strict=True))
            owner = _text(values.get("session_id") or values.get("runtime_id"))
            place = replace(
                table,
                row=tuple(zip(key, map(_text, row), strict=False)),
                session_id=owner.rpartition(":")[2] if isinstance(owner, str) else None,
            )
            yield from ((replace(place, column=name), cell) for name, cell in values.items() if isinstance(cell, bytes))

    return Batch(table, b"|".join(cells), parts)


def _text(value: object) -> object:
    return value.decode(errors="replace") if isinstance(value, bytes) else value
