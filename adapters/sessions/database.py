"""Opening meerkat's SQLite files, and naming what goes wrong with them."""

import os
import sqlite3
import stat
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from blobkit.errors import BadInput, describe
from blobkit.sessions.source import Fault, Unread
from blobkit.sessions.walker import MARKS

_Item = TypeVar("_Item")

BUSY_SECONDS = 10
FAULTS = (sqlite3.Error, OSError, ValueError, RecursionError, BadInput)
"""All that reading a database, a file or a session can raise."""

_FAULTS_BY_CODE = {
    sqlite3.SQLITE_ERROR: Fault.UNKNOWN_SCHEMA,
    sqlite3.SQLITE_CORRUPT: Fault.DAMAGED_DATABASE,
    sqlite3.SQLITE_NOTADB: Fault.DAMAGED_DATABASE,
}


class BodyDigestDiffers(ValueError):
    """A WholeBlob body is not the one that its authority row names."""


class ChangedWhileRead(OSError):
    """A database that was read as it lay has been written to since, so what was read proves nothing."""


def connect(path: Path, options: str = "mode=ro") -> sqlite3.Connection:
    """A connection that begins no transaction by itself. With `mode=ro` or `mode=rw` it never creates the file."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError(f"{path} is not a regular file")
    return sqlite3.connect(
        f"{path.absolute().as_uri()}?{options}", timeout=BUSY_SECONDS, isolation_level=None, uri=True
    )


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view of a database and its WAL, which is never checkpointed. Writers go on beside it.

    SQLite needs `-wal` and `-shm` files to read. Where it cannot make them, or they would not belong to the
    runtime's user, an idle database is read as it lies, and leaving the block raises if that has changed.
    """
    real = path.resolve()
    before = _idle_state(real)
    as_it_lies = before and not (os.geteuid() in (0, real.stat().st_uid) and os.access(real.parent, os.W_OK))
    with closing(connect(path, "immutable=1&mode=ro" if as_it_lies else "mode=ro")) as db:
        db.execute("BEGIN")
        try:
            yield db
        except FAULTS:
            if not as_it_lies or _idle_state(real) == before:
                raise
        if as_it_lies and _idle_state(real) != before:
            raise ChangedWhileRead("it changed while it was read: run this as the user that owns it")


def from_database(
    path: Path, read: Callable[[sqlite3.Connection], Iterable[_Item | Unread]]
) -> Generator[_Item | Unread, None, bool]:
    """What `read` finds, and whether it got to the end. Faults come last, once the view is known to have held."""
    faults: list[Unread] = []
    try:
        with reading(path) as db:
            for item in read(db):
                if isinstance(item, Unread):
                    faults.append(item)
                else:
                    yield item
    except FAULTS as error:
        yield from [] if isinstance(error, ChangedWhileRead) else faults
        yield unread(path, error)
        return False
    yield from faults
    return True


def _idle_state(path: Path) -> tuple[int, int] | None:
    """The time and size of a database that holds all of its data itself."""
    try:
        if os.stat(f"{path}-wal").st_size:
            return None
    except FileNotFoundError:
        pass
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def tables(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


@lru_cache(maxsize=32)
def has_column(db: sqlite3.Connection, table: str, column: str) -> bool:
    """Older releases lack some tables, and some columns."""
    return any(name == column for _, name, *_ in db.execute(f"PRAGMA table_info({table})"))


def has_rows(db: sqlite3.Connection, table: str, condition: str = "1") -> bool:
    """False too if there is no such table."""
    return table in tables(db) and bool(db.execute(f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1").fetchone())


def marked(column: str) -> str:
    """The condition that a column may hold a reference, so that other rows never leave SQLite."""
    return "(" + " OR ".join(f"CAST({column} AS TEXT) GLOB '*{mark}*'" for mark in MARKS) + ")"


def unread(path: Path, error: BaseException, session_id: str | None = None, place: str = "") -> Unread:
    """One of FAULTS as a report. `place` names the row or line."""
    fault, detail = Fault.UNDECODABLE, describe(error)
    if isinstance(error, BodyDigestDiffers):
        fault = Fault.BODY_DIGEST
    elif isinstance(error, OSError):
        fault, detail = Fault.UNREADABLE, error.strerror or detail
    elif isinstance(error, sqlite3.Error):
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        fault = _FAULTS_BY_CODE.get(code, Fault.UNREADABLE)
        if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            detail = "Permission denied"
            if os.access(path, os.R_OK):
                detail = "its -wal file cannot be read coherently here: copy the folder to a writable place"
    return Unread(str(path), f"{place}: {detail}" if place else detail, session_id, fault)


def guarded(
    items: Iterable[_Item], path: Path, session_id: str | None = None, place: str = ""
) -> Iterator[_Item | Unread]:
    """The items, and then any fault as a report. A file that was deleted since it was listed is no fault."""
    try:
        yield from items
    except FileNotFoundError:
        return
    except FAULTS as error:
        yield unread(path, error, session_id, place)
