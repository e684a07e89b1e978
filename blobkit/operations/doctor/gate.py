"""What a fork would do with each image. A stored image goes through the gates at most once, whoever holds it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from blobkit.errors import BlobIdentityMismatch, ReadFailed
from blobkit.hashing.recipes import Recipe
from blobkit.ids import SCHEME, BlobId
from blobkit.operations.doctor.blobs import Census, Good
from blobkit.scan.engine import scan
from blobkit.scan.plan import Plan
from blobkit.scan.verdicts import Status
from blobkit.store.base import BlobStore
from blobkit.transcript.fork import survey_fork


class GateResult(NamedTuple):
    """The errors of a fork that never asks the store and of one that does, and the id that it would store."""

    strict: str | None = None
    attesting: str | None = None
    stores: str | None = None
    refusal: type[Exception] | None = None


class LiveImage(NamedTuple):
    """`media_type` is canonical. An inline image has no id, and has been through the gates."""

    location: str
    media_type: str
    created_at: str | None
    blob_id: str | None
    inline: GateResult | None = None


_PASSES = GateResult()


class Gate:
    def __init__(self, census: Census) -> None:
        self._census = census
        self._results: dict[tuple[str, str], GateResult] = {}

    def must_read(self, image: LiveImage) -> bool:
        """Whether the scan has not seen enough of it."""
        if image.blob_id is None:
            return False
        good = self._census.good.get(image.blob_id)
        return good is None or not (self._census.quick or _is_settled(good, image.media_type))

    def read(self, images: Iterable[LiveImage], plan: Plan) -> None:
        """Many at once, ahead of `results`."""
        doubtful = defaultdict[str, set[BlobId]](set)
        for image in filter(self.must_read, images):
            if image.blob_id in self._census.good:
                doubtful[image.media_type].add(BlobId(image.blob_id))
        for media_type, ids in doubtful.items():
            with suppress(ReadFailed):
                for part in scan(self._census.store, partial(_survey_stored, media_type), replace(plan, ids=ids)):
                    self._results |= part.result

    def results(self, images: Iterable[LiveImage]) -> Iterator[tuple[LiveImage, GateResult | None]]:
        """Each image of a session, in a fork's order. None where it was not read."""
        stored_by_then: set[tuple[str | None, str]] = set()
        for image in images:
            if image.blob_id is None:
                result = image.inline
            elif (image.blob_id, image.media_type) in stored_by_then:
                result = _PASSES
            else:
                result = self._of_reference(image.blob_id, image.media_type)
            if result and result.stores:
                stored_by_then.add((result.stores, image.media_type))
            yield image, result

    def _of_reference(self, blob_id: str, media_type: str) -> GateResult | None:
        census, status = self._census, self._census.status_of(blob_id)
        if status in (None, Status.UNREADABLE) or (status is Status.OK and census.quick):
            return None
        if status is Status.OK and _is_settled(good := census.good[blob_id], media_type):
            return _of_legacy(blob_id, SCHEME + good.twin.hex(), census.store) if good.twin else _PASSES
        if (blob_id, media_type) not in self._results:
            self._results[blob_id, media_type] = _survey_reference(census.store, blob_id, media_type)
        return self._results[blob_id, media_type]


def _is_settled(good: Good, media_type: str) -> bool:
    """Whether the fast path has seen a valid image of this type, and knows its content id."""
    return good.is_forkable and good.media_type == media_type and (good.recipe is Recipe.MEERKAT or bool(good.twin))


def _of_legacy(blob_id: str, content_id: str, store: BlobStore) -> GateResult:
    error = str(BlobIdentityMismatch(blob_id, content_id))
    if store.attests(Recipe.META):
        return GateResult(error, None, content_id, BlobIdentityMismatch)
    return GateResult(error, error, None, BlobIdentityMismatch)


def _survey_stored(media_type: str, store: BlobStore, digests: list[str]) -> dict[tuple[str, str], GateResult]:
    """A scan's job."""
    ids = (str(BlobId.of(digest)) for digest in digests)
    return {(blob_id, media_type): _survey_reference(store, blob_id, media_type) for blob_id in ids}


def _survey_reference(store: BlobStore, blob_id: str, media_type: str) -> GateResult:
    return survey_image(store, {"source": "blob", "blob_id": blob_id, "media_type": media_type})


def survey_image(store: BlobStore, fields: dict[str, Any]) -> GateResult:
    """One survey answers for both runtimes: they differ only where the store attests."""
    (verdict,) = survey_fork(store, [{"role": "user", "content": [fields | {"type": "image"}]}])
    if verdict.error:
        return GateResult(str(verdict.error), str(verdict.error), None, type(verdict.error))
    if verdict.new is None:
        return _PASSES
    if verdict.image.is_inline:
        return GateResult(stores=verdict.new.blob_id)
    mismatch = BlobIdentityMismatch(fields["blob_id"], verdict.new.blob_id)
    return GateResult(str(mismatch), None, verdict.new.blob_id, BlobIdentityMismatch)
