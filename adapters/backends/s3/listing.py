"""Listing a bucket. A listing that may be incomplete or out of order raises."""

import errno
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise, takewhile
from typing import Any

from blobkit.adapters.backends.s3.clients import Clients
from blobkit.adapters.backends.s3.faults import as_os_errors

_PAGE, _FIRST_PAGE_OF_A_RANGE = 1000, 100


def keys(clients: Clients, bucket: str, prefix: str, after: str = "", **request: Any) -> Iterator[str]:
    """The keys that start with `prefix`, without it and in order. With a Delimiter, a folder is one key."""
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
        yield from (key[len(prefix) :] for key in found)
        if not page["IsTruncated"]:
            return
        last = found[-1] if found else last
        request |= {"ContinuationToken": token, "MaxKeys": _PAGE}


def folder_names(clients: Clients, bucket: str, prefix: str, start: str, stop: str | None) -> Iterator[str]:
    """The names directly under a prefix, from `start` and before `stop`."""
    just_before = f"{start[:-1]}{chr(ord(start[-1]) - 1)}~" if start else ""
    size = _PAGE if stop is None else _FIRST_PAGE_OF_A_RANGE
    listed = _first_parts(keys(clients, bucket, prefix, just_before, Delimiter="/", MaxKeys=size))
    return (name for name in takewhile(lambda name: stop is None or name < stop, listed) if name >= start)


def _first_parts(paths: Iterable[str]) -> Iterator[str]:
    """Each once. The empty object that consoles make for a folder has none."""
    return (name for name, _ in groupby(path.partition("/")[0] for path in paths) if name)


class Walk:
    """Folders that are asked for in order, from one flat listing: a request for 1,000 keys, not one for each folder."""

    def __init__(self, clients: Clients, bucket: str, prefix: str) -> None:
        self._where = clients, bucket, prefix
        self._keys: Iterator[str] = iter(())
        self._key: str | None = None
        self._last: str | None = None
        self.is_over = False

    def names(self, folder: str) -> list[str]:
        inside = f"{folder}/"
        last, self._last = self._last, None  # After a fault, the next folder starts a listing of its own.
        if last is None or inside <= last:
            self._keys = keys(*self._where, folder)
            self._key = next(self._keys, None)
        found = []
        while self._key is not None and (self._key < inside or self._key.startswith(inside)):
            if self._key >= inside:
                found.append(self._key[len(inside) :])
            self._key = next(self._keys, None)
        self._last = inside
        return list(_first_parts(found))
