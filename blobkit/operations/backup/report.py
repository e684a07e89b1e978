"""What `backup` reports."""

from dataclasses import dataclass, field

from blobkit.deployment import PassedOver
from blobkit.reports import NOT_JSON, Report
from blobkit.scan.problems import Problem
from blobkit.snapshots.index import State


@dataclass(frozen=True)
class LeftOut:
    """Something in a deployment that its snapshot does not hold, and that is no lock or temporary file."""

    path: str
    reason: str


@dataclass(kw_only=True)
class _Counts:
    """`copied` counts the blobs that were sent, and `bytes` is their size and that of the archive."""

    sessions: int = 0
    blobs: int = 0
    copied: int = 0
    bytes: int = 0
    keys: int = 0
    problems: list[Problem] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class DeploymentBackup(_Counts):
    """`error` says why there is no `snapshot`, or why older ones were not dropped."""

    target: str
    snapshot: str | None = None
    state: State | None = None
    sound: bool = False
    left_out: list[LeftOut] = field(default_factory=list)
    error: str | None = None


@dataclass(kw_only=True)
class BackupReport(_Counts, Report):
    """The totals of all `targets`. `snapshot` restores all that were taken. `errors` are what was not searched."""

    repository: str
    snapshot: str | None = None
    encrypted: bool = False
    sound: bool = True
    targets: list[DeploymentBackup] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list, metadata=NOT_JSON)

    def add(self, part: DeploymentBackup) -> None:
        for name in ("sessions", "blobs", "copied", "bytes", "keys", "dropped"):
            setattr(self, name, getattr(self, name) + getattr(part, name))
        self.problems += (problem.at(part.target) for problem in part.problems)
        self.sound &= part.sound
        self.targets.append(part)

    @property
    def failed(self) -> bool:
        return any(part.error or part.state is State.DAMAGED for part in self.targets)
