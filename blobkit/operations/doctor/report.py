"""What the doctor reports. The shape and the codes are rkat's, with more fields and more codes."""

from collections.abc import Callable
from enum import StrEnum

import msgspec

from blobkit.deployment import Deployment
from blobkit.sessions.source import Fault, ReferenceKind, Unread

RESTORE = "stop the runtime, and restore this file from a backup together with any -wal file beside it"
GET_ACCESS = "run this as a user who can read it"
_PROGRAMS = ("blobkit ", "rkat ", "meta_gateway ")


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


class Place(msgspec.Struct, frozen=True):
    """One reference to a finding's blob."""

    kind: ReferenceKind
    location: str
    path: str


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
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
    references: tuple[Place, ...] = ()
    fix: str | None = None
    unchecked: bool = False

    @property
    def command(self) -> str | None:
        return self.fix if self.fix and self.fix.startswith(_PROGRAMS) else None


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


class SessionVerdict(msgspec.Struct, frozen=True):
    """The errors are those with which a fork fails on a runtime that never asks its store, and on one that does."""

    target: str
    session_id: str
    member: str | None
    fork: Forkable
    strict_error: str | None = None
    attesting_error: str | None = None


class DoctorReport(msgspec.Struct, frozen=True):
    """With `quick`, no blob was hashed. `blobs` counts those in the stores."""

    findings: list[Finding]
    inventory: list[Inventory]
    sessions: list[SessionVerdict]
    blobs: int
    quick: bool
    complete: bool

    def count(self, severity: Severity) -> int:
        return sum(finding.severity is severity for finding in self.findings)


Inspector = Callable[[Deployment], tuple[Inventory, list[Finding]]]
"""Checks a deployment's own files: its manifest, ledgers, leases, locks and backups."""

_UNREAD = {
    Fault.UNREADABLE: (Severity.WARNING, "database-unreadable", GET_ACCESS),
    Fault.UNKNOWN_SCHEMA: (Severity.ERROR, "schema-from-the-future", "use a blobkit that knows this release"),
    Fault.DAMAGED_DATABASE: (Severity.ERROR, "database-unreadable", RESTORE),
    Fault.UNDECODABLE: (Severity.ERROR, "session-document-undecodable", RESTORE),
    Fault.BODY_DIGEST: (Severity.ERROR, "session-body-digest-mismatch", f"no rkat command repairs this: {RESTORE}"),
}


def not_read(unread: Unread) -> Finding:
    severity, code, fix = _UNREAD[unread.fault]
    subject = f"session {unread.session_id}" if unread.session_id else unread.location
    message = f"{subject}: {unread.detail}"
    return Finding(severity, code, message, unread.location, session_id=unread.session_id, fix=fix, unchecked=True)
