"""What a restore decides: which snapshots it takes, and which blobs it writes."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import PurePosixPath

from blobkit.errors import BadInput, Incomplete, Refused
from blobkit.ids import BlobId, is_blob_id
from blobkit.operations.backup.blobs import send
from blobkit.reports import Report
from blobkit.scan.plan import Plan
from blobkit.scan.problems import Problem, settle
from blobkit.scan.verdicts import Status
from blobkit.snapshots.index import DamagedSnapshot, Snapshot, SnapshotGone, State, run_of
from blobkit.snapshots.repository import Repository, SnapshotFault
from blobkit.store.base import BlobStore

_SHOWN = 5


class Need(StrEnum):
    """Why something of a snapshot waits in the restored folder."""

    KEYS = "keys"
    """They were in no usual place, or could not be written there."""
    OTHER_KEYS = "other-keys"
    """Their place has other keys of the same sessions."""
    INCLUDED = "included"


@dataclass(frozen=True)
class Waiting:
    """What is in the folder `path` belongs in the folder `belongs_in`."""

    need: Need
    path: str
    belongs_in: str
    detail: str


@dataclass(kw_only=True)
class _Counts:
    """`keys` counts the sessions whose keys are in place. `problems` are what the doctor finds, and skipped blobs."""

    sessions: int = 0
    blobs: int = 0
    keys: int = 0
    problems: list[Problem] = field(default_factory=list)
    waiting: list[Waiting] = field(default_factory=list)
    erased: list[BlobId] = field(default_factory=list)
    """The blobs of the snapshot that have been erased since, and so were erased from what was restored."""
    damaged: bool = False
    complete: bool = True


@dataclass(kw_only=True)
class Restored(_Counts):
    """One deployment. `state` and `source_problems` are what its backup found."""

    target: str
    snapshot: str
    taken_at: str
    state: State
    source_problems: list[Problem]
    key_folders: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class RestoreReport(_Counts, Report):
    """The totals of all `targets`. `errors` say what a fleet's run lacks."""

    repository: str
    folder: str
    snapshot: str
    targets: list[Restored] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def add(self, part: Restored) -> None:
        for name in ("sessions", "blobs", "keys", "waiting", "erased"):
            setattr(self, name, getattr(self, name) + getattr(part, name))
        self.problems += (problem.at(part.target) for problem in part.problems)
        self.damaged |= part.damaged
        self.complete &= part.complete
        self.targets.append(part)


@dataclass(frozen=True)
class Choice:
    """The snapshots by their places in the restored folder. `lacking` counts those of a fleet that have none."""

    name: str
    places: dict[str, Snapshot]
    lacking: int = 0


def choose(snapshots: Mapping[str, Snapshot | SnapshotFault], name: str | None) -> Choice:
    """A snapshot, or a fleet's run, by its name or a unique start of that. By default it is the newest, sound or not.

    Where a fleet's run lacks deployments, each has its newest earlier snapshot.
    """
    usable = [each for each in snapshots.values() if isinstance(each, Snapshot)]
    name = _newest_run(snapshots, usable) if name is None else _resolved(snapshots, name)
    if name in snapshots:
        return Choice(name, {"": _usable(name, snapshots[name])})
    run = [_usable(each, found) for each, found in snapshots.items() if run_of(each) == name]
    first, places = run[0], {each.place: each for each in run}
    if len(run) < first.deployments:
        fleet = (each for each in usable if (each.host, each.target) == (first.host, first.target))
        places = {each.place: each for each in fleet if each.run < name and each.place} | places
    for place in map(PurePosixPath, places):
        is_nested = any(str(above) in places for above in place.parents)
        if place.is_absolute() or ".." in place.parts or not place.parts or str(place) not in places or is_nested:
            raise Refused(f"{name} would put a deployment at {place}: restore its snapshots one at a time")
    return Choice(name, places, max(first.deployments - len(places), 0))


def _newest_run(snapshots: Mapping[str, object], usable: list[Snapshot]) -> str:
    if not snapshots:
        raise BadInput("the repository holds no snapshot")
    newest = {(each.host, each.target): each.run for each in usable}
    if len(newest) > 1:
        named = [f"{run} ({target} on {host})" for (host, target), run in newest.items()]
        raise BadInput(f"the repository has several sources: give --snapshot one of {', '.join(named[-_SHOWN:])}")
    return run_of(max(snapshots))


def _resolved(snapshots: Mapping[str, object], start: str) -> str:
    for names in (set(map(run_of, snapshots)), snapshots):
        if start in names:
            return start
        if len(matches := sorted(name for name in names if start and name.startswith(start))) == 1:
            return matches[0]
        if matches:
            raise BadInput(f"{len(matches):,} snapshots start with {start}, such as {', '.join(matches[-_SHOWN:])}")
    raise BadInput(f"there is no snapshot {start}: --list shows those that there are")


def _usable(name: str, found: Snapshot | SnapshotFault) -> Snapshot:
    if not isinstance(found, Snapshot):
        raise refusal(name, found)
    return found


def refusal(name: str, fault: SnapshotFault) -> Refused | Incomplete:
    """Why a snapshot cannot be restored, from what reading it raised."""
    kind = Refused if isinstance(fault, DamagedSnapshot | SnapshotGone) else Incomplete
    return kind(f"snapshot {name} cannot be restored: {fault}. Nothing was restored, and --snapshot takes another")


def erased_since(snapshot: Snapshot, others: Iterable[object], at_source: Collection[str]) -> list[BlobId]:
    """The ids that a later snapshot of its source, or the source itself, shows to have been erased."""
    later = (each for each in others if isinstance(each, Snapshot) and each.name > snapshot.name)
    names = {
        name for each in later if (each.host, each.source) == (snapshot.host, snapshot.source) for name in each.erased
    }
    digests = {name[:64] for name in names} | {BlobId(each).digest for each in at_source if is_blob_id(each)}
    return sorted(map(BlobId.of, digests - {name[:64] for name in snapshot.erased}))


def restore_blobs(
    repository: Repository, snapshot: Snapshot, destination: BlobStore, plan: Plan, *, skip_damaged: bool
) -> tuple[int, list[Problem]]:
    """How many were written, and those that were skipped. Unless `skip_damaged`, one fault is a refusal."""
    sent = send(repository.store, destination, repository.blobs_of(snapshot.name), (), plan)
    required = dict.fromkeys(map(str, map(BlobId.of, sent.faults)), "")
    problems = list(settle(repository.store, sent.faults, [], required).values())
    if problems and not skip_damaged:
        shown = "; ".join(f"{each.blob_id} is {each.status}: {each.detail}" for each in problems[:_SHOWN])
        kind = Incomplete if all(each.status == Status.UNREADABLE for each in problems) else Refused
        raise kind(
            f"{len(problems):,} of the blobs of snapshot {snapshot.name} cannot be proven: {shown}. Nothing was "
            "restored: repair the repository, or do without them by --skip-damaged-blobs"
        )
    return len(sent.held), problems
