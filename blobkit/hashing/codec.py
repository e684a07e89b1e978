"""Base64 that is exactly as strict as Rust's, whole or in pieces of any size."""

import re
from collections.abc import Iterable, Iterator

import pybase64

from blobkit.errors import InvalidBase64

Buffer = bytes | bytearray | memoryview
ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
encode = pybase64.b64encode
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def encoded_size(size: int) -> int:
    return (size + 2) // 3 * 4


def decode(text: Buffer | str) -> bytes:
    """The bytes of standard, padded, canonical base64. Anything else raises InvalidBase64, naming the fault."""
    try:
        return pybase64.b64decode(text, validate=True, canonical=True)
    except ValueError:
        raise InvalidBase64(_fault(text.encode(errors="replace") if isinstance(text, str) else text)) from None


def is_digits(text: Buffer) -> bool:
    """Whether any run of bytes holds base64 digits only, and so no padding."""
    whole = len(text) // 4 * 4 if len(text) > 64 else 0  # For a long run, decoding is the fastest check there is.
    try:
        decoded = len(pybase64.b64decode(text[:whole], validate=True)) if whole else 0
    except ValueError:
        return False
    return decoded == whole // 4 * 3 and not bytes(text[whole:]).translate(None, ALPHABET)


def is_plain(text: bytes) -> bool:
    """Whether it may be a piece of base64, and so stands in JSON as it is."""
    return is_digits(memoryview(text)[:-2]) and not text[-2:].translate(None, ALPHABET + b"=")


def _fault(text: Buffer) -> str:
    if odd := re.search(rb"[^A-Za-z0-9+/=]", text):
        if odd[0] in b"-_":
            return "it uses the URL-safe alphabet"
        return "it holds white space" if odd[0].isspace() else f"it holds the byte 0x{odd[0].hex()}"
    if re.search(rb"=[^=]|===", text):
        return "it has padding before its end"
    return "its padding is missing, or it is cut short" if len(text) % 4 else "its last digit has trailing bits"


class _Regrouper:
    """Recuts a stream at multiples of `unit`, carrying the rest over."""

    unit: int

    def __init__(self) -> None:
        self._carry = b""

    def _whole(self, chunk: Buffer) -> Buffer:
        if self._carry:
            chunk = self._carry + chunk
        cut = len(chunk) - len(chunk) % self.unit
        self._carry = bytes(chunk[cut:])
        return memoryview(chunk)[:cut]


class Encoder(_Regrouper):
    """Feeding it bytes in any pieces, then finishing, gives their base64."""

    unit = 3

    def feed(self, chunk: Buffer) -> bytes:
        return encode(self._whole(chunk))

    def finish(self) -> bytes:
        return encode(self._carry)


class Decoder(_Regrouper):
    """Feeding it text in any pieces, then finishing, accepts what `decode` accepts."""

    unit = 4
    _padded = False

    def feed(self, chunk: Buffer) -> bytes:
        text = self._whole(chunk)
        if not text:
            return b""
        if self._padded:
            raise InvalidBase64("it has padding before its end")
        self._padded = text[-1] == ord("=")
        return decode(text)

    def finish(self) -> bytes:
        return decode(self._carry)


def decode_lax(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The bytes of base64 that may be URL-safe, unpadded or wrapped, or have trailing bits. Raises InvalidBase64."""
    carry = b""
    try:
        for chunk in chunks:
            digits = carry + chunk.translate(_URL_SAFE, b"= \t\r\n")
            cut = len(digits) // 4 * 4
            carry = digits[cut:]
            yield pybase64.b64decode(digits[:cut], validate=True)
        yield pybase64.b64decode(carry + b"=" * (-len(carry) % 4), validate=True)
    except ValueError:
        raise InvalidBase64("it is base64 in no usual spelling") from None
