"""Comparing two manifests."""

from dataclasses import dataclass, field

from blobkit.operations.manifest.entries import LISTED, Manifest, ProblemList, paired
from blobkit.reports import NOT_JSON, Report, now
from blobkit.scan.problems import Problem
from blobkit.scan.verdicts import Status


@dataclass
class DiffReport(Report):
    old: str
    new: str
    signatures_verified: bool
    same: int
    added: int
    removed: int
    changed: int
    differences: list[Problem]
    truncated: bool
    old_created_at: str = field(metadata=NOT_JSON)
    new_created_at: str = field(metadata=NOT_JSON)

    @property
    def differs(self) -> bool:
        return bool(self.added or self.removed or self.changed)


def diff_manifests(old: Manifest, new: Manifest, limit: int = LISTED) -> DiffReport:
    """Which blobs were added or removed, and which have another status, type, size or recipe. No store is read."""
    found, started_at = ProblemList(limit), now()
    for before, after in paired(old.entries, new.entries):
        if before and after and before.summary == after.summary:
            found.add(before.blob_id, Status.OK)
        elif before and after:
            found.add(before.blob_id, "changed", f"it was {before.summary}, and is {after.summary}")
        elif only := before or after:
            found.add(only.blob_id, "removed" if before else "added", only.summary)
    return DiffReport(
        old=old.location,
        new=new.location,
        signatures_verified=old.signature_verified and new.signature_verified,
        same=found.counts[Status.OK],
        added=found.counts["added"],
        removed=found.counts["removed"],
        changed=found.counts["changed"],
        differences=found.listed,
        truncated=found.truncated,
        old_created_at=old.created_at,
        new_created_at=new.created_at,
        started_at=started_at,
    )
