"""How much work a scan has, and how to cut it into batches."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from time import perf_counter, thread_time

import msgspec

from blobkit.scan.plan import Plan
from blobkit.scan.pools import WRITING_THREADS, thread_pool
from blobkit.store.base import BlobStore
from blobkit.store.listing import Page, Stray

WORTH_FORKING = 500
_WORTH_TIMING = 200

# Work is counted in bytes to hash. Opening an object costs about as much as this many.
_OPENING = 16 << 10
_WORTH_WORKERS = 64 << 20
_BATCH_WORK = (32 << 20, 512 << 20)
_LARGEST_BATCH = 8192
_PROBES, _REMOTE_PROBES = 24, 5
_LANES = 16
_REQUEST_SECONDS, _BYTES_IN_A_SECOND = 0.00008, 2e9  # Of CPU, over all cores.
_BYTES_IN_A_ROUND_TRIP = 2 << 20  # On one connection.
_BYTES_IN_FLIGHT = 64 << 20
_LARGE = 1 << 20
_FEWEST_FOR_SMALL, _FEWEST_FOR_LARGE, _UNTIMED = 16, 4, 32


class Batch(msgspec.Struct):
    """With `finished`, it is the last of all shards before that one."""

    digests: list[str] = []
    strays: list[Stray] = []
    finished: int | None = None

    def pieces(self, count: int) -> list[Batch]:
        """At most this many. The last one stands for the whole."""
        size = max(1, -(-len(self.digests) // count))
        pieces = [Batch(self.digests[start : start + size]) for start in range(0, len(self.digests) or 1, size)]
        pieces[-1].strays, pieces[-1].finished = self.strays, self.finished
        return pieces


class Listing:
    """A plan's pages. Ids are uniform, so the first pages tell how many blobs there are, and how large."""

    def __init__(self, store: BlobStore, plan: Plan) -> None:
        self._shards, self._seen, self._pages_seen = len(plan.shards), 0, 0
        pages, first = map(self._count, plan.pages(store)), []
        while self._seen < 10 * _PROBES and (page := next(pages, None)):
            first.append(page)
        self._pages = chain(first, pages)
        digests = [digest for page in first for digest in page.digests]
        self._remote = [each for each in (store, plan.destination) if each and each.concurrency > 1]
        self._writes, self._latency = plan.destination is not None, 0.0
        self._is_timed = bool(self._remote) and self.total >= _WORTH_TIMING
        self.sizes = list(map(store.stored_size, digests[:_PROBES])) if store.concurrency == 1 else []
        for remote in self._remote if self._is_timed else []:
            with thread_pool(_REMOTE_PROBES) as threads:
                probes = list(threads.map(partial(_timed_size, remote), digests[:_REMOTE_PROBES]))
            self.sizes = self.sizes or [size for size, _ in probes]
            self._latency = max(self._latency, min(seconds for _, seconds in probes))
        self._weight = _OPENING + sum(self.sizes) // max(len(self.sizes), 1)

    @property
    def total(self) -> int:
        return self._seen * self._shards // max(self._pages_seen, 1)

    @property
    def is_worth_forking(self) -> bool:
        """For jobs that wait."""
        return self.total >= WORTH_FORKING

    @property
    def is_worth_workers(self) -> bool:
        return self.total * self._weight >= _WORTH_WORKERS

    @property
    def in_flight(self) -> int:
        """Enough blobs at once to hide a remote store's latency. A near one needs few, and so do large objects."""
        if not self._remote:
            return WRITING_THREADS if self._writes else 1
        most = min(each.concurrency for each in self._remote)
        if not self._is_timed:
            return min(most, _UNTIMED)
        fewest = _FEWEST_FOR_LARGE if self._weight > _LARGE and not self._writes else _FEWEST_FOR_SMALL
        waiting = self._latency * (1 + self._weight // _BYTES_IN_A_ROUND_TRIP)
        working = max(_REQUEST_SECONDS, self._weight / _BYTES_IN_A_SECOND)
        wanted = min(int(waiting / working), max(_UNTIMED, _BYTES_IN_FLIGHT // self._weight))
        return min(most, max(fewest, wanted))

    def batch_sizes(self, workers: int) -> tuple[int, int]:
        """The smallest and the largest. A batch keeps every lane busy for as long as its largest blob takes."""
        smallest, largest = (min(work // self._weight, _LARGEST_BATCH) for work in _BATCH_WORK)
        fills_lanes = _LANES * max(self.sizes, default=0) // self._weight
        return max(smallest, min(fills_lanes, -(-self.total // workers))), largest

    def _count(self, page: Page) -> Page:
        self._seen += len(page.digests)
        self._pages_seen += 1
        return page

    def batches(self, workers: int, smallest: int, largest: int) -> Iterator[Batch]:
        """Whole shards, or pieces of one. They shrink towards the end, so that the workers finish together."""
        batch, given = Batch(), 0
        for page in self._pages:
            size = (self.total - given) // (2 * workers)
            if self._remote:  # Work starts on the first page, while the rest is listed.
                size = min(size, given)
            size = max(1, min(largest, max(smallest, size)))
            if batch.digests and len(batch.digests) + len(page.digests) > size:
                yield batch
                batch, given = Batch(), given + len(batch.digests)
            last = max(len(page.digests) - 1, 0) // size * size
            for start in range(0, last, size):
                yield Batch(page.digests[start : start + size])
            given += last
            batch.digests += page.digests[last:]
            batch.strays += page.strays
            batch.finished = page.shard + 1
        yield batch


def _timed_size(store: BlobStore, digest: str) -> tuple[int, float]:
    """With the time that was spent waiting for it."""
    start, used = perf_counter(), thread_time()
    size = store.stored_size(digest)
    return size, perf_counter() - start - (thread_time() - used)
