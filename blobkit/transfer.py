"""Writing many blobs into a store at once. Once its storage fails, nothing more is tried."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from mmap import mmap
from os import getpid
from threading import Lock
from time import monotonic

from blobkit.errors import BlobStoreError, Corrupt, HalfStored, NotFound, ReadFailed, StorageFailed
from blobkit.hashing.digests import ALL_RECIPES
from blobkit.hashing.media import canonical_media_type
from blobkit.hashing.payload import Opener, Payload
from blobkit.ids import BlobId
from blobkit.scan.engine import Job, Part, scan
from blobkit.scan.plan import Plan
from blobkit.scan.pools import WRITING_THREADS, in_order, thread_pool
from blobkit.scan.problems import Problem
from blobkit.scan.verdicts import Status, verify_one
from blobkit.store.base import BlobStore
from blobkit.store.values import Slice
from blobkit.store.writer import Unsynced, Writer, Written

type _Done[Result] = tuple[Result, Unsynced, StorageFailed | None]
_SYNC_EVERY, _SYNC_SECONDS = 1024, 2
"""A kill may lose the work of this many blobs, or seconds."""
_BATCH = 32
_RARE = 8


class Transfer:
    """`fault` is the failure of the destination's storage that ended it, such as a full disk."""

    def __init__(self, destination: BlobStore, writer: Writer) -> None:
        self.destination, self.writer = destination, writer
        self.fault: StorageFailed | None = None
        self._stopped = mmap(-1, 1)  # Forked workers share this byte.
        self._has_lost_puts = False
        self._in_turn = Lock() if destination.concurrency == 1 else nullcontext()
        """Putting a small blob on a disk waits for nothing, so threads would only trade the GIL over it."""
        self._proven = {True: 0, False: 0}
        """How many ids were of text, and how many of bytes."""

    @contextmanager
    def scan[Result](self, source: BlobStore, job: Job[Result], plan: Plan) -> Iterator[Iterator[Part[Result]]]:
        """The parts of a scan whose job writes. It may run in another process, and never outlives the block."""
        parent = getpid()

        def run(store: BlobStore, digests: list[str]) -> _Done[Result]:
            return job(store, digests), [] if getpid() == parent else self.writer.hand_over(), self.fault

        with closing(scan(source, run, replace(plan, destination=self.destination))) as parts:
            try:
                yield self._synced(parts)
            except BaseException:
                self._stopped[0] = True
                raise

    def run[Result](
        self, job: Callable[[list[str]], Result], digests: list[str], sizes: Collection[int]
    ) -> list[Result]:
        """What a job that writes gives for each batch of some blobs that are in no one store. `sizes` are theirs."""
        workers = max(WRITING_THREADS, self.destination.concurrency)
        step = min(_BATCH, len(digests) // workers + 1)
        batches = [digests[start : start + step] for start in range(0, len(digests), step)]
        with thread_pool(workers, sizes) as pool:
            try:
                results = list(in_order(pool if len(batches) > 1 else None, job, batches, len(batches)))
            except BaseException:
                self._stopped[0] = True
                raise
        self.writer.sync()
        return results

    def _synced[Result](self, parts: Iterable[Part[_Done[Result]]]) -> Iterator[Part[Result]]:
        """A part is given only once its blobs are durable."""
        waiting: list[Part[Result]] = []
        count, due = 0, monotonic() + _SYNC_SECONDS
        for part in parts:
            result, puts, fault = part.result
            self.writer.take_over(puts)
            self.fault = self.fault or fault
            waiting.append(Part(result, part.count, part.strays, part.finished))
            if (count := count + part.count) >= _SYNC_EVERY or monotonic() > due:
                yield from waiting if self._sync() else ()
                waiting, count, due = [], 0, monotonic() + _SYNC_SECONDS
        yield from waiting if self._sync() else ()

    def _sync(self) -> bool:
        """After one failure, nothing more counts: a put that it took with it may be that of a later part."""
        try:
            self.writer.sync()
        except StorageFailed as error:
            self.fault, self._has_lost_puts = self.fault or error, True
            self._stopped[0] = True
        return not self._has_lost_puts

    @property
    def is_stopped(self) -> bool:
        return bool(self._stopped[0])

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

    def copy(self, source: BlobStore, blob_id: BlobId, *, as_hashed: bool = False) -> Written | Problem:
        """As `put`, from a store in which a runtime may be writing this very blob. The fast path is tried first.

        With `as_hashed`, its media type gets the one spelling that its id covers.
        """
        with suppress(Corrupt, ReadFailed):
            return self._copy_slice(source, blob_id)
        opened = partial(_as_hashed, source, blob_id) if as_hashed else partial(source.open_unverified, blob_id)
        with suppress(NotFound):
            return self.put(opened, blob_id)
        if (verdict := verify_one(source, blob_id.digest)).status is not Status.OK:  # It waits for a live write.
            return Problem(blob_id, verdict.status, verdict.detail)
        return self.put(opened, blob_id)

    def _copy_slice(self, source: BlobStore, blob_id: BlobId) -> Written:
        """A large one is read again if it must be hashed again."""
        unread = [piece := _slice(source, blob_id)]
        if piece.rest:
            return self.put(lambda: _opened(unread.pop() if unread else _slice(source, blob_id)), blob_id)
        with self._in_turn:
            return self.put(partial(_opened, piece), blob_id)

    def each[Result](self, digests: Iterable[str], put: Callable[[BlobId], Result]) -> Iterator[Result | Problem]:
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
                self._stopped[0] = True
            except BlobStoreError as error:
                yield Problem(blob_id, Status.UNWRITTEN, str(error))


def _slice(store: BlobStore, blob_id: BlobId) -> Slice:
    """Raises ReadFailed for anything unusual."""
    with suppress(OSError):
        if piece := store.slice(blob_id.digest):
            if piece.media_type == canonical_media_type(piece.media_type):
                return piece
            piece.close()
    raise ReadFailed("it needs the plain path")


@contextmanager
def _opened(piece: Slice) -> Iterator[Payload]:
    with closing(piece):
        yield Payload(piece.media_type, piece.is_text, piece.chunks())


@contextmanager
def _as_hashed(store: BlobStore, blob_id: BlobId) -> Iterator[Payload]:
    with store.open_unverified(blob_id) as payload:
        if payload.media_type == canonical_media_type(payload.media_type):
            yield payload
        else:
            yield replace(payload, media_type=store.prove(blob_id).recipe.stored_type(payload.media_type))


@contextmanager
def transfer_to(destination: BlobStore) -> Iterator[Transfer]:
    """All that was written is durable when the block is left."""
    with destination.batched() as store, store.writer() as writer:
        yield Transfer(store, writer)
