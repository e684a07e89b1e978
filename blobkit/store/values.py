"""What a store takes and returns."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

import msgspec

from blobkit.errors import Corrupt, ReadFailed, faults_as
from blobkit.hashing.codec import is_plain
from blobkit.hashing.digests import Digests
from blobkit.hashing.payload import CHUNK, Opener, read_chunks
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId
from blobkit.store.backend import Reader


@dataclass(frozen=True)
class BlobRef:
    blob_id: BlobId
    media_type: str


@dataclass(frozen=True)
class BlobPayload:
    """A blob as meerkat sees it. `data` is usually base64."""

    blob_id: BlobId
    media_type: str
    data: str


@dataclass(frozen=True)
class BinaryBlobPayload:
    """A blob as Meta's binary face sees it."""

    blob_id: BlobId
    media_type: str
    size: int
    data: bytes


@dataclass(frozen=True)
class BlobInfo:
    """What a store says of a blob, unproven."""

    blob_id: BlobId
    media_type: str
    size: int


class StoredCopy(NamedTuple):
    """One way to read something that a store keeps under a blob's name. Nothing in it is proven."""

    location: str
    open: Opener


class BlobAddressAttestation(StrEnum):
    StoreAddress = "store-address"
    Unattested = "unattested"


@dataclass(frozen=True)
class Proof:
    """An id, recomputed from its payload. `defect` is the payload's."""

    blob_id: BlobId
    recipe: Recipe
    digests: Digests
    defect: str | None = None

    @classmethod
    def of(cls, blob_id: BlobId, digests: Digests, defect: str | None = None) -> Proof:
        """The one hash check above all stores. Raises Corrupt unless a recipe gives the id."""
        if recipe := digests.recipe_of(blob_id):
            return cls(blob_id, recipe, digests, defect)
        if blob_id in digests.ids.values():
            raise Corrupt(blob_id, "double-encoded: it holds the image's base64 text in place of its bytes")
        raise Corrupt(blob_id, f"its payload ({digests.size} bytes, {digests.media_type}) matches no recipe")

    @property
    def media_type(self) -> str:
        """As stored."""
        return self.digests.media_type

    @property
    def size(self) -> int:
        return self.digests.size

    @property
    def is_legacy(self) -> bool:
        return self.recipe.is_legacy_for(self.media_type)


class Slice(msgspec.Struct, frozen=True, gc=False):
    """An object as the fast path reads it: cut out of its file, unparsed and unchecked.

    The payload is `length` bytes: `head`, then what `rest` gives. After them `rest` must give `trailer` and end. Text
    counts only if it is strict base64. Whoever takes a slice closes it. `rest` is None where `head` is everything.
    Objects with an equal `hint` probably share a recipe.
    """

    media_type: str
    is_text: bool
    length: int
    head: bytes
    rest: Reader | None
    trailer: bytes
    hint: Hashable

    def chunks(self) -> Iterator[bytes]:
        """The payload. Raises ReadFailed where the file is otherwise, or where text may be no base64."""
        chunk, left = self.head, self.length
        with faults_as(ReadFailed):
            while chunk:
                if self.is_text and not is_plain(chunk):
                    raise ReadFailed("it needs a parser")
                yield chunk
                left -= len(chunk)
                chunk = self.rest.read(min(left, CHUNK)) if self.rest and left > 0 else b""
            if left or (self.rest and b"".join(islice(read_chunks(self.rest.read), 3)) != self.trailer):
                raise ReadFailed("it ends otherwise")

    def close(self) -> None:
        if self.rest:
            self.rest.close()
