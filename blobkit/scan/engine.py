"""One scan for every operation: list a store, cut it into batches, run a job on each, and give the results in order."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from time import perf_counter
from typing import Generic, TypeVar

from blobkit.errors import ReadFailed
from blobkit.ids import BlobId
from blobkit.scan import pools
from blobkit.scan.plan import Plan
from blobkit.store.base import BlobStore
from blobkit.store.listing import Page, Stray

Result = TypeVar("Result")
Job = Callable[[BlobStore, list[str]], Result]
"""Takes a store and some digests. Unless the plan asks for threads, it and its result can be pickled."""

# Work is counted in bytes to hash. Opening an object costs about as much as this many.
_OPENING = 16 << 10
_WORTH_WORKERS = 64 << 20
_BATCH_WORK = (32 << 20, 512 << 20)
_LARGEST_BATCH = 8192
_WAITING_BATCH = 32
_PROBES = 24
_LANES = 16
_WORTH_TIMING = 200
_READ_CPU_SECONDS = 0.0004
_LARGE = 1 << 20
_FEWEST_FOR_SMALL, _FEWEST_FOR_LARGE = 16, 4


@dataclass(frozen=True)
class Part(Generic[Result]):
    """A job's result on `count` blobs, and the strays among them. With `finished`, all shards before it are done."""

    result: Result
    count: int
    strays: list[Stray]
    finished: int | None


@dataclass
class _Batch:
    digests: list[str] = field(default_factory=list)
    strays: list[Stray] = field(default_factory=list)
    finished: int | None = None


class _Listing:
    """A plan's pages. Ids are uniform, so the first pages tell how many blobs there are, and how large."""

    def __init__(self, store: BlobStore, plan: Plan) -> None:
        self._shards, self._seen, self._pages_seen = len(plan.shards), 0, 0
        pages, first = map(self._count, plan.pages(store)), []
        while self._seen < 10 * _PROBES and (page := next(pages, None)):
            first.append(page)
        self._pages = chain(first, pages)
        self._first = [digest for page in first for digest in page.digests]
        probes = self._first[:_PROBES] if store.concurrency == 1 else []
        self.sizes = [probed_size(store, digest) for digest in probes]
        self.weight = _OPENING + sum(self.sizes) // max(len(probes), 1)
        self.fills_lanes = _LANES * max(self.sizes, default=0) // self.weight
        """The number of blobs that keeps every lane busy for as long as the largest takes."""

    def in_flight(self, store: BlobStore) -> int:
        """Enough reads to hide a remote store's latency. With a near one, large objects need few threads."""
        if store.concurrency == 1 or self.total < _WORTH_TIMING:
            return store.concurrency
        sizes, seconds = zip(*(_timed_size(store, digest) for digest in self._first[:5]), strict=True)
        fewest = _FEWEST_FOR_LARGE if sum(sizes) > _LARGE * len(sizes) else _FEWEST_FOR_SMALL
        return min(store.concurrency, max(fewest, int(min(seconds) / _READ_CPU_SECONDS)))

    def _count(self, page: Page) -> Page:
        self._seen += len(page.digests)
        self._pages_seen += 1
        return page

    @property
    def total(self) -> int:
        return self._seen * self._shards // max(self._pages_seen, 1)

    def batches(self, workers: int, smallest: int, largest: int) -> Iterator[_Batch]:
        """Whole shards, or pieces of one. They shrink towards the end, so that the workers finish together."""
        batch, given = _Batch(), 0
        for page in self._pages:
            size = max(1, min(largest, max(smallest, (self.total - given) // (2 * workers))))
            if batch.digests and len(batch.digests) + len(page.digests) > size:
                yield batch
                batch, given = _Batch(), given + len(batch.digests)
            last = max(len(page.digests) - 1, 0) // size * size
            for start in range(0, last, size):
                yield _Batch(page.digests[start : start + size])
            given += last
            batch.digests += page.digests[last:]
            batch.strays += page.strays
            batch.finished = page.shard + 1
        yield batch


def probed_size(store: BlobStore, digest: str) -> int:
    """A blob's stored length, from its first bytes. It is 0 where that takes more."""
    with suppress(OSError):
        if found := store.slice(digest):
            found.close()
            return found.length
    return 0


def _timed_size(store: BlobStore, digest: str) -> tuple[int, float]:
    start = perf_counter()
    return probed_size(store, digest), perf_counter() - start


def scan(store: BlobStore, job: Job[Result], plan: Plan | None = None) -> Generator[Part[Result], None, None]:
    """Run a job over a store's blobs, in id order and bounded memory. Raises ReadFailed if it cannot be listed."""
    plan = plan or Plan()
    if not plan.shards:
        return
    if plan.executor and store.concurrency > 1 and plan.ids is None:
        yield from _by_shard(store, job, plan, plan.executor)
        return
    listing, done = _Listing(store, plan), 0
    waits = plan.threads or store.concurrency > 1
    workers = plan.workers or max(pools.usable_cpus(), listing.in_flight(store))
    smallest, largest = (min(work // listing.weight, _LARGEST_BATCH) for work in _BATCH_WORK)
    smallest = max(smallest, min(listing.fills_lanes, -(-listing.total // workers)))
    if waits:
        smallest, largest = 1, min(largest, _WAITING_BATCH)
    elif not (plan.workers or plan.executor) and listing.total * listing.weight < _WORTH_WORKERS:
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
            part = _run(store, job, result) if isinstance(result, _Batch) else result
            done += part.count
            if plan.progress:
                plan.progress(done, max(done, listing.total))
            yield part


def _run(store: BlobStore, job: Job[Result], batch: _Batch) -> Part[Result]:
    return Part(job(store, batch.digests), len(batch.digests), batch.strays, batch.finished)


def _run_if_visible(store: BlobStore, job: Job[Result], batch: _Batch) -> Part[Result] | _Batch:
    """A worker on another machine may lack the store's folder. It hands its batch back, or all would seem removed."""
    with suppress(ReadFailed):
        if not batch.digests or store.exists(BlobId.of(batch.digests[0])):
            return _run(store, job, batch)
    return batch


def _by_shard(store: BlobStore, job: Job[Result], plan: Plan, executor: Executor) -> Iterator[Part[Result]]:
    """For a remote store, where listing is work too: each task lists and scans one shard."""
    run, done = partial(_scan_all, store, job), 0
    for number, parts in enumerate(pools.in_order(executor, run, plan.by_shard(), len(plan.shards)), 1):
        done += sum(part.count for part in parts)
        if plan.progress:
            plan.progress(done, done * len(plan.shards) // number)
        yield from parts


def _scan_all(store: BlobStore, job: Job[Result], plan: Plan) -> list[Part[Result]]:
    return list(scan(store, job, plan))
