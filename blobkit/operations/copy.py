"""Copying a store: every blob is proven as it is read, and keeps its id."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from itertools import chain

from blobkit.deployment import Deployment
from blobkit.errors import BadInput, Corrupt, Incomplete, NotFound, ReadFailed
from blobkit.hashing.digests import digest
from blobkit.hashing.payload import Opener
from blobkit.ids import BlobId, is_blob_id
from blobkit.reports import Report
from blobkit.scan.engine import scan
from blobkit.scan.fast import verify_batch
from blobkit.scan.plan import Plan
from blobkit.scan.problems import Problem, misplaced, settle
from blobkit.scan.verdicts import Status, Verdict, verify_one
from blobkit.sessions.references import ReferenceIndex
from blobkit.sessions.source import Reference, SessionSource, Tombstone, Unread
from blobkit.store.base import BlobStore
from blobkit.store.listing import Stray, StrayKind, require_listed, unlisted
from blobkit.store.writer import Written
from blobkit.transfer import Transfer, transfer_to

_Outcome = Verdict | Written | Problem | BlobId
"""A bare id is that of a blob that the destination has erased."""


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
class CopyReport(Report):
    """`problems` are the blobs that were not copied. `stopped` is the destination's fault that ended the run early."""

    source: str
    destination: str
    copied: int = 0
    copied_bytes: int = 0
    present: int = 0
    problems: list[Problem] = field(default_factory=list)
    unusable: list[Unusable] = field(default_factory=list)
    erased: list[BlobId] = field(default_factory=list)
    """The blobs that were left out, as the destination's deployment has erased them."""
    stopped: str | None = None

    @property
    def source_is_damaged(self) -> bool:
        return any(problem.status in (Status.CORRUPT, Status.MISSING) for problem in self.problems)


def copy_deployment(source: Deployment, destination: BlobStore, plan: Plan) -> CopyReport:
    """As `copy_blobs`, of all that the sessions refer to too. A new store takes the source's layout and privacy."""
    if source.store.is_same(destination):
        raise BadInput(f"{source.store.location} is both the source and the destination")
    destination = destination.modelled_on(source.store.layout, source.permissions())
    index = ReferenceIndex.of(None if plan.is_partial else source.sessions, workers=plan.workers)
    report = copy_blobs(source.store, destination, plan, index.required | dict.fromkeys(plan.ids or (), ""))
    report.problems += (Problem(None, Status.UNREADABLE, str(unread)) for unread in index.unread)
    return report


def blobs_of_sessions(sessions: SessionSource, session_ids: Collection[str]) -> tuple[set[BlobId], set[BlobId]]:
    """The blobs that these sessions need, and those that they only may name. Raises Incomplete if that is unknown."""
    index = ReferenceIndex()
    for found in chain(sessions.tombstones(), sessions.references()):
        if isinstance(found, Unread) and found.session_id in (None, *session_ids):
            raise Incomplete(str(found))
        if isinstance(found, Tombstone) or (isinstance(found, Reference) and found.session_id in session_ids):
            index.add(found)
    required, optional = (
        {BlobId(each) for each in ids if is_blob_id(each)} for ids in (index.required, index.optional)
    )
    return required, optional - required


def copy_blobs(source: BlobStore, destination: BlobStore, plan: Plan, required: dict[str, str]) -> CopyReport:
    """Give the destination every good blob of the source, durably. What is there counts only once it is proven."""
    report = CopyReport(source.location, destination.location)
    with transfer_to(destination) as transfer:
        copier = _Copier(transfer, report, {named for named in required if is_blob_id(named)})
        strays: list[Stray] = []
        with transfer.scan(source, copier.copy, plan) as parts:
            for part in parts:
                copier.record(part.result)
                strays += (stray for stray in part.strays if stray.detail)
        if astray := dict(_misplaced(strays, source)):
            job = partial(copier.each, put=lambda blob_id: transfer.put(astray[blob_id], blob_id))
            copier.record(chain.from_iterable(transfer.run(job, [blob_id.digest for blob_id in astray], ())))
        if copier.unseen and not transfer.is_stopped:  # Only a read can show that a blob is gone.
            with transfer.scan(
                source, copier.copy_afresh, replace(plan, ids=list(map(BlobId, copier.unseen)))
            ) as parts:
                for part in parts:
                    copier.record(part.result)
    leftovers = [stray for stray in strays if stray.kind is StrayKind.LEFTOVER]
    report.problems += settle(source, copier.faults, leftovers, required).values()
    report.problems += (Problem(None, Status.UNREADABLE, detail) for detail in unlisted(strays))
    report.erased.sort()
    report.stopped = str(transfer.fault) if transfer.fault else None
    return report


