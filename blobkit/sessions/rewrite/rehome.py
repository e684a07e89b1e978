"""Giving a transcript's typed images their content ids."""

from collections.abc import Iterable, Sequence

from blobkit.hashing.media import canonical_media_type
from blobkit.sessions.writer import Blocked, Resolve, unfinished
from blobkit.transcript.document import Document, Message, copied
from blobkit.transcript.fork import Rehome
from blobkit.transcript.images import images


def rehome(messages: Sequence[Message], resolve: Resolve) -> tuple[list[Message], list[Rehome]]:
    """A copy in which each legacy reference is set as a fork sets it. Free JSON and text keep the old ids."""
    changed, rehomed = copied(list(messages)), []
    for image in images(changed):
        if image.is_inline or (twin := resolve(image.blob_id)).blob_id == image.blob_id:
            continue
        if canonical_media_type(image.media_type) != twin.media_type:
            raise Blocked(
                f"{image.location} declares {image.media_type}, but {image.blob_id} is stored as {twin.media_type}",
                "no runtime forks such a reference: let a compaction or an edit remove that message",
            )
        rehomed.append(Rehome(image.blob_id, twin.blob_id, image.location))
        image.refer_to(twin)
    return changed, rehomed


def require_no_realtime_image(realtime_records: Iterable[bytes], rehomed: Sequence[Rehome]) -> None:
    """Realtime state binds an image's id with fingerprints of its own, which a rewrite does not cover."""
    old_ids = {each.old.encode() for each in rehomed}
    if any(old in record for record in realtime_records for old in old_ids):
        raise Blocked(
            "its realtime state names a legacy id",
            "fork it on a Meta that attests, or let a compaction remove that image",
        )


def require_no_pending_compaction(document: Document) -> None:
    """Its record names the revision that the session must still have when the runtime finalises it."""
    if document.get("metadata", {}).get("session_compaction_projection_intents"):
        raise unfinished("a compaction that is not yet finalised")
