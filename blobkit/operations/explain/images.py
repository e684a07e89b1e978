"""Finding the images behind a message that names no blob."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from blobkit.errors import (
    BlobkitError,
    MediaTypeMismatch,
    ReadFailed,
)
from blobkit.hashing.media import canonical_media_type, is_image
from blobkit.ids import BlobId, is_blob_id
from blobkit.operations.evidence import DeploymentEvidence
from blobkit.operations.explain.blobs import FORK_EARLIER, Evidence, diagnose_blob, fork_earlier, refusal
from blobkit.operations.explain.logs import Failure
from blobkit.operations.explain.report import Cause, Diagnosis
from blobkit.scan.engine import scan
from blobkit.scan.fast import verify_batch
from blobkit.scan.verdicts import Status, verify_one
from blobkit.sessions.source import Reference, ReferenceKind
from blobkit.transcript.gates import validate_image_blob_payload
from blobkit.transcript.images import images

_Use = tuple[str, str]
"""A blob's id, and a canonical type that it is declared to have."""


class ImageSearch:
    """Puts a deployment's live images through the gates, each once, and only if a failure could be theirs."""

    def __init__(self, known: Evidence, place: DeploymentEvidence) -> None:
        self._evidence, self._place = known, place
        self._refusals: dict[_Use, BlobkitError | None] = {}
        self._bad_inline: list[tuple[Reference, BlobkitError]] = []

    @cached_property
    def _uses(self) -> dict[_Use, list[Reference]]:
        """Where there are no sessions, every image counts, under its own type."""
        uses: dict[_Use, list[Reference]] = defaultdict(list)
        if self._place.sessions is None:
            for verdict in (verdict for part in scan(self._place.store, verify_batch) for verdict in part.result):
                if verdict.status is not Status.OK or is_image(verdict.media_type or ""):
                    uses[verdict.blob_id, canonical_media_type(verdict.media_type or "image/png")] = []
        for session in self._place.documents():
            for image in images(session.document["messages"]):
                declared, blob_id = (str(image.fields.get(key, "")) for key in ("media_type", "blob_id"))
                reference = Reference(
                    blob_id, declared, ReferenceKind.LIVE, session.session_id, image.location, session.location
                )
                if not image.is_inline:
                    uses[blob_id, canonical_media_type(declared)].append(reference)
                    continue
                try:
                    validate_image_blob_payload(declared, image.data)
                except BlobkitError as error:
                    self._bad_inline.append((reference, error.with_traceback(None)))
        return uses

    def culprits(self, failure: Failure) -> Iterator[Diagnosis]:
        for use, references in self._uses.items():
            if not is_blob_id(use[0]) or (failure["type"] and use[1] != failure["type"]):
                continue
            if use not in self._refusals:
                self._refusals[use] = refusal(self._place, *use)
            if _is_same(self._refusals[use], failure):
                verdict = verify_one(self._place.store, BlobId(use[0]).digest)
                yield diagnose_blob(self._evidence, self._place, verdict, references)
        for reference, error in self._bad_inline:
            if _is_same(error, failure):
                yield Diagnosis(
                    cause=Cause.UNFORKABLE,
                    summary="meerkat does not fork this image, which is inline in its session.",
                    evidence=[f"A fork says: {error}"],
                    advice=FORK_EARLIER,
                    fix=fork_earlier(self._place, [reference]),
                    target=self._place.location,
                    references=[reference],
                )


def _is_same(error: BlobkitError | None, failure: Failure) -> bool:
    """Details come from a parser or the operating system, so they are not compared."""
    if error is None or type(error) is not failure.pattern.raised_as:
        return False
    if isinstance(error, MediaTypeMismatch):
        return [each.strip() for each in error.args] == [failure["type"], failure["stored"]]
    return isinstance(error, ReadFailed) or "{detail}" in failure.pattern.display or str(error) == failure.message
