"""Verify, explain, migrate and repair the blob stores of meerkat and Meta."""

lazy from blobkit.adapters.backup import backup as backup
lazy from blobkit.adapters.blobs import (
    GetReport as GetReport,
    get_blob as get_blob,
    list_blobs as list_blobs,
    put_files as put_files,
)
lazy from blobkit.adapters.copy import copy_store as copy_store
lazy from blobkit.adapters.cure import migrate as migrate
lazy from blobkit.adapters.doctor import doctor as doctor
lazy from blobkit.adapters.erasure import erase as erase, where as where
lazy from blobkit.adapters.explain import compare as compare, explain as explain
lazy from blobkit.adapters.forks import hydrate as hydrate, preflight as preflight
lazy from blobkit.adapters.manifests import (
    check_manifest as check_manifest,
    create_manifest as create_manifest,
    diff_manifests as diff_manifests,
)
lazy from blobkit.adapters.prune import prune as prune
lazy from blobkit.adapters.repair_sources import repair as repair
lazy from blobkit.adapters.restore import list_snapshots as list_snapshots, restore as restore
lazy from blobkit.adapters.space import du as du, gc as gc
lazy from blobkit.adapters.targets import (
    open_deployment as open_deployment,
    open_deployments as open_deployments,
    open_store as open_store,
)
lazy from blobkit.adapters.verify import verify as verify
lazy from blobkit.deployment import Deployment as Deployment, Targets as Targets
lazy from blobkit.errors import (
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
lazy from blobkit.hashing.digests import Digests as Digests
lazy from blobkit.hashing.files import (
    digest_file as digest_file,
    open_file as open_file,
    stream_payload as stream_payload,
)
lazy from blobkit.hashing.media import canonical_media_type as canonical_media_type
lazy from blobkit.hashing.payload import Payload as Payload
lazy from blobkit.hashing.recipes import (
    Recipe as Recipe,
    content_blob_id as content_blob_id,
    meta_blob_id as meta_blob_id,
    meta_legacy_blob_id as meta_legacy_blob_id,
)
lazy from blobkit.ids import BlobId as BlobId
lazy from blobkit.operations.backup.report import BackupReport as BackupReport
lazy from blobkit.operations.compare import Comparison as Comparison
lazy from blobkit.operations.copy import CopyReport as CopyReport
lazy from blobkit.operations.doctor import DoctorReport as DoctorReport, Finding as Finding
lazy from blobkit.operations.erasure.erase import EraseReport as EraseReport
lazy from blobkit.operations.erasure.where import WhereReport as WhereReport
lazy from blobkit.operations.explain import Explanation as Explanation
lazy from blobkit.operations.hydrate import HydrationReport as HydrationReport
lazy from blobkit.operations.identify import identify as identify
lazy from blobkit.operations.manifest import (
    CheckReport as CheckReport,
    DiffReport as DiffReport,
    InventoryReport as InventoryReport,
)
lazy from blobkit.operations.migrate import MigrateReport as MigrateReport
lazy from blobkit.operations.migrate.rollback import RollbackReport as RollbackReport
lazy from blobkit.operations.preflight import PreflightReport as PreflightReport
lazy from blobkit.operations.prune import PruneReport as PruneReport
lazy from blobkit.operations.repair import RepairReport as RepairReport
lazy from blobkit.operations.restore import RestoreReport as RestoreReport
lazy from blobkit.operations.snapshots import SnapshotsReport as SnapshotsReport
lazy from blobkit.operations.space.du import DuReport as DuReport
lazy from blobkit.operations.space.gc import GcReport as GcReport
lazy from blobkit.operations.verify import VerifyReport as VerifyReport
lazy from blobkit.reports import Report as Report
lazy from blobkit.scan.plan import Plan as Plan
lazy from blobkit.scan.problems import Problem as Problem
lazy from blobkit.store.backend import Backend as Backend
lazy from blobkit.store.base import BlobStore as BlobStore
lazy from blobkit.store.listing import Page as Page
lazy from blobkit.store.values import (
    BlobAddressAttestation as BlobAddressAttestation,
    BlobPayload as BlobPayload,
    BlobRef as BlobRef,
)
lazy from blobkit.transcript.fork import preflight_messages_for_durable_fork as preflight_messages_for_durable_fork
lazy from blobkit.transcript.gates import (
    ContentAddressed as ContentAddressed,
    StoreAttested as StoreAttested,
    ensure_stored_image_blob as ensure_stored_image_blob,
    validate_image_blob_payload as validate_image_blob_payload,
    verify_stored_image_blob as verify_stored_image_blob,
    verify_stored_image_blob_accepting_store_address as verify_stored_image_blob_accepting_store_address,
)
lazy from blobkit.transcript.hydration import (
    externalize_messages_from as externalize_messages_from,
    hydrate_deferred_turn_state as hydrate_deferred_turn_state,
    hydrate_messages_for_execution as hydrate_messages_for_execution,
    hydrate_user_images_for_realtime_projection as hydrate_user_images_for_realtime_projection,
)
lazy from blobkit.version import __version__ as __version__

__all__ = [name for name in dir() if not name.startswith("_")]
