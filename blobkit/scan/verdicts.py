"""The plain path, which alone may call a blob damaged, missing or unreadable."""

import time
from enum import StrEnum

import msgspec

from blobkit.errors import Corrupt, HalfStored, NotFound, ReadFailed
from blobkit.hashing.media import FORKABLE_SIGNATURES
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId
from blobkit.store.base import BlobStore
from blobkit.store.values import Proof

_LIVE_WRITE_SECONDS = 1.5


class Status(StrEnum):
    OK = "ok"
    CORRUPT = "corrupt"
    MISSING = "missing"
    UNREADABLE = "unreadable"
    ABSENT = "absent"
    """No trace of it. That is `missing` if something names the id, and nothing at all if it was only just listed."""
    UNWRITTEN = "unwritten"
    """It is good where it was read, and the store that was to get it did not take it."""


class Verdict(msgspec.Struct, frozen=True, gc=False):
    """What is known of one blob. A good one has its recipe, stored type and size, and any other a detail."""

    digest: str
    status: Status
    recipe: Recipe | None = None
    media_type: str | None = None
    size: int | None = None
    detail: str = ""
    proof: Proof | None = None
    """Every id of a good blob. Only the plain path gives it."""
    start: bytes = b""
    """A good blob's first bytes. Only the fast path gives them, and so only of bytes or strict base64."""
    twin: str | None = None
    """The digest of a small legacy blob's content id, from the bytes that proved it. Only on request."""

    @property
    def blob_id(self) -> BlobId:
        return BlobId.of(self.digest)

    def shows_forkable(self, media_type: str, limit: int) -> bool:
        """Whether the fast path has seen that the bytes start as an image of this type does, and are within a limit."""
        signature = FORKABLE_SIGNATURES.get(media_type)
        return signature is not None and self.start.startswith(signature) and (self.size or 0) <= limit

    @property
    def is_legacy(self) -> bool:
        return self.recipe is not None and self.recipe.is_legacy_for(self.media_type or "")


def verify_one(store: BlobStore, digest: str) -> Verdict:
    """Read a blob and hash it under every recipe."""
    try:
        proof = _prove_settled(store, BlobId.of(digest))
    except HalfStored as error:
        return Verdict(digest, Status.MISSING, detail=error.detail)
    except NotFound:
        return Verdict(digest, Status.ABSENT, detail="it is not in the store")
    except Corrupt as error:
        return Verdict(digest, Status.CORRUPT, detail=error.detail)
    except ReadFailed as error:
        return Verdict(digest, Status.UNREADABLE, detail=error.detail)
    if proof.defect:
        return Verdict(digest, Status.CORRUPT, detail=proof.defect)
    return Verdict(digest, Status.OK, proof.recipe, proof.media_type, proof.size, proof=proof)


def _prove_settled(store: BlobStore, blob_id: BlobId) -> Proof:
    """Half a blob that is fresh may be a write in progress, so it gets time to finish."""
    try:
        return store.prove(blob_id)
    except HalfStored as half:
        if not 0 <= (age := time.time() - half.modified) < _LIVE_WRITE_SECONDS:
            raise
    time.sleep(_LIVE_WRITE_SECONDS - age)
    return store.prove(blob_id)
