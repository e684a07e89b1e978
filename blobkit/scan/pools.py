"""Where a scan's batches run."""

import math
import os
import signal
import sys
import threading
from concurrent.futures import Executor
from contextlib import suppress


def usable_cpus() -> int:
    """The CPUs that this process may run on, within its container's quota."""
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:
        quota, period = map(int, file.read().split())
        cpus = min(cpus, math.ceil(quota / period))
    return cpus


def thread_pool(workers: int) -> Executor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(workers)


def process_pool(workers: int) -> Executor:
    """Processes by the start method that the program chose, or else by fork. Threads where neither is safe."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    method = multiprocessing.get_start_method(allow_none=True) or "fork"
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    if multiprocessing.current_process().daemon or (method == "fork" and not can_fork):
        return thread_pool(workers)
    try:
        return ProcessPoolExecutor(workers, multiprocessing.get_context(method), _follow_parent)
    except (OSError, NotImplementedError):  # No semaphores, as in some sandboxes.
        return thread_pool(workers)


def _follow_parent() -> None:
    """Make a worker end silently on Ctrl-C, and when its parent is killed."""
    import multiprocessing

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
