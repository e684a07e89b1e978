"""Storing files and folders."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

from blobkit.errors import describe
from blobkit.hashing.payload import Payload
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId
from blobkit.operations.identify import NotRead, UserFile, read_user_file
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


def put_files(
    store: BlobStore,
    paths: Iterable[UserFile],
    *,
    recipe: Recipe = Recipe.MEERKAT,
    media_type: str | None = None,
    base64: bool = False,
) -> Iterator[Put | NotRead]:
    """Store files, and all files in folders, in order. A fault of the store's is raised, after what was stored.

    In folders, hidden entries, what operating systems leave, links to folders and the store itself are passed over.
    """
    stored: list[Put | NotRead] = []
    own, paths = os.path.realpath(store.location), list(paths)
    # A stream is read on this thread. Ctrl-C also ends the program that feeds it, and must not pass for its end.
    has_stream = not all(isinstance(path, str | os.PathLike) for path in paths)
    files = (found for path in paths for found in _files(path, own))
    first = list(islice(files, _PROBES))
    with store.writer() as writer, thread_pool(WRITING_THREADS, list(map(_size, first))) as pool:
        put = partial(_put_file, writer, recipe, media_type, base64)
        try:
            for result in in_order(None if has_stream else pool, put, chain(first, files), 8 * WRITING_THREADS):
                stored.append(result)
                if len(stored) == _SYNC_EVERY:
                    yield from _synced(writer, stored)
        except Exception, KeyboardInterrupt:
            yield from _synced(writer, stored)
            raise
        yield from _synced(writer, stored)


def _size(path: UserFile | NotRead) -> int:
    with suppress(OSError, ValueError):
        return os.path.getsize(path) if isinstance(path, str) else 0
    return 0


def _synced(writer: Writer, stored: list[Put | NotRead]) -> list[Put | NotRead]:
    results, stored[:] = stored[:], []
    writer.sync()
    return results


def _put_file(
    writer: Writer, recipe: Recipe, media_type: str | None, base64: bool, file: UserFile | NotRead
) -> Put | NotRead:
    def put(name: str, payload: Payload) -> Put:
        stored = writer.put(payload, recipe)
        return Put(name, stored.proof.blob_id, stored.proof.media_type, stored.proof.size, stored.written)

    return file if isinstance(file, NotRead) else read_user_file(file, put, media_type, base64=base64)


def _files(path: UserFile, store: str) -> Iterator[UserFile | NotRead]:
    if not isinstance(path, str | os.PathLike) or not os.path.isdir(path):
        yield os.fspath(path) if isinstance(path, os.PathLike) else path
        return
    folders = [os.fspath(path)]
    while folders:
        if os.path.realpath(folder := folders.pop()) == store:
            continue
        try:
            with os.scandir(folder) as listing:
                entries = [each for each in listing if each.name[0] != "." and not LITTER.fullmatch(each.name)]
        except OSError as error:
            yield NotRead(folder, describe(error))
            continue
        entries.sort(key=lambda entry: entry.name)
        folders += [entry.path for entry in reversed(entries) if entry.is_dir(follow_symlinks=False)]
        for entry in entries:
            if os.path.isfile(entry) if entry.is_symlink() else entry.is_file():
                yield entry.path
            elif not os.path.isdir(entry):
                yield NotRead(entry.path, f"{entry.path} is not a regular file")
