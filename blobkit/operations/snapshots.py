"""What a repository's snapshots are, and whether each could be restored. Neither needs a key."""

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from blobkit.errors import ReadFailed
from blobkit.ids import SCHEME
from blobkit.reports import Report
from blobkit.scan.problems import Problem
from blobkit.scan.verdicts import Status
from blobkit.snapshots.index import DamagedSnapshot, Snapshot, SnapshotGone, State
from blobkit.snapshots.repository import SNAPSHOT_FAULTS, Repository, SnapshotFault, covers


@dataclass(frozen=True)
class Listed:
    """`state` is what its source was found to be, and `bytes` the size of its archive."""

    snapshot: str
    taken_at: str
    host: str
    source: str
    state: State
    sessions: int
    blobs: int
    keys: int
    bytes: int
    encrypted: bool

    @classmethod
    def of(cls, each: Snapshot) -> Listed:
        counts = each.sessions, each.blobs, sum(folder.sessions for folder in each.keys), each.archive.size
        return cls(each.name, each.taken_at, each.host, each.source, each.state, *counts, bool(each.archive.recipients))


@dataclass(kw_only=True)
class SnapshotsReport(Report):
    """Oldest first. `problems` are the snapshots whose indexes cannot be used."""

    repository: str
    snapshots: list[Listed] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def list_snapshots(location: str, snapshots: Mapping[str, Snapshot | SnapshotFault]) -> SnapshotsReport:
    report = SnapshotsReport(repository=location)
    for name, found in snapshots.items():
        if isinstance(found, Snapshot):
            report.snapshots.append(Listed.of(found))
        else:
            report.problems.append(_problem(name, found))
    return report


def _problem(name: str, fault: SnapshotFault) -> Problem:
    status = Status.CORRUPT if isinstance(fault, DamagedSnapshot) else Status.UNREADABLE
    return Problem(None, status, f"snapshot {name}: {fault.detail if isinstance(fault, ReadFailed) else fault}")


@dataclass(frozen=True)
class SnapshotVerdict:
    """`status` is that of its index, its archive and its blobs together. `state` is what its source was found to be."""

    snapshot: str
    status: Status
    state: State | None


class SnapshotChecks:
    """Made before the blobs are listed: a blob is stored before an index names it, so a backup may run meanwhile."""

    def __init__(self, repository: Repository, *, reads_archives: bool) -> None:
        self._repository = repository
        self.required: dict[str, str] = {}
        """Each blob that a snapshot names, with the newest that does."""
        self.problems: dict[str, Problem] = {}
        """By snapshot."""
        self._states: dict[str, State | None] = {}
        for name, found in repository.snapshots().items():
            self._check(name, found, reads_archives)
        for name in self._without_index():
            self._states[name] = None
            self.problems[name] = Problem(None, Status.MISSING, f"snapshot {name}: its index is gone")

    def _check(self, name: str, found: Snapshot | SnapshotFault, reads_archive: bool) -> None:
        self._states[name] = found.state if isinstance(found, Snapshot) else None
        try:
            if not isinstance(found, Snapshot):
                raise found
            digests = self._repository.blobs_of(name)
            self.required |= dict.fromkeys((SCHEME + digest for digest in digests), f"snapshot {name}")
            if reads_archive:
                deque(self._repository.read_archive(found), 0)
        except SnapshotGone:
            if name in self._repository.names():
                self.problems[name] = Problem(None, Status.MISSING, f"snapshot {name}: its archive is gone")
            else:  # It was dropped meanwhile.
                del self._states[name]
        except SNAPSHOT_FAULTS as fault:
            self.problems[name] = _problem(name, fault)

    def _without_index(self) -> list[str]:
        """In this order of looking, neither a run nor a drop that ends meanwhile is taken for a loss."""
        repository = self._repository
        if not (suspects := set(repository.archived()) - set(self._states)):
            return []
        begun = repository.begun()
        suspects = (suspects - set(repository.names())) & set(repository.archived())
        return sorted(name for name in suspects if not any(covers(each, name) for each in begun))

    def verdicts(self, blob_problems: Collection[Problem]) -> list[SnapshotVerdict]:
        faults = {each.blob_id.removeprefix(SCHEME): each.status for each in blob_problems if each.blob_id}
        verdicts = []
        for name, state in sorted(self._states.items()):
            statuses = {self.problems[name].status} if name in self.problems else self._of_blobs(name, faults)
            worst = (each for each in (Status.CORRUPT, Status.MISSING, Status.UNREADABLE) if each in statuses)
            verdicts.append(SnapshotVerdict(name, next(worst, Status.OK), state))
        return verdicts

    def _of_blobs(self, name: str, faults: dict[str, str]) -> set[str]:
        if not faults:
            return set()
        try:
            return {faults[digest] for digest in self._repository.blobs_of(name) if digest in faults}
        except SNAPSHOT_FAULTS:
            return {Status.UNREADABLE}
