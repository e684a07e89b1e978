"""The image preflight of a durable fork."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from blobkit.errors import BlobStoreError, ImageBlobIntegrityError
from blobkit.hashing.media import canonical_media_type
from blobkit.store.base import BlobStore
from blobkit.store.values import BlobRef
from blobkit.transcript import gates
from blobkit.transcript.document import Message, copied
from blobkit.transcript.images import Image, images


@dataclass(frozen=True, slots=True)
class Rehome:
    """A legacy reference, and the content id that takes its place in the child."""

    old: str
    new: str
    location: str


@dataclass(frozen=True)
class ForkPreflight:
    """The child's messages. They pass the strict gate, and share nothing with the source's."""

    messages: list[Message]
    rehomed: list[Rehome]


class ImageVerdict(msgspec.Struct, frozen=True):
    """What a fork would do with one image: fail with `error`, store it as `new`, or neither."""

    image: Image
    error: BlobStoreError | ImageBlobIntegrityError | None = None
    new: BlobRef | None = None


def preflight_messages_for_durable_fork(
    store: BlobStore, messages: Sequence[Message], *, attest: bool = True
) -> ForkPreflight:
    """Check every image, and store inline and attested ones under their content ids. The first error is raised.

    Without `attest`, it acts as a runtime that never asks the store.
    """
    child, rehomed = copied(list(messages)), []
    for image in images(child):
        data = image.data if image.is_inline else _attested_data(store, image, attest)
        if data is not None:
            new = gates.ensure_stored_image_blob(store, image.media_type, data).blob_ref
            if not image.is_inline:
                rehomed.append(Rehome(image.blob_id, new.blob_id, image.location))
            image.refer_to(new)
    return ForkPreflight(child, rehomed)


def survey_fork(store: BlobStore, messages: Sequence[Message], *, attest: bool = True) -> Iterator[ImageVerdict]:
    """The preflight's verdict on every image, going on past errors and writing nothing."""
    would_store: set[tuple[str, str]] = set()
    for image in images(messages):
        try:
            if not image.is_inline and (image.blob_id, canonical_media_type(image.media_type)) in would_store:
                data = None
            else:
                data = image.data if image.is_inline else _attested_data(store, image, attest)
            new = None if data is None else gates.validate_image_blob_payload(image.media_type, data).blob_ref
        except (BlobStoreError, ImageBlobIntegrityError) as error:
            yield ImageVerdict(image, error)
            continue
        if new:
            would_store.add((new.blob_id, new.media_type))
        yield ImageVerdict(image, new=new)


def _attested_data(store: BlobStore, image: Image, attest: bool) -> str | None:
    """The payload of a reference that must be re-homed. None for one that passes as it is."""
    if not attest:
        gates.verify_stored_image_blob(store, image.blob_id, image.media_type)
        return None
    found = gates.verify_stored_image_blob_accepting_store_address(store, image.blob_id, image.media_type)
    return found.data if isinstance(found, gates.StoreAttested) else None
