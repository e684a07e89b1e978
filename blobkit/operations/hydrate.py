"""A copy of a session with its images inline."""

from dataclasses import dataclass, field

from blobkit.errors import BadInput
from blobkit.hashing.recipes import content_blob_id
from blobkit.reports import NOT_JSON, Report, now
from blobkit.store.base import BlobStore
from blobkit.transcript.document import DEFERRED_TURN, HISTORY_KEYS, Document, Message, require_writable, unknown_roles
from blobkit.transcript.hydration import (
    hydrate_deferred_turn_state,
    hydrate_messages_for_execution,
    hydrate_user_images_for_realtime_projection,
)
from blobkit.transcript.images import Image, images, session_images


@dataclass
class HydrationReport(Report):
    inlined: int
    placeholders: list[str]
    """The id of each missing image that became text."""
    references_left: int
    """Images that this kind of hydration does not read, such as an assistant's."""
    dropped_metadata: list[str]
    document: Document = field(metadata=NOT_JSON, repr=False)
    path: str | None = None
    """The file that has the document, if one was written."""


def hydrate(
    store: BlobStore, document: Document, *, realtime: bool = False, placeholders: bool = False
) -> HydrationReport:
    """Inline proven images, as for a model call or a realtime connection. The first one that fails raises.

    meerkat counts an inline image under its content id. Where that is not the reference, or an image became text, the
    transcript's digest changes. The copy then has no audit history, with which meerkat would refuse to load it.
    """
    if realtime and placeholders:
        raise BadInput("realtime hydration has no placeholders")
    require_writable(document)
    if unknown := next(unknown_roles(document["messages"]), None):
        raise BadInput(unknown[1])
    copy, metadata, started_at = dict(document), document.get("metadata", {}), now()
    if realtime:
        copy["messages"] = hydrate_user_images_for_realtime_projection(store, document["messages"])
    else:
        copy["messages"] = hydrate_messages_for_execution(store, document["messages"], placeholders=placeholders)
        if deferred := metadata.get(DEFERRED_TURN):
            hydrated = hydrate_deferred_turn_state(store, deferred, placeholders=placeholders)
            copy["metadata"] = metadata | {DEFERRED_TURN: hydrated}
    references = {image.location: image.blob_id for image in session_images(document) if not image.is_inline}
    after = {image.location: image for image in session_images(copy) if image.location in references}
    missing = [blob_id for location, blob_id in references.items() if location not in after]
    inlined = [image for image in after.values() if image.is_inline]
    dropped = []
    if _changes_digest(document["messages"], after):
        dropped = [key for key in HISTORY_KEYS if key in metadata]
    if dropped:
        copy["metadata"] = {key: value for key, value in copy["metadata"].items() if key not in dropped}
    return HydrationReport(len(inlined), missing, len(after) - len(inlined), dropped, copy, started_at=started_at)


def _changes_digest(messages: list[Message], after: dict[str, Image]) -> bool:
    """Whether an image of the messages became text, or was inlined from another id than its content id."""
    sent = (image for image in images(messages) if not (image.is_inline or image.is_generated))
    distinct = {(image.blob_id, image.media_type): image.location for image in sent}
    for (blob_id, media_type), location in distinct.items():
        new = after.get(location)
        if new is None or (new.is_inline and content_blob_id(media_type, new.data) != blob_id):
            return True
    return False
