"""Every message of meerkat's, Meta's and the model providers' about blobs, in its Display and Debug forms."""

from dataclasses import dataclass
from enum import IntEnum

from blobkit import errors
from blobkit.operations.explain.report import Cause


class Rank(IntEnum):
    """How much a message says. Of those on one line, only the best count."""

    SPECIFIC = 0
    GENERIC = 1
    """It may wrap a specific one."""
    HINT = 2
    """It counts only in a text that has nothing better anywhere."""


@dataclass(frozen=True, eq=False)
class LogPattern:
    """One message. `{id}` is the blob that it is about, and `{other}` the id that was found in its place."""

    display: str
    cause: Cause
    """What the message itself claims."""
    meaning: str
    debug: tuple[str, ...] = ()
    """Its other spellings. Quotes, commas, brackets and line ends may stand between their words."""
    raised_as: type[errors.BlobkitError] | None = None
    """For a message that names no blob, the gate's error by which its images are found."""
    rank: Rank = Rank.SPECIFIC
    is_providers: bool = False
    """A model provider's words for an image whose bytes, of the type `{stored}`, are not of its declared `{type}`."""

    @property
    def has_images(self) -> bool:
        """Whether a search of the live images can find its culprits."""
        return self.is_providers or (self.raised_as is not None and self.cause is not Cause.FENCE)


def _error(
    error: type[errors.BlobkitError], fields: str, cause: Cause, meaning: str, *debug: str, rank: Rank = Rank.SPECIFIC
) -> LogPattern:
    display = error.template.format(*(f"{{{name}}}" for name in fields.split()))
    return LogPattern(display, cause, meaning, debug, error, rank)


_DIFFER = "Two ids differ. Only the payload can tell a legacy id from damage."
_ABSENT = "The runtime did not find a blob that is referred to."
_UNPARSED = "The blob's file cannot be parsed."
_BASE64 = "An image's text is not the strict, padded base64 that meerkat requires."
_LARGE = "An image is over the size that meerkat accepts: 20 MiB in a fork."
_WEDGE = "The session's live transcript disagrees with its audit history, so meerkat refuses to load it."
_WRITE = "The store could not make a change. Check its disk space, permissions and mounts."
_STORE = "The store itself failed and names no blob. Its own log has the evidence that is lacking."
_UNNAMED = "The store could not read a blob, and does not say which."
_MISLABELLED = "The model's provider refused an image whose bytes are not of its declared media type."
_REFUSED = "The model's provider refused an image, and does not say why."
_DANGLING = "Upstream's doctor found more missing blobs than it lists."

# fmt: off
REALTIME_MISMATCH = _error(
    errors.RealtimeIdentityMismatch, "id other returned", Cause.UNKNOWN, _DIFFER,
    "BlobIdentityMismatch { expected_blob_id: BlobId({id}), returned_blob_id: BlobId({returned}), "
    "computed_blob_id: BlobId({other})",
)
BUDGET = _error(
    errors.CumulativeBudgetExceeded, "limit size", Cause.UNFORKABLE,
    "A session's user images are together over the budget of a realtime connection. Repeats count again.",
    "CumulativeBudgetExceeded { max_bytes: {limit}, attempted_bytes: {size}",
)
BODY_DIGEST = LogPattern(
    "WholeBlob body digest differs from store authority", Cause.WEDGED,
    "A stored session differs from the digest kept for it: it was edited or damaged, and must come from a backup.",
)
BAD_RESTORE = LogPattern(
    "blob_id {id} does not match its media type and bytes", Cause.CORRUPT,
    "A record of the backup that is being restored does not hash to its id.",
)
BACKUP_DIFFERS = LogPattern(
    "the store already holds blob {id} with different bytes", Cause.CORRUPT,
    "The store and the backup that is being restored disagree, so one of the two is damaged.",
)
NOT_HYDRATED = LogPattern(
    "realtime history image {id} ({type}) was not hydrated at the projection boundary", Cause.UNKNOWN,
    "The runtime skipped hydration. That is a fault of the runtime, and not of the store.",
)
ID = LogPattern("{id}", Cause.UNKNOWN, "An id alone does not tell what it names.", rank=Rank.HINT)
NO_ID = LogPattern("{text}", Cause.NOT_AN_ID, "", rank=Rank.HINT)

