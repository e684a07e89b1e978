"""The one kind of payload that every layout gives and takes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from blobkit.hashing import codec
from blobkit.hashing.recipes import require_bytes, utf8

CHUNK = 192 * 1024
"""Small enough that a piece is still in cache when it is hashed, and a whole number of base64 groups either way."""

# glibc gives freed memory back to the kernel until it has seen a larger block freed. Without this one, every piece of a
# stream would be faulted in afresh, which takes as long as hashing it.
bytes(8 << 20)


@dataclass(frozen=True)
class Payload:
    """A blob's contents, to be read once.

    With `is_text`, the chunks are the UTF-8 of meerkat's `data` string, which is usually base64, and each ends
    between two characters. Otherwise they are raw bytes. `defect` is a fault beside the contents: the runtime still
    serves the blob, but it must be written again.
    """

    media_type: str
    is_text: bool
    chunks: Iterable[bytes]
    defect: str | None = None
    size: int | None = None
    """The number of raw bytes, where a store knows it without reading them."""

    @classmethod
    def of_bytes(cls, media_type: str, data: codec.Buffer) -> Self:
        return cls(media_type, False, pieces(require_bytes(data)))

    @classmethod
    def of_text(cls, media_type: str, data: str) -> Self:
        text = utf8(data)
        return cls(media_type, True, pieces(text) if data.isascii() else [text])

    def as_bytes(self) -> Iterable[bytes]:
        """The raw bytes. Iterating raises InvalidBase64 where text has none."""
        return _through(codec.Decoder(), self.chunks) if self.is_text else self.chunks

    def as_text(self) -> Iterable[bytes]:
        """meerkat's `data` string."""
        return self.chunks if self.is_text else _through(codec.Encoder(), self.chunks)

    def watched(self, watch: Callable[[bytes], object]) -> Self:
        """The same payload, which shows each chunk to `watch` as it is read."""

        def chunks() -> Iterator[bytes]:
            for chunk in self.chunks:
                watch(chunk)
                yield chunk

        return replace(self, chunks=chunks())


Opener = Callable[[], AbstractContextManager[Payload]]
"""Gives the same payload each time that it is called."""


def pieces(data: codec.Buffer) -> Iterator[bytes]:
    return (bytes(data[start : start + CHUNK]) for start in range(0, len(data), CHUNK))


def read_chunks(read: Callable[[int], bytes]) -> Iterator[bytes]:
    """All that a file's `read` gives, however short its reads are."""
    return iter(partial(read, CHUNK), b"")


def _through(coder: codec.Encoder | codec.Decoder, chunks: Iterable[bytes]) -> Iterator[bytes]:
    yield from map(coder.feed, chunks)
    yield coder.finish()
