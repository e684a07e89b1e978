"""Taking a store's inventory."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from blobkit.deployment import Deployment
from blobkit.ids import BlobId, is_blob_id
from blobkit.operations.manifest.entries import LISTED, ManifestRow, ProblemList, whole
from blobkit.reports import Report, now
from blobkit.scan.engine import scan
from blobkit.scan.plan import Plan
from blobkit.scan.problems import Problem, misplaced, settle
from blobkit.scan.verdicts import Status, verify_one
from blobkit.sessions.references import ReferenceIndex
from blobkit.store.base import BlobStore
from blobkit.store.listing import Stray, require_listed


@dataclass
class InventoryReport(Report):
    """`blobs` is the sum of the four counts after it. `bytes` is of the good blobs."""

    store: str
    blobs: int
    ok: int
    corrupt: int
    missing: int
    unreadable: int
    bytes: int
    problems: list[Problem]
    truncated: bool
    misplaced: list[str]
    """The files of missing blobs that lie where the runtime cannot find them."""
    errors: list[str]
    """The sessions that could not be read, and so may refer to more."""
    complete: bool
    manifest: str | None = None
    signature: str | None = None

    @property
    def damaged(self) -> bool:
        return bool(self.corrupt or self.missing)


def create_manifest(
    target: Deployment | BlobStore,
    write: Callable[[list[ManifestRow]], object],
    plan: Plan | None = None,
    limit: int = LISTED,
) -> InventoryReport:
    """Write a row for each blob that is stored or referred to. Raises ReadFailed unless all of it can be listed."""
    deployment, started_at, ok, size = Deployment.of(target), now(), 0, 0
    store, index = deployment.store, ReferenceIndex.of(deployment.sessions)
    faults: dict[str, tuple[Status, str]] = {}
    strays: list[Stray] = []
    also = list(map(BlobId, filter(is_blob_id, index.required)))
    for part in scan(store, _inventory, replace(whole(plan), also=also)):
        require_listed(part.strays)
        strays += (stray for stray in part.strays if stray.detail)
        rows = []
        for row in part.result:
            if row.status == Status.OK:
                ok, size = ok + 1, size + (row.size or 0)
            else:
                faults[BlobId(row.blob_id).digest] = Status(row.status), row.detail or ""
            if row.status != Status.ABSENT:
                rows.append(row)
            elif row.blob_id in index.required:
                rows.append(row._replace(status=Status.MISSING.value))
        write(rows)
    found, problems = ProblemList(limit), settle(store, faults, strays, index.required)
    for problem in problems.values():
        found.add(problem.blob_id, problem.status, problem.detail)
    return InventoryReport(
        store=store.location,
        blobs=ok + len(problems),
        ok=ok,
        corrupt=found.counts[Status.CORRUPT],
        missing=found.counts[Status.MISSING],
        unreadable=found.counts[Status.UNREADABLE],
        bytes=size,
        problems=found.listed,
        truncated=found.truncated,
        misplaced=[stray.key for blob_id, stray in misplaced(strays).items() if blob_id in problems],
        errors=list(map(str, index.unread)),
        complete=not (found.counts[Status.UNREADABLE] or index.unread),
        started_at=started_at,
    )


def _inventory(store: BlobStore, digests: list[str]) -> list[ManifestRow]:
    return [ManifestRow.of(verify_one(store, digest)) for digest in store.read_ahead(digests)]
