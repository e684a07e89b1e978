"""A folder that takes many objects at once, as one sync of each costs far less once the disk has had them all.

Others see a commit only after the next `sync`, which makes the bytes durable before it gives them their key.
"""

import errno
import os
import sys
from collections.abc import Collection
from contextlib import suppress

from blobkit.adapters.backends.local import LocalBackend, Temporary
from blobkit.adapters.disk import make_inner_folder, opened, start_writing_out, sync_file
from blobkit.scan.pools import WRITING_THREADS, thread_pool
from blobkit.store.backend import Reader, Skimmed, copy_into

_MANY = 256
_WORTH_A_WRITE = 128 << 10


class _Waiting(Temporary):
    def _place(self, key: str) -> None:
        assert self.path, "a staged file is committed once"
        if sys.platform == "linux" and self._file.tell() >= _WORTH_A_WRITE:
            with suppress(OSError):  # This advice has the disk start on the file while the next one is hashed.
                os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        os.replace(self.path, f"{os.path.dirname(self.path)}/{_flat(key)}")


def _flat(key: str) -> str:
    return key.replace("/", "-")


class BatchedBackend(LocalBackend):
    """`waiting` is a folder inside the store. Workers that are forked may commit, and leave `sync` to their parent."""

    def __init__(self, plain: LocalBackend, waiting: str) -> None:
        vars(self).update(vars(plain))
        self._plain, self._waiting = plain, LocalBackend(waiting)

    def _temporary(self, label: str) -> Temporary:
        return _Waiting(self.location, self._waiting.location, "", self._at_most)

    def _waits(self, key: str) -> bool:
        return os.access(f"{self._waiting.location}/{_flat(key)}", os.F_OK)

    def open(self, key: str) -> Reader:
        if self._waits(key):
            with suppress(FileNotFoundError):
                return self._waiting.open(_flat(key))
        return super().open(key)

    def skim(self, key: str) -> Skimmed:
        return self._waiting.skim(_flat(key)) if self._waits(key) else super().skim(key)

    def preserve(self, key: str, copy: str) -> None:
        self._plain.preserve(key, copy)

    def sync(self, committed: Collection[str], found: Collection[str]) -> None:
        keys = list(filter(self._waits, dict.fromkeys([*committed, *found])))
        paths = [f"{self._waiting.location}/{_flat(key)}" for key in keys]
        if len(paths) < _MANY:
            _sync_all(paths)
        else:
            start_writing_out(self.location)
            with thread_pool(WRITING_THREADS, [0]) as threads:
                list(threads.map(_sync_all, (paths[start::WRITING_THREADS] for start in range(WRITING_THREADS))))
        for folder in {os.path.dirname(key) for key in keys}:
            make_inner_folder(f"{self.location}/{folder}", self._at_most)
        for path, key in zip(paths, keys, strict=True):
            try:
                os.replace(path, f"{self.location}/{key}")
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                copy_into(self._plain, self._waiting.open(_flat(key)), key)
                os.unlink(path)
        super().sync(keys, {*committed, *found}.difference(keys))  # Two workers may have committed one key.


def _sync_all(paths: list[str]) -> None:
    for path in paths:
        with opened(path) as descriptor:
            sync_file(descriptor)
