"""Whether some bytes are a lost blob: only a hash decides, under every recipe and each media type that may apply."""

import codecs
import re
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from blobkit.copies import Candidate, Origin, Place
from blobkit.errors import InvalidBase64
from blobkit.hashing.addresses import Addresses
from blobkit.hashing.codec import decode_lax
from blobkit.hashing.media import UNKNOWN, is_image, sniff_media_type
from blobkit.hashing.payload import Opener, Payload
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId
from blobkit.sessions.source import Unread

_JOB_DATA = ("shell-runner", "shell-result", "callback-arguments", "callback-specification.v2")
_NO_SIGNATURE = ("text/plain", "application/json", *(f"application/vnd.meerkat.{name}+json" for name in _JOB_DATA))
_HEAD = 8192
_LIKE_BASE64 = re.compile(rb"(?:\xef\xbb\xbf)?[\w+/=\s-]+")


@dataclass(frozen=True, slots=True)
class Match:
    """A proven copy. `open` gives the payload as it must be stored."""

    blob_id: BlobId
    recipe: Recipe
    media_type: str
    size: int
    origin: Origin
    place: Place
    open: Opener


class _Reading(NamedTuple):
    matches: dict[BlobId, Match]
    sniffed: str
    is_lax_text: bool
    """A `data` string that is no strict base64."""
    may_be_base64: bool


@dataclass(frozen=True)
class Matcher:
    """With `guess`, bytes of unknown type are also hashed under every usual spelling, which takes far longer."""

    ids: Container[BlobId]
    media_types: frozenset[str]
    guess: bool = False

    def matches(self, candidate: Candidate) -> list[Match | Unread]:
        """Each wanted blob that the candidate is, or is base64 of in any spelling. Raises what reading it raises."""
        outer = self._read(candidate)
        if outer.is_lax_text or outer.may_be_base64:
            decoded = partial(_decoded, candidate.open, outer.is_lax_text)
            with suppress(InvalidBase64):
                inner = self._read(replace(candidate, open=decoded, typed=candidate.typed and outer.is_lax_text))
                if outer.is_lax_text:
                    return [*(inner.matches | outer.matches).values()]
                return list(_one_reading_each(candidate, outer, inner))
        return [*outer.matches.values()]

    def _read(self, candidate: Candidate) -> _Reading:
        with candidate.open() as payload:
            chunks = iter(payload.chunks)
            first = next(chunks, b"")
            head = _bytes_of(first[:_HEAD]) if payload.is_text else first[:_HEAD]
            sniffed, types = sniff_media_type(head), {payload.media_type, *self.media_types}
            if is_image(sniffed) or not candidate.typed:
                types.add(sniffed)
            payload = Payload(sniffed, payload.is_text, chain([first], chunks))
            if self.guess and not candidate.typed:
                known = Addresses.of_payload("", payload, [*types, *(_NO_SIGNATURE if sniffed == UNKNOWN else ())])
            else:
                known = Addresses.under("", payload, sorted(types))
        where = known.own.size, candidate.origin, candidate.place
        matches = {
            blob_id: Match(blob_id, recipe, media_type, *where, partial(_retyped, candidate.open, media_type))
            for blob_id, recipe, media_type in known.ids.values()
            if blob_id in self.ids
        }
        return _Reading(matches, sniffed, not known.own.is_base64, _LIKE_BASE64.fullmatch(head) is not None)


def _one_reading_each(candidate: Candidate, text: _Reading, decoded: _Reading) -> Iterator[Match | Unread]:
    """Text's raw-bytes id is the content id of what it decodes to, so a hash proves both readings.

    The name that the bytes were kept under decides. Without one, an image or a known format is never the text.
    """
    for blob_id, match in (text.matches | decoded.matches).items():
        if blob_id == candidate.named and blob_id in text.matches:
            yield text.matches[blob_id]
        elif blob_id not in decoded.matches:
            if match.recipe.hashes_text or not is_image(match.media_type):
                yield match
        elif not match.recipe.hashes_text or is_image(match.media_type) or decoded.sniffed != UNKNOWN:
            yield match
        else:
            detail = f"both this text and what it decodes to can be {blob_id}: decode it, or name the file by that id"
            yield Unread(str(candidate.place), detail)


def _bytes_of(text: bytes) -> bytes:
    with suppress(InvalidBase64):
        return next(decode_lax([text]))
    return b""


@contextmanager
def _decoded(opened: Opener, is_lax_text: bool) -> Iterator[Payload]:
    with opened() as payload:
        chunks = iter(payload.chunks if is_lax_text else payload.as_bytes())
        first = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
        yield Payload(payload.media_type, False, decode_lax(chain([first], chunks)))


@contextmanager
def _retyped(opened: Opener, media_type: str) -> Iterator[Payload]:
    with opened() as payload:
        yield replace(payload, media_type=media_type)
