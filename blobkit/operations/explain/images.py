"""Finding the images behind a message that names no blob."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from blobkit.errors import (
    BlobkitError,
    BlobStoreError,
    InvalidBase64,
    MediaTypeMismatch,
    ReadFailed,
)
from blobkit.hashing.media import canonical_media_type, is_image, sniff_media_type
from blobkit.hashing.payload import Payload
from blobkit.ids import BlobId, is_blob_id
from blobkit.operations.evidence import DeploymentEvidence
from blobkit.operations.explain.blobs import Evidence, diagnose_blob, refusal, to_convert
from blobkit.operations.explain.logs import Failure
from blobkit.operations.explain.report import Cause, Diagnosis
from blobkit.scan.engine import scan
from blobkit.scan.fast import verify_batch
from blobkit.scan.verdicts import Status, verify_one
from blobkit.sessions.source import Reference, StoredSession
from blobkit.sessions.walker import Walker
from blobkit.transcript.gates import validate_image_blob_payload
from blobkit.transcript.images import Image, images

_Use = tuple[str, str]
"""A blob's id, and a canonical type that it is declared to have."""
_HEAD = 8192


@dataclass(frozen=True)
class RefusedInline:
    """An inline image that the gates refuse. `shown` is the type that its bytes show."""

    reference: Reference
    error: BlobkitError
    shown: str | None

    @classmethod
    def of(cls, reference: Reference, image: Image) -> RefusedInline | None:
        try:
            validate_image_blob_payload(reference.media_type or "", image.data)
        except BlobkitError as error:
            shown = _type_shown(Payload.of_text("", str(image.fields.get("data", ""))[:_HEAD]))
            return cls(reference, error.with_traceback(None), shown)
        return None

    def diagnosis(self, place: DeploymentEvidence) -> Diagnosis:
        found = Diagnosis(
            cause=Cause.UNFORKABLE,
            summary="meerkat does not fork this image, which is inline in its session.",
            evidence=[f"A fork says: {self.error}"],
            target=place.location,
            references=[self.reference],
        )
        return to_convert(place, found)


def live_images(session: StoredSession) -> Iterator[tuple[Reference, Image]]:
    """An inline image's reference has an empty id."""
    walker, messages = Walker(session.location, session.session_id, session.member), session.document["messages"]
    for image in images(messages):
        blob_id = str(image.fields.get("blob_id", ""))
        yield walker.live(blob_id, image.fields, image.location, messages[image.message]), image


class ImageSearch:
    """Puts a deployment's live images through the gates, each once, and only if a failure could be theirs."""

    def __init__(self, known: Evidence, place: DeploymentEvidence) -> None:
        self._evidence, self._place = known, place
        self._refusals: dict[_Use, BlobkitError | None] = {}
        self._shown: dict[str, str | None] = {}
        self._bad_inline: list[RefusedInline] = []

    @cached_property
    def _uses(self) -> dict[_Use, list[Reference]]:
        """Where there are no sessions, every image counts, under its own type."""
        uses: dict[_Use, list[Reference]] = defaultdict(list)
        if self._place.sessions is None:
            for verdict in (verdict for part in scan(self._place.store, verify_batch) for verdict in part.result):
                if verdict.status is not Status.OK or is_image(verdict.media_type or ""):
                    uses[verdict.blob_id, canonical_media_type(verdict.media_type or "image/png")] = []
        for session in self._place.documents():
            for reference, image in live_images(session):
                if not image.is_inline:
                    uses[reference.blob_id, canonical_media_type(reference.media_type or "")].append(reference)
                elif refused := RefusedInline.of(reference, image):
                    self._bad_inline.append(refused)
        return uses

    def culprits(self, failure: Failure) -> Iterator[Diagnosis]:
        return self._mislabelled(failure) if failure.pattern.is_providers else self._refused(failure)

    def _refused(self, failure: Failure) -> Iterator[Diagnosis]:
        for use, references in self._uses.items():
            if not is_blob_id(use[0]) or (failure["type"] and use[1] != failure["type"]):
                continue
            if use not in self._refusals:
                self._refusals[use] = refusal(self._place, *use)
            if _is_same(self._refusals[use], failure):
                yield self._diagnose(use[0], references)
        yield from (each.diagnosis(self._place) for each in self._bad_inline if _is_same(each.error, failure))

    def _diagnose(self, blob_id: str, references: list[Reference]) -> Diagnosis:
        verdict = verify_one(self._place.store, BlobId(blob_id).digest)
        return diagnose_blob(self._evidence, self._place, verdict, references)

    def _mislabelled(self, failure: Failure) -> Iterator[Diagnosis]:
        """A provider takes more types than a fork does, so here the bytes decide, and not the gates."""
        for (blob_id, declared), references in self._uses.items():
            if not is_blob_id(blob_id) or failure["type"] not in ("", declared):
                continue
            if blob_id not in self._shown:
                self._shown[blob_id] = self._stored_type_shown(BlobId(blob_id))
            if _is_meant(failure, declared, shown := self._shown[blob_id]):
                yield self._as_mislabelled(self._diagnose(blob_id, references), declared, shown)
        for each in self._bad_inline:
            if _is_meant(failure, declared := canonical_media_type(each.reference.media_type or ""), each.shown):
                yield self._as_mislabelled(each.diagnosis(self._place), declared, each.shown)

    def _stored_type_shown(self, blob_id: BlobId) -> str | None:
        with suppress(BlobStoreError), self._place.store.open_unverified(blob_id) as payload:
            return _type_shown(payload)
        return None

    def _as_mislabelled(self, found: Diagnosis, declared: str, shown: str | None) -> Diagnosis:
        found = replace(found, evidence=[*found.evidence, f"Its first bytes are those of {shown}."])
        if found.cause in (Cause.CORRUPT, Cause.MISSING, Cause.UNREADABLE):
            return found
        summary = f"The image is as it was given, but it is declared as {declared} and its bytes are {shown}."
        return to_convert(self._place, replace(found, cause=Cause.MEDIA_TYPE, summary=summary))


def _type_shown(payload: Payload) -> str | None:
    with suppress(InvalidBase64):
        return sniff_media_type(next(iter(payload.as_bytes()), b"")[:_HEAD])
    return None


def _is_meant(failure: Failure, declared: str, shown: str | None) -> bool:
    """Providers have names of their own for what is no image."""
    if shown in (None, declared) or failure["type"] not in ("", declared):
        return False
    return shown == failure["stored"] or not is_image(failure["stored"])


def _is_same(error: BlobkitError | None, failure: Failure) -> bool:
    """Details come from a parser or the operating system, so they are not compared."""
    if error is None or type(error) is not failure.pattern.raised_as:
        return False
    if isinstance(error, MediaTypeMismatch):
        return [each.strip() for each in error.args] == [failure["type"], failure["stored"]]
    return isinstance(error, ReadFailed) or "{detail}" in failure.pattern.display or str(error) == failure.message
