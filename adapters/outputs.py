"""The one guard for a file that a command is told to write. It is never a deployment's or a store's, by any name."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import reduce
from operator import and_
from pathlib import Path
from typing import IO

from blobkit.adapters.backends import url_scheme
from blobkit.adapters.disk import is_folder, permissions_of, replacing, status_of, walk
from blobkit.adapters.home.layout import home_if_readable, is_runtime_name
from blobkit.adapters.search import is_store
from blobkit.deployment import Deployment
from blobkit.errors import BadInput
from blobkit.hashing.files import StrPath
from blobkit.ids import BLOB_FILE

_SQLITE_FILE = re.compile(rb"SQLite format 3\0|\x37\x7f\x06[\x82\x83]")  # A database, or its WAL.


@dataclass(frozen=True)
class Output:
    """A path that may be written, and how open its file may be."""

    path: StrPath
    permissions: int

    def open(self) -> AbstractContextManager[IO[bytes]]:
        """The file appears whole and durably, or not at all."""
        return replacing(self.path, self.permissions)


def output_file(path: StrPath, deployments: Sequence[Deployment] = (), inputs: Iterable[StrPath] = ()) -> Output:
    """The output of a command that reads these deployments and files. Raises BadInput if it would harm anything."""
    name, real, inputs = os.fspath(path), Path(os.path.realpath(path)), list(inputs)
    if name in ("", "-") or url_scheme(name):
        raise BadInput(f"the output is a local file, which {name!r} is not")
    if not is_folder(real.parent):
        raise BadInput(f"{name}: its folder does not exist")
    if (status := status_of(real)) and not stat.S_ISREG(status.st_mode):
        raise BadInput(f"{name} is not a regular file")
    if not os.access(real.parent, os.W_OK):
        raise BadInput(f"{name} cannot be written: its folder is read-only")
    for source in inputs:
        if status and os.path.exists(source) and os.path.samefile(real, source):
            raise BadInput(f"{name} is read by this command, and is never written over: name another file")
    if owner := next(_owners(Path(os.path.abspath(path)), real, status, deployments), None):
        raise BadInput(f"{name} is a file of {owner}, and is never written over: name another file")
    return Output(path, reduce(and_, (each.permissions() for each in deployments), permissions_of(*inputs)))


def _owners(
    path: Path, real: Path, status: os.stat_result | None, deployments: Sequence[Deployment]
) -> Iterator[object]:
    """Each deployment or store that has the file, or would take a new one for its own."""
    for name in (path, real):
        for depth, folder in enumerate(name.parents):
            if (status or is_runtime_name(name, folder)) and home_if_readable(folder):
                yield folder
            with suppress(OSError):
                if depth < 2 and (status or depth) and is_store(folder) and _is_stores(name, depth):
                    yield folder
    if status:
        with open(real, "rb") as file:
            if _SQLITE_FILE.match(file.read(16)):
                yield "a database"
        yield from (each.location for each in deployments if _reaches(each, real, status))


def _is_stores(path: Path, depth: int) -> bool:
    """A store may share its folder with other files."""
    return bool(BLOB_FILE.match(path.name)) or (depth == 1 and len(path.parent.name) == 2)


def _reaches(deployment: Deployment, real: Path, status: os.stat_result) -> bool:
    """Whether a link, hard or symbolic, makes a file outside a deployment one of its own."""
    for top in {deployment.location, deployment.store.location}:
        if not os.path.isabs(top):
            continue
        if real.is_relative_to(os.path.realpath(top)) and deployment.home:
            return True
        with suppress(OSError):
            for entry in walk(top):
                if entry.is_symlink() and real.is_relative_to(os.path.realpath(entry)):
                    return True
                if entry.inode() == status.st_ino and status.st_nlink > 1 and os.path.samefile(entry, real):
                    return True
    return False
