"""Holding a store against a manifest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from blobkit.errors import ReadFailed
from blobkit.ids import BlobId
from blobkit.operations.manifest.entries import LISTED, Entry, Finding, Findings, Manifest, paired, whole
from blobkit.scan.engine import scan
from blobkit.scan.fast import check
from blobkit.scan.plan import Plan
from blobkit.scan.verdicts import Status
from blobkit.store.base import BlobStore
from blobkit.store.listing import unlisted

_CHANGED = "changed"
_LOOK_AGAIN = 16384


@dataclass(frozen=True)
class CheckReport:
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
    problems: list[Finding]
    truncated: bool
    errors: list[str]
    complete: bool

    @property
    def damaged(self) -> bool:
        return bool(self.changed or self.corrupt or self.missing)


def check_manifest(store: BlobStore, manifest: Manifest, plan: Plan | None = None, limit: int = LISTED) -> CheckReport:
    """Hash every blob of the store, and find each of the manifest's that has vanished or changed."""
    plan, found, added = whole(plan), Findings(limit), 0
    errors: list[str] = []
    unseen: list[Entry] = []

    def look_again() -> None:
        """Only a read can show that a blob is gone: its folder may just not have been listed."""
        by_id = replace(plan, ids=[BlobId(entry.blob_id) for entry in unseen], progress=None)
        for then, now in zip(unseen, _present(store, by_id, errors), strict=True):
            found.add(then.blob_id, *_compared(then, now))
        unseen.clear()

    try:
        for then, now in paired(manifest.entries, _present(store, plan, errors)):
            if then and now:
                found.add(then.blob_id, *_compared(then, now))
            elif then:
                unseen.append(then)
                if len(unseen) == _LOOK_AGAIN:
                    look_again()
            elif now and now.status == Status.OK:
                added += 1
            elif now and now.status != Status.ABSENT:
                found.add(now.blob_id, now.status, f"{now.detail} (it is not in the manifest)")
    except ReadFailed as error:
        errors.append(f"the listing broke off: {error.detail}")
    look_again()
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
        problems=sorted(found.listed),
        truncated=found.truncated,
        errors=errors,
        complete=not (errors or found.counts[Status.UNREADABLE]),
    )


def _present(store: BlobStore, plan: Plan, errors: list[str]) -> Iterator[Entry]:
    for part in scan(store, _entries, plan):
        errors += unlisted(part.strays)
        yield from part.result


def _entries(store: BlobStore, digests: list[str]) -> list[Entry]:
    return list(map(Entry.of, check(store, digests)))


def _compared(then: Entry, now: Entry) -> tuple[str, str | None]:
    """A status and a detail. A blob that has been repaired since is simply good."""
    was_good = then.status == Status.OK
    if now.status == Status.OK:
        same = not was_good or then.summary == now.summary
        return (Status.OK, None) if same else (_CHANGED, f"it was {then.summary}, and is {now.summary}")
    status, detail = (Status.MISSING, "it has vanished") if now.status == Status.ABSENT else (now.status, now.detail)
    return status, detail if was_good else f"{detail} (the manifest has it as {then.status})"
