"""What a fork would do with each image. A stored image goes through the gates once, whoever holds it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from blobkit.errors import BlobIdentityMismatch, ReadFailed
from blobkit.hashing.media import canonical_media_type
from blobkit.ids import BlobId
from blobkit.operations.doctor.blobs import Census
from blobkit.scan.engine import scan
from blobkit.scan.plan import Plan
from blobkit.scan.verdicts import Status
from blobkit.store.base import BlobStore
from blobkit.transcript.document import Message
from blobkit.transcript.fork import survey_fork
from blobkit.transcript.images import Image, images


class Outcome(NamedTuple):
    """The errors of a fork that never asks the store and of one that does, and the id that it would store."""

    strict: str | None = None
    attesting: str | None = None
    stores: str | None = None
    is_about_the_id: bool = False


_PASSES = Outcome()


class Gate:
    def __init__(self, store: BlobStore, census: Census, plan: Plan) -> None:
        self.census, self._store = census, store
        self._outcomes: dict[tuple[str, str], Outcome] = {}
        for media_type, ids in census.live.items() if not census.quick else ():
            with suppress(ReadFailed):
                for part in scan(store, partial(_survey_stored, media_type), replace(plan, ids=ids)):
                    self._outcomes |= part.result

    def outcomes(self, messages: Sequence[Message]) -> Iterator[tuple[Image, Outcome | None]]:
        """Each image in a fork's order. None where it was not read. Raises BadInput for a malformed image."""
        stored_by_then: set[tuple[str | None, str]] = set()
        for image in images(messages):
            media_type = canonical_media_type(image.media_type)
            if image.is_inline:
                outcome: Outcome | None = _survey(self._store, image.fields)
            elif (image.blob_id, media_type) in stored_by_then:
                outcome = _PASSES
            else:
                outcome = self._of_reference(image.blob_id, image.media_type)
            if outcome:
                stored_by_then.add((outcome.stores, media_type))
            yield image, outcome

    def _of_reference(self, blob_id: str, media_type: str) -> Outcome | None:
        fault = self.census.faults.get(blob_id)
        if fault.status is Status.UNREADABLE if fault else self.census.quick or self.census.stopped:
            return None
        if (blob_id, media_type) not in self._outcomes:
            self._outcomes[blob_id, media_type] = _survey_reference(self._store, blob_id, media_type)
        return self._outcomes[blob_id, media_type]


def _survey_stored(media_type: str, store: BlobStore, digests: list[str]) -> dict[tuple[str, str], Outcome]:
    """A scan's job."""
    ids = (str(BlobId.of(digest)) for digest in digests)
    return {(blob_id, media_type): _survey_reference(store, blob_id, media_type) for blob_id in ids}


def _survey_reference(store: BlobStore, blob_id: str, media_type: str) -> Outcome:
    return _survey(store, {"source": "blob", "blob_id": blob_id, "media_type": media_type})


def _survey(store: BlobStore, fields: dict[str, Any]) -> Outcome:
    """One survey answers for both runtimes: they differ only where the store attests."""
    (verdict,) = survey_fork(store, [{"role": "user", "content": [fields | {"type": "image"}]}])
    if verdict.error:
        return Outcome(str(verdict.error), str(verdict.error), None, isinstance(verdict.error, BlobIdentityMismatch))
    if verdict.new is None:
        return _PASSES
    if verdict.image.is_inline:
        return Outcome(stores=verdict.new.blob_id)
    return Outcome(str(BlobIdentityMismatch(fields["blob_id"], verdict.new.blob_id)), None, verdict.new.blob_id, True)
