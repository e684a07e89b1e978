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
    """An id in the free JSON of a live message: a tool's arguments or results, or a notice's payload."""
    ARTIFACT = "artifact"
    JOB = "job"
    EVENT_LOG = "event-log"
    CONSOLE_FRAME = "console-frame"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Reference:
    """One mention of a blob. `blob_id` is as written, so it may be malformed. `media_type` is the declared one.

    `location` is its place in the session (`messages[3].content[1]`), or else in the file at `path`.
    """

    blob_id: str
    media_type: str | None
    kind: ReferenceKind
    session_id: str | None
    location: str
    path: str = ""


class Fault(StrEnum):
    UNREADABLE = "unreadable"
    """Permission was denied or reading failed, so nothing is known."""
    UNKNOWN_SCHEMA = "unknown-schema"
    DAMAGED_DATABASE = "damaged-database"
    UNDECODABLE = "undecodable"
    BODY_DIGEST = "body-digest"
    """A WholeBlob body is not the one that its authority row names."""


@dataclass(frozen=True)
class Unread:
    """A database or session whose references are unknown. `location` is the file."""

    location: str
    detail: str
    session_id: str | None = None
    fault: Fault = Fault.UNREADABLE


class Form(StrEnum):
    """How a session is stored."""

    HEAD_CANONICAL = "head-canonical"
    """One row for each message, under a head."""
    WHOLE_BLOB = "whole-blob"
    SNAPSHOT = "snapshot"
    """A whole document in an older table, or in a file."""


@dataclass(frozen=True)
class StoredSession:
    """A live session. `location` is its file, and `member` the mob member that it belongs to.

    A head-canonical document has no history graph or realtime state: those are rows of their own. Its
    `head_revision` is the transcript revision that its head claims. `stored_bytes` is `live_bytes` and history.
    """

    session_id: str
    location: str
    document: Document
    member: str | None = None
    form: Form = Form.SNAPSHOT
    head_revision: str | None = None
    live_bytes: int = 0
    stored_bytes: int = 0


class SessionSource(Protocol):
    def references(self) -> Iterator[Reference | Unread]:
        """Every reference in the deployment. What cannot be read is reported, and the scan goes on."""

    def documents(self) -> Iterator[StoredSession | Unread]:
        """Each live session once, and never a frozen or second copy of it. One is in memory at a time."""

    def document(self, session_id: str) -> Document:
        """A session as the runtime would load it, by its id or a unique prefix.

        Raises BadInput if there is no such session, and ReadFailed if it cannot be read or decoded.
        """
