"""A copy of a session with its images inline."""

from dataclasses import dataclass, field

from blobkit.errors import BadInput
from blobkit.hashing.recipes import content_blob_id
from blobkit.reports import NOT_JSON, Report, now
from blobkit.store.base import BlobStore
from blobkit.transcript.document import HISTORY_KEYS, Document, require_writable, unknown_roles
from blobkit.transcript.hydration import hydrate_messages_for_execution, hydrate_user_images_for_realtime_projection
from blobkit.transcript.images import images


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
    source, started_at = document["messages"], now()
    if realtime:
        messages = hydrate_user_images_for_realtime_projection(store, source)
    else:
        messages = hydrate_messages_for_execution(store, source, placeholders=placeholders)
    references = {image.location: image.blob_id for image in images(source) if not image.is_inline}
    after = {image.location: image for image in images(messages) if image.location in references}
    missing = [blob_id for location, blob_id in references.items() if location not in after]
    inlined = {location: image for location, image in after.items() if image.is_inline}
    distinct = {(references[location], image.media_type): image.data for location, image in inlined.items()}
    changed = missing or any(content_blob_id(kind, data) != blob_id for (blob_id, kind), data in distinct.items())
    copy = document | {"messages": messages}
    dropped = [key for key in HISTORY_KEYS if changed and key in document.get("metadata", {})]
    if dropped:
        copy["metadata"] = {key: value for key, value in document["metadata"].items() if key not in dropped}
    return HydrationReport(len(inlined), missing, len(after) - len(inlined), dropped, copy, started_at=started_at)
