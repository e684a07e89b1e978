"""Changing a session's typed images. Free JSON and text keep the ids that they have."""

from typing import Any

import msgspec

from blobkit.hashing.recipes import content_blob_id
from blobkit.ids import BlobId
from blobkit.sessions.writer import Cure, NewImage, Placeholder, Resolve, unfinished
from blobkit.store.values import BlobRef
from blobkit.transcript.document import COMPACTION_INTENTS, DEFERRED_TURN, Document, Message, copied
from blobkit.transcript.fork import Rehome
from blobkit.transcript.images import Image, deferred_images, images, is_only_text, objects


class Edits(msgspec.Struct):
    """A session's messages and its deferred turn, with the changes made. `outcomes` has them by old id."""

    messages: list[Message]
    deferred: Any
    rehomed: list[Rehome] = []
    placeholders: list[Placeholder] = []
    outcomes: dict[str, NewImage | str] = {}

    @property
    def reason(self) -> str:
        """What the audited rewrite says of itself."""
        return "image_unavailable" if self.placeholders else "blob_digest_migration"

    def cure(self, revision: str | None, *, healed: bool = False) -> Cure:
        return Cure(self.rehomed, self.placeholders, revision, healed)

    def without_erased_bytes(self, messages: list[Message]) -> list[Message]:
        """The messages before the edits, where each inline image that became text is a reference. They hash alike."""
        erased = {each.location: each.blob_id for each in self.placeholders}
        if not erased:
            return messages
        result = copied(messages)
        for image in images(result):
            if image.is_inline and image.location in erased:
                image.refer_to(BlobRef(BlobId(erased[image.location]), image.media_type))
        return result

    def make(self, image: Image, new: NewImage | str) -> None:
        old = content_blob_id(image.media_type, image.data) if image.is_inline else image.blob_id
        self.outcomes[old] = new
        if isinstance(new, str):
            self.placeholders.append(Placeholder(old, image.location))
            image.become_text(new)
        else:
            self.rehomed.append(Rehome(old, new.ref.blob_id, image.location))
            image.refer_to(new.ref)
            if new.is_converted:
                image.describe_as(new.ref.media_type, new.width, new.height)


def edit_images(document: Document, resolve: Resolve) -> Edits | None:
    """None if every image stays as it is."""
    metadata = document.get("metadata", {})
    messages = [message if is_only_text(message) else copied(message) for message in document["messages"]]
    edits = Edits(messages, copied(metadata.get(DEFERRED_TURN)))
    for image in (*images(edits.messages), *deferred_images(edits.deferred)):
        if (new := resolve(image)) is not None:
            edits.make(image, new)
    if edits.placeholders:
        for old, message in zip(document["messages"], edits.messages, strict=True):
            if message != old:
                _respell(message)
    if not edits.outcomes:
        return None
    if metadata.get(COMPACTION_INTENTS):  # Its record names the revision that the session must still have.
        raise unfinished("a compaction that is not yet finalised")
    return edits


def _respell(message: Message) -> None:
    """meerkat writes, and so hashes, a user's or a tool's lone text block as a bare string."""
    for holder in (message, *(result for _, result in objects(message, "results"))):
        match holder.get("content"):
            case [{"type": "text", "text": str(text)}]:
                holder["content"] = text
