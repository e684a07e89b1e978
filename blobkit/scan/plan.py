"""What a scan covers, and what it may use."""

import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
lazy from concurrent.futures import Executor

from blobkit.errors import BadInput
from blobkit.ids import BlobId
from blobkit.store.base import BlobStore
from blobkit.store.listing import SHARDS, Page, by_shard

Progress = Callable[[int, int], None]
"""Takes the number of blobs done, and an estimate of all."""

_SAMPLE_SPACE = 1 << 32


@dataclass(frozen=True)
class Plan:
    """By default, the whole store on every usable CPU."""

    shards: range = SHARDS
    ids: Collection[BlobId] | None = None
    """These blobs, there or not, in place of a listing."""
    also: Collection[BlobId] = ()
    """These blobs too, there or not."""
    sample: float = 100
    """The percentage of blobs to take. `seed` decides which."""
    seed: int = field(default_factory=lambda: int.from_bytes(os.urandom(4)))
    workers: int | None = None
    threads: bool = False
    """Stay in this process, for a job that cannot be pickled."""
    destination: BlobStore | None = None
    """The store that the job writes to. It then runs on threads, of this process or of forked ones."""
    executor: Executor | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if not 0 < self.sample <= 100:
            raise BadInput(f"a sample is more than 0 and at most 100 percent, not {self.sample}")
        if self.workers is not None and self.workers < 1:
            raise BadInput(f"a scan needs at least one worker, not {self.workers}")

    @property
    def is_partial(self) -> bool:
        return self.shards != SHARDS or self.ids is not None or self.sample < 100

    @property
    def stays_in_process(self) -> bool:
        return self.threads or self.destination is not None

    def samples(self, digest: str) -> bool:
        """Digests are uniform, so a window on their last digits is a fair sample, and the same on every machine."""
        return (int(digest[-8:], 16) + self.seed) % _SAMPLE_SPACE < self.sample / 100 * _SAMPLE_SPACE

    def pages(self, store: BlobStore) -> Iterator[Page]:
        """The planned blobs, one page for each shard."""
        named = list(by_shard(sorted({BlobId(each).digest for each in (*(self.ids or ()), *self.also)}), SHARDS))
        for page in store.pages(self.shards) if self.ids is None else (Page(shard, []) for shard in self.shards):
            digests = sorted({*page.digests, *named[page.shard]}) if named[page.shard] else page.digests
            yield Page(page.shard, list(filter(self.samples, digests)) if self.sample < 100 else digests, page.strays)

    def by_shard(self) -> Iterator[Plan]:
        """One plan for each shard, to run elsewhere."""
        also = list(by_shard(sorted(BlobId(each).digest for each in self.also), SHARDS))
        for shard in self.shards:
            own = list(map(BlobId.of, also[shard]))
            yield replace(self, shards=range(shard, shard + 1), also=own, executor=None, progress=None)


def nth_share(index: int, count: int) -> range:
    """The shards of the `index`th of `count` runs, counted from 1. Together the runs cover each shard once."""
    if not 1 <= index <= count <= len(SHARDS):
        raise BadInput(f"a shard is I/N, with I from 1 to N and N at most {len(SHARDS)}, not {index}/{count}")
    return range((index - 1) * len(SHARDS) // count, index * len(SHARDS) // count)
