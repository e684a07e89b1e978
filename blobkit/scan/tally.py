"""Verdicts, added up so that a scan of any size has a small result."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from blobkit.scan.fast import verify_batch
from blobkit.scan.verdicts import Status, Verdict
from blobkit.store.base import BlobStore
from blobkit.store.listing import Stray, StrayKind


@dataclass
class Tally:
    """Good blobs and harmless files are counted. Everything else is kept."""

    recipes: dict[str, int] = field(default_factory=dict)
    legacy: int = 0
    size: int = 0
    foreign: int = 0
    leftover: int = 0
    faults: dict[str, tuple[Status, str]] = field(default_factory=dict)
    """The status and detail of each digest that is not good."""
    strays: list[Stray] = field(default_factory=list)

    def add_verdicts(self, verdicts: list[Verdict]) -> None:
        for (recipe, media_type), count in Counter(map(attrgetter("recipe", "media_type"), verdicts)).items():
            if recipe:
                self.recipes[recipe.value] = self.recipes.get(recipe, 0) + count
                if recipe.is_legacy_for(media_type):
                    self.legacy += count
        self.size += sum(filter(None, map(attrgetter("size"), verdicts)))
        self.faults |= {each.digest: (each.status, each.detail) for each in verdicts if each.recipe is None}

    def add_strays(self, strays: Iterable[Stray]) -> None:
        for stray in strays:
            if stray.kind is StrayKind.FOREIGN:
                self.foreign += 1
            elif stray.kind is StrayKind.LEFTOVER:
                self.leftover += 1
            if stray.detail:
                self.strays.append(stray)

    def add(self, other: Tally) -> None:
        self.recipes = Counter(self.recipes) + Counter(other.recipes)
        self.legacy += other.legacy
        self.size += other.size
        self.foreign += other.foreign
        self.leftover += other.leftover
        self.faults |= other.faults
        self.strays += other.strays


def tally(store: BlobStore, digests: list[str]) -> Tally:
    """A scan's job."""
    result = Tally()
    result.add_verdicts(verify_batch(store, digests))
    return result
