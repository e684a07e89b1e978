"""The session port: a deployment's documents and references, read-only."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain
from operator import methodcaller
from typing import NamedTuple, Protocol

import msgspec

from blobkit.errors import BadInput, ReadFailed
from blobkit.ids import BlobId
from blobkit.transcript.document import Document

_CANDIDATES_SHOWN = 10


class NoSuchSession(BadInput):
    """No session has this id or member."""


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
    SECOND_COPY = "second-copy"
    """A session's second copy, where that is ahead of the session."""
    OTHER = "other"


class Reference(msgspec.Struct, frozen=True, gc=False):
    """One mention of a blob. `blob_id` is as written, so it may be malformed. `media_type` is the declared one.

    `location` is its place in the session (`messages[3].content[1]`), or else in the file at `path`. A live one
    has its session's `member`, if that has one, and its message's `created_at`, as written.
    """

    blob_id: str
    media_type: str | None
    kind: ReferenceKind
    session_id: str | None
    location: str
    path: str = ""
    member: str | None = None
    created_at: str | None = None


class ReadFault(StrEnum):
    UNREADABLE = "unreadable"
    """Permission was denied or reading failed, so nothing is known."""
    UNKNOWN_SCHEMA = "unknown-schema"
    DAMAGED_DATABASE = "damaged-database"
    MISSING_DATABASE = "missing-database"
    """The database that has the sessions is absent or empty, and something shows that it was there."""
    MISSING_RECORDS = "missing-records"
    """The same of another database."""
    UNDECODABLE = "undecodable"
    BODY_DIGEST = "body-digest"
    """A WholeBlob body is not the one that its authority row names."""


@dataclass(frozen=True)
class Unread:
    """A database or session whose references are unknown. `location` is the file."""

    location: str
    detail: str
    session_id: str | None = None
    fault: ReadFault = ReadFault.UNREADABLE

    def __str__(self) -> str:
        return f"{self.location}: {self.detail}"


class Loss(StrEnum):
    """Why an operator has given an image up."""

    LOST = "lost"
    """No copy was found. One that turns up may be restored."""
    ERASED = "erased"


class Tombstone(NamedTuple):
    """With it, only a live message still needs the blob. History and records go on naming the id."""

    blob_id: BlobId
    loss: Loss


class SessionForm(StrEnum):
    """How a session is stored."""

    HEAD_CANONICAL = "head-canonical"
    """One row for each message, under a head."""
    WHOLE_BLOB = "whole-blob"
    SNAPSHOT = "snapshot"
    """A whole document in an older table, or in a file."""


class Closed(StrEnum):
    """Why the runtime does not open a session that is intact."""

    RETIRED = "retired"
    """It was archived, retired or destroyed."""
    NEEDS_BRIDGE = "needs-bridge"
    """Its database is from before meerkat 0.8.10."""

    def refusal(self, session_id: str) -> str:
        """What a fork fails with."""
        if self is Closed.RETIRED:
            return f"session not found: {session_id} (it is archived, retired or destroyed)"
        return "no current meerkat opens its realm before `rkat storage migrate --bridge-pre-0-8-10` has run"


class SecondCopy(StrEnum):
    """How the second copy of a session stands to its authority."""

    FITS = "fits"
    """It is equal or behind, and the gateway brings it up to date."""
    ABSENT = "absent"
    AHEAD = "ahead"
    DIVERGED = "diverged"
    """It is as long, and differs. The gateway refuses such a session."""


class StoredSession(msgspec.Struct, frozen=True):
    """A live session. `location` is its file, and `member` the mob member that it belongs to.

    A head-canonical document has no history graph or realtime state: those are rows of their own. Its
    `head_revision` is the transcript revision that its head claims. `stored_bytes` is `live_bytes` and history.
    """

    session_id: str
    location: str
    document: Document
    member: str | None = None
    form: SessionForm = SessionForm.SNAPSHOT
    head_revision: str | None = None
    live_bytes: int = 0
    stored_bytes: int = 0
    closed: Closed | None = None


class SessionRecord(Protocol):
    """A live session that has not been read yet. Its methods are for a job of `SessionSource.each`, and may raise."""

    @property
    def session_id(self) -> str: ...

    def load(self) -> StoredSession: ...

    def references(self) -> Iterator[Reference | Unread]:
        """Those of its document and its earlier rows, and of a second copy that is ahead."""

    def unreproduced(self) -> str | None:
        """The first of its stored digests that its rows do not give."""

    def second_copy(self) -> SecondCopy | Unread | None:
        """None where the runtime keeps none."""


