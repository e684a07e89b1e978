"""Copying a store: every blob is proven as it is read, and keeps its id."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from threading import Event

from blobkit.errors import BadInput, BlobStoreError, Corrupt, NotFound, ReadFailed, WriteFailed
from blobkit.hashing.digests import ALL_RECIPES, digest
from blobkit.hashing.payload import Payload
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId
from blobkit.scan.engine import scan
from blobkit.scan.fast import check
from blobkit.scan.plan import Plan
from blobkit.scan.pools import WRITING_THREADS
from blobkit.scan.verdicts import Status, Verdict, judge
from blobkit.store.base import BlobStore
from blobkit.store.listing import Stray, StrayKind, require_listed, unlisted
from blobkit.store.meerkat import MeerkatStore
from blobkit.store.meta import MetaStore
from blobkit.store.writer import Stored, Writer

Opener = Callable[[], AbstractContextManager[Payload]]
"""Gives the same payload each time that it is called."""

_SYNC_EVERY = 4096


class Fault(StrEnum):
    CORRUPT = "corrupt"
    MISSING = "missing"
    UNREADABLE = "unreadable"
    UNWRITTEN = "unwritten"
    """The source's blob is good, and the destination did not take it."""


@dataclass(frozen=True)
class Uncopied:
    """A blob that the destination still lacks. A folder that could not be listed has no `blob_id`."""

    blob_id: BlobId | None
    status: Fault
    detail: str


class Limit(StrEnum):
    """Why a runtime cannot make full use of a good blob."""

    UNATTESTED = "unattested"
    """An image under a legacy id that the destination does not attest, so that forks refuse it."""
    NOT_BASE64 = "not-base64"
    """Text that Meta cannot read."""


@dataclass(frozen=True)
class Unusable:
    blob_id: BlobId
    reason: Limit


@dataclass
class CopyReport:
    """`stopped` is the destination's fault that ended the run early, such as a full disk."""

    source: str
    destination: str
    copied: int = 0
    copied_bytes: int = 0
    present: int = 0
    problems: list[Uncopied] = field(default_factory=list)
    unusable: list[Unusable] = field(default_factory=list)
    stopped: str | None = None


def copy_store(source: BlobStore, destination: BlobStore, plan: Plan | None = None) -> CopyReport:
    """Give the destination every good blob of the source, durably. What is there counts only once it is proven."""
    if source.is_persistent and source.location == destination.location:
        raise BadInput(f"{source.location} is both the source and the destination")
    plan = plan or Plan()
    plan = replace(
        plan, threads=True, workers=plan.workers or max(WRITING_THREADS, source.concurrency, destination.concurrency)
    )
    report, unsynced = CopyReport(source.location, destination.location), 0
    with destination.writer() as writer:
        copier = _Copier(destination, writer)
        parts = scan(source, copier.copy, plan)
        with closing(parts), closing(copier):  # No job outlives the writer.
            for part in parts:
                moved = [copier.one(source, *misplaced) for misplaced in _misplaced(part.strays, source)]
                for outcome in filter(None, [*part.result, *moved]):
                    _record(report, outcome, isinstance(destination, MetaStore))
                report.problems += (Uncopied(None, Fault.UNREADABLE, detail) for detail in unlisted(part.strays))
                if (unsynced := unsynced + part.count) >= _SYNC_EVERY:
                    writer.sync()
                    unsynced = 0
    report.stopped = copier.fault
    return report


def only_copies(source: BlobStore, destination: BlobStore) -> Iterator[BlobId]:
    """What a copy would add: the source's good blobs that the destination cannot prove. Raises ReadFailed if unsure."""
    for part in scan(source, partial(_lacking, destination), Plan(threads=True)):
        for verdict in part.result:
            if verdict.status is Status.UNREADABLE:
                raise ReadFailed(verdict.detail)
            if verdict.status is Status.OK or _is_whole(verdict, source):
                yield verdict.blob_id
        require_listed(part.strays)
        for blob_id, opened in _misplaced(part.strays, source):
            if judge(destination, blob_id.digest).status is not Status.OK and _proves(blob_id, opened):
                yield blob_id


def _lacking(destination: BlobStore, source: BlobStore, digests: list[str]) -> list[Verdict]:
    return check(source, [found.digest for found in check(destination, digests) if found.status is not Status.OK])


def _is_whole(damaged: Verdict, source: BlobStore) -> bool:
    """A wrong size in a sidecar leaves the payload good."""
    return _proves(damaged.blob_id, partial(source.open_unverified, damaged.blob_id))


def _proves(blob_id: BlobId, opened: Opener) -> bool:
    with suppress(Corrupt, NotFound), opened() as payload:
        return digest(payload).recipe_of(blob_id) is not None
    return False


