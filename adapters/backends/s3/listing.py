"""Listing a bucket. A listing that may be incomplete or out of order raises."""

import errno
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, groupby, pairwise, takewhile
from typing import Any

from blobkit.adapters.backends.s3.clients import Clients
from blobkit.adapters.backends.s3.faults import as_os_errors
from blobkit.scan.pools import in_order, thread_pool
from blobkit.store.listing import SHARD_NAMES, shard_of

_PAGE, _FIRST_PAGE_OF_A_RANGE = 1000, 100
_RANGES_AT_ONCE = 16
_FILL = 0.85  # Of a range's last page. Keys are not spread quite evenly, and one too many costs another request.
_CUTS = [*SHARD_NAMES[1:], "g"]


def keys(clients: Clients, bucket: str, prefix: str, after: str, *, to_the_end: bool, **request: Any) -> Iterator[str]:
    """The keys that start with `prefix`, without it and in order. With a Delimiter, a folder is one key.

    Ids are uniform, so the first page shows how to cut the rest into ranges that are listed at once. That is done only
    for a caller that means to read `to_the_end`.
    """
    pages_after = partial(_pages, clients, bucket, prefix, request)
    pages = pages_after(after)
    yield from (first := next(pages))
    if not to_the_end or len(first) < _PAGE or len(cuts := _cuts(first)) < 3:
        yield from chain.from_iterable(pages)
        return
    pool = thread_pool(_RANGES_AT_ONCE)
    try:
        for found in in_order(pool, partial(_range, pages_after), pairwise(cuts), _RANGES_AT_ONCE):
            yield from found
    finally:
        pool.shutdown(cancel_futures=True)
    yield from _keys_after(pages_after, cuts[-1])


def _cuts(first: list[str]) -> list[str]:
    """The first page's last key, and then the ends of ranges of about a page. The last is past every id."""
    step = max(1, int(_FILL * (shard_of(first[-1]) - shard_of(first[0]))))
    ahead = [cut for cut in _CUTS if cut > first[-1]]
    return [first[-1], *ahead[step - 1 : -1 : step], *ahead[-1:]]


def _range(pages_after: Callable[[str], Iterator[list[str]]], ends: tuple[str, str]) -> list[str]:
    return list(takewhile(lambda key: key <= ends[1], _keys_after(pages_after, ends[0])))


def _keys_after(pages_after: Callable[[str], Iterator[list[str]]], after: str) -> Iterator[str]:
    """A server may give the folder that `after` names once more."""
    return (key for page in pages_after(after) for key in page if key > after)


def _pages(clients: Clients, bucket: str, prefix: str, request: dict[str, Any], after: str) -> Iterator[list[str]]:
    url, last = f"s3://{bucket}/{prefix}".rstrip("/"), ""
    request = {"Bucket": bucket, "Prefix": prefix, "MaxKeys": _PAGE, **request}
    if after:
        request["StartAfter"] = prefix + after
    while True:
        with as_os_errors(url, "list"):
            page = clients.plain.list_objects_v2(**request)
        files = [entry["Key"] for entry in page.get("Contents", [])]
        found = sorted(files + [entry["Prefix"] for entry in page.get("CommonPrefixes", [])])
        if any(a > b for a, b in pairwise(files)) or (found and found[0] < last):
            raise OSError(errno.EIO, "the listing is not in key order: directory buckets are not supported", url)
        token = page.get("NextContinuationToken")
        if "IsTruncated" not in page or (page["IsTruncated"] and token in (None, "", request.get("ContinuationToken"))):
            raise OSError(errno.EIO, "the server's listing is incomplete", url)
        yield [key[len(prefix) :] for key in found]
        if not page["IsTruncated"]:
            return
        last = found[-1] if found else last
        request |= {"ContinuationToken": token, "MaxKeys": _PAGE}


def folder_names(clients: Clients, bucket: str, prefix: str, start: str, stop: str | None) -> Iterator[str]:
    """The names directly under a prefix, from `start` and before `stop`."""
    just_before = f"{start[:-1]}{chr(ord(start[-1]) - 1)}~" if start else ""
    size = _PAGE if stop is None else _FIRST_PAGE_OF_A_RANGE
    found = keys(clients, bucket, prefix, just_before, to_the_end=stop is None, Delimiter="/", MaxKeys=size)
    listed = _first_parts(found)
    return (name for name in takewhile(lambda name: stop is None or name < stop, listed) if name >= start)


def _first_parts(paths: Iterable[str]) -> Iterator[str]:
    """Each once. The empty object that consoles make for a folder has none."""
    return (name for name, _ in groupby(path.partition("/")[0] for path in paths) if name)


class Walk:
    """Folders that are asked for in order, from one flat listing: a request for 1,000 keys, not one for each folder."""

    def __init__(self, clients: Clients, bucket: str, prefix: str, *, to_the_end: bool) -> None:
        self._keys_after = partial(keys, clients, bucket, prefix, to_the_end=to_the_end)
        self._keys: Iterator[str] = iter(())
        self._key: str | None = None
        self._last: str | None = None
        self.is_over = False

    def names(self, folder: str) -> list[str]:
        inside = f"{folder}/"
        last, self._last = self._last, None  # After a fault, the next folder starts a listing of its own.
        if last is None or inside <= last:
            self._keys = self._keys_after(folder)
            self._key = next(self._keys, None)
        found = []
        while self._key is not None and (self._key < inside or self._key.startswith(inside)):
            if self._key >= inside:
                found.append(self._key[len(inside) :])
            self._key = next(self._keys, None)
        self._last = inside
        return list(_first_parts(found))
