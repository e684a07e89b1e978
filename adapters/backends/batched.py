"""A folder that takes many objects at once, as one sync of each costs far less once the disk has had them all.

A commit shows only at the next `sync`, which makes the bytes durable before it gives them their key.
"""

import errno
import os
import threading
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from itertools import count
from pathlib import Path
from typing import IO

from blobkit.adapters.backends.local import LocalBackend
from blobkit.adapters.disk import make_inner_folder, opened, own_like, start_writing_out, sync_file
from blobkit.adapters.scratch import scratch_in
from blobkit.scan.pools import WRITING_THREADS, thread_pool
from blobkit.store.backend import Reader, Staged


class _Waiting:
    def __init__(self, file: IO[bytes], root: str, queue: deque[tuple[str, str]]) -> None:
        self._file, self._root, self._queue = file, root, queue
        self.write, self.is_committed = file.write, False

    def commit(self, key: str) -> None:
        self._file.flush()
        own_like(self._root, self._file.fileno())
        start_writing_out(self._file.fileno())
        self._queue.append((self._file.name, f"{self._root}/{key}"))
        self.is_committed = True


class _Batched(LocalBackend):
    def __init__(self, root: str, waiting: Path) -> None:
        super().__init__(root, fence=nullcontext)
        self._waiting, self._numbers = waiting, count()
        self._queue, self._syncing = deque[tuple[str, str]](), threading.Lock()

    def open(self, key: str) -> Reader:
        """Most keys are new. Why one is absent does not matter here, as writing it would fail for the same reason."""
        if not os.path.lexists(path := f"{self.location}/{key}"):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return super().open(key)

    @contextmanager
    def stage(self, label: str = "") -> Iterator[Staged]:
        with open(f"{self._waiting}/{next(self._numbers)}", "xb") as file:
            yield (staged := _Waiting(file, self.location, self._queue))
        if not staged.is_committed:
            os.unlink(file.name)

    def sync(self, committed: Collection[str], found: Collection[str]) -> None:
        with self._syncing:
            batch = [self._queue.popleft() for _ in range(len(self._queue))]
            with thread_pool(WRITING_THREADS) as threads:
                list(threads.map(_sync_all, (batch[start::WRITING_THREADS] for start in range(WRITING_THREADS))))
            for folder in {os.path.dirname(target) for _, target in batch}:
                make_inner_folder(folder)
            for waiting, target in batch:
                os.replace(waiting, target)
        super().sync(committed, found)


def _sync_all(batch: list[tuple[str, str]]) -> None:
    for waiting, _ in batch:
        with opened(waiting) as descriptor:
            sync_file(descriptor)


@contextmanager
def batched(root: str) -> Iterator[LocalBackend]:
    """The store's folder is created if need be, owned and open like its parent."""
    make_inner_folder(root)
    with scratch_in(root) as waiting:
        yield _Batched(root, waiting)
