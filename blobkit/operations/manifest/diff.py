"""Comparing two manifests."""

from dataclasses import dataclass

from blobkit.operations.manifest.entries import LISTED, Finding, Findings, Manifest, paired
from blobkit.scan.verdicts import Status


@dataclass(frozen=True)
class DiffReport:
    old: str
    new: str
    signatures_verified: bool
    same: int
    added: int
    removed: int
    changed: int
    differences: list[Finding]
    truncated: bool


def diff_manifests(old: Manifest, new: Manifest, limit: int = LISTED) -> DiffReport:
    """Which blobs were added or removed, and which have another status, type, size or recipe. No store is read."""
    found = Findings(limit)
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
    )
