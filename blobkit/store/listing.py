"""Listing a store: 256 shards by an id's first two digits, among which every other name falls too."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from itertools import groupby

import msgspec

from blobkit.errors import ReadFailed
from blobkit.store.backend import Backend

SHARDS = range(256)
SHARD_NAMES = [f"{shard:02x}" for shard in SHARDS]
shard_of = partial(bisect_right, SHARD_NAMES[1:])

_LEFTOVER = re.compile(r"(\.tmp|\.partial|#\d+|\.corrupt-\d+)\Z")

_STAGED_SIDECAR = re.compile(r"([0-9a-f]{64})\.[0-9a-f]{32}\.tmp")


class StrayKind(StrEnum):
    FOREIGN = "foreign"
    LEFTOVER = "leftover"
    """An unfinished write, or a damaged object that was set aside."""
    MISPLACED = "misplaced"
    """A blob's file where the runtime never looks for it: in the wrong folder, or in the other layout."""
    UNLISTED = "unlisted"
    """A folder that could not be listed, so that its blobs are unknown."""


class Stray(msgspec.Struct, frozen=True, order=True):
    """Something in a store that is no blob.

    `detail` is why a listing failed, the digest of a misplaced file, or that of the blob whose write left it over.
    """

    key: str
    kind: StrayKind
    detail: str = ""

    @classmethod
    def named(cls, key: str) -> Stray:
        if unfinished := _STAGED_SIDECAR.fullmatch(key):
            return cls(key, StrayKind.LEFTOVER, unfinished[1])
        return cls(key, StrayKind.LEFTOVER if _LEFTOVER.search(key) else StrayKind.FOREIGN)

    @property
    def wrong_place(self) -> str:
        """Where a misplaced file is, in words."""
        place = "Meta's layout" if self.key.startswith("objects/") else "the wrong folder"
        return f"{place}, where the runtime cannot find it"


def unlisted(strays: Iterable[Stray]) -> list[str]:
    """Why each folder among them could not be listed."""
    return [stray.detail for stray in strays if stray.kind is StrayKind.UNLISTED]


def require_listed(strays: Iterable[Stray]) -> None:
    if reasons := unlisted(strays):
        raise ReadFailed(reasons[0])


@dataclass(frozen=True)
class Page:
    """One shard of a store: the digests of its blobs, sorted, and its strays."""

    shard: int
    digests: list[str]
    strays: list[Stray] = field(default_factory=list)

    def listed(self) -> list[str]:
        """The digests, for a caller that ignores strays. Raises ReadFailed if some could not be listed."""
        require_listed(self.strays)
        return self.digests


def by_shard(names: Iterable[str], shards: range) -> Iterator[list[str]]:
    """One list for each shard, from names that are in order and all within those shards."""
    groups = groupby(names, shard_of)
    shard, group = next(groups, (None, iter(())))
    for wanted in shards:
        if shard == wanted:
            yield list(group)
            shard, group = next(groups, (None, iter(())))
        else:
            yield []
    if shard is not None:
        raise OSError("the listing is not in key order")


def folder_by_shard(backend: Backend, folder: str, shards: range) -> Iterator[list[str]]:
    """A folder's names, one list for each shard. Over all shards, each name comes once."""
    start = SHARD_NAMES[shards.start] if shards.start else ""
    stop = SHARD_NAMES[shards.stop] if shards.stop in SHARDS else None
    return by_shard(backend.names(folder, start, stop), shards)


def sift(folder: str, names: Iterable[str], suffix: str) -> tuple[list[str], list[Stray]]:
    """The digests of the names that are a digest and this suffix, and the other names as strays."""
    names = list(names)
    digests = [name[:64] for name in names if name[64:] == suffix]
    if len(digests) == len(names) and _is_hex("".join(digests)):
        return digests, []
    digests = list(filter(_is_hex, digests))
    blobs = {digest + suffix for digest in digests}
    return digests, [Stray.named(f"{folder}/{name}") for name in names if name not in blobs]


def _is_hex(text: str) -> bool:
    return text.isascii() and not text.encode().translate(None, b"0123456789abcdef")
