"""What `repair --from` takes: stores, deployments, archives, a continuity mirror, image files and folders of them."""

import codecs
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from blobkit.adapters.disk import is_file, is_folder
from blobkit.adapters.home.layout import home_at
from blobkit.adapters.search import is_store
from blobkit.adapters.targets import LOCAL_STORE, open_deployment
from blobkit.errors import BlobkitError, InvalidBase64, describe
from blobkit.hashing.files import open_file
from blobkit.hashing.media import UNKNOWN
from blobkit.operations.repair.matching import Candidate, Origin, Wanted
from blobkit.operations.repair.sources import embedded, in_deployment
from blobkit.sessions.source import Unread
from blobkit.transcript.document import SIZE_LIMIT

_MIRROR, _MIRROR_ROW = "blobs.jsonl", b'{"blob_id"'
_HEAD = 8192
_Found = Iterator[Candidate | Unread]


def files_under(top: Path, wanted: Wanted) -> _Found:
    """Everything below a path, each folder once even where links loop."""
    pending, seen = [top], set()
    while pending:
        path = pending.pop()
        try:
            if is_file(path):
                yield from _in_file(path)
            elif is_folder(path) and (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                if home_at(path):
                    yield from in_deployment(open_deployment(path), wanted)
                    continue
                if has_blobs := is_store(path):
                    yield from in_deployment(open_deployment(path), wanted)
                children = sorted(filter(_is_searched, path.iterdir()), reverse=True)
                pending += (child for child in children if child.is_file() or not has_blobs)
        except (BlobkitError, OSError) as error:
            yield Unread(str(path), getattr(error, "strerror", None) or describe(error))


def _is_searched(path: Path) -> bool:
    """Keys and tokens live in hidden folders and under these names, and are never opened."""
    name = path.name.lower()
    return name in (".rkat", LOCAL_STORE) or not name.startswith((".", "credentials"))


def _in_file(path: Path) -> _Found:
    with open(path, "rb") as file:
        text = file.read(_HEAD).removeprefix(codecs.BOM_UTF8).lstrip()
    if path.name == _MIRROR or text.startswith(_MIRROR_ROW):
        yield from _in_mirror(path)
        return
    yield Candidate(Origin.FILE, str(path), partial(open_file, path), typed=False)
    if text.startswith(b"{") and path.stat().st_size <= SIZE_LIMIT:
        with suppress(ValueError, RecursionError):
            yield from embedded(_parse(path.read_bytes()), Origin.FILE, str(path))
    elif _is_saved_base64(path):
        yield Candidate(Origin.FILE, str(path), partial(open_file, path, base64=True), typed=False)


def _is_saved_base64(path: Path) -> bool:
    """Only a known signature or a data URL shows that text was meant to be decoded."""
    with suppress(InvalidBase64), open_file(path, base64=True) as payload:
        return payload.media_type != UNKNOWN
    return False


def _in_mirror(path: Path) -> _Found:
    with open(path, "rb") as file:
        for number, line in enumerate(iter(partial(file.readline, SIZE_LIMIT + 1), b""), 1):
            where = f"{path}:{number}"
            if len(line) > SIZE_LIMIT:
                yield Unread(where, f"the line is over the limit of {SIZE_LIMIT >> 20} MiB, so the rest was not read")
                return
            if line.removeprefix(codecs.BOM_UTF8).strip():
                try:
                    rows = list(embedded(_parse(line), Origin.MIRROR, where))
                except (ValueError, RecursionError) as error:
                    yield Unread(where, f"not a row of UTF-8 JSON: {error}")
                else:
                    yield from rows
                    if not rows:
                        yield Unread(where, "the row has no media_type and data")


def _parse(data: bytes) -> object:
    return msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8))
