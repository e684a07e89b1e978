"""Copies of plain files, which are brought up to date until they all belong to one moment."""

import os
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from blobkit.adapters.home.artifacts import remove
from blobkit.adapters.snapshots.contents import Entry
from blobkit.errors import describe

_SMALL = _PIECE = 1 << 20
_CLOCK_TICK_NS = 50_000_000
"""A file may change again within this time, and keep its size and times."""


class _SourceFault(Exception):
    """The original could not be read. A fault of the copy's is an OSError, and ends the backup."""


class FileCopies:
    """Each copy is at its entry's name below `folder`. `unread` gives the reason for each path that has none."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.entries: dict[str, Entry] = {}
        self.links: dict[str, str] = {}
        self.unread: dict[str, str] = {}
        self.restless: set[str] = set()
        """The names of the files that have changed since they were first copied."""
        self._fresh: set[str] = set()
        self._held: dict[str, int] = {}

    def refresh(self, entries: Mapping[str, Entry], *, is_hurried: bool) -> bool:
        """Make the copies those of `entries`, and say whether they were already.

        In a hurry, a large file is only opened, and `finish` copies the length that it had. That is exact for a log,
        which only grows, and for a file that is replaced as a whole.
        """
        gone = [name for name, old in self.entries.items() if name not in entries or _kind(old) != _kind(entries[name])]
        for name in gone:
            self._forget(name)
        were_current = not gone
        for name, entry in entries.items():
            old = self.entries.get(name)
            if old is None or name in self._fresh or _stamp(old.status) != _stamp(entry.status):
                were_current &= self.take(entry, is_hurried=is_hurried)
        return were_current

    def take(self, entry: Entry, *, is_hurried: bool = False) -> bool:
        """Whether the copy was already that of this entry."""
        old, copy = self.entries.get(entry.name), self._folder / entry.name
        was_unread = self.unread.pop(entry.path, None) is not None
        self._release(entry.name)
        self.entries[entry.name] = entry
        try:
            if stat.S_ISDIR(entry.status.st_mode):
                copy.mkdir(parents=True, exist_ok=True)
                return old is not None
            is_same = (
                self._take_link(entry) if stat.S_ISLNK(entry.status.st_mode) else self._take_file(entry, is_hurried)
            )
        except _SourceFault as fault:
            self._forget(entry.name)
            if not isinstance(fault.__cause__, FileNotFoundError):
                self.unread[entry.path] = str(fault)
            return was_unread
        if old and not (is_same := is_same and _stamp(old.status) == _stamp(self.entries[entry.name].status)):
            self.restless.add(entry.name)
        return old is not None and is_same

    def _take_link(self, entry: Entry) -> bool:
        with _reading():
            self.links[entry.name] = os.readlink(entry.path)
        return True

    def _take_file(self, entry: Entry, is_hurried: bool) -> bool:
        """Whether a small file's copy had the same bytes."""
        name, copy = entry.name, self._folder / entry.name
        with _reading():
            self._held[name] = os.open(entry.path, os.O_RDONLY | os.O_NONBLOCK)
            status = os.fstat(self._held[name])
            if not stat.S_ISREG(status.st_mode):
                raise OSError("it is no longer a file")
        self.entries[name] = entry._replace(status=status)
        if status.st_size > _SMALL:
            if not is_hurried:
                self._copy_held(name)
            return True
        is_fresh = abs(time.time_ns() - status.st_ctime_ns) < _CLOCK_TICK_NS
        data = b"".join(_pieces(self._held[name], status.st_size))
        self._release(name)
        if is_fresh:
            self._fresh.add(name)
        with suppress(FileNotFoundError):
            if copy.read_bytes() == data:
                return True
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(data)
        return False

    def finish(self) -> None:
        """Copy the large files that were only opened."""
        for name in list(self._held):
            try:
                self._copy_held(name)
            except _SourceFault as fault:
                self.unread[self.entries[name].path] = str(fault)
                self._forget(name)

    def _copy_held(self, name: str) -> None:
        (copy := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        with open(copy, "wb") as file:
            file.writelines(_pieces(self._held[name], self.entries[name].status.st_size))
        self._release(name)

    def _release(self, name: str) -> None:
        self._fresh.discard(name)
        if name in self._held:
            os.close(self._held.pop(name))

    def _forget(self, name: str) -> None:
        self._release(name)
        del self.entries[name]
        self.links.pop(name, None)
        with suppress(FileNotFoundError):
            remove(self._folder / name)

    def close(self) -> None:
        for name in list(self._held):
            self._release(name)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _SourceFault(error.strerror or describe(error)) from error


def _pieces(descriptor: int, size: int) -> Iterator[bytes]:
    with _reading():
        while size and (piece := os.read(descriptor, min(size, _PIECE))):
            size -= len(piece)
            yield piece


def _kind(entry: Entry) -> int:
    return stat.S_IFMT(entry.status.st_mode)


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """A folder's times change with every `-wal` file that comes and goes."""
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
