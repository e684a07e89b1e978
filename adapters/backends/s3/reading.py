"""Objects as readers. Both kinds count what arrives, so a transfer that is cut off never looks like an end."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any

lazy from botocore.response import StreamingBody
lazy from obstore import GetResult
lazy from obstore.store import S3Store

from blobkit.adapters.backends.s3.bulk import Bulk, bulk_fault
from blobkit.adapters.backends.s3.clients import Clients
from blobkit.adapters.backends.s3.faults import CUT_OFF, as_os_errors
from blobkit.hashing.payload import CHUNK
from blobkit.store.backend import HEAD, Ends, Skimmed, skimmed

_WHOLE = 256 << 10
"""An object up to this size is fetched in one piece, which frees its connection at once."""
_RETRIES = 3


class _Pieces(ABC):
    """A reader over whatever pieces the network gives."""

    size: int
    modified: float
    _held = memoryview(b"")
    _received = 0

    def __init__(self, bucket: str, key: str) -> None:
        self._bucket, self._key = bucket, key

    @property
    def _url(self) -> str:
        return f"s3://{self._bucket}/{self._key}"

    @abstractmethod
    def _next(self) -> Any:
        """A buffer, which is empty when the transfer has ended."""

    def _fill(self) -> None:
        self._held = memoryview(self._next())
        self._received += len(self._held)
        if not self._held and self._received != self.size:
            raise OSError(errno.EIO, "the transfer was cut off", self._url)

    def _take(self, count: int) -> memoryview:
        if not self._held:
            self._fill()
        piece, self._held = self._held[:count], self._held[count:]
        return piece

    def read(self, count: int) -> bytes:
        return bytes(self._take(count))

    def readinto(self, buffer: memoryview) -> int:
        piece = self._take(len(buffer))
        buffer[: len(piece)] = piece
        return len(piece)


class Download(_Pieces):
    """A read through boto3. One that is cut off is asked for again, and goes on only with the same version."""

    def __init__(self, clients: Clients, bucket: str, key: str) -> None:
        super().__init__(bucket, key)
        self._clients, self._retries = clients, _RETRIES
        self._body = self._request()
        if self.size <= _WHOLE:
            self._fill()

    def _request(self) -> StreamingBody:
        rest: Any = {"Range": f"bytes={self._received}-", "IfMatch": self._version} if self._received else {}
        with self._clients.pace, as_os_errors(self._url, "read"):
            answer = self._clients.plain.get_object(Bucket=self._bucket, Key=self._key, **rest)
        if not hasattr(self, "size") and "ContentLength" in answer and "LastModified" in answer:
            self.size, self.modified = answer["ContentLength"], answer["LastModified"].timestamp()
            self._version: str = answer.get("ETag", "")
        if not hasattr(self, "size") or not self._continues(answer):
            answer["Body"].close()
            raise OSError(errno.EIO, "the server did not send the object that was asked for", self._url)
        return answer["Body"]

    def _continues(self, answer: Any) -> bool:
        """Some servers ignore Range and If-Match."""
        part = f"bytes {self._received}-{self.size - 1}/{self.size}" if self._received else None
        sent = answer.get("ETag", ""), answer.get("ContentLength"), answer.get("ContentRange")
        return sent == (self._version, self.size - self._received, part)

    def _next(self) -> bytes:
        while True:
            with as_os_errors(self._url, "read"):
                try:
                    return self._body.read(None if self.size <= _WHOLE and not self._received else CHUNK)
                except CUT_OFF:
                    self._body.close()
                    if not self._retries or not self._version or self._received == self.size:
                        raise
            self._retries -= 1
            try:
                self._body = self._request()
            except FileNotFoundError:
                raise OSError(errno.ESTALE, "it was removed while it was being read", self._url) from None

    def close(self) -> None:
        self._body.close()


def skim(bulk: Bulk, bucket: str, key: str) -> Skimmed:
    """A read through obstore, which costs a sixth of the CPU. It is tried once, and its faults say nothing."""

    def fetch(store: S3Store) -> bytes | _Streamed:
        answer = store.get(key)
        if (size := answer.range[1]) > _WHOLE:
            return _Streamed(bucket, key, answer)
        if len(data := answer.bytes().to_bytes()) != size:
            raise OSError(errno.EIO, "the transfer was cut off")
        return data

    found = bulk.request(fetch)
    return (found, None) if isinstance(found, bytes) else skimmed(found)


def ends(bulk: Bulk, key: str, tail: int) -> Ends:
    def fetch(start: int, stop: int, store: S3Store) -> tuple[int, bytes]:
        answer = store.get(key, options={"range": (start, stop)})
        return answer.meta["size"], answer.bytes().to_bytes()

    size, head = bulk.request(partial(fetch, 0, HEAD))
    last = bulk.request(partial(fetch, size - tail, size))[1] if tail and size > len(head) else head
    return Ends(size, head, last[-tail:] if tail else b"")


class _Streamed(_Pieces):
    def __init__(self, bucket: str, key: str, answer: GetResult) -> None:
        super().__init__(bucket, key)
        self.size, self.modified = answer.meta["size"], answer.meta["last_modified"].timestamp()
        self._pieces: Iterator[Any] = iter(answer.stream(_WHOLE))

    def _next(self) -> Any:
        try:
            return next(self._pieces, b"")
        except Exception as error:
            raise bulk_fault(error) from None

    def close(self) -> None:
        self._pieces = iter(())
