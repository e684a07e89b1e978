"""What a recipe hashes of a large object, as a stream that checks the rest of the file on the way."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from blobkit.errors import InvalidBase64, ReadFailed
from blobkit.hashing import codec
from blobkit.hashing.payload import Payload
from blobkit.hashing.recipes import Recipe
from blobkit.store.values import Slice

_GROUP = 4


class HashStream:
    """A slice under one recipe. `size` is the blob's size in bytes once all was read and found in order."""

    __slots__ = ("_encoder", "_file", "_is_digits", "_last", "_left", "_ready", "digest", "piece", "recipe", "size")

    def __init__(self, digest: str, piece: Slice, recipe: Recipe, is_digits: Callable[[memoryview], bool]) -> None:
        assert piece.rest, "only a large object is streamed"
        self.digest, self.piece, self.recipe = digest, piece, recipe
        self.size: int | None = None
        self._file = piece.rest
        self._is_digits = is_digits if piece.is_text else None
        self._encoder = codec.Encoder() if recipe.hashes_text and not piece.is_text else None
        # Text's last group may be padded, so it is read apart.
        self._last = _GROUP if piece.is_text else 0
        self._left = piece.length - len(piece.head) - self._last
        self._ready = recipe.preamble(piece.media_type) + (self._encoder.feed if self._encoder else bytes)(piece.head)
        if piece.is_text and (piece.length % _GROUP or not codec.is_digits(piece.head)):
            self.close()

    def readinto(self, buffer: memoryview) -> int:
        """A fault ends the stream early, and leaves `size` unknown."""
        try:
            while not self._ready:
                if self._left <= 0:
                    if self._left < 0:
                        return 0
                    self._ready = self._ending()
                elif self._encoder:
                    self._ready = self._encoder.feed(buffer[: self._read(buffer[: len(buffer) // 4 * 3 - 3])])
                else:
                    count = self._read(buffer)
                    if self._is_digits and not self._is_digits(buffer[:count]):
                        raise InvalidBase64("it holds other bytes than digits")
                    return count
        except OSError, InvalidBase64:
            self.close()
            return 0
        ready, self._ready = self._ready, b""
        buffer[: len(ready)] = ready
        return len(ready)

    def _read(self, buffer: memoryview) -> int:
        if not (count := self._file.readinto(buffer[: self._left])):
            raise OSError("it ends early")
        self._left -= count
        return count

    def _ending(self) -> bytes:
        piece, rest = self.piece, b""
        expected = self._last + len(piece.trailer)
        while len(rest) <= expected and (more := self._file.read(expected + 1)):
            rest += more
        if len(rest) != expected or not rest.endswith(piece.trailer):
            raise OSError("it ends otherwise")
        last = rest[: self._last]
        self.size = (piece.length - _GROUP) // 4 * 3 + len(codec.decode(last)) if last else piece.length
        self.close()
        return self._encoder.finish() if self._encoder else last

    def close(self) -> None:
        if self._left >= 0:
            self._left = -1
            self._file.close()


class DecodedStream:
    """As HashStream, for text under the recipe that hashes its bytes."""

    recipe = Recipe.META

    def __init__(self, digest: str, piece: Slice) -> None:
        self.digest, self.piece = digest, piece
        self.size: int | None = None
        self._chunks, self._is_open = self._decoded(), True
        self._ready = memoryview(self.recipe.preamble(piece.media_type))

    def _decoded(self) -> Iterator[bytes]:
        size = 0
        with suppress(ReadFailed, InvalidBase64):
            for chunk in filter(None, Payload(self.piece.media_type, True, self.piece.chunks()).as_bytes()):
                size += len(chunk)
                yield chunk
            self.size = size
        self.close()

    def readinto(self, buffer: memoryview) -> int:
        ready = self._ready or memoryview(next(self._chunks, b""))
        count = min(len(ready), len(buffer))
        buffer[:count], self._ready = ready[:count], ready[count:]
        return count

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.piece.close()
