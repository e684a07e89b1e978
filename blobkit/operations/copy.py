"""Copying a store: every blob is proven as it is read, and keeps its id."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from threading import Event

from blobkit.errors import BadInput, BlobStoreError, Corrupt, NotFound, ReadFailed, WriteFailed
from blobkit.hashing.digests import ALL_RECIPES
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId
from blobkit.scan.engine import scan
from blobkit.scan.fast import check
from blobkit.scan.plan import Plan
from blobkit.scan.verdicts import Status, Verdict, judge
from blobkit.store.base import BlobStore
from blobkit.store.listing import Stray, StrayKind
from blobkit.store.meerkat import MeerkatStore
from blobkit.store.meta import MetaStore
from blobkit.store.writer import Stored, Writer

_WRITERS = 16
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
        plan, threads=True, workers=plan.workers or max(_WRITERS, source.concurrency, destination.concurrency)
    )
    report, unsynced = CopyReport(source.location, destination.location), 0
    with destination.writer() as writer:
        copier = _Copier(destination, writer)
        parts = (part for part in scan(source, copier.copy, plan))
        with closing(parts), closing(copier):  # No job outlives the writer.
            for part in parts:
                for outcome in part.result:
                    _record(report, outcome, isinstance(destination, MetaStore))
                report.problems += _hidden(part.strays, source)
                if (unsynced := unsynced + part.count) >= _SYNC_EVERY:
                    writer.sync()
                    unsynced = 0
    report.stopped = copier.fault
    return report


def lacking(source: BlobStore, destination: BlobStore) -> Iterator[Verdict | Uncopied]:
    """The source's verdict on each of its blobs that the destination cannot prove, and what its listing hides."""
    for part in scan(source, partial(_lacking, destination), Plan(threads=True)):
        yield from part.result
        yield from _hidden(part.strays, source)


def _lacking(destination: BlobStore, source: BlobStore, digests: list[str]) -> list[Verdict]:
    return check(source, [found.digest for found in check(destination, digests) if found.status is not Status.OK])


def _hidden(strays: list[Stray], source: BlobStore) -> Iterator[Uncopied]:
    for stray in strays:
        if stray.kind is StrayKind.UNLISTED:
            yield Uncopied(None, Fault.UNREADABLE, stray.detail)
        elif stray.kind is StrayKind.MISPLACED and judge(source, stray.detail).status is Status.ABSENT:
            yield Uncopied(BlobId.of(stray.detail), Fault.MISSING, f"its file is in the wrong folder: {stray.key}")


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
        outcomes: list[Verdict | Stored | Uncopied] = []
        there = check(self._destination, [] if self._closed.is_set() else [d for d in digests if d in self._listed])
        proven = {found.digest: found for found in there if found.status is Status.OK}
        self._writer.keep(map(BlobId.of, proven))
        for digest in digests:
            if digest in proven:
                outcomes.append(proven[digest])
            elif not self._closed.is_set() and (outcome := self._one(source, BlobId.of(digest))):
                outcomes.append(outcome)
        return outcomes

    def _one(self, source: BlobStore, blob_id: BlobId) -> Stored | Uncopied | None:
        """None for a blob that was removed after it was listed."""
        try:
            with suppress(Corrupt, NotFound):
                return self._put(source, blob_id, self._recipes or frozenset(ALL_RECIPES))
            if (verdict := judge(source, blob_id.digest)).status is Status.MISSING:
                return Uncopied(blob_id, Fault.MISSING, verdict.detail)
            return self._put(source, blob_id, frozenset(ALL_RECIPES))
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

    def _put(self, source: BlobStore, blob_id: BlobId, recipes: frozenset[Recipe]) -> Stored:
        try:
            with source.open_unverified(blob_id) as payload:
                stored = self._writer.put_as(blob_id, payload, recipes)
        except WriteFailed as error:
            meta = self._destination
            if error.__cause__ or not isinstance(meta, MetaStore) or source.prove(blob_id).digests.is_base64:
                raise
            stored = _put_text(source, blob_id, meta)
        self._recipes |= {recipe for recipe in Recipe if recipe.hashes_text == stored.proof.recipe.hashes_text}
        return stored


def _put_text(source: BlobStore, blob_id: BlobId, destination: MetaStore) -> Stored:
    """Text that is no base64 has no bytes for `objects/`, so Meta's fallback keeps it."""
    with MeerkatStore(destination.backend).writer() as writer, source.open_unverified(blob_id) as payload:
        stored = writer.put_as(blob_id, payload)
    if judge(destination, blob_id.digest).status is not Status.OK:
        raise WriteFailed(f"a damaged object under {blob_id} hides the copy")
    return stored
