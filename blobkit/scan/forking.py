"""Workers that are forked with their job, which so need not be pickled, whatever it refers to."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from typing import Any
lazy import multiprocessing
lazy from concurrent.futures import Executor, ProcessPoolExecutor

from blobkit.scan.pools import can_fork, follow_parent, in_order, keep_to_one_cpu, thread_pool

type Map[Task, Result] = Callable[[Iterable[Task]], Iterator[Result]]

_jobs: dict[int, Callable[[Any], Any]] = {}
_tickers: list[Ticker] = []


class Ticker:
    """Does something at intervals on a thread, which makes way while workers are forked."""

    def __init__(self, seconds: float, act: Callable[[], None]) -> None:
        self._seconds, self._act, self._due = seconds, act, time.monotonic() + seconds

    def __enter__(self) -> None:
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        _tickers.append(self)

    def _run(self) -> None:
        while not self._is_over.wait(self._due - time.monotonic()):
            self._act()
            self._due = time.monotonic() + self._seconds

    def __exit__(self, *_: object) -> None:
        _tickers.remove(self)
        self._is_over.set()
        self._thread.join()


@contextmanager
def forked[Task, Result](
    workers: int, run: Callable[[Task], Result], *, writes: bool = False
) -> Iterator[Map[Task, Result] | None]:
    """A function that runs tasks on processes, and gives their results in order. None where forking is not safe.

    They have been forked when the block begins, so it may start threads. None outlives it.
    """
    with ExitStack() as stack:
        _jobs[key := id(stack)] = run
        stack.callback(_jobs.pop, key)
        if pool := _fork(workers, writes) if workers > 1 else None:
            stack.callback(pool.shutdown, cancel_futures=True)
        yield (lambda tasks: in_order(pool, partial(_run, key), tasks, 4 * workers)) if pool else None


def _fork(workers: int, writes: bool) -> Executor | None:
    with ExitStack() as resuming, suppress(OSError, NotImplementedError):  # No semaphores, as in some sandboxes.
        if len(_tickers) == 1 and threading.active_count() == 2:
            resuming.callback((ticker := _tickers[0]).__enter__)
            ticker.__exit__()
        if can_fork():
            pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), partial(follow_parent, writes))
            pool.submit(int)
            return pool
    return None


def _run(key: int, task: object) -> Any:
    return _jobs[key](task)


def on_threads[Task, Result](count: int, run: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    """In a worker, the threads last, and share one CPU. The parent comes here only if a worker was killed."""
    if multiprocessing.parent_process():
        return list(_lasting_threads(count).map(run, tasks))
    with thread_pool(count) as threads:
        return list(threads.map(run, tasks))


@cache
def _lasting_threads(count: int) -> Executor:
    keep_to_one_cpu()
    return thread_pool(count)
