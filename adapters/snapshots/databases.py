"""Read transactions on all of a deployment's databases at once, and copies of what they see.

Closing any descriptor of a file drops this process's SQLite locks on it, so an open database is never opened as a file.
"""

import os
import sqlite3
import stat
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from blobkit.adapters.disk import opened
from blobkit.adapters.home.layout import SQLITE_SIBLINGS, is_database
from blobkit.adapters.sessions.database import BUSY_SECONDS, FAULTS, Damaged, connect, reading, unread
from blobkit.adapters.snapshots.contents import Entry
from blobkit.sessions.source import ReadFault

_MAGIC = b"SQLite format 3\0"
_PAGES_AT_ONCE = 4096
_LOCK_SECONDS, _LOCK_RETRY_SECONDS = 0.25, 0.0002
_COPY_FAULTS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)


class _Database:
    """`reader` holds the moment. `watcher` sees each commit of others, as it is never long in a transaction."""

    def __init__(self, entry: Entry) -> None:
        self.entry, self.path = entry, Path(entry.path)
        with ExitStack() as stack:
            self.reader, self.watcher = (stack.enter_context(reading(self.path)) for _ in range(2))
            for db in (self.reader, self.watcher):
                db.execute("SELECT count(*) FROM sqlite_master").fetchall()
                db.execute("ROLLBACK")
                db.execute("PRAGMA busy_timeout = 0")  # Waiting here could keep a writer of another database waiting.
            if self.path.stat().st_size % self.reader.execute("PRAGMA page_size").fetchone()[0]:
                raise Damaged("it ends in the middle of a page")
            self.connections = stack.pop_all()

    def version(self) -> object:
        """It differs after any commit, and whenever it cannot be read."""
        with suppress(sqlite3.Error):
            return self.watcher.execute("PRAGMA data_version").fetchall()
        return object()

    def pin(self) -> bool:
        with suppress(sqlite3.Error):
            self.reader.rollback()
            self.reader.execute("BEGIN")
            self.reader.execute("PRAGMA schema_version").fetchall()
            return True
        return False

    def copy_to(self, copy: Path) -> None:
        """It is closed afterwards. Raises one of FAULTS."""
        with self.connections, closing(sqlite3.connect(copy)) as target:
            target.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            self.reader.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
            self.reader.backup(target, pages=_PAGES_AT_ONCE)

    def close(self) -> None:
        with suppress(*FAULTS):
            self.connections.close()


class Databases:
    """One that SQLite finds damaged counts as a plain file. `unread` gives the reason for each other that fails."""

    def __init__(self) -> None:
        self._open: dict[str, _Database] = {}
        self._is_sqlite: dict[tuple[str, int], bool] = {}
        self._inodes: dict[str, int] = {}
        self.unread: dict[str, str] = {}

    def follow(self, entries: Mapping[str, Entry]) -> None:
        """Have exactly the databases among these entries open."""
        wanted = self._among(entries)
        for name, inode in list(self._inodes.items()):
            if wanted.get(name) != inode:
                del self._inodes[name]
                if name in self._open:
                    self._open.pop(name).close()
        for name in wanted.keys() - self._inodes.keys():
            try:
                self._open[name] = _Database(entries[name])
            except FileNotFoundError:
                continue
            except FAULTS as error:
                if not self._has_failed(entries[name], error):
                    continue
            self._inodes[name] = wanted[name]

    def _has_failed(self, entry: Entry, error: BaseException) -> bool:
        """False for a damaged one, which counts as a plain file from now on."""
        fault = unread(Path(entry.path), error)
        if fault.fault is ReadFault.UNREADABLE:
            self.unread[entry.path] = fault.detail
            return True
        self._is_sqlite[entry.name, entry.status.st_ino] = False
        return False

    def are_all_of(self, entries: Mapping[str, Entry]) -> bool:
        return self._among(entries) == self._inodes

    def plain_among(self, entries: Mapping[str, Entry]) -> dict[str, Entry]:
        """The entries that are neither a database nor one of SQLite's files beside it."""
        taken = {name + suffix for name in self._among(entries) for suffix in ("", *SQLITE_SIBLINGS)}
        return {name: entry for name, entry in entries.items() if name not in taken}

    def _among(self, entries: Mapping[str, Entry]) -> dict[str, int]:
        """The inode of each database. One under a name of the runtime's is never opened as a file to tell."""
        found = {}
        for name, (_, path, status) in entries.items():
            if stat.S_ISREG(status.st_mode) and status.st_size >= len(_MAGIC):
                if (key := (name, status.st_ino)) not in self._is_sqlite:
                    self._is_sqlite[key] = is_database(Path(path)) or _starts_as_database(path)
                if self._is_sqlite[key]:
                    found[name] = status.st_ino
        return found

    def versions(self) -> dict[str, object]:
        return {name: database.version() for name, database in self._open.items()}

    def pin(self) -> set[str]:
        """Have each reader see its database as it is now. It gives the names of those that could not."""
        return {name for name, database in self._open.items() if not database.pin()}

    @contextmanager
    def writers_held(self, names: Collection[str]) -> Iterator[None]:
        """Hold the write lock of as many of these as give it soon. Nothing is written, and their writers wait.

        The readers outlive these connections, so closing one never folds a WAL in.
        """
        with ExitStack() as stack:
            pending = []
            for name in self._open.keys() & names:
                with suppress(*FAULTS):
                    db = stack.enter_context(closing(connect(self._open[name].path, "mode=rw")))
                    db.execute("PRAGMA busy_timeout = 0")
                    pending.append(db)
            deadline = time.monotonic() + _LOCK_SECONDS
            while (pending := [db for db in pending if not _has_locked(db)]) and time.monotonic() < deadline:
                time.sleep(_LOCK_RETRY_SECONDS)
            yield

    def copy_all(self, folder: Path) -> tuple[list[Entry], list[Entry]]:
        """Copy what was pinned. It gives those that were copied, and those that turned out to be damaged.

        The smallest goes first: until one is copied its WAL grows, and without a WAL its writers wait.
        """
        copied, damaged = [], []
        for database in sorted(self._open.values(), key=lambda each: each.entry.status.st_size):
            (copy := folder / database.entry.name).parent.mkdir(parents=True, exist_ok=True)
            try:
                database.copy_to(copy)
                copied.append(database.entry)
            except FAULTS as error:
                if getattr(error, "sqlite_errorcode", None) in _COPY_FAULTS:
                    raise OSError(f"{copy}: {error}") from error
                copy.unlink(missing_ok=True)
                if not self._has_failed(database.entry, error):
                    damaged.append(database.entry)
        return copied, damaged

    def close(self) -> None:
        for database in self._open.values():
            database.close()


def _starts_as_database(path: str) -> bool:
    with suppress(OSError), opened(path, os.O_RDONLY | os.O_NONBLOCK) as descriptor:
        return os.read(descriptor, len(_MAGIC)) == _MAGIC
    return False


def _has_locked(db: sqlite3.Connection) -> bool:
    with suppress(sqlite3.Error):
        db.execute("BEGIN IMMEDIATE")
    return db.in_transaction
