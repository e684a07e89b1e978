"""Taking a store's inventory."""

from collections.abc import Callable
from dataclasses import dataclass

from blobkit.operations.manifest.entries import LISTED, Entry, Finding, Findings, whole
from blobkit.scan.engine import scan
from blobkit.scan.plan import Plan
from blobkit.scan.verdicts import Status, judge
from blobkit.store.base import BlobStore
from blobkit.store.listing import StrayKind, require_listed


@dataclass(frozen=True)
class InventoryReport:
    """`blobs` is the number of rows, and the sum of the four counts after it. `bytes` is of the good blobs."""

    store: str
    blobs: int
    ok: int
    corrupt: int
    missing: int
    unreadable: int
    bytes: int
    problems: list[Finding]
    truncated: bool
    misplaced: list[str]
    """Blob files in the wrong folder. The runtime cannot find them, so they have no row."""
    complete: bool

    @property
    def damaged(self) -> bool:
        return bool(self.corrupt or self.missing or self.misplaced)


def create_manifest(
    store: BlobStore, write: Callable[[list[Entry]], object], plan: Plan | None = None, limit: int = LISTED
) -> InventoryReport:
    """Hash every blob once and write its entry. Raises ReadFailed if any part of the store cannot be listed."""
    found, size, misplaced = Findings(limit), 0, []
    for part in scan(store, _inventory, whole(plan)):
        require_listed(part.strays)
        for stray in part.strays:
            if stray.kind is StrayKind.MISPLACED and judge(store, stray.detail).status is Status.ABSENT:
                misplaced.append(stray.key)
        for entry in part.result:
            found.add(entry.blob_id, entry.status, entry.detail)
            size += entry.size or 0
        write(part.result)
    return InventoryReport(
        store=store.location,
        blobs=found.counts.total(),
        ok=found.counts[Status.OK],
        corrupt=found.counts[Status.CORRUPT],
        missing=found.counts[Status.MISSING],
        unreadable=found.counts[Status.UNREADABLE],
        bytes=size,
        problems=found.listed,
        truncated=found.truncated,
        misplaced=misplaced,
        complete=not found.counts[Status.UNREADABLE],
    )


def _inventory(store: BlobStore, digests: list[str]) -> list[Entry]:
    """A blob that was deleted after it was listed has no entry."""
    verdicts = (judge(store, digest) for digest in digests)
    return [Entry.of(verdict) for verdict in verdicts if verdict.status is not Status.ABSENT]
