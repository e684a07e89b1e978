"""A folder as a backend.

Order of a write: a temporary file inside the store, fsync, rename, then fsync of the folder. So no reader ever sees a
partial object, and a name never outlives its contents in a power cut.
"""

import errno
import fcntl
import os
import resource
import stat
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from itertools import islice

from blobkit.adapters.disk import (
    make_folder,
    make_inner_folder,
    opened,
    own_like,
    permissions_of,
    refuse_broken_link,
    sync_file,
    sync_folder,
    usage_of,
)
from blobkit.hashing.payload import read_chunks
from blobkit.store.backend import (
    HEAD,
    PRIVATE,
    PUBLIC,
    WHOLE,
    Backend,
    Ends,
    NotAFile,
    Reader,
    Skimmed,
    Staged,
    Usage,
    copy_into,
)
lazy from blobkit.adapters.backends.batched import BatchedBackend
lazy from blobkit.adapters.scratch import scratch_in

_READ = os.O_RDONLY | os.O_NONBLOCK  # Opening a FIFO must not wait for a writer.
_LISTED_AT_ONCE = 200_000
_LARGEST_PREFETCHED = 512 << 10  # The kernel's own read-ahead is faster on a larger file.
_FICLONE = 0x40049409


class _Reader:
    __slots__ = ("descriptor", "modified", "path", "size")

    def __init__(self, descriptor: int, path: str) -> None:
        self.descriptor, self.path = descriptor, path
        status = os.fstat(self.descriptor)
        if not stat.S_ISREG(status.st_mode):
            self.close()
            raise NotAFile(path)
        self.size, self.modified = status.st_size, status.st_mtime

    def read(self, count: int) -> bytes:
        return os.read(self.descriptor, count)

    def readinto(self, buffer: memoryview) -> int:
        return os.readv(self.descriptor, [buffer])

    def close(self) -> None:
        os.close(self.descriptor)


class Temporary:
    """A temporary file in `folder`. It becomes an object of the store at `root`, and is owned like that."""

    def __init__(self, root: str, folder: str, label: str, at_most: int) -> None:
        self._root, self._at_most, self._is_link = root, at_most, False
        self.path: str | None = f"{folder}/{label}{os.urandom(16).hex()}.tmp"
        self._file = open(self.path, "x+b", 64 << 10, opener=_open_private)  # noqa: SIM115
        self.write = self._file.write

    def __enter__(self) -> Temporary:
        return self

    def take(self, original: _Reader) -> bool:
        """Get an open file's bytes by a reflink, which damage to one name spares, or else by a hard link."""
        assert self.path, "a staged file is committed once"
        with suppress(OSError):
            if sys.platform == "linux":
                fcntl.ioctl(self._file.fileno(), _FICLONE, original.descriptor)
                return True
        with suppress(OSError):
            self._file.close()
            os.unlink(self.path)
            os.link(original.path, self.path)
            self._file, self._is_link = open(self.path, "rb"), True  # noqa: SIM115
            return os.path.samestat(os.lstat(self.path), os.fstat(original.descriptor))
        return False

    def commit(self, key: str) -> None:
        self._file.flush()
        if not self._is_link:
            own_like(self._root, self._file.fileno(), at_most=self._at_most)
        self._place(key)
        if not self._is_link:  # Renaming onto another name of the same file leaves both.
            self.path = None

    def _place(self, key: str) -> None:
        assert self.path, "a staged file is committed once"
        sync_file(self._file.fileno())
        target = f"{self._root}/{key}"
        try:
            try:
                os.replace(self.path, target)
            except FileNotFoundError:
                make_inner_folder(os.path.dirname(target), self._at_most)
                os.replace(self.path, target)
        except OSError as error:
            if error.errno != errno.EXDEV or os.path.dirname(self.path) == os.path.dirname(target):
                raise
            self._commit_from(os.path.dirname(target), key)
            os.unlink(self.path)

    def _commit_from(self, folder: str, key: str) -> None:
        """The key's folder is on another file system, so the bytes are staged again there."""
        self._file.seek(0)
        with Temporary(self._root, folder, "", self._at_most) as near:
            for chunk in read_chunks(self._file.read):
                near.write(chunk)
            near.commit(key)

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # What is still buffered was never committed.
            self._file.close()
        if self.path:
            with suppress(OSError):
                os.unlink(self.path)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _grouped_names(folder: str) -> Iterator[list[str]]:
    """In order of their first two characters. A large folder's names wait joined, in half the memory of a list."""
    joined: dict[str, list[str]] = defaultdict(list)
    with os.scandir(folder) as entries:
        while True:
            groups = defaultdict(list)
            for entry in islice(entries, _LISTED_AT_ONCE):
                name = entry.name
                groups[name[:2]].append(name)
            if sum(map(len, groups.values())) < _LISTED_AT_ONCE:
                break
            for key, names in groups.items():
                joined[key].append("/".join(names))
    for key in sorted({*joined, *groups}):
        yield groups[key] + ("/".join(joined.pop(key)).split("/") if key in joined else [])


