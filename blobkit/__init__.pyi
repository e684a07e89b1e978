"""The public names. `__init__.py` imports each from here when it is first used."""

from .deployment import Deployment as Deployment
from .errors import (
    BadInput as BadInput,
    BadTarget as BadTarget,
    BlobIdentityMismatch as BlobIdentityMismatch,
    BlobkitError as BlobkitError,
    BlobStoreError as BlobStoreError,
    Corrupt as Corrupt,
    CumulativeBudgetExceeded as CumulativeBudgetExceeded,
    DecodedTooLarge as DecodedTooLarge,
    DeleteFailed as DeleteFailed,
    EncodedTooLarge as EncodedTooLarge,
    ImageBlobIntegrityError as ImageBlobIntegrityError,
    Internal as Internal,
    InvalidBase64 as InvalidBase64,
    InvalidId as InvalidId,
    MaintenanceFenceHeld as MaintenanceFenceHeld,
    MediaTypeMismatch as MediaTypeMismatch,
    NotFound as NotFound,
    ReadFailed as ReadFailed,
    ReadLimitExceeded as ReadLimitExceeded,
    Refused as Refused,
    SignatureMismatch as SignatureMismatch,
    Unsupported as Unsupported,
    UnsupportedMediaType as UnsupportedMediaType,
    WriteFailed as WriteFailed,
    WriteLimitExceeded as WriteLimitExceeded,
)
from .hashing.digests import Digests as Digests
from .hashing.files import digest_file as digest_file, open_file as open_file, stream_payload as stream_payload
from .hashing.media import canonical_media_type as canonical_media_type
from .hashing.payload import Payload as Payload
from .hashing.recipes import (
    Recipe as Recipe,
    content_blob_id as content_blob_id,
    meta_blob_id as meta_blob_id,
    meta_legacy_blob_id as meta_legacy_blob_id,
)
from .ids import BlobId as BlobId
from .operations.compare import compare as compare
from .operations.copy import copy_store as copy_store
from .operations.explain import explain as explain
from .operations.hydrate import hydrate as hydrate
from .operations.listing import list_blobs as list_blobs
from .operations.preflight import preflight as preflight
from .operations.put import put_files as put_files
from .operations.repair import repair as repair
from .operations.verify import VerifyReport as VerifyReport, verify as verify
from .scan.plan import Plan as Plan
from .store.base import BlobStore as BlobStore
from .store.values import (
    BlobAddressAttestation as BlobAddressAttestation,
    BlobPayload as BlobPayload,
    BlobRef as BlobRef,
)
from .transcript.fork import preflight_messages_for_durable_fork as preflight_messages_for_durable_fork
from .transcript.gates import (
    ContentAddressed as ContentAddressed,
    StoreAttested as StoreAttested,
    ensure_stored_image_blob as ensure_stored_image_blob,
    validate_image_blob_payload as validate_image_blob_payload,
    verify_stored_image_blob as verify_stored_image_blob,
    verify_stored_image_blob_accepting_store_address as verify_stored_image_blob_accepting_store_address,
)
from .transcript.hydration import (
    externalize_messages_from as externalize_messages_from,
    hydrate_messages_for_execution as hydrate_messages_for_execution,
    hydrate_user_images_for_realtime_projection as hydrate_user_images_for_realtime_projection,
)

__version__: str
