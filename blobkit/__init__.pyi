"""The public names. `__init__.py` imports each from here when it is first used."""

from .adapters.backup import backup as backup
from .adapters.blobs import (
    GetReport as GetReport,
    get_blob as get_blob,
    list_blobs as list_blobs,
    put_files as put_files,
)
from .adapters.copy import copy_store as copy_store
from .adapters.cure import migrate as migrate
from .adapters.doctor import doctor as doctor
from .adapters.erasure import erase as erase, where as where
from .adapters.explain import compare as compare, explain as explain
from .adapters.forks import hydrate as hydrate, preflight as preflight
from .adapters.manifests import (
    check_manifest as check_manifest,
    create_manifest as create_manifest,
    diff_manifests as diff_manifests,
)
from .adapters.prune import prune as prune
from .adapters.repair_sources import repair as repair
from .adapters.restore import list_snapshots as list_snapshots, restore as restore
from .adapters.space import du as du, gc as gc
from .adapters.targets import (
    open_deployment as open_deployment,
    open_deployments as open_deployments,
    open_store as open_store,
)
from .adapters.verify import verify as verify
from .deployment import Deployment as Deployment, Targets as Targets
from .errors import (
    BadInput as BadInput,
    BadSignature as BadSignature,
    BadTarget as BadTarget,
    BlobIdentityMismatch as BlobIdentityMismatch,
    BlobkitError as BlobkitError,
    BlobStoreError as BlobStoreError,
    Corrupt as Corrupt,
    CumulativeBudgetExceeded as CumulativeBudgetExceeded,
    DecodedTooLarge as DecodedTooLarge,
    DeleteFailed as DeleteFailed,
    EncodedTooLarge as EncodedTooLarge,
    FileFailed as FileFailed,
    ImageBlobIntegrityError as ImageBlobIntegrityError,
    Incomplete as Incomplete,
    Internal as Internal,
    InvalidBase64 as InvalidBase64,
    InvalidId as InvalidId,
    MaintenanceFenceHeld as MaintenanceFenceHeld,
    MediaTypeMismatch as MediaTypeMismatch,
    NoSuchFile as NoSuchFile,
    NotFound as NotFound,
    ReadFailed as ReadFailed,
    ReadLimitExceeded as ReadLimitExceeded,
    Refused as Refused,
    SignatureMismatch as SignatureMismatch,
    Unsupported as Unsupported,
    UnsupportedMediaType as UnsupportedMediaType,
    WriteFailed as WriteFailed,
    WriteLimitExceeded as WriteLimitExceeded,
    WrongType as WrongType,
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
from .operations.backup.report import BackupReport as BackupReport
from .operations.compare import Comparison as Comparison
from .operations.copy import CopyReport as CopyReport
from .operations.doctor import DoctorReport as DoctorReport, Finding as Finding
from .operations.erasure.erase import EraseReport as EraseReport
from .operations.erasure.where import WhereReport as WhereReport
from .operations.explain import Explanation as Explanation
from .operations.hydrate import HydrationReport as HydrationReport
from .operations.identify import identify as identify
from .operations.manifest import (
    CheckReport as CheckReport,
    DiffReport as DiffReport,
    InventoryReport as InventoryReport,
)
from .operations.migrate import MigrateReport as MigrateReport
from .operations.migrate.rollback import RollbackReport as RollbackReport
from .operations.preflight import PreflightReport as PreflightReport
from .operations.prune import PruneReport as PruneReport
from .operations.repair import RepairReport as RepairReport
from .operations.restore import RestoreReport as RestoreReport
from .operations.snapshots import SnapshotsReport as SnapshotsReport
from .operations.space.du import DuReport as DuReport
from .operations.space.gc import GcReport as GcReport
from .operations.verify import VerifyReport as VerifyReport
from .reports import Report as Report
from .scan.plan import Plan as Plan
from .scan.problems import Problem as Problem
from .store.backend import Backend as Backend
from .store.base import BlobStore as BlobStore
from .store.listing import Page as Page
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
    hydrate_deferred_turn_state as hydrate_deferred_turn_state,
    hydrate_messages_for_execution as hydrate_messages_for_execution,
    hydrate_user_images_for_realtime_projection as hydrate_user_images_for_realtime_projection,
)

__version__: str
