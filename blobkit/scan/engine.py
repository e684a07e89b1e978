"""One scan for every operation: list a store, cut it into batches, run a job on each, and give the results in order."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial

from blobkit.errors import ReadFailed
from blobkit.ids import BlobId
from blobkit.scan import pools
from blobkit.scan.forking import Map, forked, on_threads
from blobkit.scan.plan import Plan
from blobkit.scan.sizing import WORTH_FORKING, Batch, Listing
from blobkit.store.base import BlobStore
from blobkit.store.listing import Stray

type Job[Result] = Callable[[BlobStore, list[str]], Result]
"""Takes a store and some digests. Unless the plan asks for threads, its result can be pickled, and so can it
unless it writes."""

_WAITING_BATCH, _LARGEST_WAITING_BATCH = 32, 1536
_MOST_WAITING_PROCESSES = 8


@dataclass(frozen=True)
class Part[Result]:
    """A job's result on `count` blobs, and the strays among them. With `finished`, all shards before it are done."""

    result: Result
    count: int
    strays: list[Stray]
    finished: int | None


def scan[Result](store: BlobStore, job: Job[Result], plan: Plan | None = None) -> Generator[Part[Result]]:
    """Run a job over a store's blobs, in id order and bounded memory. Raises ReadFailed if it cannot be listed."""
    plan = plan or Plan()
    if not plan.shards:
        return
    if plan.executor and store.concurrency > 1 and plan.ids is None:
        yield from _by_shard(store, job, plan, plan.executor)
        return
    with ExitStack() as stack:
        fork = partial(_forked_for_waiting, stack, store, job, plan)
        processes = fork() if store.concurrency > 1 else None  # It is now or never: listing a bucket starts threads.
        listing, done = Listing(store, plan), 0
        if store.concurrency == 1 and plan.destination and listing.is_worth_forking:
            processes = fork()
        if processes and listing.is_worth_forking:
            parts = _on_threads_of_processes(listing, processes)
        else:
            parts = _on_workers(store, job, plan, listing)
        for part in stack.enter_context(closing(parts)):
            done += part.count
            if plan.progress:
                plan.progress(done, max(done, listing.total))
            yield part


def _on_workers[Result](store: BlobStore, job: Job[Result], plan: Plan, listing: Listing) -> Generator[Part[Result]]:
    waits = plan.stays_in_process or store.concurrency > 1
    workers = plan.workers or max(pools.usable_cpus(), listing.in_flight)
    smallest, largest = listing.batch_sizes(workers)
    if waits:
        smallest, largest = 1, min(largest, _WAITING_BATCH)
    elif not (plan.workers or plan.executor or listing.is_worth_workers):
        workers = 1
    with ExitStack() as stack:
        executor = plan.executor
        if executor is None and workers > 1 and listing.total > 1:
            count, stays = min(workers, listing.total), waits or not store.crosses_processes
            executor = pools.thread_pool(count, listing.sizes) if stays else pools.process_pool(count)
            stack.callback(executor.shutdown, cancel_futures=True)
        run = partial(_run_if_visible if plan.executor else _run, store, job)
        batches = listing.batches(workers, smallest, largest)
        for result in pools.in_order(executor, run, batches, 256 if plan.executor else 8 * workers):
            yield _run(store, job, result) if isinstance(result, Batch) else result


def _forked_for_waiting[Result](
    stack: ExitStack, store: BlobStore, job: Job[Result], plan: Plan
) -> Map[tuple[int, Batch], list[Part[Result]]] | None:
    """Many requests or writes at once take more than one interpreter."""

    def run(task: tuple[int, Batch]) -> list[Part[Result]]:
        threads, batch = task
        return on_threads(threads, partial(_run, store, job), batch.pieces(threads))

    is_few = plan.ids is not None and len(plan.ids) < WORTH_FORKING
    stores = filter(None, (store, plan.destination))
    if is_few or plan.threads or plan.workers or plan.executor or not all(each.survives_fork() for each in stores):
        return None
    return stack.enter_context(forked(_waiting_processes(), run, writes=plan.destination is not None))


def _waiting_processes() -> int:
    return min(pools.usable_cpus(), _MOST_WAITING_PROCESSES)


def _on_threads_of_processes[Result](
    listing: Listing, processes: Map[tuple[int, Batch], list[Part[Result]]]
) -> Generator[Part[Result]]:
    count = _waiting_processes()
    threads = -(-listing.in_flight // count)
    largest = min(threads * _WAITING_BATCH, _LARGEST_WAITING_BATCH)
    for parts in processes((threads, batch) for batch in listing.batches(count, threads, largest)):
        yield from parts


def _run[Result](store: BlobStore, job: Job[Result], batch: Batch) -> Part[Result]:
    return Part(job(store, batch.digests), len(batch.digests), batch.strays, batch.finished)


def _run_if_visible[Result](store: BlobStore, job: Job[Result], batch: Batch) -> Part[Result] | Batch:
    """A worker on another machine may lack the store's folder. It hands its batch back, or all would seem removed."""
    with suppress(ReadFailed):
        if not batch.digests or store.exists(BlobId.of(batch.digests[0])):
            return _run(store, job, batch)
    return batch


def _by_shard[Result](store: BlobStore, job: Job[Result], plan: Plan, executor: Executor) -> Iterator[Part[Result]]:
    """For a remote store, where listing is work too: each task lists and scans one shard."""
    run, done = partial(_scan_all, store, job), 0
    for number, parts in enumerate(pools.in_order(executor, run, plan.by_shard(), len(plan.shards)), 1):
        done += sum(part.count for part in parts)
        if plan.progress:
            plan.progress(done, done * len(plan.shards) // number)
        yield from parts


def _scan_all[Result](store: BlobStore, job: Job[Result], plan: Plan) -> list[Part[Result]]:
    return list(scan(store, job, plan))
