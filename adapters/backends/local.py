"""A folder as a backend.

Order of a write: a temporary file inside the store, fsync, rename, then fsync of the folder. So no reader ever sees a
partial object, and a name never outlives its contents in a power cut.
"""

import errno
import os
import stat
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice

from blobkit.adapters.disk import make_folder, opened, own_like, sync_folder
from blobkit.adapters.home.fences import shared_fence
from blobkit.store.backend import HEAD, WHOLE, NotAFile, Skimmed, copy_into

_READ = os.O_RDONLY | os.O_NONBLOCK  # Opening a FIFO must not wait for a writer.
_LISTED_AT_ONCE = 200_000


class _Reader:
    __slots__ = ("_descriptor", "modified", "size")

    def __init__(self, descriptor: int, path: str) -> None:
        self._descriptor = descriptor
        status = os.fstat(self._descriptor)
        if not stat.S_ISREG(status.st_mode):
            self.close()
            raise NotAFile(path)
        self.size, self.modified = status.st_size, status.st_mtime

    def read(self, count: int) -> bytes:
        return os.read(self._descriptor, count)

    def readinto(self, buffer: memoryview) -> int:
        return os.readv(self._descriptor, [buffer])

    def close(self) -> None:
        os.close(self._descriptor)


class _Staged:
    def __init__(self, root: str) -> None:
        self._root = root
        self._path: str | None = f"{root}/{os.urandom(16).hex()}.tmp"
        self._file = open(self._path, "xb", buffering=64 << 10)  # noqa: SIM115
        self.write = self._file.write

    def __enter__(self) -> "_Staged":
        return self

    def commit(self, key: str) -> None:
        assert self._path, "a staged file is committed once"
        self._file.flush()
        own_like(self._root, self._file.fileno())
        os.fsync(self._file.fileno())
        target = f"{self._root}/{key}"
        try:
            os.replace(self._path, target)
        except FileNotFoundError:
            make_folder(os.path.dirname(target))
            os.replace(self._path, target)
        self._path = None

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # What is still buffered was never committed.
            self._file.close()
        if self._path:
            with suppress(OSError):
                os.unlink(self._path)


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


class LocalBackend:
    """`fence` is the realm's fence, less `.mfence`. Only a deployment's folder (`optional`) is empty when absent."""

    is_persistent = True
    concurrency = 1

    def __init__(self, root: str, *, fence: str | None = None, optional: bool = False) -> None:
        self.location = os.path.abspath(root)
        self._fence, self._optional = fence, optional

    def open(self, key: str) -> _Reader:
        path = f"{self.location}/{key}"
        try:
            return _Reader(os.open(path, _READ), path)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO):
                raise
            if error.errno == errno.ENXIO or os.path.islink(path):
                raise NotAFile(path) from None
            self._refuse_broken_link(os.path.dirname(path))
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from None

    def skim(self, key: str) -> Skimmed:
        """Three system calls for a small file. pread fails on a folder or FIFO, and is short only at a file's end."""
        descriptor = os.open(f"{self.location}/{key}", _READ)
        try:
            data = os.pread(descriptor, WHOLE + 1, 0)
            if len(data) <= WHOLE:
                return data, None
            os.lseek(descriptor, HEAD, os.SEEK_SET)
            return data[:HEAD], _Reader(os.dup(descriptor), key)
        finally:
            os.close(descriptor)

    def _refuse_broken_link(self, folder: str) -> None:
        """A link to a volume that is not mounted hides its blobs. It does not prove them absent."""
        for path in (folder, self.location):
            if os.path.islink(path) and not os.path.exists(path):
                raise OSError(errno.ENOLINK, "the link leads nowhere", path)

    def names(self, folder: str, start: str = "", stop: str | None = None) -> Iterator[str]:
        path = os.path.join(self.location, folder) if folder else self.location
        try:
            for names in _grouped_names(path):
                if start or stop is not None:
                    names = [name for name in names if start <= name and (stop is None or name < stop)]
                yield from names
        except FileNotFoundError:
            self._refuse_broken_link(path)
            if not folder and not self._optional:
                raise

    @contextmanager
    def writing(self) -> Iterator[None]:
        with shared_fence(self._fence) if self._fence else nullcontext():
            yield

    def stage(self) -> _Staged:
        try:
            return _Staged(self.location)
        except FileNotFoundError:
            make_folder(self.location)
            return _Staged(self.location)

    def sync(self, committed: Collection[str], found: Collection[str]) -> None:
        folders = {os.path.dirname(key) for key in committed}
        for key in found:
            with suppress(FileNotFoundError, NotADirectoryError), opened(f"{self.location}/{key}", _READ) as file:
                os.fsync(file)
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
            except (NotAFile, PermissionError):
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
