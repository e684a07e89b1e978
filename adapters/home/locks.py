"""Keeping a deployment's runtime out while its sessions change. A runtime's own lock files are never created here."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from blobkit.adapters.disk import opened, status_of
from blobkit.adapters.home.fences import exclusive_lock, maintenance
from blobkit.adapters.home.generations import generation
from blobkit.adapters.home.layout import HomeFolder, custody_lock
from blobkit.adapters.home.leases import leases
from blobkit.errors import Refused
from blobkit.home import LEASE_SECONDS, Generation

_ADMISSION_SECONDS = 1
_OPEN_CONNECTION_BYTE = 128  # SQLite holds a shared lock on this byte of `-shm` for as long as a connection is open.


@contextmanager
def runtimes_excluded(home: HomeFolder, wait_seconds: float) -> Iterator[None]:
    """Hold the owner's locks and all fences, or raise Refused. This process must have none of the databases open."""
    with ExitStack() as stack:
        held: set[Path] = set()
        _take_lifetime_locks(home, held, stack)
        for lease in leases(home.path):
            if lease.is_active:
                raise Refused(f"a runtime is running, and renews {lease.path}: stop it, and wait {LEASE_SECONDS} s")
        _require_closed(home.databases())
        stack.enter_context(maintenance(home.fenced, wait_seconds))
        if generation(home) is Generation.UPGRADING:
            raise Refused("an upgrade of this state directory is unfinished: run its meta_gateway command again")
        _take_lifetime_locks(home, held, stack)  # A runtime may have started, and made its own, meanwhile.
        yield


def locks_reveal_runtime(home: HomeFolder) -> bool:
    """Whether the release that uses this deployment holds a lock for its whole life, idle or not."""
    has_custody = any(os.path.lexists(custody_lock(path)) for path in home.session_databases()[:1])
    layout = generation(home)
    if layout is None:
        return has_custody and not any(lease.fault for lease in leases(home.path))
    return layout is Generation.NATIVE or (layout is Generation.EARLY_META and has_custody)


def _take_lifetime_locks(home: HomeFolder, held: set[Path], stack: ExitStack) -> None:
    for lock in home.lifetime_locks():
        if lock in held or not status_of(lock):
            continue
        try:
            with ExitStack() as admitted:
                if status_of(admission := f"{lock}-admission"):
                    admitted.enter_context(exclusive_lock(admission, time.monotonic() + _ADMISSION_SECONDS))
                stack.enter_context(exclusive_lock(lock))
        except BlockingIOError as error:
            raise Refused(f"a runtime is running, and holds {error.filename}: stop it first") from None
        held.add(lock)


def _require_closed(paths: list[Path]) -> None:
    """An open connection reveals an idle MobKit, which holds no lock of its own."""
    for path in paths:
        with suppress(FileNotFoundError), opened(f"{path.resolve()}-shm", os.O_RDWR | os.O_NONBLOCK) as descriptor:
            try:
                fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _OPEN_CONNECTION_BYTE)
            except BlockingIOError, PermissionError:
                raise Refused(f"another process, such as a running gateway, has {path} open: stop it first") from None