class IdRange(NamedTuple):
    """The session ids from `start`, and before `stop`."""

    start: str = ""
    stop: str = "\U0010ffff"


ALL_IDS = IdRange()


class SessionSource(ABC):
    """What cannot be read is reported as an Unread, and reading goes on. A pickled source reaches the same sessions."""

    location: str

    @abstractmethod
    def each[Found](
        self, job: Callable[[SessionRecord], Iterable[Found]], ids: IdRange = ALL_IDS
    ) -> Iterator[Found | Unread]:
        """What a job gives for each live session: never a frozen or second copy. One is in memory at a time."""

    def each_at_once[Found](
        self, job: Callable[[SessionRecord], Iterable[Found]], workers: int | None = None
    ) -> Iterator[Found | Unread]:
        """As `each`, on every CPU if there are many. The job may so change nothing, and what it gives is pickled.

        It begins with the `faults`, and one fault may come several times.
        """
        return chain(self.faults(), self.each(job))

    @abstractmethod
    def faults(self) -> list[Unread]:
        """Each database that is lost, or whose structure is damaged. A query can pass over such damage unawares."""

    @abstractmethod
    def other_references(self) -> Iterator[Reference | Unread]:
        """Those outside the sessions' own documents."""

    def tombstones(self) -> Iterator[Tombstone | Unread]:
        return iter(())

    def references(self, workers: int | None = None) -> Iterator[Reference | Unread]:
        """Every reference in the deployment."""
        return once_each(chain(self.each_at_once(methodcaller("references"), workers), self.other_references()))

    def documents(self) -> Iterator[StoredSession | Unread]:
        """Each live session once."""
        return once_each(chain(self.faults(), self.each(lambda record: [record.load()])))

    def ids(self) -> Iterator[str | Unread]:
        return self.each(lambda record: [record.session_id])

    def session(self, name: str) -> StoredSession:
        """A session by its id, a unique prefix of that, or its member's name.

        Raises BadInput if there is no such session, and ReadFailed if it cannot be read or decoded.
        """
        prefix = name.strip().lower()
        ids = IdRange(prefix, f"{prefix}~" if prefix else "")
        matches = [each for each in self.each(lambda record: [record.session_id], ids) if isinstance(each, str)]
        _require_one(matches, f"start with {prefix}")
        if matches or is_session_id(prefix):
            loaded = list(self.each(lambda record: [record.load()], ids))
        else:
            loaded = list(self.each(lambda record: _of_member(record.load(), name.strip())))
        faults = [each for each in loaded if isinstance(each, Unread)]
        doubted = {each.location for each in faults if each.fault is ReadFault.UNREADABLE}
        sessions = [each for each in loaded if isinstance(each, StoredSession) and each.location not in doubted]
        sessions = [each for each in sessions if not each.closed] or sessions
        _require_one([each.session_id for each in sessions], f"belong to {name}")
        if sessions:
            return sessions[0]
        if faults := faults or self.faults():
            subject = f"session {faults[-1].session_id} in " if faults[-1].session_id else ""
            raise ReadFailed(f"{subject}{faults[-1]}")
        raise NoSuchSession(f"there is no session {name} in {self.location}")

    def document(self, name: str) -> Document:
        """The document of `session(name)`, as the runtime would load it."""
        return self.session(name).document


def is_session_id(text: str) -> bool:
    """Whether this has the shape of a session's id, or of the start of one."""
    return re.fullmatch(r"[0-9][0-9a-f-]{3,35}", text) is not None


def once_each[Found](found: Iterable[Found | Unread]) -> Iterator[Found | Unread]:
    """Several readers meet one fault. A file that is lost or damaged as a whole is reported by the first alone."""
    reported: set[object] = set()
    for each in found:
        if isinstance(each, Unread):
            is_whole = each.session_id is None and each.fault not in (ReadFault.UNKNOWN_SCHEMA, ReadFault.UNDECODABLE)
            if (key := each.location if is_whole else each) in reported:
                continue
            reported.add(key)
        yield each


def _of_member(session: StoredSession, member: str) -> list[StoredSession]:
    return [session] if session.member == member else []


def _require_one(ids: list[str], what: str) -> None:
    if len(ids) > 1:
        shown = ids if len(ids) <= _CANDIDATES_SHOWN else [*ids[:_CANDIDATES_SHOWN], "..."]
        raise BadInput(f"{len(ids)} sessions {what}: {', '.join(shown)}")
