"""meerkat's four image gates, with its order of checks and its errors."""

from dataclasses import dataclass

from blobkit.errors import (
    BlobIdentityMismatch,
    DecodedTooLarge,
    EncodedTooLarge,
    MediaTypeMismatch,
    SignatureMismatch,
    UnsupportedMediaType,
)
from blobkit.hashing import codec
from blobkit.hashing.media import FORKABLE_SIGNATURES, canonical_media_type
from blobkit.hashing.recipes import Recipe, utf8
from blobkit.ids import BlobId
from blobkit.store.base import BlobStore
from blobkit.store.values import BlobAddressAttestation, BlobPayload, BlobRef

MAX_IMAGE_BYTES = 20 << 20


@dataclass(frozen=True)
class VerifiedImageBlob:
    """A valid image. `blob_ref` has its content id and canonical type."""

    blob_ref: BlobRef
    encoded_bytes: int
    decoded_bytes: int


@dataclass(frozen=True)
class ContentAddressed:
    """The reference is the payload's content id."""

    verified: VerifiedImageBlob


@dataclass(frozen=True)
class StoreAttested:
    """The reference is the store's own address for exactly this payload."""

    verified: VerifiedImageBlob
    data: str


def validate_image_blob_payload(
    media_type: str, data: str, max_decoded_bytes: int = MAX_IMAGE_BYTES
) -> VerifiedImageBlob:
    """Accept a PNG or JPEG of bounded size, in strict base64, that starts with its type's signature."""
    media_type = canonical_media_type(media_type)
    if media_type not in FORKABLE_SIGNATURES:
        raise UnsupportedMediaType(media_type)
    text = utf8(data)
    if len(text) > codec.encoded_size(max_decoded_bytes):
        raise EncodedTooLarge(codec.encoded_size(max_decoded_bytes), len(text))
    decoded = codec.decode(text)
    if len(decoded) > max_decoded_bytes:
        raise DecodedTooLarge(max_decoded_bytes, len(decoded))
    if not decoded.startswith(FORKABLE_SIGNATURES[media_type]):
        raise SignatureMismatch(media_type)
    return VerifiedImageBlob(BlobRef(Recipe.MEERKAT.blob_id(media_type, text), media_type), len(text), len(decoded))


def verify_stored_image_blob(
    store: BlobStore, blob_id: str, media_type: str, max_decoded_bytes: int = MAX_IMAGE_BYTES
) -> VerifiedImageBlob:
    """The strict gate: the stored image is valid and the reference is its content id."""
    verified, _ = _read_valid(store, blob_id, media_type, max_decoded_bytes)
    _require_id(blob_id, verified.blob_ref.blob_id)
    return verified


def verify_stored_image_blob_accepting_store_address(
    store: BlobStore, blob_id: str, media_type: str, max_decoded_bytes: int = MAX_IMAGE_BYTES
) -> ContentAddressed | StoreAttested:
    """As the strict gate, but a reference that is not the content id passes if the store attests it."""
    verified, payload = _read_valid(store, blob_id, media_type, max_decoded_bytes)
    if verified.blob_ref.blob_id == blob_id:
        return ContentAddressed(verified)
    if store.attest_address(blob_id, payload) is BlobAddressAttestation.StoreAddress:
        return StoreAttested(verified, payload.data)
    raise BlobIdentityMismatch(blob_id, verified.blob_ref.blob_id)


def ensure_stored_image_blob(
    store: BlobStore, media_type: str, data: str, max_decoded_bytes: int = MAX_IMAGE_BYTES
) -> VerifiedImageBlob:
    """Validate an image, store it under its content id, and read it back through the strict gate."""
    expected = validate_image_blob_payload(media_type, data, max_decoded_bytes).blob_ref
    stored = store.put_image(expected.media_type, data)
    _require_id(expected.blob_id, stored.blob_id)
    _require_type(expected.media_type, stored.media_type)
    return verify_stored_image_blob(store, stored.blob_id, stored.media_type, max_decoded_bytes)


def _read_valid(store: BlobStore, blob_id: str, media_type: str, limit: int) -> tuple[VerifiedImageBlob, BlobPayload]:
    blob_id = BlobId(blob_id)
    media_type = canonical_media_type(media_type)
    parts = media_type.split("/")
    if len(parts) != 2 or not all(parts):
        raise UnsupportedMediaType(media_type)
    payload = store.get_unverified(blob_id, codec.encoded_size(limit))
    _require_id(blob_id, payload.blob_id)
    _require_type(media_type, payload.media_type)
    return validate_image_blob_payload(payload.media_type, payload.data, limit), payload


def _require_id(expected: str, actual: str) -> None:
    if actual != expected:
        raise BlobIdentityMismatch(expected, actual)


def _require_type(expected: str, actual: str) -> None:
    if actual != expected:
        raise MediaTypeMismatch(expected, actual)
