"""Storing files and folders."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

from blobkit.errors import BadInput, InvalidBase64, describe
from blobkit.hashing.files import StrPath, open_file
from blobkit.hashing.payload import Payload
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId
from blobkit.scan.pools import WRITING_THREADS, in_order, thread_pool
from blobkit.store.base import BlobStore
from blobkit.store.layouts import LITTER
from blobkit.store.writer import Writer

_SYNC_EVERY = 4096
_PROBES = 128


@dataclass(frozen=True)
class Put:
    """A file that is stored durably. `written` is false where a good copy was already there."""

    path: str
    blob_id: BlobId
    media_type: str
    size: int
    written: bool


@dataclass(frozen=True)
class NotPut:
    """A file or folder that could not be read."""

    path: str
    error: str


def put_files(
    store: BlobStore,
    paths: Iterable[StrPath],
    *,
    recipe: Recipe = Recipe.MEERKAT,
    media_type: str | None = None,
    base64: bool = False,
) -> Iterator[Put | NotPut]:
    """Store files, and all files in folders, in order. A fault of the store's is raised, after what was stored.

    In folders, hidden entries, what operating systems leave, links to folders and the store itself are passed over.
    """
    stored: list[Put | NotPut] = []
    own = os.path.realpath(store.location)
    files = (found for path in paths for found in _files(os.fspath(path), own))
    first = list(islice(files, _PROBES))
    with store.writer() as writer, thread_pool(WRITING_THREADS, list(map(_size, first))) as pool:
        put = partial(_put_file, writer, recipe, media_type, base64)
        try:
            for result in in_order(pool, put, chain(first, files), 8 * WRITING_THREADS):
                stored.append(result)
                if len(stored) == _SYNC_EVERY:
                    yield from _synced(writer, stored)
        except (Exception, KeyboardInterrupt):
            yield from _synced(writer, stored)
            raise
        yield from _synced(writer, stored)


def _size(path: str | NotPut) -> int:
    with suppress(OSError, ValueError):
        return os.path.getsize(path) if isinstance(path, str) else 0
    return 0


def _synced(writer: Writer, stored: list[Put | NotPut]) -> list[Put | NotPut]:
    results, stored[:] = stored[:], []
    writer.sync()
    return results


def put_payload(writer: Writer, name: str, payload: Payload, recipe: Recipe) -> Put:
    stored = writer.put(payload, recipe)
    return Put(name, stored.proof.blob_id, stored.proof.media_type, stored.proof.size, stored.written)


def _put_file(writer: Writer, recipe: Recipe, media_type: str | None, base64: bool, path: str | NotPut) -> Put | NotPut:
    if isinstance(path, NotPut):
        return path
    try:
        with open_file(path, media_type, base64=base64) as payload:
            return put_payload(writer, path, payload, recipe)
    except InvalidBase64 as error:
        return NotPut(path, f"{path} is not base64: {error.detail}")
    except (BadInput, OSError) as error:
        return NotPut(path, describe(error))


def _files(path: str, store: str) -> Iterator[str | NotPut]:
    if not os.path.isdir(path):
        yield path
        return
    folders = [path]
    while folders:
        if os.path.realpath(folder := folders.pop()) == store:
            continue
        try:
            with os.scandir(folder) as listing:
                entries = [each for each in listing if each.name[0] != "." and not LITTER.fullmatch(each.name)]
        except OSError as error:
            yield NotPut(folder, describe(error))
            continue
        entries.sort(key=lambda entry: entry.name)
        folders += [entry.path for entry in reversed(entries) if entry.is_dir(follow_symlinks=False)]
        for entry in entries:
            if os.path.isfile(entry) if entry.is_symlink() else entry.is_file():
                yield entry.path
            elif not os.path.isdir(entry):
                yield NotPut(entry.path, f"{entry.path} is not a regular file")
