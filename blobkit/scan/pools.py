"""Where a scan's batches run."""

import math
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from typing import TypeVar

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

WRITING_THREADS = 16
"""Durable writes mostly wait for the disk, which takes many at once."""
_SMALL = 32 << 10
_HASHING_THREADS = 16  # More would only wait for the GIL, and each keeps many files open.


def usable_cpus() -> int:
    """The CPUs that this process may run on, within its container's quota."""
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:
        quota, period = map(int, file.read().split())
        cpus = min(cpus, math.ceil(quota / period))
    return cpus


def thread_pool(workers: int, sizes: Collection[int] = ()) -> Executor:
    """`sizes` is a sample of the blobs. Threads for small ones share one CPU.

    They mostly trade the GIL, and across CPUs that takes longer than their work.
    """
    from concurrent.futures import ThreadPoolExecutor

    are_small = sum(sizes) < _SMALL * len(sizes)
    return ThreadPoolExecutor(workers, initializer=_keep_to_one_cpu if are_small else None)


def _keep_to_one_cpu() -> None:
    """The calling thread only. The process id picks the CPU, so that several processes spread out."""
    if sys.platform == "linux":
        with suppress(OSError):
            cpus = sorted(os.sched_getaffinity(0))
            os.sched_setaffinity(0, [cpus[os.getpid() % len(cpus)]])


def process_pool(workers: int) -> Executor:
    """Processes by the start method that the program chose, or else by fork. Threads where neither is safe."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    method = multiprocessing.get_start_method(allow_none=True) or "fork"
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    if multiprocessing.current_process().daemon or (method == "fork" and not can_fork):
        return thread_pool(min(workers, _HASHING_THREADS))
    try:
        return ProcessPoolExecutor(workers, multiprocessing.get_context(method), _follow_parent)
    except (OSError, NotImplementedError):  # No semaphores, as in some sandboxes.
        return thread_pool(min(workers, _HASHING_THREADS))


def _follow_parent() -> None:
    """Make a worker end silently on Ctrl-C, and when its parent is killed."""
    import multiprocessing

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def in_order(
    executor: Executor | None, run: Callable[[_Task], _Result], tasks: Iterable[_Task], window: int
) -> Iterator[_Result]:
    """Like Executor.map, with a bounded queue. What a killed worker took with it is run here."""
    pending: deque[tuple[_Task, Future[_Result] | None]] = deque()

    def oldest() -> _Result:
        task, future = pending.popleft()
        with suppress(BrokenExecutor):
            if future:
                return future.result()
        return run(task)

    try:
        for task in tasks:
            future = None
            with suppress(BrokenExecutor):
                future = executor.submit(run, task) if executor else None
            pending.append((task, future))
            while pending and (future is None or len(pending) >= window):
                yield oldest()
        while pending:
            yield oldest()
    finally:
        for _, future in pending:
            if future:
                future.cancel()
