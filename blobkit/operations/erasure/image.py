"""One image: its bytes, every id that it has, and how to recognise it in any text."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from blobkit.errors import InvalidBase64
from blobkit.hashing import codec
from blobkit.hashing.payload import pieces

_SAMPLE = 48
_NUMBERS = re.compile(rb"[0-9]+,[0-9]+,[0-9]+,[0-9]+,")
_STANDARD = bytes.maketrans(b"-_", b"+/")
_WRAPPING = b"\\ \t\r\n"
_WIDEST_SPELLING = 24  # Bytes of text for each byte of an indented decimal array.


class Needle:
    """A long string, with a short piece of it that rules most texts out quickly."""

    def __init__(self, whole: bytes) -> None:
        middle = len(whole) // 2
        self.whole, self.sample = whole, whole[max(middle - _SAMPLE // 2, 0) : middle + _SAMPLE // 2]

    def is_in(self, text: bytes) -> bool:
        return len(text) >= len(self.whole) > 0 and self.sample in text and self.whole in text


@dataclass
class Picture:
    data: bytes
    media_type: str

    @cached_property
    def _raw(self) -> Needle:
        return Needle(self.data)

    @cached_property
    def encoded(self) -> list[Needle]:
        """The digits that its bytes alone decide, at each of the three offsets at which they can be in longer data."""
        spans = (self.data[skip:] for skip in range(3))
        return [Needle(codec.encode(span[: len(span) // 3 * 3])) for span in spans]

    @cached_property
    def _decimal(self) -> list[tuple[bytes, bytes]]:
        """Only samples: the whole would be four times as long, and is made when one is seen."""
        return [(_as_numbers(each.sample), each.whole) for each in (self._raw, *self.encoded)]

    def is_in(self, text: bytes, unwrapped: bytes) -> bool:
        if self._raw.is_in(text) or any(needle.is_in(unwrapped) for needle in self.encoded):
            return True
        if not _NUMBERS.search(unwrapped):
            return False
        return any(
            sample and sample in unwrapped and _as_numbers(whole) in unwrapped for sample, whole in self._decimal
        )

    def is_spelled(self, text: str) -> bool:
        """Whether this is its base64, and nothing more."""
        with suppress(InvalidBase64, UnicodeError):
            if len(self.data) <= len(text) <= 2 * len(self.data) + 8:
                return b"".join(codec.decode_lax(pieces(text.encode()))) == self.data
        return False


@dataclass
class TracedImage:
    """`pictures` are its bytes, if any are left, and those of a conversion that it came from or was given."""

    ids: set[str] = field(default_factory=set)
    pictures: list[Picture] = field(default_factory=list)

    @property
    def longest(self) -> int:
        """The most bytes that one copy takes in any spelling, within what can be held in memory."""
        size = max((len(picture.data) for picture in self.pictures), default=0)
        return max(min(_WIDEST_SPELLING * size, 64 << 20), 5 * size, 4096)

    def is_in(self, text: bytes) -> bool:
        """As bytes, in base64 however it is wrapped or escaped, or as an array of decimal bytes."""
        if not self.pictures:
            return False
        unwrapped = text.replace(b"\\n", b"").replace(b"\\r", b"") if b"\\" in text else text
        unwrapped = unwrapped.translate(_STANDARD, _WRAPPING)
        return any(picture.is_in(text, unwrapped) for picture in self.pictures)

    @property
    def samples(self) -> list[bytes]:
        """Telling pieces of its second half, for a search of pages that each hold only a part of it."""
        needles = (each for picture in self.pictures for each in (picture.data, picture.encoded[0].whole))
        starts = ((whole, len(whole) * step // 16) for whole in needles for step in range(8, 16))
        found = (whole[start : start + _SAMPLE] for whole, start in starts)
        return [piece for piece in found if len(piece) == _SAMPLE and len(set(piece)) > 16]

    def is_named_in(self, text: bytes) -> bool:
        return any(blob_id[-64:].encode() in text for blob_id in self.ids)

    def is_spelled(self, text: str) -> bool:
        return any(picture.is_spelled(text) for picture in self.pictures)


def _as_numbers(data: bytes) -> bytes:
    return ",".join(map(str, data)).encode()
