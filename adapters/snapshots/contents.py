"""Which files a snapshot holds. Whatever is not known to be a lock, a temporary file or an old copy is kept."""

import os
import re
import stat
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from blobkit.adapters.disk import status_of
from blobkit.adapters.home.layout import (
    BACKUPS,
    EVENTS,
    GARBAGE,
    META_MEMORY,
    REALM_MANIFEST,
    SMALL_REALMS,
    TOMBSTONES,
    HomeFolder,
    MetaFolder,
    is_database,
)
from blobkit.adapters.snapshots import DEPLOYMENT, INCLUDED
from blobkit.artifacts import is_artifact
from blobkit.errors import describe
from blobkit.store.layouts import LITTER

_TRANSIENT = re.compile(
    r".*(\.mfence|\.mpresence|-custody|-custody-admission|-shm|\.tmp)"
    r"|(meta-runtime|child-mobs|\.realm_manifest|.*\.json)\.lock|workgraph\.admission\.sqlite3(-wal|-journal)?",
    re.DOTALL,
)
_TRANSIENT_FOLDERS = ("leases", "hosting", "delivery", "tool_process_custody")
_OWN_FILES: tuple[str | Path, ...] = (
    REALM_MANIFEST,
    "config.toml",
    "config_state.json",
    "artifacts",
    EVENTS.parent,
    EVENTS,
    *TOMBSTONES.values(),
)


class Entry(NamedTuple):
    """A file, folder or link, with its name in the archive."""

    name: str
    path: str
    status: os.stat_result


@dataclass
class Listing:
    """`left_out` and `unread` give a reason for each path."""

    entries: dict[str, Entry] = field(default_factory=dict)
    """By name, each folder before its contents."""
    signs: list[str] = field(default_factory=list)
    """The names of files that are not kept, and that show the doctor which databases there should be."""
    left_out: dict[str, str] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)

    def renewed(self, names: Collection[str]) -> Listing:
        """The same, after a new look at only these files."""
        entries = dict(self.entries)
        for name in entries.keys() & names:
            try:
                if stat.S_ISREG((entry := entries[name]).status.st_mode):
                    entries[name] = entry._replace(status=os.stat(entry.path))
            except FileNotFoundError:
                del entries[name]
        return replace(self, entries=entries)


class Contents:
    """`included` are real paths. One inside the deployment is kept in its place, even if it is an old copy."""

    def __init__(self, home: HomeFolder, included: Sequence[Path]) -> None:
        self._real = real = Path(os.path.realpath(home.path))
        self._home, self._outside = home, [path for path in included if not path.is_relative_to(real)]
        self._inside = [home.path / path.relative_to(real) for path in included if path.is_relative_to(real)]
        realms = [home.path, *(home.path / name for name in SMALL_REALMS if isinstance(home, MetaFolder))]
        self._own = {realm / name for realm in realms for name in ("", *home.inner_folders)}
        self._own.update(realm / name for realm in realms for name in _OWN_FILES)
        self._own.update(home.path / name for name in META_MEMORY)
        self._passed = {str(home.blobs), *(str(realm / name) for realm in realms for name in _TRANSIENT_FOLDERS)}

    def listing(self) -> Listing:
        tops = [(DEPLOYMENT, str(self._home.path)), *((f"{INCLUDED}{path}", str(path)) for path in self._outside)]
        return self.below(tops)

    def below(self, tops: list[tuple[str, str]]) -> Listing:
        """Each path, under the name beside it, and all that is below it."""
        listing, pending = Listing(), tops[::-1]
        while pending:
            name, path = pending.pop()
            try:
                if path in self._passed or not self._is_kept(entry := Entry(name, path, self._status(path)), listing):
                    continue
                listing.entries[name] = entry
                if stat.S_ISDIR(entry.status.st_mode):
                    pending += ((f"{name}/{each}", f"{path}/{each}") for each in sorted(os.listdir(path), reverse=True))
            except FileNotFoundError:
                continue
            except OSError as error:
                listing.unread[path] = error.strerror or describe(error)
        return listing

    def _status(self, path: str) -> os.stat_result:
        """A link is followed only where the runtime keeps its own data. Any other could lead to all of a disk."""
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            link = Path(path)
            if link in self._own or (link.parent in self._own and is_database(link)):
                return status_of(link) or status
        return status

    def _is_kept(self, entry: Entry, listing: Listing) -> bool:
        base, mode = os.path.basename(entry.path), entry.status.st_mode
        is_folder, is_inner = stat.S_ISDIR(mode), entry.name.startswith(f"{DEPLOYMENT}/")
        if is_folder and entry.name != DEPLOYMENT and LITTER.fullmatch(base):
            return False
        if is_inner and not is_folder and (_TRANSIENT.fullmatch(base) or _is_empty_lock(base, entry.status)):
            listing.signs.append(entry.name)
            return False
        if is_inner and (base in (BACKUPS, GARBAGE) or is_artifact(base)) and not self._is_asked_for(Path(entry.path)):
            listing.signs.append(entry.name)
            listing.left_out[entry.path] = "it is an old copy"
            return False
        if stat.S_ISLNK(mode) and not Path(os.path.realpath(entry.path)).is_relative_to(self._real):
            listing.left_out[entry.path] = "only the link is kept, and not what it leads to"
        elif not (is_folder or stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            listing.left_out[entry.path] = "it is no file, folder or link"
            return False
        return True

    def _is_asked_for(self, path: Path) -> bool:
        return any(path.is_relative_to(each) or each.is_relative_to(path) for each in self._inside)


def _is_empty_lock(name: str, status: os.stat_result) -> bool:
    """Other programs keep data in a `.lock` file."""
    return name.endswith(".lock") and not status.st_size
