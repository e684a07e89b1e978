"""Where a scan's batches run."""

import gc
import math
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
lazy import multiprocessing
lazy import resource
lazy from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

WRITING_THREADS = 16
"""Durable writes mostly wait for the disk, which takes many at once."""
_SMALL = 128 << 10
_MOST_DESCRIPTORS = 4096
_turn = [0]
_HASHING_THREADS = 16  # More would only wait for the GIL, and each keeps many files open.


def usable_cpus() -> int:
    """The CPUs that this process may run on, within its container's quota."""
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:
        quota, period = map(int, file.read().split())
        cpus = min(cpus, math.ceil(quota / period))
    return cpus


def spare_descriptors() -> int:
    """How many files and connections a scan may have open, if the rest of the program is to have some."""
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _MOST_DESCRIPTORS if soft == resource.RLIM_INFINITY else min(soft * 3 // 4, _MOST_DESCRIPTORS)


def are_small(sizes: Collection[int]) -> bool:
    """Whether threads would mostly trade the GIL over such blobs. Across CPUs that takes longer than their work."""
    return sum(sizes) < _SMALL * len(sizes)


def thread_pool(workers: int, sizes: Collection[int] = ()) -> Executor:
    """`sizes` is a sample of the blobs. Threads for small ones share one CPU."""
    return ThreadPoolExecutor(workers, initializer=keep_to_one_cpu if are_small(sizes) else None)


def keep_to_one_cpu() -> None:
    """The calling thread, and those that it starts. Worker processes take the CPUs in turn."""
    if sys.platform == "linux":
        with suppress(OSError):
            cpus = sorted(os.sched_getaffinity(0))
            os.sched_setaffinity(0, [cpus[(_turn[0] or os.getpid()) % len(cpus)]])
            if os.sched_getscheduler(0) == os.SCHED_OTHER:  # One that wakes need not displace the GIL's holder.
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def can_fork() -> bool:
    is_allowed = multiprocessing.get_start_method(allow_none=True) in (None, "fork")
    is_alone = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    return sys.platform == "linux" and is_allowed and is_alone


def process_pool(workers: int) -> Executor:
    """Processes by the start method that the program chose, or else by fork. Threads where neither is safe."""
    method = multiprocessing.get_start_method(allow_none=True) or "fork"
    if multiprocessing.current_process().daemon or (method == "fork" and not can_fork()):
        return thread_pool(min(workers, _HASHING_THREADS))
    try:
        return ProcessPoolExecutor(workers, multiprocessing.get_context(method), follow_parent)
    except OSError, NotImplementedError:  # No semaphores, as in some sandboxes.
        return thread_pool(min(workers, _HASHING_THREADS))


def follow_parent(writes: bool = False) -> None:
    """Make a worker end silently when its parent is killed, and on Ctrl-C. One that `writes` waits to be told."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    gc.freeze()  # Looking through what it inherited would copy every page of that.
    _turn[0] = os.getppid() + int(multiprocessing.current_process().name.rpartition("-")[2].rpartition(":")[2])
    signal.signal(signal.SIGINT, signal.SIG_IGN if writes else signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def in_order[Task, Result](
    executor: Executor | None, run: Callable[[Task], Result], tasks: Iterable[Task], window: int
) -> Iterator[Result]:
    """Like Executor.map, with a bounded queue. What a killed worker took with it is run here."""
    pending: deque[tuple[Task, Future[Result] | None]] = deque()

    def oldest() -> Result:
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
