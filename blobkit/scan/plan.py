"""What a scan covers, and what it may use."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from blobkit.errors import BadInput
from blobkit.ids import BlobId
from blobkit.store.base import BlobStore
from blobkit.store.listing import SHARDS, Page, by_shard

if TYPE_CHECKING:
    from concurrent.futures import Executor

Progress = Callable[[int, int], None]
"""Takes the number of blobs done, and an estimate of all."""

_SAMPLE_SPACE = 1 << 32


@dataclass(frozen=True)
class Plan:
    """By default, the whole store on every usable CPU."""

    shards: range = SHARDS
    ids: Collection[BlobId] | None = None
    """These blobs, there or not, in place of a listing."""
    sample: float = 100
    """The percentage of blobs to take. `seed` decides which."""
    seed: int = 0
    workers: int | None = None
    threads: bool = False
    """Stay in this process, for a job that writes or that cannot be pickled."""
    executor: "Executor | None" = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if not 0 < self.sample <= 100:
            raise BadInput(f"a sample is more than 0 and at most 100 percent, not {self.sample}")
        if self.workers is not None and self.workers < 1:
            raise BadInput(f"a scan needs at least one worker, not {self.workers}")

    @property
    def is_partial(self) -> bool:
        return self.shards != SHARDS or self.ids is not None or self.sample < 100

    def samples(self, digest: str) -> bool:
        """Digests are uniform, so a window on their last digits is a fair sample, and the same on every machine."""
        return (int(digest[-8:], 16) + self.seed) % _SAMPLE_SPACE < self.sample / 100 * _SAMPLE_SPACE

    def pages(self, store: BlobStore) -> Iterator[Page]:
        """The planned blobs, one page for each shard."""
        pages = store.pages(self.shards) if self.ids is None else self._named(self.ids)
        if self.sample == 100:
            return pages
        return (Page(page.shard, list(filter(self.samples, page.digests)), page.strays) for page in pages)

    def _named(self, ids: Collection[BlobId]) -> Iterator[Page]:
        digests = by_shard(sorted({BlobId(blob_id).digest for blob_id in ids}), SHARDS)
        return (Page(shard, named) for shard, named in enumerate(digests) if shard in self.shards)


def nth_share(index: int, count: int) -> range:
    """The shards of the `index`th of `count` runs, counted from 1. Together the runs cover each shard once."""
    if not 1 <= index <= count <= len(SHARDS):
        raise BadInput(f"a shard is I/N, with I from 1 to N and N at most {len(SHARDS)}, not {index}/{count}")
    return range((index - 1) * len(SHARDS) // count, index * len(SHARDS) // count)
