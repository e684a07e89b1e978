"""What a store says that it holds, without hashing it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from blobkit.deployment import Deployment
from blobkit.errors import BlobStoreError, HalfStored, NotFound, ReadFailed
from blobkit.ids import BlobId
from blobkit.scan.engine import scan
from blobkit.scan.plan import Plan
from blobkit.store.base import BlobStore
from blobkit.store.listing import require_listed


@dataclass(frozen=True)
class ListedBlob:
    """A blob's stored type and its size in bytes. Where they cannot be told, `detail` says why."""

    blob_id: BlobId
    media_type: str | None
    size: int | None
    detail: str | None
    target: str


def list_blobs(deployment: Deployment, plan: Plan | None = None) -> Iterator[ListedBlob]:
    """Every blob, in id order. Raises ReadFailed where a folder cannot be listed."""
    for part in scan(deployment.store, partial(_entries, deployment.location), plan):
        yield from part.result
        require_listed(part.strays)


def _entries(target: str, store: BlobStore, digests: list[str]) -> list[ListedBlob]:
    entries = []
    for blob_id in map(BlobId.of, digests):
        try:
            info = store.info(blob_id)
            entries.append(ListedBlob(blob_id, info.media_type, info.size, None, target))
        except (HalfStored, ReadFailed) as error:
            entries.append(ListedBlob(blob_id, None, None, error.detail, target))
        except NotFound:
            continue
        except BlobStoreError as error:
            entries.append(ListedBlob(blob_id, None, None, str(error), target))
    return entries
