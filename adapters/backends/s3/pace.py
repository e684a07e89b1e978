"""How many requests a process keeps in flight."""

import threading

CONCURRENCY = 32
_FEWEST = 4


class Pace:
    """Held around a request. It starts low, rises with each answer and halves on a fault, so S3 has time to scale."""

    def __init__(self) -> None:
        self.limit: float = _FEWEST
        self._in_flight = 0
        self._turn = threading.Condition()

    def __enter__(self) -> None:
        with self._turn:
            while self._in_flight >= self.limit:
                self._turn.wait()
            self._in_flight += 1

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with self._turn:
            self._in_flight -= 1
            if error is None or isinstance(error, FileNotFoundError):
                self.limit = min(self.limit + 1 / _FEWEST, CONCURRENCY)
            else:
                self.limit = max(self.limit / 2, _FEWEST)
            self._turn.notify(2)