def _misplaced(strays: list[Stray], source: BlobStore) -> Iterator[tuple[BlobId, Opener]]:
    """The blob files in a wrong folder that have no good copy in the right one."""
    for stray in strays:
        if stray.kind is StrayKind.MISPLACED and judge(source, stray.detail).status is not Status.OK:
            assert isinstance(source, MeerkatStore), "only its layout has folders"
            yield (blob_id := BlobId.of(stray.detail)), partial(source.open_envelope, blob_id, stray.key)


def _record(report: CopyReport, outcome: Verdict | Stored | Uncopied, into_meta: bool) -> None:
    if isinstance(outcome, Uncopied):
        report.problems.append(outcome)
        return
    if isinstance(outcome, Stored) and outcome.written:
        report.copied += 1
        report.copied_bytes += outcome.proof.size
    else:
        report.present += 1
    good = outcome.proof if isinstance(outcome, Stored) else outcome
    if into_meta and outcome.proof and not outcome.proof.digests.is_base64:
        report.unusable.append(Unusable(good.blob_id, Limit.NOT_BASE64))
    elif good.is_legacy and good.size and not (into_meta and good.recipe is Recipe.META):
        report.unusable.append(Unusable(good.blob_id, Limit.UNATTESTED))


class _Listed:
    """Which blobs a store may hold, at eight bytes for each. It only saves looking: it never counts as proof."""

    def __init__(self, store: BlobStore) -> None:
        self._prefixes = array("Q")
        with suppress(ReadFailed):  # A new store has no folder yet.
            for page in store.pages():
                self._prefixes.extend(int(digest[:16], 16) for digest in page.digests)

    def __contains__(self, digest: str) -> bool:
        index = bisect_left(self._prefixes, prefix := int(digest[:16], 16))
        return index < len(self._prefixes) and self._prefixes[index] == prefix


class _Copier:
    """The scan's job. It hashes only as the source's blobs have needed so far, which in most stores is one way."""

    def __init__(self, destination: BlobStore, writer: Writer) -> None:
        self._destination, self._writer = destination, writer
        self._listed = _Listed(destination)
        self._recipes: frozenset[Recipe] = frozenset()
        self._closed = Event()
        self.fault: str | None = None

    def close(self) -> None:
        """Make running jobs end after their present blob."""
        self._closed.set()

    def copy(self, source: BlobStore, digests: list[str]) -> list[Verdict | Stored | Uncopied]:
        if self._closed.is_set():
            return []
        there = check(self._destination, [listed for listed in digests if listed in self._listed])
        proven = {found.digest: found for found in there if found.status is Status.OK}
        self._writer.keep(map(BlobId.of, proven))
        outcomes: list[Verdict | Stored | Uncopied] = []
        for blob_id in map(BlobId.of, digests):
            if self._closed.is_set():
                break
            opened = partial(source.open_unverified, blob_id)
            if outcome := proven.get(blob_id.digest) or self.one(source, blob_id, opened):
                outcomes.append(outcome)
        return outcomes

    def one(self, source: BlobStore, blob_id: BlobId, opened: Opener) -> Stored | Uncopied | None:
        """None for a blob that was removed after it was listed, and once the destination has failed."""
        try:
            with suppress(Corrupt, NotFound):
                return self._put(blob_id, opened, self._recipes or ALL_RECIPES)
            if (verdict := judge(source, blob_id.digest)).status is Status.MISSING:
                return Uncopied(blob_id, Fault.MISSING, verdict.detail)
            return self._put(blob_id, opened, ALL_RECIPES)
        except NotFound:
            return None
        except Corrupt as error:
            return Uncopied(blob_id, Fault.CORRUPT, error.detail)
        except ReadFailed as error:
            return Uncopied(blob_id, Fault.UNREADABLE, error.detail)
        except BlobStoreError as error:
            if isinstance(error.__cause__, OSError):
                self.fault = self.fault or str(error)
                self.close()
                return None
            return Uncopied(blob_id, Fault.UNWRITTEN, str(error))

    def _put(self, blob_id: BlobId, opened: Opener, recipes: Collection[Recipe]) -> Stored:
        stored = put_keeping_id(self._destination, self._writer, blob_id, opened, recipes)
        self._recipes |= {recipe for recipe in Recipe if recipe.hashes_text == stored.proof.recipe.hashes_text}
        return stored


def put_keeping_id(
    store: BlobStore, writer: Writer, blob_id: BlobId, opened: Opener, recipes: Collection[Recipe]
) -> Stored:
    """As `Writer.put_as`. Text that is no base64 has no bytes for Meta's `objects/`, so its fallback keeps that."""
    try:
        with opened() as payload:
            return writer.put_as(blob_id, payload, recipes)
    except WriteFailed as error:
        if error.__cause__ or not isinstance(store, MetaStore):
            raise
        with opened() as payload:
            if digest(payload, ()).is_base64:
                raise
    with MeerkatStore(store.backend).writer() as fallback, opened() as payload:
        stored = fallback.put_as(blob_id, payload)
    if judge(store, blob_id.digest).status is not Status.OK:
        raise WriteFailed(f"a damaged object under {blob_id} hides the copy")
    return stored
