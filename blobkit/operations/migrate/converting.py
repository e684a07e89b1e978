"""Giving an intact image that the fork gates refuse one that they accept. The original stays."""

from collections.abc import Callable
from dataclasses import dataclass, field

from blobkit.deployment import Deployment
from blobkit.errors import BadInput, ImageBlobIntegrityError, ReadLimitExceeded
from blobkit.hashing import codec
from blobkit.hashing.media import FORKABLE_SIGNATURES, canonical_media_type
from blobkit.hashing.payload import pieces
from blobkit.hashing.recipes import Recipe, content_blob_id, utf8
from blobkit.ids import BlobId
from blobkit.scan.verdicts import Verdict
from blobkit.sessions.writer import Blocked, NewImage
from blobkit.store.values import BlobRef
from blobkit.transcript.gates import MAX_IMAGE_BYTES, ensure_stored_image_blob, validate_image_blob_payload
from blobkit.transcript.images import Image

SIZE_LIMIT = 512 << 20


@dataclass(frozen=True)
class Picture:
    """A PNG or JPEG, and what it lacks of the image that it was made from."""

    data: bytes
    media_type: str
    width: int | None = None
    height: int | None = None
    losses: list[str] = field(default_factory=list)


Encode = Callable[[bytes, int], Picture]
"""Makes a picture of at most so many bytes. Raises BadInput, naming the cause."""


@dataclass(frozen=True)
class Converted:
    """Without `reencoded`, `new` has the very bytes of `old`, under the right type or in strict base64."""

    target: str
    old: str
    new: str
    old_media_type: str
    media_type: str
    size: int
    reencoded: bool
    losses: list[str]


def is_refused_inline(image: Image) -> bool:
    return image.is_inline and not _is_valid(image.media_type, image.data)


def _is_valid(media_type: str, data: str) -> bool:
    try:
        validate_image_blob_payload(media_type, data)
    except ImageBlobIntegrityError:
        return False
    return True


@dataclass
class Converter:
    """Each image is converted once. With `apply`, it is durable and has passed the gates before anything names it."""

    deployment: Deployment
    encode: Encode
    apply: bool
    converted: list[Converted] = field(default_factory=list)
    _is_valid: dict[str, bool] = field(default_factory=dict)
    _outcomes: dict[str, NewImage | Blocked] = field(default_factory=dict)

    def is_refused(self, verdict: Verdict, declared: str) -> bool:
        """Whether the gates would refuse a stored image even under its content id."""
        stored = verdict.media_type or ""
        if verdict.is_legacy:  # Its twin gets the canonical spelling.
            stored = canonical_media_type(stored)
        if stored != canonical_media_type(declared) or stored not in FORKABLE_SIGNATURES:
            return True
        if (verdict.size or 0) > MAX_IMAGE_BYTES:
            return True
        if verdict.shows_forkable(stored, MAX_IMAGE_BYTES):
            return False
        if verdict.digest not in self._is_valid:
            self._is_valid[verdict.digest] = _is_valid(stored, self.deployment.store.get(verdict.blob_id).data)
        return not self._is_valid[verdict.digest]

    def of_stored(self, verdict: Verdict) -> NewImage:
        def text() -> str:
            try:
                return self.deployment.store.get_with_encoded_limit(
                    verdict.blob_id, codec.encoded_size(SIZE_LIMIT)
                ).data
            except ReadLimitExceeded:
                raise BadInput(f"it is over the limit of {SIZE_LIMIT >> 20} MiB") from None

        return self._once(verdict.blob_id, verdict.media_type or "", text)

    def of_inline(self, image: Image) -> NewImage:
        return self._once(content_blob_id(image.media_type, image.data), image.media_type, lambda: image.data)

    def _once(self, old: str, media_type: str, text: Callable[[], str]) -> NewImage:
        if old not in self._outcomes:
            try:
                self._outcomes[old] = self._convert(old, media_type, text())
            except (BadInput, ImageBlobIntegrityError) as error:
                remedy = "fork it before that message, or let `blobkit erase` put text in the image's place"
                self._outcomes[old] = Blocked(f"its image {old} cannot be converted: {error}", remedy)
        if isinstance(outcome := self._outcomes[old], Blocked):
            raise outcome
        return outcome

    def _convert(self, old: str, old_type: str, text: str) -> NewImage:
        data = b"".join(codec.decode_lax(pieces(utf8(text))))
        shown = next((kind for kind, signature in FORKABLE_SIGNATURES.items() if data.startswith(signature)), None)
        picture = Picture(data, shown) if shown and len(data) <= MAX_IMAGE_BYTES else self.encode(data, MAX_IMAGE_BYTES)
        strict = codec.encode(picture.data)
        ref = BlobRef(Recipe.MEERKAT.blob_id(picture.media_type, strict), picture.media_type)
        if self.apply:
            ensure_stored_image_blob(self.deployment.store, picture.media_type, strict.decode())
            if self.deployment.home and picture.data is not data:
                self.deployment.home.record_conversion(BlobId(old), ref.blob_id)
        facts = old_type, picture.media_type, len(picture.data), picture.data is not data, picture.losses
        self.converted.append(Converted(self.deployment.location, old, ref.blob_id, *facts))
        return NewImage(ref, True, picture.width, picture.height)
