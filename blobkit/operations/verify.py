"""Is every blob what its id says, and is every referenced blob there?"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from blobkit.deployment import Deployment, PassedOver, Targets
from blobkit.errors import BadInput, NotFound, ReadFailed
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId, is_blob_id
from blobkit.operations.advice import Command, command
from blobkit.reports import NOT_JSON, Report
from blobkit.scan.checkpoint import Checkpoint, tally_store
from blobkit.scan.plan import Plan
from blobkit.scan.problems import Problem, misplaced, settle
from blobkit.scan.verdicts import Status
from blobkit.sessions.references import ReferenceIndex
from blobkit.sessions.source import Unread
from blobkit.store.listing import unlisted
lazy from blobkit.operations.snapshots import SnapshotChecks
lazy from blobkit.snapshots.repository import Repository

if TYPE_CHECKING:  # A dataclass would load a lazy import.
    from blobkit.operations.snapshots import SnapshotVerdict

_COUNTS = ("checked", "ok", "corrupt", "missing", "unreadable", "legacy", "bytes")


@dataclass(kw_only=True)
class _Counts:
    """`checked` is the sum of the four counts after it. `legacy` and `bytes` are of the good blobs."""

    checked: int = 0
    ok: int = 0
    corrupt: int = 0
    missing: int = 0
    unreadable: int = 0
    recipes: dict[str, int] = field(default_factory=dict)
    legacy: int = 0
    bytes: int = 0
    problems: list[Problem] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Bad targets, and the folders, databases and sessions that could not be read."""
    complete: bool = True
    """Whether everything that the run was to read could be read."""
    partial: bool = False
    """Whether the run was to read only a part of the store."""

    @property
    def damaged(self) -> bool:
        return any(problem.status in (Status.CORRUPT, Status.MISSING) for problem in self.problems)


@dataclass(kw_only=True)
class Verification(_Counts):
    """Of one deployment."""

    target: str
    foreign_files: int
    leftover_files: int
    resumed_from: datetime | None


@dataclass(kw_only=True)
class RepositoryVerification(Verification):
    """Of a backup repository. The counts are of blobs, and a problem without a `blob_id` is a snapshot's."""

    snapshots: list[SnapshotVerdict]


@dataclass(kw_only=True)
class VerifyReport(_Counts, Report):
    """The totals of all `targets`."""

    targets: list[Verification] = field(default_factory=list)
    bad_targets: list[str] = field(default_factory=list, metadata=NOT_JSON)
    unresolved: list[str] = field(default_factory=list, metadata=NOT_JSON)
    """Why an id prefix named no blob of a deployment."""
    passed_over: list[PassedOver] = field(default_factory=list, metadata=NOT_JSON)

    def add(self, part: Verification) -> None:
        for name in _COUNTS:
            setattr(self, name, getattr(self, name) + getattr(part, name))
        self.recipes = {recipe: self.recipes.get(recipe, 0) + count for recipe, count in part.recipes.items()}
        self.problems += (problem.at(part.target) for problem in part.problems)
        self.errors += part.errors
        self.complete &= part.complete
        self.partial |= part.partial
        self.targets.append(part)


def verify(targets: Targets, plan: Plan, checkpoint: Checkpoint | None = None, ids: Sequence[str] = ()) -> VerifyReport:
    """Hash every planned blob, or only `ids`, which may be prefixes. Faults are reported, not raised."""
    report = VerifyReport(errors=targets.errors + targets.unsearched, passed_over=targets.passed_over)
    report.bad_targets += targets.errors
    urgent: list[str] = []
    for deployment in targets.deployments:
        try:
            own_plan = replace(plan, ids=deployment.store.resolve_all(ids)) if ids else plan
        except (BadInput, NotFound, ReadFailed) as error:
            report.errors.append(f"{deployment.location}: {error}")
            report.unresolved.append(report.errors[-1])
            if not isinstance(error, ReadFailed):
                report.bad_targets.append(report.errors[-1])
            continue
        report.add(part := verify_deployment(deployment, own_plan, checkpoint))
        (urgent if part.damaged else report.next_steps).extend(_next_steps(deployment, part))
    report.next_steps[:0] = urgent
    report.complete &= not report.errors
    return report


