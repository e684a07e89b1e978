"""Hashing many streams, by whichever engine suits the CPU and the work."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Protocol

from blobkit.hashing import codec
from blobkit.hashing.payload import CHUNK


class Stream(Protocol):
    def readinto(self, buffer: memoryview, /) -> int:
        """The next bytes, into a buffer of at least ROOM bytes. It gives none only at the end, and never raises."""


ROOM = 8192


class Engine(Protocol):
    name: str

    def hash_all[AnyStream: Stream](self, streams: Iterable[AnyStream], /) -> Iterator[tuple[AnyStream, str]]:
        """Each stream with its SHA-256 in hex, as it ends. A stream is taken only when there is room for it."""

    def hash_each(self, messages: Sequence[bytes], /) -> list[str]:
        """The SHA-256 of each small message, in hex and in order."""

    def is_digits(self, text: memoryview, /) -> bool:
        """Whether writable memory holds base64 digits only."""


class OpenSSL:
    """One stream after another."""

    name = "OpenSSL"
    is_digits = staticmethod(codec.is_digits)

    def hash_all[AnyStream: Stream](self, streams: Iterable[AnyStream]) -> Iterator[tuple[AnyStream, str]]:
        buffer = None
        for stream in streams:
            hasher, buffer = hashlib.sha256(), buffer or memoryview(bytearray(CHUNK))
            while count := stream.readinto(buffer):
                hasher.update(buffer[:count])
            yield stream, hasher.hexdigest()

    def hash_each(self, messages: Sequence[bytes]) -> list[str]:
        return [hashlib.sha256(message).hexdigest() for message in messages]


@cache
def fastest_engine() -> Engine:
    """The `simd` extra's lanes, where they are installed, run on this CPU and pass their self-test."""
    try:
        from blobkit.hashing.simd.lanes import lanes_for_this_cpu

        return lanes_for_this_cpu() or OpenSSL()
    except ImportError, OSError, RuntimeError:
        return OpenSSL()
