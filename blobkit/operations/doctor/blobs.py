"""References against blobs."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from blobkit.deployment import Deployment
from blobkit.errors import ReadFailed
from blobkit.ids import BlobId, is_blob_id
from blobkit.operations import advice
from blobkit.operations.doctor.report import GET_ACCESS, Finding, Place, Severity, not_read
from blobkit.scan.engine import scan
from blobkit.scan.fast import check
from blobkit.scan.plan import Plan
from blobkit.scan.verdicts import Status, Verdict, judge
from blobkit.sessions.source import Reference, ReferenceKind, Unread
from blobkit.store.base import BlobStore
from blobkit.store.listing import Stray, StrayKind

_KINDS = {kind: rank for rank, kind in enumerate(ReferenceKind)}


@dataclass
class Census:
    """A store's blobs beside the ids that are referred to. A good, referenced blob is only counted."""

    quick: bool
    stored: int = 0
    live: defaultdict[str, set[BlobId]] = field(default_factory=lambda: defaultdict(set))
    """The ids of live images, by their declared type."""
    faults: dict[str, Verdict] = field(default_factory=dict)
    legacy: set[str] = field(default_factory=set)
    unreferenced: dict[str, int | None] = field(default_factory=dict)
    """The size of each good blob that nothing refers to."""
    strays: list[Stray] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    stopped: str | None = None
    """Why the store could not be listed to its end."""

    @classmethod
    def take(cls, deployment: Deployment, plan: Plan, quick: bool) -> "Census":
        """References are read first. A blob is stored before anything points to it, so a live writer does no harm."""
        census, named = cls(quick), set[BlobId]()
        for found in deployment.sessions.references() if deployment.sessions else ():
            if isinstance(found, Unread):
                census.unread.append(found)
            elif not is_blob_id(found.blob_id):
                census.faults[found.blob_id] = Verdict("", Status.MISSING, detail="that is no blob id")
            else:
                named.add(blob_id := BlobId(found.blob_id))
                if found.kind is ReferenceKind.LIVE and found.media_type is not None:
                    census.live[found.media_type].add(blob_id)
        job = partial(_glance, named) if quick else check
        try:
            for part in scan(deployment.store, job, replace(plan, also=named, threads=quick or plan.threads)):
                census.strays += part.strays
                for verdict in part.result:
                    census._add(verdict, named if deployment.sessions else None)
        except ReadFailed as error:
            census.stopped = error.detail
        return census

    def _add(self, verdict: Verdict, named: Collection[BlobId] | None) -> None:
        blob_id = verdict.blob_id
        self.stored += verdict.status is not Status.ABSENT
        if verdict.status is not Status.OK:
            self.faults[blob_id] = verdict
        elif named is not None and blob_id not in named:
            self.unreferenced[blob_id] = verdict.size
        elif named is not None and verdict.is_legacy:
            self.legacy.add(blob_id)


def _glance(named: Collection[BlobId], store: BlobStore, digests: list[str]) -> list[Verdict]:
    """A scan's job that hashes nothing: a referenced blob must open, and any other is taken on trust."""

    def verdict(blob_id: BlobId) -> Verdict:
        with suppress(ReadFailed):
            if blob_id not in named or store.exists(blob_id):
                return Verdict(blob_id.digest, Status.OK)
        return judge(store, blob_id.digest)

    return [verdict(BlobId.of(digest)) for digest in digests]


def blob_findings(deployment: Deployment, census: Census) -> Iterator[Finding]:
    """One finding for each session and blob. It reads the references again, so that only those reported are kept."""
    store, unreferenced, unread = deployment.store, dict(census.unreferenced), list(census.unread)
    holders: defaultdict[tuple[str, str | None], list[Reference]] = defaultdict(list)
    if deployment.sessions and (census.faults or census.legacy or unreferenced):
        for found in deployment.sessions.references():
            if isinstance(found, Unread):
                unread.append(found)
            elif found.blob_id in census.faults or found.blob_id in census.legacy:
                holders[found.blob_id, found.session_id].append(found)
            else:
                unreferenced.pop(found.blob_id, None)
    yield from map(not_read, unread)
    held = {blob_id for blob_id, _ in holders}
    for (blob_id, _), references in holders.items():
        if finding := _on_references(deployment, references, census.faults.get(blob_id)):
            yield finding
    for blob_id, verdict in census.faults.items():
        if blob_id not in held and verdict.digest and verdict.status is not Status.ABSENT:
            yield _on_blob(deployment, verdict)
    for blob_id, size in unreferenced.items() if not unread else ():
        message = f"nothing that blobkit reads refers to blob {blob_id}" + ("" if size is None else f" ({size} bytes)")
        yield Finding(Severity.INFO, "unreferenced-blob", message, store.locate(BlobId(blob_id)), blob_id=blob_id)
    yield from (_on_stray(deployment, stray) for stray in census.strays)
    if census.stopped:
        yield _unlisted(store.location, census.stopped)


