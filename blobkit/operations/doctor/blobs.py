"""References against blobs."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import msgspec

from blobkit.errors import ReadFailed
from blobkit.hashing.recipes import Recipe
from blobkit.ids import SCHEME, BlobId, is_blob_id
from blobkit.operations.doctor.codes import WARNING, Code, Finder
from blobkit.operations.doctor.report import Finding, Mention
from blobkit.scan.engine import scan
from blobkit.scan.fast import verify_batch
from blobkit.scan.plan import Plan
from blobkit.scan.problems import Problem, misplaced, settle
from blobkit.scan.verdicts import Status, Verdict, verify_one
from blobkit.sessions.references import ReferenceIndex, must_resolve, weightiest_first
from blobkit.sessions.source import Reference, ReferenceKind
from blobkit.store.base import BlobStore
from blobkit.store.listing import Stray, StrayKind
from blobkit.transcript.gates import MAX_IMAGE_BYTES

_FREED: list[Reference] = []


class Good(msgspec.Struct, frozen=True, gc=False):
    """What the doctor keeps of a good blob. With `is_forkable`, its bytes pass the gates as its own type."""

    recipe: Recipe | None
    media_type: str | None
    size: int | None
    is_legacy: bool
    is_forkable: bool
    twin: bytes | None

    @classmethod
    def of(cls, verdict: Verdict) -> Good:
        is_forkable = verdict.shows_forkable(verdict.media_type or "", MAX_IMAGE_BYTES)
        twin = bytes.fromhex(verdict.twin) if verdict.twin else None
        return cls(verdict.recipe, verdict.media_type, verdict.size, verdict.is_legacy, is_forkable, twin)


@dataclass
class Census:
    """What reading a store showed. With `quick`, a blob counts as good if it opens."""

    store: BlobStore
    quick: bool
    keeps_good: bool
    stored: int = 0
    good: dict[str, Good] = field(default_factory=dict)
    """By id."""
    faults: dict[str, tuple[Status, str]] = field(default_factory=dict)
    """By digest."""
    strays: list[Stray] = field(default_factory=list)
    stopped: str | None = None
    """Why the store could not be listed to its end."""

    def take(self, plan: Plan) -> None:
        try:
            for part in scan(self.store, partial(_look, self.quick, self.keeps_good), plan):
                good, others = part.result
                self.strays += part.strays
                self.good |= good
                self.faults |= {each.digest: (each.status, each.detail) for each in others}
                self.stored += part.count - sum(each.status is Status.ABSENT for each in others)
        except ReadFailed as error:
            self.stopped = error.detail

    def take_the_rest(self, index: ReferenceIndex, plan: Plan) -> None:
        """Look for what is referred to and was not listed. A live writer may have stored it since."""
        unlisted = (each for each in (*index.required, *index.optional) if each not in self.good and is_blob_id(each))
        if ids := [each for each in map(BlobId, unlisted) if each.digest not in self.faults]:
            self.take(replace(plan, ids=ids, progress=None))

    def is_notable(self, blob_id: str) -> bool:
        """Whether a reference to it may be worth a finding."""
        return (verdict := self.good.get(blob_id)) is None or verdict.is_legacy

    def status_of(self, blob_id: str) -> Status | None:
        """None for a blob that was not reached."""
        if blob_id in self.good:
            return Status.OK
        if not is_blob_id(blob_id):
            return Status.MISSING
        return self.faults.get(blob_id.removeprefix(SCHEME), (None,))[0]


def _look(quick: bool, keeps_good: bool, store: BlobStore, digests: list[str]) -> tuple[dict[str, Good], list[Verdict]]:
    """A scan's job: the good blobs by id, and the others."""
    verdicts = _exists_only(store, digests) if quick else verify_batch(store, digests, with_twins=keeps_good)
    good = {SCHEME + each.digest: Good.of(each) for each in verdicts if keeps_good and each.status is Status.OK}
    return good, [each for each in verdicts if each.status is not Status.OK]


def _exists_only(store: BlobStore, digests: list[str]) -> list[Verdict]:
    def verdict(digest: str) -> Verdict:
        with suppress(OSError):
            if piece := store.slice(digest):
                piece.close()
                return Verdict(digest, Status.OK)
        with suppress(ReadFailed):
            if store.exists(BlobId.of(digest)):
                return Verdict(digest, Status.OK)
        return verify_one(store, digest)

    return list(map(verdict, digests))


