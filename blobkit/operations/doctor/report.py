"""What the doctor reports. The shape and the codes are rkat's, with more fields and more codes."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

from blobkit.operations.advice import Command
from blobkit.reports import NOT_JSON, Report
from blobkit.sessions.source import ReferenceKind


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


class Mention(msgspec.Struct, frozen=True, gc=False):
    """One reference to a finding's blob."""

    kind: ReferenceKind
    location: str
    path: str


class Finding(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """`fix` is a command or a remedy. With `unchecked`, the finding kept something else from being checked.

    `created_at` is the time of the message with the image, and `save` the command that writes an intact one to a file.
    With `known`, the baseline has it too.
    """

    severity: Severity
    code: str
    message: str
    path: str | None = None
    realm: str | None = None
    target: str | None = None
    blob_id: str | None = None
    session_id: str | None = None
    location: str | None = None
    references: tuple[Mention, ...] = ()
    fix: str | None = None
    unchecked: bool = False
    member: str | None = None
    created_at: str | None = None
    save: str | None = None
    known: bool = False

    @property
    def command(self) -> str | None:
        return self.fix if isinstance(self.fix, Command) else None


class Database(msgspec.Struct, frozen=True):
    """A version is None where a domain is expected and the ledger lacks it."""

    path: str
    domains: list[tuple[str, int | None]]


class Inventory(msgspec.Struct, frozen=True, omit_defaults=True):
    realm: str
    root: str
    databases: list[Database]
    backend: str | None = None
    generation: str | None = None


class Forkable(StrEnum):
    AS_IS = "as-is"
    ATTESTING = "attesting-only"
    """Only on a runtime that asks its store to attest legacy ids."""
    NO = "no"
    UNKNOWN = "unknown"

    @property
    def meaning(self) -> str:
        return {
            Forkable.AS_IS: "Can be forked as it is",
            Forkable.ATTESTING: "Can be forked only on an attesting runtime (Meta, or MobKit from 0.8.43)",
            Forkable.NO: "Cannot be forked",
            Forkable.UNKNOWN: "Not known to be forkable",
        }[self]


class SessionVerdict(msgspec.Struct, frozen=True, gc=False):
    """The errors are those with which a fork fails on a runtime that never asks its store, and on one that does."""

    target: str
    session_id: str
    member: str | None
    fork: Forkable
    strict_error: str | None = None
    attesting_error: str | None = None


class Health(StrEnum):
    """Of one deployment, worst first."""

    ERROR = "error"
    INCOMPLETE = "incomplete"
    WARNING = "warning"
    CLEAN = "clean"


@dataclass
class TargetHealth:
    """One deployment in figures. `forks` counts its sessions by verdict, and `known` what the baseline has too."""

    target: str
    health: Health
    complete: bool
    sessions: int
    blobs: int
    errors: int
    warnings: int
    known: int
    forks: dict[Forkable, int]

    @classmethod
    def of(cls, target: str, blobs: int, findings: list[Finding], sessions: list[SessionVerdict]) -> TargetHealth:
        severities, forks = Counter(each.severity for each in findings), Counter(each.fork for each in sessions)
        errors, warnings = severities[Severity.ERROR], severities[Severity.WARNING]
        complete = not any(finding.unchecked for finding in findings)
        health = Health.WARNING if warnings else Health.CLEAN
        if errors or not complete:
            health = Health.ERROR if errors else Health.INCOMPLETE
        known, by_fork = sum(each.known for each in findings), {fork: forks[fork] for fork in Forkable}
        return cls(target, health, complete, len(sessions), blobs, errors, warnings, known, by_fork)


@dataclass(kw_only=True)
class DoctorReport(Report):
    """With `quick`, no blob was hashed. `blobs` counts those in the stores, and `errors` are the bad targets.

    `targets` has the worst first. `baseline` is the file of the earlier report, if one was given.
    """

    targets: list[TargetHealth] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    inventory: list[Inventory] = field(default_factory=list)
    sessions: list[SessionVerdict] = field(default_factory=list)
    blobs: int = 0
    quick: bool = False
    complete: bool = True
    errors: list[str] = field(default_factory=list)
    baseline: str | None = None
    failed: bool = field(default=False, metadata=NOT_JSON)

    def add(self, target: str, own: DoctorReport) -> None:
        """Take in the report on one deployment."""
        self.targets.append(TargetHealth.of(target, own.blobs, own.findings, own.sessions))
        self.findings += own.findings
        self.inventory += own.inventory
        self.sessions += own.sessions
        self.blobs += own.blobs

    def count(self, severity: Severity) -> int:
        return sum(finding.severity is severity for finding in self.findings)
