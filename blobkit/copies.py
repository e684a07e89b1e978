"""Where a blob's bytes may be, besides its own file. A reader says what is there, and matches nothing."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import msgspec

from blobkit.hashing.payload import Opener, Payload
from blobkit.sessions.source import Unread
from blobkit.store.base import BlobStore
from blobkit.transcript.document import parse

_SECRET = re.compile(
    r"credentials.*|\.(ssh|aws|gnupg|env)|session_comms_identity|host-identity|stock-grants\.json.*"
    r"|console-session-fences\.json.*|.*\.(ed25519|pem|key)",
    re.IGNORECASE,
)
_TYPE_KEYS = ("media_type", "mime_type", "mimeType")
_MARKS = (*_TYPE_KEYS, ";base64,")
_MARK_IN_DECIMAL = re.compile(",\\s*".join(map(str, b"media_type")).encode())
_DATA_URL = re.compile(r"data:([\w+./-]{1,100}+(?:;[\w-]{1,40}=[\w-]{1,80}){0,4});base64,([\w+/=-]++)", re.ASCII)


class Origin(StrEnum):
    """What kind of copy it is."""

    OWN_OBJECT = "own-object"
    """Its own file, whose payload was whole: the sidecar or type was wrong or lost, or it was encoded twice."""
    STRAY_FILE = "stray-file"
    """A file in the store that the runtime does not look at, such as a misplaced one."""
    TWIN = "twin"
    """The same bytes under another id."""
    INLINE = "inline-copy"
    SET_ASIDE = "set-aside"
    """In a store of the blobs that were collected as garbage."""
    STORE = "store"
    MIRROR = "mirror"
    FILE = "file"


@dataclass(frozen=True)
class Place:
    """A file, and where in it. `members` lead into an archive, and `row` has the table's primary key."""

    path: str
    members: tuple[str, ...] = ()
    line: int | None = None
    table: str | None = None
    column: str | None = None
    row: tuple[tuple[str, object], ...] = ()
    session_id: str | None = None

    def __str__(self) -> str:
        file = "!".join([self.path, *self.members])
        if self.table:
            return f"{file}: {self.table}[{', '.join(str(value) for _, value in self.row)}]"
        return f"{file}:{self.line}" if self.line else file

    def inside(self, member: str) -> Place:
        return replace(self, members=(*self.members, member))


@dataclass(frozen=True)
class Candidate:
    """Bytes to try. `named` is the id that they are kept under, and `typed` says that their media type is known."""

    origin: Origin
    place: Place
    open: Opener
    named: str | None = None
    typed: bool = True


class OtherStore(msgspec.Struct, frozen=True):
    origin: Origin
    store: BlobStore


class Declared(msgspec.Struct, frozen=True):
    """The media type that a sidecar outside any store gives an id."""

    blob_id: str
    media_type: str


class Searched(msgspec.Struct, frozen=True):
    """A place that was read to its end, and what was in it."""

    location: str
    what: str


class Hidden(msgspec.Struct, frozen=True):
    """A folder that is searched only when it is named."""

    location: str


Find = Candidate | OtherStore | Declared | Searched | Hidden | Unread
Source = Callable[[], Iterator[Find]]
"""Gives what a place holds, as often as it is called. What it gives stays good after the next."""


def is_secret(name: str) -> bool:
    """Whether a file or folder of this name has keys, tokens or grants. It is never opened."""
    return _SECRET.fullmatch(name) is not None


def may_hold_copy(text: bytes) -> bool:
    """JSON text of which this is false need not be parsed."""
    return any(mark.encode() in text for mark in _MARKS) or _MARK_IN_DECIMAL.search(text) is not None


def embedded(value: object, origin: Origin, place: Place) -> Iterator[Candidate]:
    """Each object with a media type and `data`, and each data URL, at any depth of some parsed JSON.

    More JSON may be in a string, or in an array of its bytes, as a queued delivery's is.
    """
    pending = [value]
    while pending:
        match pending.pop():
            case dict(fields):
                if opened := _payload_of(fields):
                    yield Candidate(origin, place, opened, str(fields.get("blob_id")))
                pending += reversed(fields.values())
            case [int(), *_] as numbers if (data := _as_bytes(numbers)) is not None:
                pending += _inner(data)
            case list(items):
                pending += reversed(items)
            case str(text) if any(mark in text for mark in _MARKS):
                if inner := _inner(text.encode()):
                    pending += inner
                else:
                    yield from (Candidate(origin, place, _text(*url.groups())) for url in _DATA_URL.finditer(text))


def _payload_of(fields: dict[str, Any]) -> Opener | None:
    media_type = next((fields[key] for key in _TYPE_KEYS if key in fields), None)
    match media_type, fields.get("data"):
        case str(), str(text):
            return _text(media_type, text)
        case str(), list(numbers) if data := _as_bytes(numbers):
            return lambda: nullcontext(Payload.of_bytes(media_type, data))
    return None


def _text(media_type: str, text: str) -> Opener:
    return lambda: nullcontext(Payload.of_text(media_type, text))


def _as_bytes(numbers: Sequence[Any]) -> bytes | None:
    with suppress(TypeError, ValueError):
        return bytes(numbers)
    return None


def _inner(text: bytes) -> list[object]:
    with suppress(ValueError, RecursionError):
        if may_hold_copy(text):
            return [parse(text)]
    return []
