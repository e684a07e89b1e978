"""Moving images between a transcript and its store. Each function returns a copy and leaves its input alone."""

import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from blobkit.errors import (
    CumulativeBudgetExceeded,
    ImageBlobIntegrityError,
    InvalidBase64,
    NotFound,
    ReadLimitExceeded,
    RealtimeIdentityMismatch,
    RealtimeInvalidBase64,
)
from blobkit.hashing import codec
from blobkit.hashing.media import canonical_media_type
from blobkit.hashing.recipes import content_blob_id, utf8
from blobkit.store.base import BlobStore
from blobkit.store.values import BlobAddressAttestation, BlobPayload
from blobkit.transcript.document import Message, copied
from blobkit.transcript.gates import MAX_IMAGE_BYTES, validate_image_blob_payload
from blobkit.transcript.images import Image, deferred_images, images, unavailable

REALTIME_BUDGET = 2 * MAX_IMAGE_BYTES


def externalize_messages_from(store: BlobStore, messages: Sequence[Message], start: int = 0) -> list[Message]:
    """Store the inline images from message `start` on, and refer to them by content id."""
    result = copied(list(messages))
    for image in images(result):
        if image.is_inline and image.message >= start:
            image.refer_to(store.put_image(image.media_type, image.data))
    return result


def hydrate_messages_for_execution(
    store: BlobStore, messages: Sequence[Message], *, placeholders: bool = False
) -> list[Message]:
    """Inline the images that a model call sends, each proven. With `placeholders`, a missing one becomes text."""
    result = copied(list(messages))
    _inline(store, images(result), placeholders)
    return result


def hydrate_deferred_turn_state(store: BlobStore, state: Any, *, placeholders: bool = False) -> Any:
    """The same for a prompt or tool results that wait for the session's next turn."""
    result = copied(state)
    _inline(store, deferred_images(result), placeholders)
    return result


def _inline(store: BlobStore, found: Iterable[Image], placeholders: bool) -> None:
    get = cache(store.get)
    for image in found:
        if image.is_inline or image.is_generated:
            continue
        try:
            image.inline(get(image.blob_id).data)
        except NotFound:
            if not placeholders:
                raise
            image.become_text(unavailable(image.blob_id))


def hydrate_user_images_for_realtime_projection(
    store: BlobStore, messages: Sequence[Message], max_decoded_bytes: int = REALTIME_BUDGET
) -> list[Message]:
    """Inline users' images, each a content id or attested, within one budget in which repeats count again."""
    result, used = copied(list(messages)), 0

    def over_budget(encoded: int | None) -> CumulativeBudgetExceeded:
        attempted = used + (encoded + 3) // 4 * 3 if encoded else 0
        return CumulativeBudgetExceeded(max_decoded_bytes, max(attempted, max_decoded_bytes + 1))

    for image in images(result):
        if image.role != "user":
            continue
        limit = codec.encoded_size(max_decoded_bytes - used)
        try:
            data = image.data if image.is_inline else _realtime_data(store, image, limit)
        except ReadLimitExceeded as error:
            raise over_budget(error.actual_encoded_bytes) from None
        if len(text := utf8(data)) > limit:
            raise over_budget(len(text))
        try:
            used += len(codec.decode(text))
        except InvalidBase64 as error:
            raise RealtimeInvalidBase64(
                error.detail, "inline content" if image.is_inline else f"blob {image.blob_id}"
            ) from None
        if used > max_decoded_bytes:
            raise CumulativeBudgetExceeded(max_decoded_bytes, used)
        image.inline(data)
    return result


def _realtime_data(store: BlobStore, image: Image, limit: int) -> str:
    payload = store.get_unverified(image.blob_id, limit)
    computed = content_blob_id(image.media_type, payload.data)
    if payload.blob_id != image.blob_id or (computed != image.blob_id and not _is_attested(store, image, payload)):
        raise RealtimeIdentityMismatch(image.blob_id, computed, payload.blob_id)
    return payload.data


def _is_attested(store: BlobStore, image: Image, payload: BlobPayload) -> bool:
    if canonical_media_type(payload.media_type) != canonical_media_type(image.media_type):
        return False
    try:
        validate_image_blob_payload(payload.media_type, payload.data, sys.maxsize)
    except ImageBlobIntegrityError:
        return False
    return store.attest_address(image.blob_id, payload) is BlobAddressAttestation.StoreAddress