def blob_findings(found: Finder, census: Census, index: ReferenceIndex | None) -> Iterator[Finding]:
    """One finding for each session and blob. Blobs alone have no `index`. Its references are freed on the way."""
    store, holders = census.store, index.holders if index else {}
    for blob_id in list(filter(index.is_excused, holders)) if index else []:
        del holders[blob_id]
    problems = settle(store, census.faults, census.strays, dict.fromkeys(holders, ""))
    out_of_place = {blob_id: stray for blob_id, stray in misplaced(census.strays).items() if blob_id in problems}
    for blob_id, references in holders.items():
        holders[blob_id] = _FREED
        if blob_id in problems or (blob_id in census.good and census.good[blob_id].is_legacy):
            by_session = defaultdict(list)
            for reference in references:
                by_session[reference.session_id].append(reference)
            for own in by_session.values():
                yield _on_references(found, census, weightiest_first(own), problems.get(blob_id))
    for blob_id, problem in problems.items():
        if blob_id not in holders and blob_id not in out_of_place:
            yield _on_blob(found, store, problem)
    if index and not index.unread:
        for blob_id, verdict in census.good.items():
            if blob_id not in index:
                size = "" if verdict.size is None else f" ({verdict.size} bytes)"
                message = f"nothing that blobkit reads refers to blob {blob_id}{size}"
                yield found(Code.UNREFERENCED, message, store.locate(BlobId(blob_id)), blob_id=blob_id)
    for stray in census.strays:
        yield _on_stray(
            found, store, stray, stray.kind is StrayKind.MISPLACED and SCHEME + stray.detail in out_of_place
        )
    if census.stopped:
        yield found(Code.STORE_UNREADABLE, f"the blobs cannot be listed: {census.stopped}", store.location)


def _on_references(found: Finder, census: Census, references: list[Reference], problem: Problem | None) -> Finding:
    """What one session's references to a damaged, missing or legacy blob mean."""
    first, blob_id, severity = references[0], references[0].blob_id, None
    holder = f"session {first.session_id}" if first.session_id else first.path
    if problem is None and first.kind is ReferenceKind.LIVE:
        code, message = Code.LEGACY, f"{holder} references intact blob {blob_id} by a legacy id"
    elif problem is None:
        code = Code.LEGACY_RETAINED
        message = f"{holder} keeps the legacy id {blob_id} outside its live images, where no fork reads it"
    elif problem.status == Status.CORRUPT:
        code, message = Code.CORRUPT, f"{holder} references corrupt blob {blob_id}: {problem.detail}"
    elif problem.status == Status.UNREADABLE:
        code = Code.BLOB_UNREADABLE
        message = f"{holder} references blob {blob_id}, which cannot be read: {problem.detail}"
    else:
        code, message = Code.DANGLING, f"{holder} references missing blob {blob_id}"
        is_absent = census.status_of(blob_id) is Status.ABSENT
        if not is_absent:
            message += f": {problem.detail}" if is_blob_id(blob_id) else ": that is no blob id"
        if (is_absent or not is_blob_id(blob_id)) and not any(map(must_resolve, references)):
            severity = WARNING
            if first.kind is ReferenceKind.TOOL_ARGUMENT:
                message += ", but only in a tool call, where a model can make one up"
    return found(
        code,
        message,
        census.store.locate(BlobId(blob_id)) if is_blob_id(blob_id) else first.path,
        severity=severity,
        blob_id=str(blob_id),
        session_id=first.session_id,
        location=first.location,
        references=tuple(Mention(each.kind, each.location, each.path) for each in references),
        member=first.member,
        created_at=first.created_at,
        save=None if problem else found.save(blob_id, census.good[blob_id].media_type),
    )


def _on_blob(found: Finder, store: BlobStore, problem: Problem) -> Finding:
    blob_id = BlobId(problem.blob_id or "")
    code, state = Code.CORRUPT, "is corrupt"
    if problem.status == Status.UNREADABLE:
        code, state = Code.BLOB_UNREADABLE, "cannot be read"
    elif problem.status == Status.MISSING:
        code, state = Code.MISSING, "is missing"
    return found(code, f"blob {blob_id} {state}: {problem.detail}", store.locate(blob_id), blob_id=str(blob_id))


def _on_stray(found: Finder, store: BlobStore, stray: Stray, is_only_file: bool) -> Finding:
    path = f"{store.location}/{stray.key}"
    if stray.kind is StrayKind.UNLISTED:
        return found(Code.STORE_UNREADABLE, f"the blobs cannot be listed: {stray.detail}", path)
    if stray.kind is StrayKind.FOREIGN:
        return found(Code.FOREIGN, f"{stray.key} is no blob", path)
    if is_only_file:
        blob_id = SCHEME + stray.detail
        return found(Code.MISPLACED, f"blob {blob_id} is in {stray.wrong_place}", path, blob_id=blob_id)
    return found(Code.LEFTOVER, f"{stray.key} is an unfinished write, or a copy that was set aside", path)
