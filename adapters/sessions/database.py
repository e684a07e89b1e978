"""Opening meerkat's SQLite files, and naming what goes wrong with them."""

import os
import sqlite3
import stat
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
lazy import shutil
lazy import tempfile

from blobkit.adapters.disk import status_of
from blobkit.adapters.home.layout import SQLITE_SIBLINGS
from blobkit.artifacts import is_artifact
from blobkit.errors import BadInput, Refused, describe
from blobkit.sessions.source import ReadFault, Unread
from blobkit.sessions.walker import MARKS

BUSY_SECONDS = 10
_JOURNAL_MODE = slice(18, 20)  # Of the file's header.
FAULTS = (sqlite3.Error, OSError, ValueError, RecursionError, BadInput)
"""All that reading a database, a file or a session can raise."""

_FAULTS_BY_CODE = {
    sqlite3.SQLITE_ERROR: ReadFault.UNKNOWN_SCHEMA,
    sqlite3.SQLITE_CORRUPT: ReadFault.DAMAGED_DATABASE,
    sqlite3.SQLITE_NOTADB: ReadFault.DAMAGED_DATABASE,
}


class BodyDigestDiffers(ValueError):
    """A WholeBlob body is not the one that its authority row names."""


class Damaged(ValueError):
    """A database fails SQLite's own check."""


class ChangedWhileRead(OSError):
    """A database that was read as it lay has been written to since, so what was read proves nothing."""


class Emptied(ValueError):
    """A database file has no bytes, while its WAL has some. SQLite would delete that WAL if it opened the file."""


class _Connection(sqlite3.Connection):
    unclosed: ClassVar[set[int]] = set()

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.unclosed.add(id(self))

    def close(self) -> None:
        super().close()
        self.unclosed.discard(id(self))


def may_be_shared_out(paths: Iterable[Path]) -> bool:
    """Whether forked workers may read these. None would hold the locks that it inherits, and each would copy a WAL."""
    return not _Connection.unclosed and all(
        _may_add_files(real) or not _state(real).wal_size for real in map(Path.resolve, paths)
    )


def connect(path: Path, options: str = "mode=ro") -> sqlite3.Connection:
    """A connection that begins no transaction by itself. With `mode=ro` or `mode=rw` it never creates the file."""
    if not stat.S_ISREG((status := path.stat()).st_mode):
        raise OSError(f"{path} is not a regular file")
    real = os.path.realpath(path)
    for suffix in SQLITE_SIBLINGS:  # SQLite would wait for ever on a pipe.
        if (sibling := status_of(real + suffix)) and not stat.S_ISREG(sibling.st_mode):
            raise OSError(f"{real}{suffix} is not a regular file")
        if sibling and sibling.st_size and not status.st_size and suffix == "-wal":
            raise Emptied("it is empty, beside a -wal file that is not")
    uri = f"{path.absolute().as_uri()}?{options}"
    return sqlite3.connect(uri, timeout=BUSY_SECONDS, isolation_level=None, uri=True, factory=_Connection)


@contextmanager
def reading(path: Path, *, is_live: bool = True) -> Iterator[sqlite3.Connection]:
    """One consistent view of a database and its WAL, which is never checkpointed. Writers go on beside it.

    SQLite makes `-wal` and `-shm` files to read. Where it may not, the database is read as it lies, or from a private
    copy if its WAL has data. Leaving the block then raises if it has changed. So is any that is not `is_live`.
    """
    real = path.resolve()
    before = _state(real)
    shares_locks = (is_live and _may_add_files(real)) or (before.wal_size > 0 and os.path.exists(f"{real}-shm"))
    with ExitStack() as stack:
        if shares_locks:
            db = connect(path)
        elif before.wal_size:
            db = connect(stack.enter_context(_private_copy(real)))
        else:
            db = connect(path, "immutable=1&mode=ro")
        stack.callback(db.close)
        db.execute("BEGIN")
        try:
            yield db
        except FAULTS:
            if shares_locks or _state(real) == before:
                raise
        if not shares_locks and _state(real) != before:
            raise ChangedWhileRead("it changed while it was read: run this as the user that owns it")


def _may_add_files(database: Path) -> bool:
    """Not if they would be another user's than the runtime's, which locks it out, and not to an archive."""
    is_owner = os.geteuid() in (0, database.stat().st_uid)
    return is_owner and os.access(database.parent, os.W_OK) and not any(map(is_artifact, database.parts))


