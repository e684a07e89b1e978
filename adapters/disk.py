"""Files and folders: asking what a path is, and writing so that a power cut loses nothing and no owner is locked out.

`Path.is_dir` and its like answer False where they are denied, on some Pythons. The questions here raise.
"""

import errno
import fcntl
import os
import stat
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
lazy import ctypes
lazy import shutil

from blobkit.errors import Refused
from blobkit.hashing.files import StrPath
from blobkit.store.backend import PRIVATE, PUBLIC, Usage

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_UNSUPPORTED = {errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.ENOTTY}
_SHARED_BY_ALL = stat.S_ISVTX | stat.S_IWOTH


def refuse_broken_link(path: StrPath) -> None:
    """A link to a volume that is not mounted hides what is behind it, and does not prove that absent."""
    nearest = os.path.abspath(path)
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if os.path.islink(nearest) and not os.path.exists(nearest):
        raise OSError(errno.ENOLINK, "the link leads nowhere", nearest)


def status_of(path: StrPath) -> os.stat_result | None:
    """None if there is certainly nothing. Raises OSError where that cannot be told."""
    try:
        return os.stat(path)
    except FileNotFoundError, NotADirectoryError:
        refuse_broken_link(path)
        return None


def usage_of(status: os.stat_result) -> Usage:
    """As du(1) counts. What a link leads to has another name."""
    names = 2 if stat.S_ISLNK(status.st_mode) else status.st_nlink
    return Usage(status.st_dev << 64 | status.st_ino, status.st_blocks * 512, status.st_mtime, names)


def is_folder(path: StrPath) -> bool:
    return (status := status_of(path)) is not None and stat.S_ISDIR(status.st_mode)


def is_file(path: StrPath) -> bool:
    return (status := status_of(path)) is not None and stat.S_ISREG(status.st_mode)


def names_in(folder: StrPath) -> list[str]:
    """In order. A folder that is certainly absent has none."""
    try:
        return sorted(os.listdir(folder))
    except FileNotFoundError, NotADirectoryError:
        refuse_broken_link(folder)
        return []


def walk(top: StrPath) -> Iterator[os.DirEntry[str]]:
    """All that is below a folder, each folder before its contents. No link is followed, and a closed folder raises."""
    pending = [os.fspath(top)]
    while pending:
        with suppress(FileNotFoundError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)


def read_file(path: StrPath) -> bytes:
    """A regular file's JSON text, less any BOM. Raises OSError for a pipe, rather than wait for it."""
    if status_of(path) and not is_file(path):
        raise OSError(f"{os.fspath(path)} is not a regular file")
    return Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf")


def permissions_of(*paths: StrPath) -> int:
    """Who can read all of these that exist, as the mode of a folder. A group counts only if it is this user's own."""
    allowed = PUBLIC
    for path in paths:
        try:
            status = status_of(path)
        except OSError:
            return PRIVATE
        if status:
            mode = status.st_mode & PUBLIC
            if not stat.S_ISDIR(status.st_mode):
                mode |= (mode & 0o444) >> 2
            if status.st_gid != os.getegid():
                mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
            allowed &= mode
    return allowed | PRIVATE


def own_like(model: StrPath, descriptor: int, *, folder: bool = False, at_most: int = PUBLIC) -> None:
    """Give a new file or folder the owner and mode of `model`, so that running under sudo locks nobody out."""
    wanted, status = os.stat(model), os.fstat(descriptor)
    mode = stat.S_IMODE(wanted.st_mode) & (at_most | ~PUBLIC)
    if not folder:
        mode &= 0o644 if mode & stat.S_ISVTX else 0o666  # In a sticky folder, each may change only their own files.
    _give(descriptor, status, wanted)
    if stat.S_IMODE(status.st_mode) != mode:
        with suppress(PermissionError):  # Some mounts have no modes.
            os.fchmod(descriptor, mode)


def _give(descriptor: int, status: os.stat_result, owner: os.stat_result) -> None:
    """Only root may give a file away, and some mounts have no owners."""
    if (status.st_uid, status.st_gid) != (owner.st_uid, owner.st_gid):
        with suppress(PermissionError):
            os.fchown(descriptor, owner.st_uid if os.geteuid() == 0 else -1, owner.st_gid)


@contextmanager
def opened(path: StrPath, flags: int = os.O_RDONLY) -> Iterator[int]:
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync_file(descriptor: int) -> None:
    """Make an open file durable. On macOS, fsync leaves it in the drive's cache."""
    if sys.platform == "darwin":
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    os.fsync(descriptor)


def start_writing_out(folder: StrPath) -> None:
    """Have a file system write all that it holds back, in large pieces. That proves nothing: a sync must follow."""
    if sys.platform == "linux":
        with opened(folder) as descriptor:
            ctypes.CDLL(None).syncfs(descriptor)


def sync_folder(path: StrPath) -> None:
    """Make a folder's entries durable. Only "unsupported" is tolerated."""
    with opened(path) as descriptor:
        try:
            sync_file(descriptor)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise


def make_inner_folder(path: StrPath, at_most: int = PUBLIC) -> None:
    """Create a folder of a store or deployment, and any above it, durably. Each is owned and open like its parent."""
    if os.path.isdir(path):
        return
    parent = os.path.dirname(os.path.abspath(path))
    make_inner_folder(parent, at_most)
    with suppress(FileExistsError):
        os.mkdir(path, PRIVATE)
    with opened(path, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
        own_like(parent, descriptor, folder=True, at_most=at_most)
    sync_folder(parent)


def make_folder(path: StrPath, at_most: int = PUBLIC) -> None:
    """Create a folder anywhere else, and any above it, durably and within the umask.

    Each goes to the owner of its parent, unless everyone shares that, as they do /tmp.
    """
    if os.path.isdir(path):
        return
    parent = os.path.dirname(os.path.abspath(path))
    make_folder(parent)
    with suppress(FileExistsError):
        os.mkdir(path, at_most)
    with opened(path, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
        if (above := os.stat(parent)).st_mode & _SHARED_BY_ALL != _SHARED_BY_ALL:
            _give(descriptor, os.fstat(descriptor), above)
    sync_folder(parent)


@contextmanager
def replacing(path: StrPath, at_most: int = PUBLIC) -> Iterator[IO[bytes]]:
    """A file that takes the place, owner and mode of `path`, whole and durably, if the block ends without an error."""
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".{os.urandom(16).hex()}.tmp")
    try:
        with open(temporary, "x+b", opener=lambda name, flags: os.open(name, flags, at_most & 0o666)) as file:
            if os.path.exists(target):
                own_like(target, file.fileno(), at_most=at_most)
            yield file
            file.flush()
            sync_file(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and (error.filename == temporary or error.errno in _FULL):
            error.filename = os.fspath(path)
        raise
    sync_folder(folder)


def add_file(path: Path, contents: bytes) -> None:
    """Write a small file into a deployment, durably, owned and open like its folder."""
    make_inner_folder(path.parent)
    with replacing(path) as file:
        own_like(path.parent, file.fileno())
        file.write(contents)


def require_space(needs: Mapping[str, int]) -> None:
    """Raise Refused unless each file system has the bytes that its folders need together. URLs have no limit."""
    needed = Counter[int]()
    for location, size in needs.items():
        if size and (path := Path(location)).is_absolute():
            folder = next(filter(os.path.exists, (path, *path.parents)))
            needed[device := os.stat(folder).st_dev] += size
            if needed[device] > (free := shutil.disk_usage(folder).free):
                raise Refused(f"{folder} has {free:,} bytes free, and this run needs {needed[device]:,}")
