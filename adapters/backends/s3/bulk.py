"""obstore's client for one bucket. Where it does not work, it is left alone, and boto3 works at its own pace."""

import errno
import logging
import os
import re
import sys
import threading
import time
from collections.abc import Callable

lazy from obstore.store import S3Store

from blobkit.adapters.backends.s3.pace import CONCURRENCY, Pace

_FAULTS_IN_A_ROW = 8
_PAUSE_SECONDS = 600
_THROTTLED = re.compile(r"\b(503 Service Unavailable|429 Too Many Requests)\b")

# obstore's threads do not survive a fork, and a request in the child would wait for them for ever.
_forks_after_obstore: list[bool] = []
os.register_at_fork(after_in_child=lambda: _forks_after_obstore.append(is_spoiled_by_fork()))


class Bulk:
    """Threads share it. After some faults in a row it pauses, as the cause may be a passing one of the server's."""

    def __init__(self, bucket: str, build: Callable[[], S3Store]) -> None:
        self._bucket, self._build = bucket, build
        self._pace, self._lock = Pace(CONCURRENCY), threading.Lock()
        self._store: S3Store | None = None
        self._faults, self._paused_until = 0, 0.0

    def request[Answer](self, send: Callable[[S3Store], Answer]) -> Answer:
        """Whatever fails in it is raised as an OSError."""
        with self._pace:
            store = self._store if self._store and not self._paused_until else self._usable_store()
            try:
                answer = send(store)
            except Exception as error:
                fault = bulk_fault(error)
                self._count(failed=fault.errno == errno.EIO)
                raise fault from None
            self._faults = 0
            return answer

    def _usable_store(self) -> S3Store:
        with self._lock:
            if any(_forks_after_obstore) or time.monotonic() < self._paused_until:
                raise OSError(errno.EIO, "obstore is not in use")
            if self._store is None:
                try:
                    self._store = self._build()
                except Exception as error:
                    self._pause(f"could not be set up ({type(error).__name__})")
                    raise bulk_fault(error) from None
            return self._store

    def _count(self, *, failed: bool) -> None:
        with self._lock:
            self._faults = self._faults + 1 if failed else 0
            if self._faults >= _FAULTS_IN_A_ROW:
                self._pause(f"failed {_FAULTS_IN_A_ROW} requests in a row")

    def _pause(self, reason: str) -> None:
        if not self._paused_until:
            logging.getLogger(__name__).warning(
                "s3://%s: obstore %s. Work goes on through boto3, which is slower", self._bucket, reason
            )
        self._paused_until = time.monotonic() + _PAUSE_SECONDS


def bulk_fault(error: Exception) -> OSError:
    """Without obstore's text, which may quote a key. To obstore, every 404 means an absent object."""
    if isinstance(error, FileNotFoundError) and "NoSuchKey" in str(error):
        return OSError(errno.ENOENT, "no such object")
    return OSError(errno.EAGAIN if _THROTTLED.search(str(error)) else errno.EIO, "a bulk request failed")


def is_spoiled_by_fork() -> bool:
    """Whether obstore would be of no use in a process that is forked now."""
    return "obstore" in sys.modules
