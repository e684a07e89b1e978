"""Keeping a deployment's runtime out while its sessions change. A runtime's own lock files are never created here."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from blobkit.adapters.disk import opened
from blobkit.adapters.home.fences import exclusive_lock, maintenance, realm_maintenance
from blobkit.adapters.home.leases import LEASE_SECONDS, Lease, leases
from blobkit.adapters.sessions.homes import Generation, databases, generation, session_databases
from blobkit.deployment import DeploymentKind
from blobkit.errors import Refused

_ADMISSION_SECONDS = 1
_OPEN_CONNECTION_BYTE = 128  # SQLite holds a shared lock on this byte of `-shm` for as long as a connection is open.


@contextmanager
def runtimes_excluded(folder: Path, kind: DeploymentKind, wait_seconds: float) -> Iterator[None]:
    """Hold the owner's locks and all fences, or raise Refused. This process must have none of the databases open."""
    with ExitStack() as stack:
        held: set[Path] = set()
        _take_lifetime_locks(folder, kind, held, stack)
        for path, lease in leases(folder):
            if isinstance(lease, Lease) and lease.is_active:
                raise Refused(f"a runtime is running, and renews {path}: stop it, and wait {LEASE_SECONDS} s")
        _require_closed(databases(folder, kind))
        if kind is DeploymentKind.REALM:
            stack.enter_context(realm_maintenance(folder, wait_seconds))
        else:
            stack.enter_context(maintenance(lambda: sorted(databases(folder, kind)), wait_seconds))
            if generation(folder) is Generation.UPGRADING:
                raise Refused("an upgrade of this state directory is unfinished: run its meta_gateway command again")
        _take_lifetime_locks(folder, kind, held, stack)  # A runtime may have started, and made its own, meanwhile.
        yield


def locks_reveal_runtime(folder: Path, kind: DeploymentKind) -> bool:
    """Whether the release that uses this deployment holds a lock for its whole life, idle or not."""
    has_custody = any(_custody(path).exists() for path in session_databases(folder, kind)[:1])
    if kind is DeploymentKind.REALM:
        return has_custody and all(isinstance(lease, Lease) for _, lease in leases(folder))
    layout = generation(folder)
    return layout is Generation.NATIVE or (layout is Generation.EARLY_META and has_custody)


def _custody(database: Path) -> Path:
    return Path(f"{database.resolve()}.execution-custody")


def _take_lifetime_locks(folder: Path, kind: DeploymentKind, held: set[Path], stack: ExitStack) -> None:
    custody = map(_custody, session_databases(folder, kind))
    for lock in (*custody, folder / "meta-runtime.lock", folder / "mobs" / "child-mobs.lock"):
        if lock in held or not lock.exists():
            continue
        try:
            with ExitStack() as admitted:
                if (admission := Path(f"{lock}-admission")).exists():
                    admitted.enter_context(exclusive_lock(admission, time.monotonic() + _ADMISSION_SECONDS))
                stack.enter_context(exclusive_lock(lock))
        except BlockingIOError as error:
            raise Refused(f"a runtime is running, and holds {error.filename}: stop it first") from None
        held.add(lock)


def _require_closed(paths: list[Path]) -> None:
    """An open connection reveals an idle MobKit, which holds no lock of its own."""
    for path in paths:
        with suppress(FileNotFoundError), opened(f"{path.resolve()}-shm", os.O_RDWR) as descriptor:
            try:
                fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _OPEN_CONNECTION_BYTE)
            except (BlockingIOError, PermissionError):
                raise Refused(f"another process, such as a running gateway, has {path} open: stop it first") from None