@contextmanager
def _private_copy(database: Path) -> Iterator[Path]:
    connect(database, "immutable=1&mode=ro").close()  # It refuses what must not be copied either.
    with tempfile.TemporaryDirectory(prefix="blobkit-") as folder:
        for suffix in ("", "-wal"):
            shutil.copyfile(f"{database}{suffix}", f"{folder}/copy{suffix}")
        yield Path(folder, "copy")


def from_database[Item](
    path: Path, read: Callable[[sqlite3.Connection], Iterable[Item | Unread]], *, is_live: bool = True
) -> Generator[Item | Unread, None, bool]:
    """What `read` finds, and whether it got to the end. Faults come last, once the view is known to have held."""
    faults: list[Unread] = []
    try:
        with reading(path, is_live=is_live) as db:
            for item in read(db):
                if isinstance(item, Unread):
                    faults.append(item)
                else:
                    yield item
    except FAULTS as error:
        if not isinstance(error, ChangedWhileRead):
            yield from faults
        yield unread(path, error)
        return False
    yield from faults
    return True


class _State(NamedTuple):
    modified: int
    size: int
    wal_modified: int = 0
    wal_size: int = 0


def _state(path: Path) -> _State:
    status, wal = path.stat(), status_of(f"{path}-wal")
    if wal and wal.st_size:
        return _State(status.st_mtime_ns, status.st_size, wal.st_mtime_ns, wal.st_size)
    return _State(status.st_mtime_ns, status.st_size)


def require_sound(db: sqlite3.Connection) -> None:
    """Raise Damaged unless every page is in order, and every index agrees with its table."""
    db.execute("PRAGMA ignore_check_constraints = ON")  # They may call functions that only the runtime has.
    (verdict,) = db.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise Damaged(f"SQLite finds it damaged: {verdict.splitlines()[-1]}")


@contextmanager
def refusing_faults(path: Path) -> Iterator[None]:
    """Raise a database's faults as a refusal that names it."""
    try:
        yield
    except (sqlite3.Error, Damaged, Emptied) as error:
        raise Refused(f"{path}: {error}") from error


@contextmanager
def writing(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection whose commits are durable. Closing it folds the WAL in."""
    with closing(connect(path, "mode=rw")) as db:
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA fullfsync = ON")
        yield db


def insert(db: sqlite3.Connection, table: str, **columns: object) -> None:
    marks = ", ".join(f":{name}" for name in columns)
    db.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", columns)


def update(db: sqlite3.Connection, table: str, key: str, value: object, columns: dict[str, object]) -> None:
    settings = ", ".join(f"{name} = ?" for name in columns)
    db.execute(f"UPDATE {table} SET {settings} WHERE {key} = ?", (*columns.values(), value))


def row_of(db: sqlite3.Connection, table: str, key: str, value: object) -> dict[str, object]:
    cursor = db.execute(f"SELECT * FROM {table} WHERE {key} = ?", (value,))
    return dict(zip([column[0] for column in cursor.description], cursor.fetchone(), strict=True))


def in_memory(data: bytes) -> sqlite3.Connection:
    """The database that a file of these bytes would be."""
    image, db = bytearray(data), sqlite3.connect(":memory:")
    image[_JOURNAL_MODE] = b"\1\1"  # One in memory can have no WAL.
    db.deserialize(image)
    return db


def quoted(name: str) -> str:
    return name if name == "rowid" else '"' + name.replace('"', '""') + '"'


def primary_key(db: sqlite3.Connection, table: str) -> list[str]:
    query = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
    return [name for (name,) in db.execute(query, (table,))] or ["rowid"]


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
    fault, detail = ReadFault.UNDECODABLE, describe(error)
    if isinstance(error, BodyDigestDiffers):
        fault = ReadFault.BODY_DIGEST
    elif isinstance(error, Damaged | Emptied):
        fault = ReadFault.DAMAGED_DATABASE
    elif isinstance(error, OSError):
        fault, detail = ReadFault.UNREADABLE, error.strerror or detail
    elif isinstance(error, sqlite3.Error):
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        fault = _FAULTS_BY_CODE.get(code, ReadFault.UNREADABLE)
        if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            detail = "Permission denied"
            if os.access(path, os.R_OK):
                detail = "its -wal or -shm file cannot be read"
    return Unread(str(path), f"{place}: {detail}" if place else detail, session_id, fault)


def guarded[Item](
    items: Iterable[Item], path: Path, session_id: str | None = None, place: str = ""
) -> Iterator[Item | Unread]:
    """The items, and then any fault as a report. A file that was deleted since it was listed is no fault."""
    try:
        yield from items
    except FileNotFoundError:
        return
    except FAULTS as error:
        yield unread(path, error, session_id, place)