def verify_deployment(deployment: Deployment, plan: Plan, checkpoint: Checkpoint | None = None) -> Verification:
    if deployment.repository and plan.ids is None:
        return _verify_repository(deployment, deployment.repository, plan, checkpoint)
    # References come first. A blob is stored before anything points to it, so a live writer causes no false alarm.
    index = ReferenceIndex.of(deployment.sessions if plan.ids is None else None, workers=plan.workers)
    return _verify_blobs(deployment, index, plan, checkpoint)


def _verify_repository(
    deployment: Deployment, repository: Repository, plan: Plan, checkpoint: Checkpoint | None
) -> Verification:
    """Of the runs that share a repository, the first reads the archives. A sample reads none."""
    try:
        checks = SnapshotChecks(repository, reads_archives=not plan.shards.start and plan.sample == 100)
    except ReadFailed as error:
        unread = Unread(repository.location, f"its snapshots cannot be listed: {error.detail}")
        return _verify_blobs(deployment, ReferenceIndex(unread=[unread]), plan, checkpoint)
    blobs = _verify_blobs(deployment, ReferenceIndex(required=checks.required), plan, checkpoint)
    # Half a blob that no snapshot names is what a killed backup leaves, and the next one finishes it.
    halves = {each for each in blobs.problems if each.status == Status.MISSING and each.blob_id not in checks.required}
    problems = [each for each in blobs.problems if each not in halves]
    part = RepositoryVerification(**vars(blobs), snapshots=checks.verdicts(problems))
    part.checked, part.missing = part.checked - len(halves), part.missing - len(halves)
    part.leftover_files += len(halves)
    part.problems = [*checks.problems.values(), *problems]
    if not part.snapshots:
        part.errors.append(f"{repository.location} holds no snapshot")
    part.complete &= not part.errors and all(each.status != Status.UNREADABLE for each in part.problems)
    return part


def _verify_blobs(
    deployment: Deployment, index: ReferenceIndex, plan: Plan, checkpoint: Checkpoint | None
) -> Verification:
    store, required = deployment.store, index.required | dict.fromkeys(plan.ids or (), "")
    if plan.shards.start:  # One of the runs that share a store reports the malformed ids.
        required = {named: holder for named, holder in required.items() if is_blob_id(named)}
    result = tally_store(store, replace(plan, also=list(map(BlobId, filter(is_blob_id, index.required)))), checkpoint)
    tally, strays = result.tally, result.tally.strays
    errors = [*map(str, index.unread), *unlisted(strays), *filter(None, [result.stopped])]
    if plan.ids is not None and any(status is Status.ABSENT for status, _ in tally.faults.values()):
        with suppress(ReadFailed):  # It is missing either way. A listing may show where it went.
            strays = [stray for stray in store.strays() if stray.detail in tally.faults]
    problems = list(settle(store, tally.faults, strays, required).values())
    counts, ok = Counter(problem.status for problem in problems), sum(tally.recipes.values())
    return Verification(
        target=deployment.location,
        checked=ok + len(problems),
        ok=ok,
        corrupt=counts[Status.CORRUPT],
        missing=counts[Status.MISSING],
        unreadable=counts[Status.UNREADABLE],
        recipes={recipe.value: tally.recipes.get(recipe, 0) for recipe in Recipe},
        legacy=tally.legacy,
        bytes=tally.size,
        foreign_files=tally.foreign + len(misplaced(tally.strays)),
        leftover_files=tally.leftover,
        problems=problems,
        errors=errors,
        complete=not (errors or counts[Status.UNREADABLE]),
        partial=plan.is_partial,
        resumed_from=datetime.fromtimestamp(int(result.resumed), UTC) if result.resumed else None,
    )


def _next_steps(deployment: Deployment, part: Verification) -> list[Command]:
    if deployment.repository and part.complete and not part.damaged:
        return []
    if deployment.repository and part.damaged:
        steps = [command("repair", deployment, "--from", "DEPLOYMENT")] if part.corrupt else []
        return [*steps, command("backup", "DEPLOYMENT", deployment, note="a new snapshot sends what is missing")]
    if part.damaged:
        return [command("repair", deployment)]
    if not part.complete and deployment.sessions and not part.unreadable:
        return [command("doctor", deployment)]
    if not part.complete:
        return [command("verify", deployment, note="once it can be read")]
    return [command("doctor" if deployment.sessions else "migrate", deployment)] if part.legacy else []
