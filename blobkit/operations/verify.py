"""Is every blob what its id says, and is every referenced blob there?"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from blobkit.deployment import Deployment
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId, is_blob_id
from blobkit.scan.checkpoint import Checkpoint, tally_store
from blobkit.scan.plan import Plan
from blobkit.scan.tally import Tally
from blobkit.scan.verdicts import Status, judge
from blobkit.sessions.source import Reference, ReferenceKind, SessionSource, Unread
from blobkit.store.base import BlobStore
from blobkit.store.listing import StrayKind, unlisted


@dataclass(frozen=True)
class Problem:
    blob_id: str
    status: Status
    detail: str


@dataclass(frozen=True)
class VerifyReport:
    """`checked` is the sum of the four counts after it. `legacy` and `bytes` are of the good blobs."""

    target: str
    checked: int
    ok: int
    corrupt: int
    missing: int
    unreadable: int
    recipes: dict[str, int]
    legacy: int
    bytes: int
    foreign_files: int
    leftover_files: int
    problems: list[Problem]
    errors: list[str]
    """Folders, databases and sessions that could not be read."""
    complete: bool
    """Whether everything that the run was to read could be read."""
    partial: bool
    """Whether the run was to read only a part of the store."""
    resumed_from: datetime | None

    @property
    def damaged(self) -> bool:
        return bool(self.corrupt or self.missing)


def verify(
    target: Deployment | BlobStore, plan: Plan | None = None, checkpoint: Checkpoint | None = None
) -> VerifyReport:
    """Hash every planned blob. It changes nothing, and reports faults in place of raising them."""
    deployment, plan = Deployment.of(target), plan or Plan()
    # References come first. A blob is stored before anything points to it, so a live writer causes no false alarm.
    holders, errors = _holders(deployment.sessions) if deployment.sessions and plan.ids is None else ({}, [])
    plan = replace(plan, also=[BlobId(named) for named in holders if is_blob_id(named)])
    outcome = tally_store(deployment.store, plan, checkpoint)
    tally = outcome.tally
    errors += unlisted(tally.strays)
    errors += [outcome.stopped] if outcome.stopped else []
    problems = {problem.blob_id: problem for problem in _problems(deployment.store, plan, tally, holders)}
    counts, ok = Counter(problem.status for problem in problems.values()), sum(tally.recipes.values())
    return VerifyReport(
        target=deployment.location,
        checked=ok + len(problems),
        ok=ok,
        corrupt=counts[Status.CORRUPT],
        missing=counts[Status.MISSING],
        unreadable=counts[Status.UNREADABLE],
        recipes={recipe.value: tally.recipes.get(recipe, 0) for recipe in Recipe},
        legacy=tally.legacy,
        bytes=tally.size,
        foreign_files=tally.foreign + sum(s.kind is StrayKind.MISPLACED for s in tally.strays),
        leftover_files=tally.leftover,
        problems=[problems[blob_id] for blob_id in sorted(problems)],
        errors=errors,
        complete=not (errors or counts[Status.UNREADABLE]),
        partial=plan.is_partial,
        resumed_from=datetime.fromtimestamp(int(outcome.resumed), UTC) if outcome.resumed else None,
    )


def _holders(sessions: SessionSource) -> tuple[dict[str, str], list[str]]:
    """One holder of each referenced id, and what could not be read."""
    holders, errors = {}, []
    for found in sessions.references():
        if isinstance(found, Unread):
            errors.append(f"{found.location}: {found.detail}")
        elif found.blob_id not in holders and _must_resolve(found):
            holders[found.blob_id] = f"session {found.session_id}" if found.session_id else found.location
    return holders, errors


def _must_resolve(reference: Reference) -> bool:
    """A model can make up a tool's argument, and only a live image's id is certain to be meant as one."""
    if reference.kind is ReferenceKind.TOOL_ARGUMENT:
        return False
    return reference.kind is ReferenceKind.LIVE or is_blob_id(reference.blob_id)


def _problems(store: BlobStore, plan: Plan, tally: Tally, holders: dict[str, str]) -> Iterator[Problem]:
    """Of two problems with one id, the later says more."""
    for digest, (status, detail) in tally.faults.items():
        blob_id = BlobId.of(digest)
        if status is not Status.ABSENT:
            yield Problem(blob_id, status, detail)
        elif blob_id in holders:
            yield Problem(blob_id, Status.MISSING, f"{detail}, but {holders[blob_id]} refers to it")
        elif plan.ids is not None:
            yield Problem(blob_id, Status.MISSING, detail)
    for stray in tally.strays:
        if stray.kind is StrayKind.MISPLACED and judge(store, stray.detail).status is Status.ABSENT:
            detail = f"its file is in the wrong folder, where the runtime cannot find it: {stray.key}"
            yield Problem(BlobId.of(stray.detail), Status.MISSING, detail)
    for named, holder in holders.items():
        if not is_blob_id(named) and plan.shards.start == 0:
            yield Problem(named, Status.MISSING, f"it is no blob id, but {holder} has it as an image's")
