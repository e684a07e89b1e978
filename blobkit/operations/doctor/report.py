"""What the doctor reports. The shape and the codes are rkat's, with more fields and more codes."""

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
    """`fix` is a command or a remedy. With `unchecked`, the finding kept something else from being checked."""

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


class SessionVerdict(msgspec.Struct, frozen=True, gc=False):
    """The errors are those with which a fork fails on a runtime that never asks its store, and on one that does."""

    target: str
    session_id: str
    member: str | None
    fork: Forkable
    strict_error: str | None = None
    attesting_error: str | None = None


@dataclass(kw_only=True)
class DoctorReport(Report):
    """With `quick`, no blob was hashed. `blobs` counts those in the stores, and `errors` are the bad targets."""

    findings: list[Finding] = field(default_factory=list)
    inventory: list[Inventory] = field(default_factory=list)
    sessions: list[SessionVerdict] = field(default_factory=list)
    blobs: int = 0
    quick: bool = False
    complete: bool = True
    errors: list[str] = field(default_factory=list)
    failed: bool = field(default=False, metadata=NOT_JSON)

    def count(self, severity: Severity) -> int:
        return sum(finding.severity is severity for finding in self.findings)