def only_copies(source: BlobStore, destination: BlobStore | None) -> Iterator[BlobId]:
    """What a copy would add: the source's good blobs that the destination cannot prove. Raises ReadFailed if unsure."""
    erased = destination.erased() if destination else ()
    for part in scan(source, partial(_lacking, destination), Plan(threads=True)):
        for verdict in part.result:
            if verdict.blob_id in erased:
                continue
            if verdict.status is Status.UNREADABLE:
                raise ReadFailed(verdict.detail)
            # A wrong or lost sidecar leaves the payload good, and `repair` can use it.
            if verdict.status in (Status.OK, Status.MISSING) or _is_whole(verdict.blob_id, source):
                yield verdict.blob_id
        require_listed(part.strays)
        for blob_id, opened in _misplaced(part.strays, source):
            if _unproven(destination, [blob_id.digest]) and _proves(blob_id, opened):
                yield blob_id


def _lacking(destination: BlobStore | None, source: BlobStore, digests: list[str]) -> list[Verdict]:
    return verify_batch(source, _unproven(destination, digests))


def _unproven(store: BlobStore | None, digests: list[str]) -> list[str]:
    if store is None:
        return digests
    return [found.digest for found in verify_batch(store, digests) if found.status is not Status.OK]


def _is_whole(blob_id: BlobId, source: BlobStore) -> bool:
    return any(_proves(blob_id, copy.open) for copy in source.copies_of(blob_id))


def _proves(blob_id: BlobId, opened: Opener) -> bool:
    with suppress(Corrupt, NotFound), opened() as payload:
        return digest(payload).recipe_of(blob_id) is not None
    return False


def _misplaced(strays: list[Stray], source: BlobStore) -> Iterator[tuple[BlobId, Opener]]:
    """The misplaced files that have no good copy in the right place."""
    for blob_id, stray in misplaced(strays).items():
        if verify_one(source, blob_id.digest).status is not Status.OK:
            yield blob_id, partial(source.open_stray, stray, blob_id)


class _Listed:
    """Which blobs a store may hold, at eight bytes for each. It only saves looking: it never counts as proof."""

    def __init__(self, store: BlobStore) -> None:
        self._prefixes, self.is_whole = array("Q"), False
        with suppress(ReadFailed):  # A new store has no folder yet.
            reasons = []
            for page in store.pages():
                self._prefixes.extend(int(digest[:16], 16) for digest in page.digests)
                reasons += unlisted(page.strays)
            self.is_whole = not reasons

    def __contains__(self, digest: str) -> bool:
        index = bisect_left(self._prefixes, prefix := int(digest[:16], 16))
        return index < len(self._prefixes) and self._prefixes[index] == prefix


class _Copier:
    """The scan's jobs."""

    def __init__(self, transfer: Transfer, report: CopyReport, unseen: set[str]) -> None:
        self._transfer, self._report, self._destination = transfer, report, transfer.destination
        self._listed = _Listed(self._destination)
        if self._listed.is_whole:
            transfer.writer.is_new = lambda digest: digest not in self._listed
        self._erased = set(self._destination.erased())
        self.unseen = unseen - self._erased
        self.faults: dict[str, tuple[Status, str]] = {}

    def copy(self, source: BlobStore, digests: list[str]) -> list[_Outcome]:
        if self._transfer.is_stopped:
            return []
        there = verify_batch(self._destination, [listed for listed in digests if listed in self._listed])
        proven = {found.digest: found for found in there if found.status is Status.OK}
        self._transfer.writer.keep(map(BlobId.of, proven))
        return [*proven.values(), *self.copy_afresh(source, [each for each in digests if each not in proven])]

    def copy_afresh(self, source: BlobStore, digests: list[str]) -> list[_Outcome]:
        return self.each(digests, partial(self._transfer.copy, source))

    def each(self, digests: list[str], put: Callable[[BlobId], Written | Problem]) -> list[_Outcome]:
        return list(self._transfer.each(digests, lambda blob_id: blob_id if blob_id in self._erased else put(blob_id)))

    def record(self, outcomes: Iterable[_Outcome]) -> None:
        report = self._report
        for outcome in outcomes:
            if isinstance(outcome, BlobId):
                report.erased.append(outcome)
                continue
            if isinstance(outcome, Problem):
                self.unseen.discard(blob_id := BlobId(outcome.blob_id or ""))
                self.faults[blob_id.digest] = Status(outcome.status), outcome.detail
                continue
            good = outcome.proof if isinstance(outcome, Written) else outcome
            self.unseen.discard(good.blob_id)
            self.faults.pop(good.blob_id.digest, None)
            if isinstance(outcome, Written) and outcome.written:
                report.copied += 1
                report.copied_bytes += outcome.proof.size
            else:
                report.present += 1
            if self._destination.text_fallback and outcome.proof and not outcome.proof.digests.is_base64:
                report.unusable.append(Unusable(good.blob_id, Limit.NOT_BASE64))
            elif good.is_legacy and good.size and good.recipe and not self._destination.attests(good.recipe):
                report.unusable.append(Unusable(good.blob_id, Limit.UNATTESTED))
