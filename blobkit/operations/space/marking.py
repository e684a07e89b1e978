"""Which blobs something may name. Free text can quote an id anywhere, so this looks for digits, and knows no format."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from blobkit.contents import Batch, Content, blob_contents, may_hold_text
from blobkit.errors import ReadFailed
from blobkit.ids import BlobId
from blobkit.sessions.source import Unread
from blobkit.store.base import BlobStore

LONGEST = 4096
"""Of an id in any spelling: as an indented array of its bytes."""
_DIGITS = 64
_NUMBER = re.compile(rb"[0-9]+")


def _mask(members: bytes) -> bytes:
    return bytes(byte in members for byte in range(256))


_HEX = _mask(b"0123456789abcdefABCDEF")
_DECIMAL = _mask(b"0123456789, \t\r\n\\n")  # An array may be indented, and then quoted.


def _runs(data: bytes, mask: bytes, shortest: int) -> Iterator[bytes]:
    """Each long run of the mask's bytes. This is many times faster than a regular expression."""
    marks, wanted, end = data.translate(mask) + b"\0", b"\1" * shortest, 0
    while (start := marks.find(wanted, end)) >= 0:
        end = marks.find(b"\0", start + shortest)
        yield data[start:end]


def digests_in(data: bytes) -> Iterator[bytes]:
    """Every 64 hex digits in a row, in lower case: as they are, in UTF-16, or as decimal bytes."""
    if b"\0" in data:
        data = data.replace(b"\0", b"")
    for run in _runs(data, _HEX, _DIGITS):
        if len(run) == _DIGITS:
            yield run.lower()
        else:
            digits = run.lower()
            yield from (digits[start : start + _DIGITS] for start in range(len(run) - _DIGITS + 1))
    for run in _runs(data, _DECIMAL, 3 * _DIGITS - 1):
        yield from digests_in(bytes(int(number[-3:]) & 255 for number in _NUMBER.findall(run)))


@dataclass
class Marks:
    """`unnamed` shrinks as things are read. While `unread` has anything, one of them may be named all the same."""

    unnamed: set[bytes]
    unread: list[str] = field(default_factory=list)

    @classmethod
    def among(cls, digests: Iterable[str]) -> Marks:
        return cls({digest.encode() for digest in digests})

    def is_named(self, digest: str) -> bool:
        return digest.encode() not in self.unnamed

    def read(self, contents: Iterable[Content]) -> None:
        for content in contents:
            if not self.unnamed:
                return
            if isinstance(content, Batch):
                self.unnamed.difference_update(digests_in(content.data))
            elif isinstance(content, Unread):
                self.unread.append(str(content))
            else:
                self._read_store(content)

    def follow(self, texts: Mapping[str, BlobStore]) -> None:
        """Read those of these blobs that are kept, and those that they name in turn."""
        waiting = dict(texts)
        while self.unnamed and (kept := list(filter(self.is_named, waiting))):
            for digest in kept:
                self._read_blob(waiting.pop(digest), BlobId.of(digest))

    def _read_store(self, store: BlobStore) -> None:
        try:
            for blob_id in store.ids():
                if may_hold_text(store.stored_type(blob_id)):
                    self._read_blob(store, blob_id)
        except ReadFailed as error:
            self.unread.append(f"{store.location}: {error.detail}")

    def _read_blob(self, store: BlobStore, blob_id: BlobId) -> None:
        try:
            for data in blob_contents(store, blob_id, LONGEST):
                self.unnamed.difference_update(digests_in(data))
        except ReadFailed as error:
            self.unread.append(f"{store.location}: {error.detail}")
