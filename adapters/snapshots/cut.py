"""One moment of a running deployment, copied to a folder without a fence.

Read transactions on all databases are of one moment if no commit came while they began. The files are of that moment
too if none has changed between a look before it and a look after it. A runtime that is never so still has the write
locks of its busy databases held for one such look. Only a file that changes even then is of its own instant in that
hold, during which no database changed.
"""

import mmap
import os
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from enum import IntEnum
from itertools import count
from pathlib import Path

from blobkit.adapters.disk import require_space
from blobkit.adapters.home.layout import EVENTS, SQLITE_SIBLINGS
from blobkit.adapters.snapshots import DEPLOYMENT
from blobkit.adapters.snapshots.contents import Contents, Entry, Listing
from blobkit.adapters.snapshots.databases import Databases
from blobkit.adapters.snapshots.files import FileCopies
from blobkit.errors import Incomplete
from blobkit.reports import now

FREE_TRIES, PATIENCE_SECONDS = 5, 60
_HOLD_SECONDS, _LOOKS_IN_A_HOLD, _PAUSE_SECONDS = 0.1, 3, 0.02
_SLOW_LISTING_SECONDS = 0.5


class _Fit(IntEnum):
    NONE = 0
    DATABASES_STILL = 1
    EXACT = 2


@dataclass
class Cut:
    """The copy of each entry that is a file is at its name below `folder`. The others are by path, with a reason."""

    folder: Path
    taken_at: str
    entries: dict[str, Entry]
    links: dict[str, str]
    left_out: dict[str, str]
    unread: dict[str, str]

    def add(self, listing: Listing) -> None:
        """Files that need not be of the moment."""
        with closing(FileCopies(self.folder)) as files:
            files.refresh(listing.entries, is_hurried=False)
        self.entries |= files.entries
        self.links |= files.links
        self.left_out |= listing.left_out
        self.unread |= listing.unread | files.unread


def cut(contents: Contents, folder: Path) -> Cut:
    """Raises Incomplete if no moment could be had, and Refused if the copy and its archive would not fit."""
    listing = contents.listing()
    require_space({str(folder): 2 * sum(entry.status.st_size for entry in listing.entries.values())})
    with closing(Databases()) as databases, closing(FileCopies(folder)) as files:
        databases.follow(listing.entries)
        files.refresh(databases.plain_among(listing.entries), is_hurried=False)
        listing = _Moment(contents, databases, files).take()
        taken_at = now()
        copied, damaged = databases.copy_all(folder)
        files.finish()
        for name in (entry.name + suffix for entry in damaged for suffix in ("", *SQLITE_SIBLINGS)):
            if name in listing.entries:
                files.take(listing.entries[name])
    entries = files.entries | {entry.name: entry for entry in copied}
    for name in filter(_is_event_log, entries.keys() - files.links.keys()):
        _end_at_newline(folder / name)
    for name in listing.signs:
        if (folder / name).parent.is_dir():
            (folder / name).touch()
    unread = listing.unread | files.unread | databases.unread
    return Cut(folder, taken_at, entries, files.links, listing.left_out, unread)


class _Moment:
    def __init__(self, contents: Contents, databases: Databases, files: FileCopies) -> None:
        self._contents, self._databases, self._files = contents, databases, files
        self._listing = Listing()
        self._busy: set[str] = set()

    def take(self) -> Listing:
        """Pin the databases and bring the files' copies to the same moment. It gives what there was then."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        for tries in count(1):
            started = time.monotonic()
            if self._look(self._contents.listing) is _Fit.EXACT:
                break
            seconds = time.monotonic() - started
            if not self._databases.are_all_of(self._listing.entries):
                self._databases.follow(self._listing.entries)
            elif tries >= FREE_TRIES and self._look_in_a_hold(is_slow=seconds > _SLOW_LISTING_SECONDS):
                break
            if time.monotonic() > deadline and tries > FREE_TRIES:
                busy = ", ".join(sorted(name.removeprefix(f"{DEPLOYMENT}/") for name in self._busy))
                raise Incomplete(f"its databases never stood still, and their writers could not be held: {busy}")
            time.sleep(_PAUSE_SECONDS)
        return self._listing

    def _look_in_a_hold(self, *, is_slow: bool) -> _Fit:
        """Where a listing takes long, writers wait only for the files that have been changing."""
        listed = self._restless_only if is_slow else self._contents.listing
        with self._databases.writers_held(self._busy):
            deadline = time.monotonic() + _HOLD_SECONDS
            for _ in range(_LOOKS_IN_A_HOLD):
                if (fit := self._look(listed)) is _Fit.EXACT or time.monotonic() > deadline:
                    break
        return fit

    def _restless_only(self) -> Listing:
        return self._listing.renewed(self._files.restless)

    def _look(self, listed: Callable[[], Listing]) -> _Fit:
        databases = self._databases
        before = databases.versions()
        unpinned = databases.pin()
        pinned = databases.versions()
        self._listing = listed()
        files_were_current = self._files.refresh(databases.plain_among(self._listing.entries), is_hurried=True)
        after = databases.versions()
        self._busy |= unpinned | {name for name in before if before[name] != after[name]}
        if unpinned or not databases.are_all_of(self._listing.entries):
            return _Fit.NONE
        if files_were_current and before == pinned:
            return _Fit.EXACT
        return _Fit.DATABASES_STILL if before == after else _Fit.NONE


def _is_event_log(name: str) -> bool:
    return name.endswith(".jsonl") and name.startswith(f"{DEPLOYMENT}/") and f"/{EVENTS.parts[0]}/" in name


def _end_at_newline(log: Path) -> None:
    """The runtime refuses a log whose last row is torn."""
    if log.is_file() and log.stat().st_size:
        with open(log, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            end = text.rfind(b"\n") + 1
        os.truncate(log, end)
