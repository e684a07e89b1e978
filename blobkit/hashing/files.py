"""Users' files as payloads."""

import codecs
import io
import os
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import IO

from blobkit.errors import BadInput, WrongType, file_faults
from blobkit.hashing.codec import Buffer
from blobkit.hashing.digests import ALL_RECIPES, Digests, digest
from blobkit.hashing.media import sniff_media_type
from blobkit.hashing.payload import Payload, read_chunks
from blobkit.hashing.recipes import Recipe

StrPath = str | os.PathLike[str]

_HEAD = 8192
DATA_URL = re.compile(rb"\s*data:([^,]*?);base64,", re.IGNORECASE)


def stream_payload(file: IO[bytes], media_type: str | None = None, *, base64: bool = False) -> Payload:
    """The bytes of a stream, typed by their content unless `media_type` is given.

    With `base64`, the stream holds them as a person saves base64: wrapped, with a final newline, or as a data URL.
    """
    chunks = read_chunks(file.read)
    if base64:
        head = _head(chunks).removeprefix(codecs.BOM_UTF8)
        if url := DATA_URL.match(head):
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
    if not isinstance(path, str | os.PathLike):
        raise WrongType.of(path, "a path", "a string or a Path")
    with file_faults():
        file = open(path, "rb", buffering=0)  # noqa: SIM115
    with file:
        before = file_version(file)
        payload = stream_payload(file, media_type, base64=base64)

        def chunks() -> Iterator[bytes]:
            yield from payload.chunks
            if file_version(file) != before:
                raise BadInput(f"{os.fspath(path)} changed while it was being read")

        yield Payload(payload.media_type, False, chunks())


def file_version(file: IO[bytes]) -> tuple[int, int, int] | None:
    """It changes whenever an open file is written."""
    status = os.fstat(file.fileno())
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def open_payload(source: Payload | Buffer | StrPath | IO[bytes], media_type: str | None = None) -> Iterator[Payload]:
    """The payload of bytes, a path or a binary file, typed by its content unless `media_type` is given."""
    if isinstance(source, Payload):
        yield source if media_type is None else replace(source, media_type=media_type)
    elif isinstance(source, bytes | bytearray | memoryview):
        yield stream_payload(io.BytesIO(source), media_type)
    elif isinstance(source, str | os.PathLike):
        with open_file(source, media_type) as payload:
            yield payload
    elif hasattr(source, "read") and isinstance(source.read(0), bytes):
        yield stream_payload(source, media_type)
    else:
        raise WrongType.of(source, "a blob", "bytes, a path or a file opened in binary mode")


@file_faults()
def digest_file(
    path: StrPath, media_type: str | None = None, *, base64: bool = False, recipes: Collection[Recipe] = ALL_RECIPES
) -> Digests:
    """A file's ids, as `.meerkat` and `.meta`, from one read in bounded memory."""
    with open_file(path, media_type, base64=base64) as payload:
        return digest(payload, recipes)
