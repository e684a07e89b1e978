"""What `explain` answers."""

from dataclasses import dataclass, field
from enum import StrEnum

from blobkit.reports import Report
from blobkit.sessions.source import Reference


class Cause(StrEnum):
    LEGACY_REFERENCE = "legacy-reference"
    LEGACY_STORE_WRITE = "legacy-store-write"
    CORRUPT = "corrupt-blob"
    MISSING = "missing-blob"
    UNREADABLE = "unreadable-blob"
    MEDIA_TYPE = "media-type-mismatch"
    UNFORKABLE = "unforkable-image"
    FENCE = "fence-held"
    WEDGED = "wedged-session"
    CLOSED = "closed-session"
    SESSION_FAULT = "session-fault"
    NOT_AN_ID = "not-a-blob-id"
    HEALTHY = "healthy"
    UNKNOWN = "unknown"


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """The cause of one failure. One that has culprits in several blobs or deployments gets a diagnosis for each."""

    cause: Cause
    blob_id: str | None = None
    fix: str | None = None
    """The command to run next."""
    last_resort: str | None = None
    """The command that gives something up, for when `fix` cannot help."""
    save: str | None = None
    """The command that writes the image to a file, if it is intact."""
    summary: str
    evidence: list[str] = field(default_factory=list)
    advice: str = ""
    proven: bool = True
    """False where the cause rests on the message alone."""
    content_id: str | None = None
    target: str | None = None
    session_id: str | None = None
    """The session that it is about, if that is one."""
    references: list[Reference] = field(default_factory=list)
    message: str = ""
    count: int = 1
    line: int = 1
    """Where the failure is first seen in the text."""
    log: str | None = None
    """The file that has that line."""


@dataclass
class Explanation(Report):
    diagnoses: list[Diagnosis]
    targets: list[str]
    """The deployments that were searched."""
    notes: list[str]
    """What could not be read."""
    logs: list[str] = field(default_factory=list)
    """The logs that were read."""
    complete: bool = True
    """Whether each was read to its end."""

    @property
    def found_cause(self) -> bool:
        """Whether every failure has its cause."""
        return all(diagnosis.cause is not Cause.UNKNOWN for diagnosis in self.diagnoses)
