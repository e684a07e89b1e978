"""Every id that one payload can have: each recipe, under each spelling of its media type."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from blobkit.hashing.digests import Digester, Digests
from blobkit.hashing.files import StrPath, open_file
from blobkit.hashing.media import UNKNOWN, canonical_media_type
from blobkit.hashing.payload import Payload
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId

_COMMON_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", UNKNOWN)
_ALIASES = {"image/jpeg": ("image/jpg", "image/JPG", "image/pjpeg"), "image/png": ("image/x-png", "image/apng")}
_NAMES = {Recipe.MEERKAT: "content id", Recipe.META: "raw-bytes id", Recipe.META_LEGACY: "old file store's id"}


class Address(NamedTuple):
    """An id, and how it was recomputed. `media_type` is the spelling that was hashed."""

    blob_id: BlobId
    recipe: Recipe
    media_type: str

    @property
    def proof(self) -> str:
        hashed = "base64 text" if self.recipe.hashes_text else "raw bytes"
        return f"{self.blob_id} = {_NAMES[self.recipe]}: SHA-256({self.media_type}, 0x00, {hashed})"


@dataclass(frozen=True)
class Addresses:
    """What one read of a file or stored object showed. `own` is under its own media type."""

    source: str
    own: Digests
    ids: Mapping[BlobId, Address]

    @classmethod
    def of(cls, source: str, digests: list[Digests]) -> Self:
        ids: dict[BlobId, Address] = {}
        for each in digests:
            for blob_id in each.ids.values():
                if recipe := each.recipe_of(blob_id):
                    ids.setdefault(blob_id, Address(blob_id, recipe, recipe.stored_type(each.media_type)))
        return cls(source, digests[0], ids)

    @classmethod
    def of_payload(cls, source: str, payload: Payload, declared: Iterable[str] = ()) -> Self:
        """Under its own type, the `declared` ones and the usual spellings."""
        return cls.under(source, payload, [payload.media_type, *declared, *_usual_spellings(payload.media_type)])

    @classmethod
    def under(cls, source: str, payload: Payload, media_types: Iterable[str]) -> Self:
        """Under just these types, from one read in bounded memory. The first counts as its own."""
        digesters = [Digester(media_type, payload.is_text) for media_type in dict.fromkeys(media_types)]
        for chunk in payload.chunks:
            for digester in digesters:
                digester.update(chunk)
        return cls.of(source, [digester.finish() for digester in digesters])

    @classmethod
    def of_file(cls, path: StrPath, declared: Iterable[str] = ()) -> Self:
        with open_file(path) as payload:
            return cls.of_payload(os.fspath(path), payload, declared)

    def find(self, named: str) -> Address | None:
        """The address with this id, or with this prefix of one."""
        return next((address for blob_id, address in self.ids.items() if named and blob_id.startswith(named)), None)

    @property
    def fingerprint(self) -> BlobId:
        """Equal for equal bytes, whatever their media types."""
        return next(
            id for id, recipe, media_type in self.ids.values() if (recipe, media_type) == (Recipe.MEERKAT, UNKNOWN)
        )

    @property
    def hashed(self) -> str:
        return f"Hashed {self.source} ({self.own.media_type}, {self.own.size:,} bytes)"


def _usual_spellings(media_type: str) -> list[str]:
    plain = canonical_media_type(media_type)
    kind, _, subtype = plain.partition("/")
    cased = [f"{kind}/{subtype.upper()}", plain.upper(), plain.title()]
    with_parameters = [f"{plain}{tail}" for tail in ("; charset=binary", "; charset=utf-8", ";base64")]
    return [plain, *_ALIASES.get(plain, ()), *cased, *with_parameters, *_COMMON_TYPES]
