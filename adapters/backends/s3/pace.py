"""How many requests a process keeps in flight."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

CONCURRENCY = 384
"""Through obstore. Each request has a thread and a connection."""
PLAIN_CONCURRENCY = 32
"""Through boto3, which has no CPU for more."""
_FEWEST = 4
_LARGE_AT_ONCE = 12


class Pace:
    """Held around a request, so that S3 has time to scale.

    It starts low, and doubles with each round of answers. A fault halves it, and it then rises by a quarter a round.
    """

    def __init__(self, most: int) -> None:
        self.limit: float = _FEWEST
        self._most, self._rise, self._in_flight = most, 1.0, 0
        self._turn = threading.Condition(threading.Lock())

    def __enter__(self) -> None:
        with self._turn:
            while self._in_flight >= self.limit:
                self._turn.wait()
            self._in_flight += 1

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with self._turn:
            self._in_flight -= 1
            if error is None or isinstance(error, FileNotFoundError):
                self.limit = min(self.limit + self._rise, self._most)
            else:
                self.limit, self._rise = max(self.limit / 2, _FEWEST), 1 / _FEWEST
            self._turn.notify(2)


class Turns:
    """Lets only a few threads hold a large object in memory. One that has a turn never waits for another."""

    def __init__(self) -> None:
        self._free, self._thread = threading.Semaphore(_LARGE_AT_ONCE), threading.local()

    @contextmanager
    def turn(self) -> Iterator[None]:
        if getattr(self._thread, "has_turn", False):
            yield
            return
        with self._free:
            self._thread.has_turn = True
            try:
                yield
            finally:
                self._thread.has_turn = False
