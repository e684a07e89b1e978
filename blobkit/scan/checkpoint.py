"""A tally of a whole store that can stop and go on. Finished shards are the checkpoint."""

import time
from dataclasses import dataclass, field, replace
from typing import Protocol

from blobkit.errors import ReadFailed
from blobkit.scan.engine import scan
from blobkit.scan.plan import Plan
from blobkit.scan.tally import Tally, tally
from blobkit.store.base import BlobStore

_SAVE_SECONDS = 2.0


@dataclass
class Run:
    """The shards before `next_shard` are in the tally. `started` is a Unix time."""

    next_shard: int
    seed: int
    started: float = field(default_factory=time.time)
    tally: Tally = field(default_factory=Tally)


class Checkpoint(Protocol):
    """Keeps unfinished runs, each under a key that says what it covers."""

    def load(self, key: str, /) -> Run | None: ...

    def save(self, key: str, run: Run, /) -> None: ...

    def retire(self, key: str, /) -> None: ...


@dataclass(frozen=True)
class TallyResult:
    """`resumed` is when the run began, if an earlier process began it. `stopped` is why its listing broke off."""

    tally: Tally
    resumed: float | None
    stopped: str | None


def tally_store(store: BlobStore, plan: Plan, checkpoint: Checkpoint | None = None) -> TallyResult:
    key = repr((store.location, plan.shards, float(plan.sample), plan.ids and sorted(plan.ids)))
    earlier = checkpoint.load(key) if checkpoint else None
    run = earlier or Run(plan.shards.start, plan.seed)
    if earlier:
        # What was faulty may have been repaired, or become readable, since.
        faulty, run.tally.faults = sorted(run.tally.faults), {}
        run.tally.add(tally(store, faulty))
    rest = replace(plan, shards=range(run.next_shard, plan.shards.stop), seed=run.seed)
    unfinished, saved, stopped = Tally(), 0.0, None
    try:
        for part in scan(store, tally, rest):
            unfinished.add(part.result)
            unfinished.add_strays(part.strays)
            if part.finished is not None:
                run.tally.add(unfinished)
                run.next_shard, unfinished = part.finished, Tally()
                if checkpoint and time.monotonic() > saved + _SAVE_SECONDS:
                    checkpoint.save(key, run)
                    saved = time.monotonic()
    except ReadFailed as error:
        stopped = f"the listing broke off: {error.detail}"
    if checkpoint and stopped:
        checkpoint.save(key, run)
    elif checkpoint:
        checkpoint.retire(key)
    run.tally.add(unfinished)
    return TallyResult(run.tally, earlier.started if earlier else None, stopped)
