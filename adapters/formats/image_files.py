"""All below a path that may hold a blob's bytes: stores, deployments, databases, archives and loose files."""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from blobkit.adapters.backends.local import LocalBackend
from blobkit.adapters.disk import names_in, status_of
from blobkit.adapters.formats.file_contents import File, in_file
from blobkit.adapters.home.layout import BLOBS, GARBAGE, SQLITE_SIBLINGS, home_at
from blobkit.adapters.scratch import is_scratch
from blobkit.adapters.search import is_store
from blobkit.adapters.sessions.inline import in_database
from blobkit.adapters.targets import LOCAL_STORE
from blobkit.copies import Find, Hidden, Origin, OtherStore, Place, Searched, is_secret
from blobkit.errors import BlobkitError, describe
from blobkit.sessions.source import Unread
from blobkit.store.layouts import layout_store

_STORE_FOLDER = re.compile(r"objects|meta|[0-9a-f]{2}")
_SEARCHED_THOUGH_HIDDEN = (".rkat", ".event-log-head", ".sequence", LOCAL_STORE)


def files_under(top: Path) -> Iterator[Find]:
    """Each folder is read once, even where links loop. What cannot be read is named."""
    walk = _Walk()
    yield from walk.all_from(top)
    if counts := ", ".join(f"{kind} ({count:,})" for kind, count in sorted(walk.counts.items())):
        yield Searched(str(top), counts)


class _Walk:
    def __init__(self) -> None:
        self.counts = Counter[str]()
        self._pending: list[Path] = []
        self._seen: set[str] = set()
        self._homes: set[Path] = set()
        self._stores: set[Path] = set()
        self._live: set[Path] = set()

    def all_from(self, top: Path) -> Iterator[Find]:
        self._pending.append(top)
        while self._pending:
            path = self._pending.pop()
            try:
                yield from self._visit(path, is_named=path is top)
            except FileNotFoundError:  # A running deployment's temporary files come and go.
                continue
            except (BlobkitError, OSError) as error:
                yield Unread(str(path), getattr(error, "strerror", None) or describe(error))

    def _visit(self, path: Path, is_named: bool) -> Iterator[Find]:
        """Closing a file drops the process's locks on it, so lock files stay shut and SQLite opens live databases."""
        if path in self._live:
            self.counts["databases"] += 1
            yield from in_database(path, is_live=True)
            return
        if (status := status_of(path)) is None:
            return
        is_hidden = path.name.startswith(".") and path.name not in _SEARCHED_THOUGH_HIDDEN and not is_named
        if stat.S_ISDIR(status.st_mode):
            if not is_hidden:
                yield from self._in_folder(path)
            elif not is_scratch(path.name):
                yield Hidden(str(path))
        elif stat.S_ISREG(status.st_mode) and status.st_size and not is_hidden:
            self.counts["files"] += 1
            origin = Origin.FILE if self._homes.isdisjoint(path.parents) else Origin.INLINE
            yield from in_file(File(Place(str(path)), status.st_size, origin))

    def _in_folder(self, folder: Path) -> Iterator[Find]:
        if (real := os.path.realpath(folder)) in self._seen:
            return
        self._seen.add(real)
        if folder.parent in self._stores and _STORE_FOLDER.fullmatch(folder.name):
            with os.scandir(folder) as entries:  # The store itself gives these files.
                self._add(folder, sorted(entry.name for entry in entries if entry.is_dir()))
            return
        self._add(folder, sorted(names_in(folder), key=lambda name: name != BLOBS))  # The likeliest first.
        if home := home_at(folder):
            self._homes.add(folder)
            self._live.update(home.databases())
        elif is_store(folder):
            origin = Origin.SET_ASIDE if GARBAGE in folder.parts[-3:] else Origin.STORE
            found = OtherStore(origin, layout_store(LocalBackend(str(folder))))
            self._stores.add(folder)
            yield found

    def _add(self, folder: Path, names: list[str]) -> None:
        """SQLite reads a database's siblings with it."""
        siblings = {name + suffix for name in names for suffix in SQLITE_SIBLINGS}
        self._pending += (folder / name for name in reversed(names) if name not in siblings and not is_secret(name))
