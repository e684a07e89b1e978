"""Reading one session, once, for all that the doctor asks of it. What comes out is small, and can cross processes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from blobkit.errors import BadInput
from blobkit.hashing.media import canonical_media_type
from blobkit.operations.doctor.codes import Code
from blobkit.operations.doctor.gate import LiveImage, survey_image
from blobkit.operations.doctor.report import Finding, SessionVerdict
from blobkit.sessions.history import Wedge, find_wedge, is_current, well_formed
from blobkit.sessions.revision import revision
from blobkit.sessions.source import Closed, Reference, SecondCopy, SessionForm, SessionRecord, StoredSession, Unread
from blobkit.store.base import BlobStore
from blobkit.transcript.child import broken_tool_calls
from blobkit.transcript.document import HISTORY_GRAPH, WRITABLE_VERSIONS, unknown_roles
from blobkit.transcript.images import Image, images


class Doubt(NamedTuple):
    """Why the runtime may not load a session that decodes."""

    code: Code
    detail: str


class SessionFacts(msgspec.Struct):
    session_id: str
    location: str
    member: str | None
    form: SessionForm
    live_bytes: int
    stored_bytes: int
    closed: Closed | None
    images: Sequence[LiveImage]
    broken_tool_call: str | None
    doubts: list[Doubt] = []
    wedge: Wedge | None = None
    judged: tuple[SessionVerdict, list[Finding]] | None = None
    """Once it is known, `images` is emptied."""


def examine(store: BlobStore, quick: bool, record: SessionRecord) -> Iterator[Reference | Unread | SessionFacts]:
    """A session's references, and then its facts."""
    yield from record.references()
    session = record.load()
    messages = session.document["messages"]
    facts = SessionFacts(
        *(session.session_id, session.location, session.member, session.form),
        *(session.live_bytes, session.stored_bytes, session.closed),
        images=[_live_image(store, image, messages[image.message].get("created_at")) for image in images(messages)],
        broken_tool_call=next((detail for _, detail in broken_tool_calls(messages)), None),
    )
    _add_doubts(facts, session, record, quick)
    if isinstance(standing := record.second_copy(), Unread):
        yield standing
    elif doubt := _COPY_DOUBTS.get(standing):
        facts.doubts.append(doubt)
    yield facts


_COPY_DOUBTS: dict[SecondCopy | None, Doubt] = {
    SecondCopy.AHEAD: Doubt(Code.COPY_AHEAD, "has a second copy that is ahead of it"),
    SecondCopy.DIVERGED: Doubt(Code.COPY_DIVERGED, "differs from its second copy, so the gateway refuses it"),
}


def _live_image(store: BlobStore, image: Image, created_at: object) -> LiveImage:
    place = image.location, canonical_media_type(image.media_type), created_at if isinstance(created_at, str) else None
    return (
        LiveImage(*place, None, survey_image(store, image.fields))
        if image.is_inline
        else LiveImage(*place, image.blob_id)
    )


def _add_doubts(facts: SessionFacts, session: StoredSession, record: SessionRecord, quick: bool) -> None:
    """Raises BadInput for a session that the runtime cannot decode."""
    document, version, doubts = session.document, session.document.get("version"), facts.doubts
    if isinstance(version, int) and version > WRITABLE_VERSIONS[-1]:
        detail = f"has an envelope of version {version}, and blobkit knows up to {WRITABLE_VERSIONS[-1]}"
        doubts.append(Doubt(Code.FUTURE_SCHEMA, detail))
        return
    is_current_envelope = version in WRITABLE_VERSIONS
    if is_current_envelope and (unknown := next(unknown_roles(document["messages"]), None)):
        raise BadInput(unknown[1])
    if (graph := document.get("metadata", {}).get(HISTORY_GRAPH)) and not is_current(graph):
        doubts.append(Doubt(Code.OLD_GRAPH, "has a history graph of 0.8.10, which only meerkat can check"))
    if session.head_revision and not quick:
        with well_formed("its head or history"):
            is_edited = is_current_envelope and revision(document["messages"]) != session.head_revision
            if what := "its head's revision" if is_edited else record.unreproduced():
                doubts.append(
                    Doubt(Code.REVISION_UNVERIFIED, f"has rows that do not give {what}, as after an edit in place")
                )
    try:
        facts.wedge = find_wedge(document)
    except BadInput as error:
        doubts.append(Doubt(Code.GRAPH_UNVERIFIED, f"may not load: {error}"))