def _on_references(deployment: Deployment, references: list[Reference], fault: Verdict | None) -> Finding | None:
    """What one session's references to a damaged, missing or legacy blob mean."""
    references.sort(key=lambda reference: _KINDS[reference.kind])
    first, blob_id = references[0], references[0].blob_id
    holder = f"session {first.session_id}" if first.session_id else first.path
    severity, fix = Severity.ERROR, advice.command("repair", deployment)
    if fault is None and first.kind is ReferenceKind.LIVE:
        severity, code, fix = Severity.WARNING, "legacy-blob-reference", advice.command("migrate", deployment)
        message = f"{holder} references intact blob {blob_id} by a legacy id"
    elif fault is None:
        severity, code, fix = Severity.INFO, "legacy-blob-retained", ""
        message = f"{holder} keeps the legacy id {blob_id} outside its live images, where no fork reads it"
    elif fault.status is Status.CORRUPT:
        code, message = "corrupt-blob", f"{holder} references corrupt blob {blob_id}: {fault.detail}"
    elif fault.status is Status.UNREADABLE:
        severity, code, fix = Severity.WARNING, "blob-unreadable", GET_ACCESS
        message = f"{holder} references blob {blob_id}, which cannot be read: {fault.detail}"
    elif fault.status is Status.ABSENT and _is_there(deployment.store, blob_id):
        return None
    else:
        code, message = "dangling-blob-reference", f"{holder} references missing blob {blob_id}"
        message += "" if fault.status is Status.ABSENT else f": {fault.detail}"
        if all(reference.kind is ReferenceKind.TOOL_ARGUMENT for reference in references):
            severity, message = Severity.WARNING, f"{message}, but only in a tool call, where a model can make one up"
    return Finding(
        severity,
        code,
        message,
        deployment.store.locate(BlobId(blob_id)) if is_blob_id(blob_id) else first.path,
        blob_id=str(blob_id),
        session_id=first.session_id,
        location=first.location,
        references=tuple(Place(each.kind, each.location, each.path) for each in references),
        fix=fix or None,
        unchecked=code == "blob-unreadable",
    )


def _is_there(store: BlobStore, blob_id: str) -> bool:
    """A second look, since a realtime image is announced in its session before it is stored."""
    with suppress(ReadFailed):
        return store.exists(blob_id)
    return False


def _on_blob(deployment: Deployment, verdict: Verdict) -> Finding:
    blob_id, path = str(verdict.blob_id), deployment.store.locate(verdict.blob_id)
    if verdict.status is Status.UNREADABLE:
        message, fix = f"blob {blob_id} cannot be read: {verdict.detail}", GET_ACCESS
        return Finding(Severity.WARNING, "blob-unreadable", message, path, blob_id=blob_id, fix=fix, unchecked=True)
    message = f"blob {blob_id} is corrupt: {verdict.detail}"
    return Finding(
        Severity.ERROR, "corrupt-blob", message, path, blob_id=blob_id, fix=advice.command("repair", deployment)
    )


def _on_stray(deployment: Deployment, stray: Stray) -> Finding:
    path = f"{deployment.store.location}/{stray.key}"
    match stray.kind:
        case StrayKind.UNLISTED:
            return _unlisted(path, stray.detail)
        case StrayKind.MISPLACED if not _is_there(deployment.store, blob_id := BlobId.of(stray.detail)):
            message = f"blob {blob_id} is in the wrong folder, where the runtime cannot find it"
            fix = advice.command("repair", deployment)
            return Finding(Severity.ERROR, "misplaced-blob", message, path, blob_id=str(blob_id), fix=fix)
        case StrayKind.FOREIGN:
            return Finding(Severity.INFO, "foreign-file", f"{stray.key} is no blob", path)
        case _:
            message = f"{stray.key} is an unfinished write, or a copy that was set aside"
            return Finding(Severity.INFO, "leftover-file", message, path)


def _unlisted(path: str, detail: str) -> Finding:
    message, fix = f"the blobs cannot be listed: {detail}", GET_ACCESS
    return Finding(Severity.WARNING, "blob-store-unreadable", message, path, fix=fix, unchecked=True)
