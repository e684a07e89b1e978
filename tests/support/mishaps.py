"""Making the Nth file or database call of an operation fail, or be its last, for every N."""

import builtins
import errno
import fcntl
import itertools
import os
import re
import shutil
import signal
import sqlite3
from contextlib import contextmanager, suppress

import pytest

from blobkit.errors import BlobkitError

_CHANGES = [(os, name) for name in ("fsync", "replace", "rename", "link", "mkdir", "unlink", "rmdir", "chmod")]
_OTHERS = [(os, name) for name in ("open", "read", "scandir", "listdir")]
_OTHERS += [(builtins, "open"), (sqlite3, "connect"), (fcntl, "flock")]


@contextmanager
def _at_call(number, calls, mishap):
    """Gives a list that is not empty once the mishap has struck. Syncs are counted, but neither mishap can see them."""
    counter, struck = itertools.count(), []

    def watched(real):
        def call(*arguments, **options):
            if next(counter) == number:
                struck.append(real)
                mishap()
            return real(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        for module, name in calls:
            patch.setattr(module, name, watched(getattr(module, name)))
        yield struck


def failing(number, operation):
    """Run it with an I/O error at that call. False if it made fewer calls."""

    def fail():
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    with _at_call(number, _CHANGES + _OTHERS, fail) as struck, suppress(BlobkitError, OSError):
        operation()
    return bool(struck)


def killed(number, operation):
    """Run it in a process that gets SIGKILL just before that change. False if it made fewer changes."""
    if (child := os.fork()) == 0:
        try:
            with _at_call(number, _CHANGES, lambda: os.kill(os.getpid(), signal.SIGKILL)):
                operation()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def after_each(mishap, folder, operation):
    """Yields after the mishap has struck each call in turn. The folder starts as it is now each time."""
    pristine = shutil.copytree(folder, folder.with_name(f"{folder.name}-pristine"), symlinks=True)
    for number in itertools.count():
        if not mishap(number, operation):
            assert number > 3, "the operation did next to nothing"
            return
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "fsync", lambda descriptor: None)
            patch.setattr("blobkit.scan.verdicts._LIVE_WRITE_SECONDS", 0)  # No writer is left to wait for.
            yield number
        for parent, _, _ in os.walk(folder):
            os.chmod(parent, 0o700)
        shutil.rmtree(folder)
        shutil.copytree(pristine, folder, symlinks=True)


def each_outcome(mishap, folder, operation):
    """As `after_each`, once for each distinct outcome. The operation returns whether it succeeded, which is yielded."""
    claims, seen = [], set()
    for _ in after_each(mishap, folder, lambda: claims.append(operation())):
        claimed = bool(claims) and claims.pop()
        files = frozenset(
            (re.sub(r"\w+\.tmp|-\d{10,}", "", str(path)), path.stat().st_mode, path.is_file() and path.stat().st_size)
            for path in folder.rglob("*")
        )
        if (claimed, files) not in seen:
            seen.add((claimed, files))
            yield claimed
    assert len(seen) > 2, "the operation did next to nothing"
