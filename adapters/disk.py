"""Files and folders that survive a power cut, and that the owner of a deployment can read."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from blobkit.hashing.files import StrPath

_UNSUPPORTED = {errno.EINVAL, errno.ENOTSUP, errno.ENOSYS}


def own_like(model: StrPath, descriptor: int, *, folder: bool = False) -> None:
    """Give a new file or folder the owner and mode of `model`, so that running under sudo locks nobody out.

    Nothing is taken from a folder that everyone shares, such as /tmp.
    """
    wanted = os.stat(model)
    if wanted.st_mode & stat.S_ISVTX:
        return
    status, mode = os.fstat(descriptor), stat.S_IMODE(wanted.st_mode) if folder else wanted.st_mode & 0o666
    # Only root may give a file away, and some mounts have no owners or modes.
    if (status.st_uid, status.st_gid) != (wanted.st_uid, wanted.st_gid):
        with suppress(PermissionError):
            os.fchown(descriptor, wanted.st_uid if os.geteuid() == 0 else -1, wanted.st_gid)
    if stat.S_IMODE(status.st_mode) != mode:
        with suppress(PermissionError):
            os.fchmod(descriptor, mode)


@contextmanager
def opened(path: StrPath, flags: int = os.O_RDONLY) -> Iterator[int]:
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync_folder(path: StrPath) -> None:
    """Make a folder's entries durable. Only "unsupported" is tolerated."""
    with opened(path) as descriptor:
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise


def make_folder(path: StrPath) -> None:
    """Create a folder and any above it, durably, each owned like its parent."""
    if os.path.isdir(path):
        return
    parent = os.path.dirname(os.path.abspath(path))
    make_folder(parent)
    with suppress(FileExistsError):
        os.mkdir(path)
    with opened(path, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
        own_like(parent, descriptor, folder=True)
    sync_folder(parent)


@contextmanager
def replacing(path: StrPath) -> Iterator[IO[bytes]]:
    """A file that takes the place, owner and mode of `path`, whole and durably, if the block ends without an error."""
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".{os.urandom(16).hex()}.tmp")
    try:
        with open(temporary, "x+b") as file:
            if os.path.exists(target):
                own_like(target, file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = os.fspath(path)
        raise
    sync_folder(folder)
