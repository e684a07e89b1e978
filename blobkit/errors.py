"""One exception tree. Store and gate errors carry meerkat's names, fields and texts."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar


class BlobkitError(Exception):
    """Anything that blobkit refuses or cannot do. Its text names the cause."""

    template: ClassVar[str] = "{0}"

    def __str__(self) -> str:
        return without_passwords(self.template.format(*self.args))


def without_passwords(text: str) -> str:
    """The text, less the user and password of any URL in it."""
    return re.sub(r"://[^\s/:@]*:\S*@", "://***@", text) if "@" in text else text


def _field(index: int) -> property:
    return property(lambda error: error.args[index])


class BadInput(BlobkitError):
    """An argument, file or document that cannot be used as given."""


class BadTarget(BadInput):
    """A location that is no store or deployment."""


class WrongType(BadInput, TypeError):
    """An argument of a type that the call does not take."""

    @classmethod
    def of(cls, value: object, what: str, expected: str) -> WrongType:
        return cls(f"{what} is {expected}, not {type(value).__name__}")


class NoSuchFile(BadInput, FileNotFoundError):
    """A path that names no file."""


class FileFailed(BlobkitError, OSError):
    """A file outside any store could not be read or written."""


class Incomplete(BlobkitError):
    """Something that the command needs could not be read, so nothing is known about it."""


class BadSignature(BlobkitError):
    template = "{0} cannot be trusted: {1}"


class Refused(BlobkitError):
    """A change that could not be proven safe. Nothing was changed."""


class BlobStoreError(BlobkitError):
    """A store could not do what was asked."""


class InvalidId(BlobStoreError, ValueError):
    template = "invalid non-canonical blob id: {0}"


class NotFound(BlobStoreError):
    template = "blob not found: {0}"
    blob_id = _field(0)


class HalfStored(NotFound):
    """Part of a blob is there, which the runtime reads as not found. `modified` is that part's Unix time."""

    detail, modified = _field(1), _field(2)


class ReadLimitExceeded(BlobStoreError):
    template = "blob {0} exceeds the bounded read limit of {1} encoded bytes"
    blob_id, max_encoded_bytes, actual_encoded_bytes = _field(0), _field(1), _field(2)


class WriteLimitExceeded(BlobStoreError):
    template = "blob payload of {1} encoded bytes exceeds the store's write limit of {0} bytes"
    max_blob_bytes, actual_encoded_bytes = _field(0), _field(1)


class MaintenanceFenceHeld(BlobStoreError):
    template = "blob store write refused: maintenance fence held on {0}"
    path = _field(0)


class Corrupt(BlobStoreError):
    """The object was read in full, and is not what its id says."""

    template = "blob {0} is corrupt: {1}"
    blob_id, detail = _field(0), _field(1)


class ReadFailed(BlobStoreError):
    """The object could not be read, so nothing is known about it."""

    template = "blob store read failed: {0}"
    detail = _field(0)


class WriteFailed(BlobStoreError):
    template = "blob store write failed: {0}"


class StorageFailed(WriteFailed):
    """The disk or bucket itself failed, so that the next write would fail too."""


class DeleteFailed(BlobStoreError):
    template = "blob store delete failed: {0}"


class Unsupported(BlobStoreError):
    template = "blob store unsupported: {0}"


class Internal(BlobStoreError):
    template = "blob store internal error: {0}"


class ImageBlobIntegrityError(BlobkitError):
    """A gate refused an image."""


class UnsupportedMediaType(ImageBlobIntegrityError):
    template = "unsupported image media type: {0}"
    media_type = _field(0)


class EncodedTooLarge(ImageBlobIntegrityError):
    template = "image payload exceeds the encoded limit of {0} bytes (actual {1})"
    max_encoded_bytes, actual_encoded_bytes = _field(0), _field(1)


class InvalidBase64(ImageBlobIntegrityError):
    template = "image payload contains invalid base64: {0}"
    detail = _field(0)


class DecodedTooLarge(ImageBlobIntegrityError):
    template = "image payload exceeds the decoded limit of {0} bytes (actual {1})"
    max_decoded_bytes, actual_decoded_bytes = _field(0), _field(1)


class SignatureMismatch(ImageBlobIntegrityError):
    template = "image bytes do not match declared media type {0}"
    media_type = _field(0)


class MediaTypeMismatch(ImageBlobIntegrityError):
    template = "blob media type mismatch: expected canonical {0}, found {1}"
    expected_media_type, actual_media_type = _field(0), _field(1)


class BlobIdentityMismatch(ImageBlobIntegrityError):
    template = "blob identity mismatch: expected {0}, found {1}"
    expected_blob_id, actual_blob_id = _field(0), _field(1)


class RealtimeIdentityMismatch(BlobIdentityMismatch):
    template = (
        "realtime user image blob integrity mismatch: "
        "expected {0}, store returned {2}, hydrated content resolves to {1}"
    )
    computed_blob_id, returned_blob_id = _field(1), _field(2)


class RealtimeInvalidBase64(InvalidBase64):
    template = "realtime user image {1} contains invalid base64: {0}"


class CumulativeBudgetExceeded(ImageBlobIntegrityError):
    template = "realtime user-image projection exceeds the {0}-byte cumulative decoded limit (attempted {1} bytes)"
    max_bytes, attempted_bytes = _field(0), _field(1)


def describe(error: BaseException) -> str:
    """One line for an operator: an OSError gives its file and reason, without the errno."""
    if isinstance(error, OSError) and error.strerror:
        named = isinstance(error.filename, str | bytes | os.PathLike)
        return f"{os.fsdecode(error.filename)}: {error.strerror}" if named else error.strerror
    return str(error) or type(error).__name__


@contextmanager
def faults_as(kind: type[BlobkitError]) -> Iterator[None]:
    """Raise the block's OSErrors as `kind`."""
    try:
        yield
    except OSError as error:
        raise kind(describe(error)) from error


@contextmanager
def file_faults() -> Iterator[None]:
    """Raise the block's OSErrors as BlobkitErrors that are OSErrors too. It also decorates a function."""
    try:
        yield
    except BlobkitError, BrokenPipeError:
        raise
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise NoSuchFile(describe(error)) from error
    except OSError as error:
        raise FileFailed(describe(error)) from error
