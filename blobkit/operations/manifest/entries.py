"""What a manifest holds, and what its operations share."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from blobkit.errors import BadInput
from blobkit.hashing.recipes import Recipe
from blobkit.ids import SCHEME
from blobkit.scan.plan import Plan
from blobkit.scan.problems import Problem
from blobkit.scan.verdicts import Status, Verdict

LISTED = 1000
"""How many findings of each status a report lists by default. It counts them all."""


class ManifestRow(NamedTuple):
    """One row. Only a blob that is `ok` has a recipe, ids, a type and a size, and only another has a detail."""

    blob_id: str
    status: str
    recipe: str | None
    meerkat_id: str | None
    meta_id: str | None
    media_type: str | None
    size: int | None
    detail: str | None

    @classmethod
    def of(cls, verdict: Verdict) -> ManifestRow:
        """Its strings are plain ones, which cost far less to pickle."""
        ids = verdict.proof.digests.ids if verdict.proof else {}
        meerkat, meta, recipe = ids.get(Recipe.MEERKAT), ids.get(Recipe.META), verdict.recipe
        proven = recipe and recipe.value, meerkat and str(meerkat), meta and str(meta), verdict.media_type, verdict.size
        return cls(SCHEME + verdict.digest, verdict.status.value, *proven, verdict.detail or None)

    @property
    def summary(self) -> str:
        """What two inventories must agree on. The id stands for the payload, and so for the other ids."""
        return f"{self.media_type}, {self.size} bytes, {self.recipe}" if self.status == Status.OK else self.status


@dataclass(frozen=True)
class Manifest:
    """An open manifest. Its entries are in id order, and can be read once."""

    location: str
    target: str
    """What it was made from."""
    created_at: str
    signature_verified: bool
    entries: Iterable[ManifestRow]


class ProblemList:
    """Counts everything, and keeps the first `limit` of each status that is not `ok`."""

    def __init__(self, limit: int) -> None:
        self.counts = Counter[str]()
        self.listed: list[Problem] = []
        self._limit = limit

    def add(self, blob_id: str | None, status: str, detail: str | None = None) -> None:
        self.counts[status] += 1
        if status != Status.OK and self.counts[status] <= self._limit:
            self.listed.append(Problem(blob_id, str(status), detail or ""))

    @property
    def truncated(self) -> bool:
        return self.counts.total() - self.counts[Status.OK] > len(self.listed)


def paired(
    left: Iterable[ManifestRow], right: Iterable[ManifestRow]
) -> Iterator[tuple[ManifestRow | None, ManifestRow | None]]:
    """Each id of two sorted streams once, with its entry on either side."""
    others = iter(right)
    other = next(others, None)
    for entry in left:
        while other and other.blob_id < entry.blob_id:
            yield None, other
            other = next(others, None)
        if other and other.blob_id == entry.blob_id:
            yield entry, other
            other = next(others, None)
        else:
            yield entry, None
    if other:
        yield None, other
    yield from ((None, rest) for rest in others)


def whole(plan: Plan | None) -> Plan:
    if plan and plan.is_partial:
        raise BadInput("a manifest covers a whole store, not a shard, a sample or a list of ids")
    return plan or Plan()
