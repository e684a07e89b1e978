"""The three recipes. Each is SHA-256 over a media type, a zero byte and a payload."""

import hashlib
from enum import StrEnum

from blobkit.errors import BadInput, WrongType
from blobkit.hashing.codec import Buffer
from blobkit.hashing.media import canonical_media_type, is_image
from blobkit.ids import BlobId


class Recipe(StrEnum):
    """In order of precedence: where two give one id, the first names it."""

    MEERKAT = "meerkat"
    """The content id: the canonical media type and the base64 text."""
    META = "meta"
    """The raw-bytes id: the media type as given and the decoded bytes."""
    META_LEGACY = "meta-legacy"
    """The media type as given and the base64 text."""

    @property
    def hashes_text(self) -> bool:
        return self is not Recipe.META

    def stored_type(self, media_type: str) -> str:
        """The spelling that this recipe hashes, and under which a store keeps the blob."""
        if not isinstance(media_type, str):
            raise WrongType.of(media_type, "a media type", "a string")
        return canonical_media_type(media_type) if self is Recipe.MEERKAT else media_type

    def preamble(self, media_type: str) -> bytes:
        """What is hashed before the payload."""
        return utf8(self.stored_type(media_type)) + b"\0"

    def blob_id(self, media_type: str, payload: Buffer) -> BlobId:
        """The id of a payload that is already in the form that this recipe hashes."""
        hasher = hashlib.sha256(self.preamble(media_type))
        hasher.update(payload)
        return BlobId.of(hasher.hexdigest())

    def is_legacy_for(self, media_type: str) -> bool:
        """Whether an id that only this recipe proves is a legacy id. Only images have those."""
        return self is not Recipe.MEERKAT and is_image(media_type)


def require_bytes(data: Buffer) -> Buffer:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise WrongType.of(data, "the data", "bytes")
    return data


def utf8(text: str) -> bytes:
    if not isinstance(text, str):
        raise WrongType.of(text, "the data", "base64 text")
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise BadInput(f"{text[:80]!r} is not valid Unicode") from None


def content_blob_id(media_type: str, data: str) -> BlobId:
    """meerkat's id of base64 text, which is hashed exactly as given."""
    return Recipe.MEERKAT.blob_id(media_type, utf8(data))


def meta_blob_id(media_type: str, data: Buffer) -> BlobId:
    """Meta's id of raw bytes."""
    return Recipe.META.blob_id(media_type, require_bytes(data))


def meta_legacy_blob_id(media_type: str, data: str) -> BlobId:
    """The id that old file stores gave base64 text."""
    return Recipe.META_LEGACY.blob_id(media_type, utf8(data))
