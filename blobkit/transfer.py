"""Writing many blobs into a store, on threads. Once its storage fails, nothing more is tried."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from threading import Event
from typing import TypeVar

from blobkit.errors import BlobStoreError, Corrupt, HalfStored, NotFound, ReadFailed, StorageFailed
from blobkit.hashing.digests import ALL_RECIPES
from blobkit.hashing.payload import Opener
from blobkit.ids import BlobId
from blobkit.scan.engine import Job, Part, scan
from blobkit.scan.plan import Plan
from blobkit.scan.pools import WRITING_THREADS, in_order, thread_pool
from blobkit.scan.problems import Problem
from blobkit.scan.verdicts import Status, verify_one
from blobkit.store.base import BlobStore
from blobkit.store.writer import Writer, Written

_Result = TypeVar("_Result")
_SYNC_EVERY = 4096
_BATCH = 32
_RARE = 8


class Transfer:
    """`fault` is the failure of the destination's storage that ended it, such as a full disk."""

    def __init__(self, destination: BlobStore, writer: Writer) -> None:
        self.destination, self.writer = destination, writer
        self.fault: StorageFailed | None = None
        self._stopped = Event()
        self._proven = {True: 0, False: 0}
        """How many ids were of text, and how many of bytes."""

    @contextmanager
    def scan(self, source: BlobStore, job: Job[_Result], plan: Plan) -> Iterator[Iterator[Part[_Result]]]:
        """The parts of a scan whose job writes. No job outlives the block."""
        workers = plan.workers or max(WRITING_THREADS, source.concurrency, self.destination.concurrency)
        with closing(scan(source, job, replace(plan, threads=True, workers=workers))) as parts:
            try:
                yield self._synced(parts)
            except BaseException:
                self._stopped.set()
                raise

    def run(self, job: Callable[[list[str]], _Result], digests: list[str], sizes: Collection[int]) -> list[_Result]:
        """What a job that writes gives for each batch of some blobs that are in no one store. `sizes` are theirs."""
        workers = max(WRITING_THREADS, self.destination.concurrency)
        step = min(_BATCH, len(digests) // workers + 1)
        batches = [digests[start : start + step] for start in range(0, len(digests), step)]
        with thread_pool(workers, sizes) as pool:
            try:
                results = list(in_order(pool if len(batches) > 1 else None, job, batches, len(batches)))
            except BaseException:
                self._stopped.set()
                raise
        self.writer.sync()
        return results

    def _synced(self, parts: Iterable[Part[_Result]]) -> Iterator[Part[_Result]]:
        unsynced = 0
        for part in parts:
            yield part
            if (unsynced := unsynced + part.count) >= _SYNC_EVERY:
                self.writer.sync()
                unsynced = 0

    @property
    def is_stopped(self) -> bool:
        return self._stopped.is_set()

    def put(self, opened: Opener, blob_id: BlobId) -> Written:
        """It hashes as the blobs so far have needed, which is mostly one way. A rare other blob is read twice."""
        rare = sum(self._proven.values()) // _RARE
        usual = [recipe for recipe in ALL_RECIPES if self._proven[recipe.hashes_text] > rare]
        try:
            written = self.writer.put_copy(blob_id, opened, usual or ALL_RECIPES)
        except Corrupt:
            written = self.writer.put_copy(blob_id, opened)
        self._proven[written.proof.recipe.hashes_text] += 1
        return written

    def copy(self, source: BlobStore, opened: Opener, blob_id: BlobId) -> Written | Problem:
        """As `put`, from a store in which a runtime may be writing this very blob."""
        with suppress(NotFound):
            return self.put(opened, blob_id)
        if (verdict := verify_one(source, blob_id.digest)).status is not Status.OK:  # It waits for a live write.
            return Problem(blob_id, verdict.status, verdict.detail)
        return self.put(opened, blob_id)

    def each(self, digests: Iterable[str], put: Callable[[BlobId], _Result]) -> Iterator[_Result | Problem]:
        """What `put` gives for each blob, or why it failed. It ends early once the transfer has stopped."""
        for blob_id in map(BlobId.of, digests):
            if self.is_stopped:
                return
            try:
                yield put(blob_id)
            except HalfStored as error:
                yield Problem(blob_id, Status.MISSING, error.detail)
            except NotFound:
                yield Problem(blob_id, Status.ABSENT, "it is not in the store")
            except Corrupt as error:
                yield Problem(blob_id, Status.CORRUPT, error.detail)
            except ReadFailed as error:
                yield Problem(blob_id, Status.UNREADABLE, error.detail)
            except StorageFailed as error:
                self.fault = self.fault or error
                self._stopped.set()
            except BlobStoreError as error:
                yield Problem(blob_id, Status.UNWRITTEN, str(error))


@contextmanager
def transfer_to(destination: BlobStore) -> Iterator[Transfer]:
    """All that was written is durable when the block is left."""
    with destination.writer() as writer:
        yield Transfer(destination, writer)
