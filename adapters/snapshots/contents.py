"""Which files a snapshot holds. Whatever is not known to be a lock, a temporary file or an old copy is kept."""

import os
import re
import stat
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from blobkit.adapters.disk import refuse_broken_link
from blobkit.adapters.home.layout import BACKUPS, EVENTS, REALM_MANIFEST, HomeFolder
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
_OWN_FILES = (REALM_MANIFEST, "config.toml", "config_state.json", "artifacts", EVENTS.parent, EVENTS)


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

    def renewed(self, names: Collection[str]) -> "Listing":
        """The same, after a new look at only these entries."""
        entries = dict(self.entries)
        for name in entries.keys() & names:
            try:
                entries[name] = entries[name]._replace(status=os.stat(entries[name].path))
            except FileNotFoundError:
                del entries[name]
        return replace(self, entries=entries)


class Contents:
    """`included` are real paths. One inside the deployment is kept in its place, even if it is an old copy."""

    def __init__(self, home: HomeFolder, included: Sequence[Path]) -> None:
        real = Path(os.path.realpath(home.path))
        self._home, self._outside = home, [path for path in included if not path.is_relative_to(real)]
        self._inside = [home.path / path.relative_to(real) for path in included if path.is_relative_to(real)]

    def listing(self) -> Listing:
        """A link is followed only where the runtime keeps its own data. Under sudo, any other could lead anywhere."""
        home, listing = self._home, Listing()
        followed = {home.path, *self._outside}
        transient = {home.blobs}
        try:
            for realm in home.realms():
                followed.update(realm / name for name in _OWN_FILES)
                transient.update(realm / name for name in _TRANSIENT_FOLDERS)
            followed.update(home.database_folders())
            followed.update(home.databases())
        except OSError as error:
            listing.unread[error.filename or str(home.path)] = error.strerror or describe(error)
        tops = [(DEPLOYMENT, str(home.path)), *((f"{INCLUDED}{path}", str(path)) for path in self._outside)]
        self.walk(listing, tops, set(map(str, followed)), set(map(str, transient)))
        return listing

    def walk(
        self, listing: Listing, tops: list[tuple[str, str]], followed: Collection[str] = (), skip: Collection[str] = ()
    ) -> None:
        """Add each path, under the name beside it, and all that is below."""
        pending = tops[::-1]
        while pending:
            name, path = pending.pop()
            try:
                entry = Entry(name, path, os.stat(path, follow_symlinks=path in followed))
                if path in skip or not self._is_kept(entry, listing):
                    continue
                listing.entries[name] = entry
                if stat.S_ISDIR(entry.status.st_mode):
                    pending += ((f"{name}/{each}", f"{path}/{each}") for each in sorted(os.listdir(path), reverse=True))
            except OSError as error:
                if not (isinstance(error, FileNotFoundError) and _is_gone(path)):
                    listing.unread[path] = error.strerror or describe(error)

    def _is_kept(self, entry: Entry, listing: Listing) -> bool:
        base, mode = os.path.basename(entry.path), entry.status.st_mode
        is_folder, is_inner = stat.S_ISDIR(mode), entry.name.startswith(f"{DEPLOYMENT}/")
        if is_folder and entry.name != DEPLOYMENT and LITTER.fullmatch(base):
            return False
        if is_inner and not is_folder and (_TRANSIENT.fullmatch(base) or _is_empty_lock(base, entry.status)):
            listing.signs.append(entry.name)
            return False
        if is_inner and (base == BACKUPS or is_artifact(base)) and not self._is_asked_for(Path(entry.path)):
            listing.signs.append(entry.name)
            listing.left_out[entry.path] = "it is an old copy"
            return False
        if stat.S_ISLNK(mode) and not Path(os.path.realpath(entry.path)).is_relative_to(
            os.path.realpath(self._home.path)
        ):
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


def _is_gone(path: str) -> bool:
    """A link to a volume that is not mounted does not show that."""
    try:
        refuse_broken_link(path)
    except OSError:
        return False
    return True
