"""Whether a session can be forked, all that stops it, and the child that a fork would make."""

from dataclasses import dataclass, field, replace
from typing import Any

from blobkit.deployment import Deployment
from blobkit.errors import (
    BadInput,
    DecodedTooLarge,
    EncodedTooLarge,
    InvalidBase64,
    MediaTypeMismatch,
    NotFound,
    ReadLimitExceeded,
    SignatureMismatch,
    UnsupportedMediaType,
)
from blobkit.operations.advice import Command, change_sessions, command, flags
from blobkit.reports import NOT_JSON, Report, now
from blobkit.sessions.history import WEDGE_ERROR, find_wedge
from blobkit.sessions.source import Closed
from blobkit.store.base import BlobStore
from blobkit.transcript.child import broken_tool_calls, child_document, tool_calls
from blobkit.transcript.document import Document, Message, require_writable, unknown_roles
from blobkit.transcript.fork import ImageVerdict, Rehome, preflight_messages_for_durable_fork, survey_fork

BROKEN_TOOL_CALL = "BrokenToolCall"
UNKNOWN_ROLE = "UnknownRole"
CLOSED = "SessionClosed"
WEDGED = "AuditedEndpointDivergence"
_CONVERTIBLE = {
    refusal.__name__
    for refusal in (
        UnsupportedMediaType,
        ReadLimitExceeded,
        EncodedTooLarge,
        DecodedTooLarge,
        InvalidBase64,
        SignatureMismatch,
        MediaTypeMismatch,
    )
}


@dataclass(frozen=True)
class Blocker:
    """One reason why meerkat refuses the fork. For an image, `detail` is the error that meerkat gives."""

    message: int
    location: str
    kind: str
    detail: str
    blob_id: str | None = None


@dataclass
class PreflightReport(Report):
    """The verdict on a fork that keeps the first `at` of the session's `messages`."""

    session_id: str | None
    mode: str
    forkable: bool
    messages: int
    at: int
    last_forkable_at: int | None
    """The most messages that a fork can keep. None for a session that meerkat cannot load."""
    images: int
    inline_images: int
    """How many of the images a fork moves into the store."""
    rehomed: list[Rehome]
    blockers: list[Blocker]
    notes: list[str]
    child: Document | None = field(default=None, repr=False)
    child_path: str | None = field(default=None, metadata=NOT_JSON)

    def json_fields(self) -> dict[str, Any]:
        """The child is a whole session, so the JSON only says where it is."""
        child = self.child and {"session_id": self.child["id"], "path": self.child_path}
        return super().json_fields() | {"child": child}


def preflight(
    store: BlobStore,
    document: Document,
    *,
    at: int | None = None,
    strict: bool = False,
    apply: bool = False,
    closed: Closed | None = None,
) -> PreflightReport:
    """Judge a fork of the first `at` messages, or of all. `strict` acts as a runtime that never asks for attestation.

    Nothing is written unless `apply` is set and nothing blocks the fork. Then its images are stored under their
    content ids, and the report has the child. The document and the legacy objects never change.
    """
    messages, started_at = document["messages"], now()
    cut = len(messages) if at is None else at
    if not 0 <= cut <= len(messages):
        raise BadInput(f"a fork of this session keeps 0 to {len(messages)} messages, not {cut}")
    if apply:
        require_writable(document)
    survey = list(survey_fork(store, messages, attest=not strict))
    kept = [verdict for verdict in survey if verdict.image.message < cut]
    stored = [(verdict.image, verdict.new) for verdict in kept if verdict.new]
    unloadable = _unloadable(document)
    if closed:
        unloadable.insert(0, Blocker(0, "the session", CLOSED, closed.refusal(str(document.get("id")))))
    blockers = unloadable + _blockers(kept, messages[:cut])
    report = PreflightReport(
        session_id=None if document.get("id") is None else str(document["id"]),
        mode="apply" if apply else "dry-run",
        forkable=not blockers,
        messages=len(messages),
        at=cut,
        last_forkable_at=None if unloadable else _last_forkable(_blockers(survey, messages), messages),
        images=len(kept),
        inline_images=sum(image.is_inline for image, _ in stored),
        rehomed=[Rehome(image.blob_id, new.blob_id, image.location) for image, new in stored if not image.is_inline],
        blockers=blockers,
        notes=_notes(messages) if cut == len(messages) else [],
        started_at=started_at,
    )
    if blockers or not apply:
        return report
    done = preflight_messages_for_durable_fork(store, messages[:cut], attest=not strict)
    return replace(report, rehomed=done.rehomed, child=child_document(document, done.messages))


def _unloadable(document: Document) -> list[Blocker]:
    found = [
        Blocker(index, f"messages[{index}]", UNKNOWN_ROLE, why) for index, why in unknown_roles(document["messages"])
    ]
    if wedge := find_wedge(document):
        found.append(Blocker(wedge.row, f"messages[{wedge.row}]", WEDGED, f"{WEDGE_ERROR}: {wedge.detail}"))
    return found


def _blockers(survey: list[ImageVerdict], messages: list[Message]) -> list[Blocker]:
    found = [Blocker(index, f"messages[{index}]", BROKEN_TOOL_CALL, why) for index, why in broken_tool_calls(messages)]
    for verdict in survey:
        if error := verdict.error:
            image = verdict.image
            blob_id = None if image.is_inline else image.blob_id
            kind = NotFound if isinstance(error, NotFound) else type(error)
            found.append(Blocker(image.message, image.location, kind.__name__, str(error), blob_id))
    return sorted(found, key=lambda blocker: blocker.message)


def _last_forkable(blockers: list[Blocker], messages: list[Message]) -> int:
    """Before the first blocker, and never between a tool call and its results."""
    cut = blockers[0].message if blockers else len(messages)
    return cut - 1 if cut and tool_calls(messages[cut - 1]) else cut


def _notes(messages: list[Message]) -> list[str]:
    if messages and (role := messages[-1]["role"]) in ("user", "tool_results"):
        return [f"the transcript ends on a {role} message: meerkat calls it busy until that turn is answered"]
    return []


def next_steps(report: PreflightReport, deployment: Deployment, session: str, strict: bool) -> list[Command]:
    """`session` is the name that the session was given by."""
    steps, again = [], ["preflight", session, "--store", deployment, *flags(strict=strict)]
    if stored := next((blocker for blocker in report.blockers if blocker.blob_id or blocker.kind == WEDGED), None):
        steps.append(command("explain", stored.detail, "--store", deployment))
    if report.blockers:
        if report.last_forkable_at:
            steps.append(command(*again, "--at", report.last_forkable_at))
        if deployment.sessions and any(blocker.kind in _CONVERTIBLE for blocker in report.blockers):
            steps.append(change_sessions("migrate", deployment, "--convert"))
        return steps
    if report.rehomed and deployment.sessions:
        steps.append(change_sessions("migrate", deployment))
    if report.child is None and (report.child_path or (report.rehomed and not steps)):
        cut = flags(at=None if report.at == report.messages else report.at)
        steps.append(command(*again, *cut, "--apply", "-o", report.child_path or "child.json"))
    return steps
