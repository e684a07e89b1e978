"""What a store holds, by the look of its files: nothing is hashed."""

from collections.abc import Iterator

import msgspec

from blobkit.ids import BlobId
from blobkit.scan.engine import scan
from blobkit.scan.plan import Plan
from blobkit.store.backend import Usage
from blobkit.store.base import BlobStore
from blobkit.store.listing import require_listed


class Stocked(msgspec.Struct, frozen=True, gc=False):
    """`media_type` is None where the blob is too damaged to tell."""

    digest: str
    media_type: str | None
    files: list[Usage]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def modified(self) -> float:
        return max(file.modified for file in self.files)


def stock(store: BlobStore, plan: Plan) -> Iterator[Stocked]:
    """Raises ReadFailed unless every blob is seen."""
    for part in scan(store, _look, plan):
        require_listed(part.strays)
        yield from part.result


def _look(store: BlobStore, digests: list[str]) -> list[Stocked]:
    found = (Stocked(each.digest, store.stored_type(each), store.usage(each)) for each in map(BlobId.of, digests))
    return [each for each in found if each.files]