class LocalBackend(Backend):
    """`fence` is held around changes. Only a deployment's own folder has one, and only that is empty when absent."""

    can_share = True

    def __init__(self, root: str, *, fence: Callable[[], AbstractContextManager[None]] | None = None) -> None:
        self.location = os.path.abspath(root)
        self._fence = fence
        self._at_most, self._is_prepared = PUBLIC, False

    def identity(self) -> object:
        with suppress(OSError):
            status = os.stat(self.location)
            return status.st_dev, status.st_ino
        return os.path.realpath(self.location)

    def permissions(self, keys: Collection[str]) -> int:
        files = [f"{self.location}/{key}" for key in keys]
        above = [os.path.dirname(self.location)] if self._fence else []
        return permissions_of(*above, self.location, *map(os.path.dirname, files), *files)

    def restrict(self, permissions: int) -> None:
        if not self._fence:  # A deployment's store follows the deployment, or its runtime could be locked out.
            os.umask(umask := os.umask(0o077))
            self._at_most = permissions & ~umask | PRIVATE

    def open(self, key: str) -> Reader:
        path = f"{self.location}/{key}"
        try:
            return _Reader(os.open(path, _READ), path)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO):
                raise
            if error.errno == errno.ENXIO or os.path.islink(path):
                raise NotAFile(path) from None
            refuse_broken_link(os.path.dirname(path))
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from None

    def skim(self, key: str) -> Skimmed:
        """Three system calls for a small file. pread fails on a folder or FIFO, and is short only at a file's end."""
        descriptor = os.open(f"{self.location}/{key}", _READ)
        try:
            data = os.pread(descriptor, WHOLE + 1, 0)
            if len(data) <= WHOLE:
                return data, None
            os.lseek(descriptor, HEAD, os.SEEK_SET)
            return data[:HEAD], _Reader(os.dup(descriptor), f"{self.location}/{key}")
        finally:
            os.close(descriptor)

    def ends(self, key: str, tail: int) -> Ends:
        path = f"{self.location}/{key}"
        with closing(_Reader(os.open(path, _READ), path)) as file:
            last = os.pread(file.descriptor, tail, max(0, file.size - tail)) if tail else b""
            return Ends(file.size, file.read(HEAD), last)

    def is_cold(self, key: str) -> bool:
        blocks_read = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        with suppress(OSError), opened(f"{self.location}/{key}", _READ) as descriptor:
            os.pread(descriptor, 1, os.fstat(descriptor).st_size // 2)
        return resource.getrusage(resource.RUSAGE_SELF).ru_inblock > blocks_read

    def prefetch(self, key: str) -> None:
        with suppress(OSError):
            descriptor = os.open(f"{self.location}/{key}", _READ)
            try:
                if sys.platform == "linux" and os.lseek(descriptor, 0, os.SEEK_END) <= _LARGEST_PREFETCHED:
                    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_WILLNEED)
            finally:
                os.close(descriptor)

    def names(self, folder: str, start: str = "", stop: str | None = None) -> Iterator[str]:
        path = os.path.join(self.location, folder) if folder else self.location
        try:
            for names in _grouped_names(path):
                if start or stop is not None:
                    names = [name for name in names if start <= name and (stop is None or name < stop)]
                yield from names
        except FileNotFoundError:
            refuse_broken_link(path)
            if not folder and not self._fence:
                raise

    def writing(self) -> AbstractContextManager[None]:
        return self._fence() if self._fence else nullcontext()

    def stage(self, label: str = "") -> AbstractContextManager[Staged]:
        with suppress(FileNotFoundError):
            if self._is_prepared:
                return self._temporary(label)
        self._prepare()
        return self._temporary(label)

    def _temporary(self, label: str) -> Temporary:
        return Temporary(self.location, self.location, label, self._at_most)

    @contextmanager
    def batched(self) -> Iterator[Backend]:
        self._prepare()
        with scratch_in(self.location) as waiting:
            yield BatchedBackend(self, str(waiting))

    def share(self, original: Reader) -> Temporary | None:
        if not isinstance(original, _Reader):
            return None
        if not self._is_prepared:
            self._prepare()
        with ExitStack() as stack:
            staged = stack.enter_context(self._temporary(""))
            if not staged.take(original):
                return None
            stack.pop_all()
        return staged

    def usage(self, key: str) -> Usage:
        return usage_of(os.lstat(f"{self.location}/{key}"))

    def _prepare(self) -> None:
        """Create the store, or close the empty folder that is to become one, as later writers will follow it."""
        if self._fence:
            make_inner_folder(self.location)
        else:
            make_folder(self.location, self._at_most)
            if (mode := stat.S_IMODE(os.stat(self.location).st_mode)) & PUBLIC & ~self._at_most:
                with suppress(PermissionError):
                    os.chmod(self.location, mode & (self._at_most | ~PUBLIC))
        self._is_prepared = True

    def sync(self, committed: Collection[str], found: Collection[str]) -> None:
        folders = {os.path.dirname(key) for key in committed}
        for key in found:
            with suppress(FileNotFoundError, NotADirectoryError), opened(f"{self.location}/{key}", _READ) as file:
                sync_file(file)
                folders.add(os.path.dirname(key))
        # Another writer may have made a folder, or the store, and not synced its name yet.
        for folder in [*folders, ""]:
            sync_folder(f"{self.location}/{folder}")
        with suppress(PermissionError):
            sync_folder(os.path.dirname(self.location))

    def preserve(self, key: str, copy: str) -> None:
        old, new = f"{self.location}/{key}", f"{self.location}/{copy}"
        try:
            os.link(old, new, follow_symlinks=False)
        except FileNotFoundError:
            return
        except OSError:  # A folder, another user's file, or a file system without hard links.
            try:
                copy_into(self, self.open(key), copy)  # Unlike a rename, it leaves the original readable.
            except FileNotFoundError:
                return
            except NotAFile, PermissionError:
                os.rename(old, new)
        sync_folder(os.path.dirname(new))

    def delete(self, key: str) -> None:
        path = f"{self.location}/{key}"
        if not os.path.lexists(path):
            return
        for folder in (os.path.dirname(path), self.location):
            if os.path.islink(folder):
                raise OSError(errno.EPERM, "nothing is deleted through a link", folder)
        with suppress(FileNotFoundError):
            os.unlink(path)
        sync_folder(os.path.dirname(path))
