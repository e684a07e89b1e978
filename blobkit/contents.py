"""Every byte that a deployment keeps outside its blobs, for searches that must not depend on knowing a format."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import StrEnum
from operator import attrgetter
from typing import Protocol

import msgspec

from blobkit.copies import Place
from blobkit.errors import Corrupt, InvalidBase64, NotFound, ReadFailed
from blobkit.hashing.media import is_image
from blobkit.hashing.payload import Payload
from blobkit.ids import BlobId
from blobkit.sessions.source import Unread
from blobkit.store.base import BlobStore

BATCH_SIZE = 1 << 20
IN_A_COPY = "it is in an archive, a backup or a copy of the deployment, which `erase` never changes: delete that"


class Batch(msgspec.Struct, frozen=True):
    """Many cells of a table, or many lines of a file, to search at once. `parts` gives each with its own place."""

    place: Place
    data: bytes
    parts: Callable[[], Iterable[tuple[Place, bytes]]]


Content = Batch | BlobStore | Unread
"""A store is another than the deployment's own, such as that of an archive."""


class FileClass(StrEnum):
    """What takes the space."""

    LIVE = "live"
    HISTORY = "history-only"
    NAMED = "named-elsewhere"
    UNREFERENCED = "unreferenced"
    SET_ASIDE = "set-aside"
    DATABASES = "databases"
    BACKUPS = "backups"
    OTHER = "other"


class Garbage(Protocol):
    """The blobs that have been set aside: one store for each run."""

    def runs(self) -> dict[str, BlobStore]:
        """By name, oldest first."""

    def new(self, run: str) -> BlobStore: ...

    def tidy(self, run: str) -> None:
        """Remove what is left of a run that has no blob."""


def overlapping(chunks: Iterable[bytes], longest: int) -> Iterator[bytes]:
    """A stream in pieces, so that whatever is up to `longest` bytes long lies whole in one of them."""
    kept, waiting, size = b"", [], 0
    for chunk in chunks:
        waiting.append(chunk)
        if (size := size + len(chunk)) >= max(BATCH_SIZE, 2 * longest):
            yield (piece := b"".join([kept, *waiting]))
            kept, waiting, size = piece[-longest:], [], 0
    if waiting:
        yield b"".join([kept, *waiting])


def may_hold_text(media_type: str | None) -> bool:
    """Whether a blob of this type may name or contain another. An SVG may."""
    return media_type is None or not is_image(media_type) or "xml" in media_type


def blob_contents(store: BlobStore, blob_id: BlobId, longest: int) -> Iterator[bytes]:
    """All that is kept under an id, as stored and decoded, proven or not. Raises ReadFailed if that is unknown."""
    is_read, damage = False, None
    for copy in store.copies_of(blob_id):
        for form in (attrgetter("chunks"), Payload.as_bytes):
            try:
                with suppress(NotFound, InvalidBase64), copy.open() as payload:
                    yield from overlapping(form(payload), longest)
                    is_read = True
                    if not payload.is_text:
                        break
            except Corrupt as error:
                damage = error
    if damage and not is_read:
        raise ReadFailed(f"{damage}, so what it holds is unknown")
