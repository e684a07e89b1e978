"""Verify, explain, migrate and repair the blob stores of meerkat and Meta."""

from blobkit.deployment import Deployment
from blobkit.errors import (
    BadInput,
    BadTarget,
    BlobIdentityMismatch,
    BlobkitError,
    BlobStoreError,
    Corrupt,
    CumulativeBudgetExceeded,
    DecodedTooLarge,
    DeleteFailed,
    EncodedTooLarge,
    ImageBlobIntegrityError,
    Internal,
    InvalidBase64,
    InvalidId,
    MaintenanceFenceHeld,
    MediaTypeMismatch,
    NotFound,
    ReadFailed,
    ReadLimitExceeded,
    Refused,
    SignatureMismatch,
    Unsupported,
    UnsupportedMediaType,
    WriteFailed,
    WriteLimitExceeded,
)
from blobkit.hashing.digests import Digests
from blobkit.hashing.files import digest_file, open_file, stream_payload
from blobkit.hashing.media import canonical_media_type
from blobkit.hashing.payload import Payload
from blobkit.hashing.recipes import Recipe, content_blob_id, meta_blob_id, meta_legacy_blob_id
from blobkit.ids import BlobId
from blobkit.store.base import BlobStore
from blobkit.store.values import BlobAddressAttestation, BlobPayload, BlobRef
from blobkit.transcript.fork import preflight_messages_for_durable_fork
from blobkit.transcript.gates import (
    ContentAddressed,
    StoreAttested,
    ensure_stored_image_blob,
    validate_image_blob_payload,
    verify_stored_image_blob,
    verify_stored_image_blob_accepting_store_address,
)
from blobkit.transcript.hydration import (
    externalize_messages_from,
    hydrate_messages_for_execution,
    hydrate_user_images_for_realtime_projection,
)

__version__ = "0.1.0"
__all__ = [
    "BadInput",
    "BadTarget",
    "BlobAddressAttestation",
    "BlobId",
    "BlobIdentityMismatch",
    "BlobPayload",
    "BlobRef",
    "BlobStore",
    "BlobStoreError",
    "BlobkitError",
    "ContentAddressed",
    "Corrupt",
    "CumulativeBudgetExceeded",
    "DecodedTooLarge",
    "DeleteFailed",
    "Deployment",
    "Digests",
    "EncodedTooLarge",
    "ImageBlobIntegrityError",
    "Internal",
    "InvalidBase64",
    "InvalidId",
    "MaintenanceFenceHeld",
    "MediaTypeMismatch",
    "NotFound",
    "Payload",
    "ReadFailed",
    "ReadLimitExceeded",
    "Recipe",
    "Refused",
    "SignatureMismatch",
    "StoreAttested",
    "Unsupported",
    "UnsupportedMediaType",
    "WriteFailed",
    "WriteLimitExceeded",
    "canonical_media_type",
    "content_blob_id",
    "digest_file",
    "ensure_stored_image_blob",
    "externalize_messages_from",
    "hydrate_messages_for_execution",
    "hydrate_user_images_for_realtime_projection",
    "meta_blob_id",
    "meta_legacy_blob_id",
    "open_file",
    "preflight_messages_for_durable_fork",
    "stream_payload",
    "validate_image_blob_payload",
    "verify_stored_image_blob",
    "verify_stored_image_blob_accepting_store_address",
]
