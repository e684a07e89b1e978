"""The session port: a deployment's documents and references, read-only."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from blobkit.transcript.document import Document


class ReferenceKind(StrEnum):
    LIVE = "live-transcript"
    """A typed image of a live message: what a fork and a model call read."""
    HISTORY = "history-graph"
    METADATA = "metadata"
    QUEUED_INPUT = "queued-input"
    TOOL_ARGUMENT = "tool-argument"
    ARTIFACT = "artifact"
    JOB = "job"
    EVENT_LOG = "event-log"
    CONSOLE_FRAME = "console-frame"
    OTHER = "other"


@dataclass(frozen=True)
class Reference:
    """One mention of a blob. `blob_id` is as written, so it may be malformed. `media_type` is the declared one."""

    blob_id: str
    media_type: str | None
    kind: ReferenceKind
    session_id: str | None
    location: str


@dataclass(frozen=True)
class Unread:
    """A database or session whose references are unknown."""

    location: str
    detail: str
    session_id: str | None = None


class SessionSource(Protocol):
    def references(self) -> Iterator[Reference | Unread]:
        """Every reference in the deployment. What cannot be read is reported, and the scan goes on."""

    def document(self, session_id: str) -> Document:
        """A session as the runtime would load it. Raises BadInput if there is no such session."""
