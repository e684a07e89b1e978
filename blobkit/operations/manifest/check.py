"""Holding a store against a manifest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from blobkit.deployment import Deployment
from blobkit.errors import ReadFailed
from blobkit.ids import BlobId, is_blob_id
from blobkit.operations.manifest.entries import LISTED, Manifest, ManifestRow, ProblemList, paired, whole
from blobkit.reports import Report, now
from blobkit.scan.engine import scan
from blobkit.scan.fast import verify_batch
from blobkit.scan.plan import Plan
from blobkit.scan.problems import Problem, settle
from blobkit.scan.verdicts import Status
from blobkit.sessions.references import ReferenceIndex
from blobkit.store.base import BlobStore
from blobkit.store.listing import Stray, unlisted

_CHANGED = "changed"
_LOOK_AGAIN = 16384


@dataclass
class CheckReport(Report):
    """`checked` is the sum of the six counts after it. `added` blobs are good, and newer than the manifest."""

    manifest: str
    created_at: str
    signature_verified: bool
    store: str
    checked: int
    ok: int
    added: int
    changed: int
    corrupt: int
    missing: int
    unreadable: int
    problems: list[Problem]
    truncated: bool
    errors: list[str]
    complete: bool

    @property
    def damaged(self) -> bool:
        return bool(self.changed or self.corrupt or self.missing)


def check_manifest(
    target: Deployment | BlobStore, manifest: Manifest, plan: Plan | None = None, limit: int = LISTED
) -> CheckReport:
    """Hash every blob of the store, and find each of the manifest's that has vanished or changed."""
    deployment, started_at = Deployment.of(target), now()
    store, index = deployment.store, ReferenceIndex.of(deployment.sessions)
    plan = replace(whole(plan), also=list(map(BlobId, filter(is_blob_id, index.required))))
    check, errors = _Check(store, limit), list(map(str, index.unread))
    unseen: list[ManifestRow] = []

    def look_again() -> None:
        """Only a read can show that a blob is gone: its folder may just not have been listed."""
        by_id = replace(plan, ids=[BlobId(row.blob_id) for row in unseen], also=(), progress=None)
        for then, present in zip(unseen, check.rows(by_id), strict=True):
            check.compare(then, present)
        unseen.clear()

    try:
        for then, present in paired(manifest.entries, check.rows(plan)):
            if present:
                check.compare(then, present)
            elif then:
                unseen.append(then)
                if len(unseen) == _LOOK_AGAIN:
                    look_again()
    except ReadFailed as error:
        errors.append(f"the listing broke off: {error.detail}")
    look_again()
    found, added = check.settled(index.required), check.added
    errors += unlisted(check.strays)
    return CheckReport(
        manifest=manifest.location,
        created_at=manifest.created_at,
        signature_verified=manifest.signature_verified,
        store=store.location,
        checked=found.counts.total() + added,
        ok=found.counts[Status.OK],
        added=added,
        changed=found.counts[_CHANGED],
        corrupt=found.counts[Status.CORRUPT],
        missing=found.counts[Status.MISSING],
        unreadable=found.counts[Status.UNREADABLE],
        problems=sorted(found.listed, key=lambda problem: problem.blob_id or ""),
        truncated=found.truncated,
        errors=errors,
        complete=not (errors or found.counts[Status.UNREADABLE]),
        started_at=started_at,
    )


class _Check:
    """Good blobs are counted as they come. The others wait for the whole listing, which may explain them."""

    def __init__(self, store: BlobStore, limit: int) -> None:
        self._store, self._found, self.added = store, ProblemList(limit), 0
        self.strays: list[Stray] = []
        self._faults: dict[str, tuple[Status, str]] = {}
        self._earlier: dict[str, str] = {}
        """The manifest's status of each blob that has a fault now."""

    def rows(self, plan: Plan) -> Iterator[ManifestRow]:
        for part in scan(self._store, _rows, plan):
            self.strays += (stray for stray in part.strays if stray.detail)
            yield from part.result

    def compare(self, then: ManifestRow | None, present: ManifestRow) -> None:
        """A blob that has been repaired since is simply good."""
        if present.status != Status.OK:
            detail = "it has vanished" if then and present.status == Status.ABSENT else present.detail or ""
            self._faults[BlobId(present.blob_id).digest] = Status(present.status), detail
            if then:
                self._earlier[then.blob_id] = then.status
        elif then is None:
            self.added += 1
        elif then.status != Status.OK or then.summary == present.summary:
            self._found.add(then.blob_id, Status.OK)
        else:
            self._found.add(then.blob_id, _CHANGED, f"it was {then.summary}, and is {present.summary}")

    def settled(self, required: dict[str, str]) -> ProblemList:
        required = required | dict.fromkeys(self._earlier, "")
        for blob_id, problem in settle(self._store, self._faults, self.strays, required).items():
            note = ""
            if (earlier := self._earlier.get(blob_id)) is None:
                note = " (it is not in the manifest)"
            elif earlier != Status.OK:
                note = f" (the manifest has it as {earlier})"
            self._found.add(blob_id, problem.status, problem.detail + note)
        return self._found


def _rows(store: BlobStore, digests: list[str]) -> list[ManifestRow]:
    return list(map(ManifestRow.of, verify_batch(store, digests)))
