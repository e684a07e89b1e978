"""What a store says that it holds, without hashing it."""

from collections.abc import Iterator
from dataclasses import dataclass

from blobkit.errors import BlobStoreError, HalfStored, NotFound, ReadFailed
from blobkit.ids import BlobId
from blobkit.scan.engine import scan
from blobkit.scan.plan import Plan
from blobkit.store.base import BlobStore
from blobkit.store.listing import require_listed


@dataclass(frozen=True)
class Entry:
    """A blob's stored type and its size in bytes. Where they cannot be told, `detail` says why."""

    blob_id: BlobId
    media_type: str | None
    size: int | None
    detail: str | None = None


def list_blobs(store: BlobStore, plan: Plan | None = None) -> Iterator[Entry]:
    """Every blob, in id order. Raises ReadFailed where a folder cannot be listed."""
    for part in scan(store, _entries, plan):
        yield from part.result
        require_listed(part.strays)


def _entries(store: BlobStore, digests: list[str]) -> list[Entry]:
    entries = []
    for blob_id in map(BlobId.of, digests):
        try:
            info = store.info(blob_id)
            entries.append(Entry(blob_id, info.media_type, info.size))
        except (HalfStored, ReadFailed) as error:
            entries.append(Entry(blob_id, None, None, error.detail))
        except NotFound:
            continue
        except BlobStoreError as error:
            entries.append(Entry(blob_id, None, None, str(error)))
    return entries