PATTERNS = [
    _error(
        errors.BlobIdentityMismatch, "id other", Cause.UNKNOWN, _DIFFER,
        "BlobIdentityMismatch { expected_blob_id: BlobId({id}), actual_blob_id: BlobId({other})",
    ),
    REALTIME_MISMATCH,
    LogPattern(
        "realtime user-content blob verification changed staged identity: expected {id} {type}, found {other} {stored}",
        Cause.UNKNOWN, _DIFFER,
    ),
    LogPattern("blob store addressed {other} but the caller requested {id}", Cause.UNKNOWN, _DIFFER),
    LogPattern("the blob store addressed image {id} as {other}", Cause.UNKNOWN, _DIFFER),
    LogPattern(
        "blob identity mismatch: expected {id}", Cause.UNKNOWN, _DIFFER,
        ("BlobIdentityMismatch { expected_blob_id: BlobId({id})", "blob integrity mismatch: expected {id}"),
        rank=Rank.GENERIC,
    ),
    _error(
        errors.MediaTypeMismatch, "type stored", Cause.MEDIA_TYPE,
        "An image is stored under another media type than its reference declares.",
        "MediaTypeMismatch { expected_media_type: {type}, actual_media_type: {stored}",
    ),
    _error(
        errors.UnsupportedMediaType, "type", Cause.UNFORKABLE, "meerkat forks only image/png and image/jpeg.",
        "UnsupportedMediaType { media_type: {type}",
    ),
    _error(
        errors.SignatureMismatch, "type", Cause.UNFORKABLE, "An image's first bytes are not those of its media type.",
        "SignatureMismatch { media_type: {type}",
    ),
    *(
        LogPattern(words, Cause.MEDIA_TYPE, _MISLABELLED, is_providers=True)
        for words in [
            "Image does not match the provided media type {type}",
            "The image was specified using the {type} media type, but the image appears to be a {stored} image",
            "The detected file MIME type {stored} does not match the expected type {type}",
        ]
    ),
    *(
        LogPattern(words, Cause.UNKNOWN, _REFUSED, rank=Rank.GENERIC, is_providers=True)
        for words in ["Could not process image", "You uploaded an unsupported image"]
    ),
    _error(errors.InvalidBase64, "detail", Cause.UNFORKABLE, _BASE64, "InvalidBase64 { detail: {detail}"),
    LogPattern(
        errors.RealtimeInvalidBase64.template.format("{detail}", "blob {id}"), Cause.UNFORKABLE, _BASE64,
        ("InvalidBase64 { context: blob {id}, detail: {detail}",),
    ),
    LogPattern(
        errors.RealtimeInvalidBase64.template.format("{detail}", "inline content"), Cause.UNFORKABLE, _BASE64,
        ("InvalidBase64 { context: inline content, detail: {detail}",), errors.InvalidBase64,
    ),
    LogPattern("blob '{id}' payload is not valid base64: {detail}", Cause.UNFORKABLE, _BASE64),
    LogPattern("invalid blob base64: {detail}", Cause.UNFORKABLE,
               "Meta was given text to store that is not strict base64."),
    _error(
        errors.EncodedTooLarge, "limit size", Cause.UNFORKABLE, _LARGE,
        "EncodedTooLarge { max_encoded_bytes: {limit}, actual_encoded_bytes: {size}",
    ),
    _error(
        errors.DecodedTooLarge, "limit size", Cause.UNFORKABLE, _LARGE,
        "DecodedTooLarge { max_decoded_bytes: {limit}, actual_decoded_bytes: {size}",
    ),
    _error(
        errors.ReadLimitExceeded, "id limit", Cause.UNFORKABLE, _LARGE,
        "ReadLimitExceeded { blob_id: BlobId({id}), max_encoded_bytes: {limit}",
    ),
    LogPattern(
        errors.WriteLimitExceeded.template.format("{limit}", "{size}"), Cause.UNFORKABLE,
        "A payload is over the size that this store is set to take, and was not stored.",
        ("WriteLimitExceeded { max_blob_bytes: {limit}, actual_encoded_bytes: {size}",),
    ),
    BUDGET,
    _error(errors.NotFound, "id", Cause.MISSING, _ABSENT, "NotFound(BlobId({id})"),
    _error(errors.NotFound, "text", Cause.NOT_AN_ID, "", "NotFound(BlobId({text})", rank=Rank.GENERIC),
    _error(errors.InvalidId, "text", Cause.NOT_AN_ID, "", "InvalidId(BlobId({text})"),
    LogPattern("required image blob is unavailable before llm execution: {id}", Cause.MISSING, _ABSENT),
    LogPattern("session {session} references missing blob {id}", Cause.MISSING, _ABSENT),
    LogPattern("console frame references missing blob {id}", Cause.MISSING, _ABSENT),
    LogPattern("[image unavailable: {id}]", Cause.MISSING, _ABSENT),
    LogPattern("additional dangling blob reference(s) not listed individually", Cause.MISSING, _DANGLING),
    LogPattern("additional dangling console blob reference(s) not listed individually", Cause.MISSING, _DANGLING),
    LogPattern(
        "the blob store holds no copy of a referenced blob that matches its id blob_id={id}", Cause.MISSING,
        "Meta found a referenced blob absent or damaged.",
        ("holds no copy of a referenced blob that matches its id{fields}blob_id{equals}{id}",
         "blob_id{equals}{id}{fields}holds no copy of a referenced blob"),
    ),
    _error(
        errors.Corrupt, "id detail", Cause.CORRUPT, _UNPARSED, "Corrupt { blob_id: BlobId({id}), detail: {detail}"
    ),
    LogPattern(
        "atomic blob write failed read-back verification for {id}", Cause.CORRUPT,
        "A blob did not read back as it was written. Check the disk.",
    ),
    BAD_RESTORE,
    BACKUP_DIFFERS,
    NOT_HYDRATED,
    _error(
        errors.MaintenanceFenceHeld, "path", Cause.FENCE,
        "A maintenance command held the realm's fence, so the write was refused. No blob is harmed.",
        "MaintenanceFenceHeld { path: {path}",
    ),
    _error(errors.ReadFailed, "detail", Cause.UNREADABLE, _UNNAMED, "Store(ReadFailed({detail}", rank=Rank.GENERIC),
    LogPattern(errors.WriteFailed.template.format("{detail}"), Cause.UNKNOWN, _WRITE, ("Store(WriteFailed({detail}",),
               rank=Rank.GENERIC),
    LogPattern(errors.DeleteFailed.template.format("{detail}"), Cause.UNKNOWN, _WRITE, ("DeleteFailed({detail}",),
               rank=Rank.GENERIC),
    LogPattern(errors.Unsupported.template.format("{detail}"), Cause.UNKNOWN, _STORE,
               ("BlobStore(Unsupported({detail}",),
               rank=Rank.GENERIC),
    LogPattern(errors.Internal.template.format("{detail}"), Cause.UNKNOWN, _STORE, ("BlobStore(Internal({detail}",),
               rank=Rank.GENERIC),
    # meerkat's other stores have errors of these names too.
    _error(errors.ReadFailed, "detail", Cause.UNREADABLE, _UNNAMED, "ReadFailed({detail}", rank=Rank.HINT),
    LogPattern("store failed: {detail}", Cause.UNKNOWN, "A store failed, and the text does not tell which.",
               ("WriteFailed({detail}", "Unsupported({detail}", "Internal({detail}"), rank=Rank.HINT),
    LogPattern(
        "session {session} has a committed WholeBlob document whose live transcript does not preserve", Cause.WEDGED,
        _WEDGE, ("WholeBlobAuditedEndpointDivergence { id: SessionId({session})",),
    ),
    LogPattern(
        "WholeBlob audited endpoint divergence for runtime '{session}'", Cause.WEDGED, _WEDGE,
        ("AuditedEndpointDivergence { runtime_id: {session}, detail: {detail}",),
    ),
    LogPattern(
        "live transcript does not preserve the graph-proved audited endpoint", Cause.WEDGED, _WEDGE,
        ("graph-proved audited endpoint", "AuditedEndpointDivergence", "WHOLEBLOB_AUDITED_ENDPOINT_DIVERGENCE",
         "audited_endpoint_divergence", "mob_member_session_repair_required"),
        rank=Rank.GENERIC,
    ),
    BODY_DIGEST,
    *(
        LogPattern(wrapper, Cause.UNKNOWN, "The text is cut off before its cause. Give the whole message.",
               rank=Rank.HINT)
        for wrapper in [
            "failed to hydrate",
            "failed to externalize",
            "failed bounded integrity validation",
            "blob was not durably verified",
            "blob verification was inconclusive",
        ]
    ),
]
# fmt: on
