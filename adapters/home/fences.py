"""meerkat's lock files: flock(2) on an empty file that is created if absent, and never truncated or deleted."""

import fcntl
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from blobkit.adapters.disk import make_folder, own_like
from blobkit.errors import MaintenanceFenceHeld, Refused
from blobkit.hashing.files import StrPath

_RETRY_SECONDS = 0.025
_REALM_TARGETS = (
    "realm",
    "jobs.sqlite3",
    "memory/memory.sqlite3",
    "runtime.sqlite3",
    "sessions.sqlite3",
    "sessions_jsonl/session_index.sqlite3",
    "tasks.db",
    "workgraph.sqlite3",
)
_held: set[str] = set()
"""The files that this process has locked exclusively. A second lock on one would be refused, so it is skipped."""


@contextmanager
def _lock_file(path: StrPath) -> Iterator[int]:
    try:
        descriptor, created = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666), True
    except FileExistsError:
        descriptor, created = os.open(path, os.O_RDONLY | os.O_NONBLOCK), False
    try:
        if created:
            own_like(os.path.dirname(os.path.abspath(path)), descriptor)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def shared_fence(target: StrPath) -> Iterator[None]:
    """Hold `<target>.mfence` for an ordinary write. As in meerkat, it goes ahead where locking is impossible."""
    path = f"{os.fspath(target)}.mfence"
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
                make_folder(target.parent)
                try:
                    for suffix in (".mfence", ".mpresence"):
                        stack.enter_context(exclusive_lock(f"{target}{suffix}", deadline))
                except BlockingIOError as error:
                    raise Refused(
                        f"another process still holds the fence {error.filename} after {wait_seconds:g} s: "
                        "stop it or let it finish, or raise --fence-wait-secs"
                    ) from None
            fenced.update(new)
        yield


def realm_maintenance(folder: StrPath, wait_seconds: float) -> AbstractContextManager[None]:
    """A whole realm's exclusive fences, in meerkat's order. While they are held, a runtime's operations fail."""
    realm = Path(folder)
    fixed = [realm / name for name in _REALM_TARGETS]
    return maintenance(lambda: [*fixed, *sorted(realm.glob("mobs/*.db"))], wait_seconds)
