"""meerkat's lock files: flock(2) on an empty file that is created if absent, and never truncated or deleted."""

import fcntl
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from blobkit.adapters.disk import make_inner_folder, own_like
from blobkit.adapters.home.layout import FENCE, PRESENCE, HomeFolder
from blobkit.errors import MaintenanceFenceHeld, Refused
from blobkit.hashing.files import StrPath

_RETRY_SECONDS = 0.025
_held: set[str] = set()
"""The files that this process has locked exclusively. A second lock on one would be refused, so it is skipped."""


@contextmanager
def _lock_file(path: StrPath) -> Iterator[int]:
    try:
        descriptor, created = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666), True
    except FileExistsError:
        descriptor, created = _open_existing(path), False
    try:
        if created:
            own_like(os.path.dirname(os.path.abspath(path)), descriptor)
        yield descriptor
    finally:
        os.close(descriptor)


def _open_existing(path: StrPath) -> int:
    """NFS grants an exclusive lock only on a file that is open for writing. A local disk asks for no such thing."""
    try:
        return os.open(path, os.O_RDWR | os.O_NONBLOCK)
    except PermissionError:
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


@contextmanager
def shared_fence(target: StrPath) -> Iterator[None]:
    """Hold `<target>.mfence` for an ordinary write. As in meerkat, it goes ahead where locking is impossible."""
    path = f"{os.fspath(target)}{FENCE}"
    with ExitStack() as stack:
        try:
            if os.path.realpath(path) not in _held:
                fcntl.flock(stack.enter_context(_lock_file(path)), fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MaintenanceFenceHeld(os.fspath(target)) from None
        except OSError:
            pass
        yield


@contextmanager
def exclusive_lock(path: StrPath, deadline: float = 0.0) -> Iterator[None]:
    """Hold a lock file alone, trying until `deadline` (of time.monotonic). Then raises BlockingIOError, naming it."""
    with _lock_file(path) as descriptor:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError as error:
                if not time.monotonic() < deadline:
                    error.filename = os.fspath(path)
                    raise
                time.sleep(_RETRY_SECONDS)
            except OSError as error:
                raise Refused(
                    f"{os.fspath(path)} cannot be locked ({error.strerror}), so no runtime can be kept out: run this "
                    "as its owner on the machine that has the disk, or mount it with locking"
                ) from error
        _held.add(real := os.path.realpath(path))
        try:
            yield
        finally:
            _held.discard(real)


@contextmanager
def maintenance(targets: Callable[[], Iterable[Path]], wait_seconds: float) -> Iterator[None]:
    """Hold each target's `.mfence` and `.mpresence` alone, asking for the targets until no new one appears.

    Raises Refused, holding nothing, if one is still in use after `wait_seconds` in all.
    """
    deadline = time.monotonic() + wait_seconds
    fenced: set[Path] = set()
    with ExitStack() as stack:
        while new := [target for target in targets() if target not in fenced]:
            for target in new:
                make_inner_folder(target.parent)
                try:
                    for suffix in (FENCE, PRESENCE):
                        stack.enter_context(exclusive_lock(f"{target}{suffix}", deadline))
                except BlockingIOError as error:
                    raise Refused(
                        f"another process still holds the fence {error.filename} after {wait_seconds:g} s: "
                        "stop it or let it finish, or raise --fence-wait-secs"
                    ) from None
            fenced.update(new)
        yield


def blob_fence(home: HomeFolder) -> AbstractContextManager[None]:
    """For a write to `blobs/`. A database that is absent gets no lock file, which would say that it had been there."""
    target = home.blob_fence
    if target in home.session_files() and not (os.path.lexists(target) or os.path.lexists(f"{target}{FENCE}")):
        return nullcontext()
    return shared_fence(target)
