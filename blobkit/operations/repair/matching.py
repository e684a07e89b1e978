"""Whether some bytes are a lost blob: only a hash decides, under every recipe and each media type that may apply."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from itertools import chain

from blobkit.errors import InvalidBase64
from blobkit.hashing.addresses import Addresses
from blobkit.hashing.digests import Digester
from blobkit.hashing.media import UNKNOWN, is_image, sniff_media_type
from blobkit.hashing.payload import Opener, Payload
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId

_JOB_DATA = ("shell-runner", "shell-result", "callback-arguments", "callback-specification.v2")
_NO_SIGNATURE = ("text/plain", "application/json", *(f"application/vnd.meerkat.{name}+json" for name in _JOB_DATA))


class Origin(StrEnum):
    """What a blob was restored from."""

    OWN_OBJECT = "own-object"
    """Its own file, whose payload was whole: the sidecar or type was wrong or lost, or it was encoded twice."""
    STRAY_FILE = "stray-file"
    """A file in the store that the runtime does not look at, such as a misplaced one."""
    TWIN = "twin"
    """The same bytes under another id."""
    INLINE = "inline-copy"
    STORE = "store"
    MIRROR = "mirror"
    FILE = "file"


@dataclass(frozen=True)
class Candidate:
    """Bytes to try. `named` is the id that they are kept under, and `typed` says that their media type is known."""

    origin: Origin
    location: str
    open: Opener
    named: str | None = None
    typed: bool = True


@dataclass(frozen=True)
class Match:
    """`open` gives the payload as it must be stored."""

    blob_id: BlobId
    recipe: Recipe
    media_type: str
    size: int
    open: Opener


@dataclass(frozen=True)
class Wanted:
    """The ids still to be found, and the media types declared for them.

    With `guess`, bytes of unknown type are also hashed under every usual spelling, which takes far longer.
    """

    ids: set[BlobId]
    media_types: frozenset[str]
    guess: bool = False

    def matches(self, candidate: Candidate) -> list[Match]:
        """Each wanted blob that the candidate is, or is the base64 text of. Raises what reading it raises."""
        found, encoded = self._hash(candidate, candidate.open)
        if not encoded:
            return found
        inner, _ = self._hash(replace(candidate, typed=False), lambda: _decoded(candidate.open))
        # Text's raw-bytes id is the content id of what it decodes to. Both readings are then proven, and an image is
        # never the text. For another type only the name that the bytes were kept under can decide.
        both = {match.blob_id for match in found} & {match.blob_id for match in inner}
        return [
            *(match for match in found if match.blob_id not in both or match.blob_id == candidate.named),
            *(match for match in inner if match.blob_id not in both),
        ]

    def _hash(self, candidate: Candidate, opened: Opener) -> tuple[list[Match], bool]:
        """The matches of one reading, and whether its bytes are themselves base64."""
        with opened() as payload:
            chunks = iter(payload.chunks)
            head = next(chunks, b"")
            sniffed, probe = (
                _sniffed(replace(payload, chunks=[head])),
                Digester("image/", payload.is_text, [Recipe.META]),
            )
            types = {payload.media_type, *self.media_types}
            if is_image(sniffed) or not candidate.typed:
                types.add(sniffed)
            payload = Payload(sniffed, payload.is_text, chain([head], chunks)).watched(probe.update)
            if self.guess and not candidate.typed:
                known = Addresses.of_payload("", payload, [*types, *(_NO_SIGNATURE if sniffed == UNKNOWN else ())])
            else:
                known = Addresses.under("", payload, sorted(types))
        found = [
            Match(blob_id, recipe, media_type, known.own.size, partial(_retyped, opened, media_type))
            for blob_id, recipe, media_type in known.ids.values()
            if blob_id in self.ids
        ]
        return found, probe.finish().double_encoded


def _sniffed(head: Payload) -> str:
    with suppress(InvalidBase64):
        return sniff_media_type(next(iter(head.as_bytes())))
    return UNKNOWN


@contextmanager
def _decoded(opened: Opener) -> Iterator[Payload]:
    with opened() as payload:
        yield Payload(payload.media_type, True, payload.as_bytes())


@contextmanager
def _retyped(opened: Opener, media_type: str) -> Iterator[Payload]:
    with opened() as payload:
        yield replace(payload, media_type=media_type)
