"""Users' files as payloads."""

import codecs
import os
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO

from blobkit.errors import BadInput
from blobkit.hashing.digests import ALL_RECIPES, Digests, digest
from blobkit.hashing.media import sniff_media_type
from blobkit.hashing.payload import Payload, read_chunks
from blobkit.hashing.recipes import Recipe

StrPath = str | os.PathLike[str]

_HEAD = 8192
_DATA_URL = re.compile(rb"\s*data:([^,]*?);base64,", re.IGNORECASE)


def stream_payload(file: IO[bytes], media_type: str | None = None, *, base64: bool = False) -> Payload:
    """The bytes of a stream, typed by their content unless `media_type` is given.

    With `base64`, the stream holds them as a person saves base64: wrapped, with a final newline, or as a data URL.
    """
    chunks = read_chunks(file.read)
    if base64:
        head = _head(chunks).removeprefix(codecs.BOM_UTF8)
        if url := _DATA_URL.match(head):
            head = head[url.end() :]
            if media_type is None and url[1]:
                media_type = url[1].decode(errors="replace")
        text = (chunk.translate(None, b" \t\r\n") for chunk in chain([head], chunks))
        chunks = iter(Payload("", True, text).as_bytes())
    if media_type is None:
        head = _head(chunks)
        media_type, chunks = sniff_media_type(head), chain([head], chunks)
    return Payload(media_type, False, chunks)


def _head(chunks: Iterator[bytes]) -> bytes:
    head = b""
    while len(head) < _HEAD and (chunk := next(chunks, None)) is not None:
        head += chunk
    return head


@contextmanager
def open_file(path: StrPath, media_type: str | None = None, *, base64: bool = False) -> Iterator[Payload]:
    """A file's payload, as `stream_payload` reads it. If the file changes meanwhile, the last read raises BadInput."""
    with open(path, "rb", buffering=0) as file:
        before = _version(file)
        payload = stream_payload(file, media_type, base64=base64)

        def chunks() -> Iterator[bytes]:
            yield from payload.chunks
            if _version(file) != before:
                raise BadInput(f"{os.fspath(path)} changed while it was being read")

        yield Payload(payload.media_type, False, chunks())


def _version(file: IO[bytes]) -> tuple[int, int, int] | None:
    status = os.fstat(file.fileno())
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns) if stat.S_ISREG(status.st_mode) else None


def digest_file(
    path: StrPath, media_type: str | None = None, *, base64: bool = False, recipes: Collection[Recipe] = ALL_RECIPES
) -> Digests:
    """A file's ids, as `.meerkat` and `.meta`, from one read in bounded memory."""
    with open_file(path, media_type, base64=base64) as payload:
        return digest(payload, recipes)
