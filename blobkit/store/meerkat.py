"""meerkat's layout: one JSON file for each blob, at `<first two digits>/<digest>.json`."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace

from blobkit.errors import Corrupt, NotFound, ReadFailed, ReadLimitExceeded, describe, faults_as
from blobkit.hashing.payload import Payload
from blobkit.ids import BlobId
from blobkit.store import envelope
from blobkit.store.backend import Backend, NotAFile, Reader
from blobkit.store.base import BlobStore
from blobkit.store.listing import SHARD_NAMES, SHARDS, Page, Stray, StrayKind, folder_by_shard, sift
from blobkit.store.values import Slice

_ENVELOPE_ALLOWANCE = 64 << 10  # What meerkat's bounded read allows a file beyond its `data`.


def file_key(digest: str) -> str:
    return f"{digest[:2]}/{digest}.json"


class MeerkatStore(BlobStore):
    """A realm's `blobs/` folder. It attests nothing."""

    layout = "meerkat"
    _own_folders: Collection[str] = ()

    def __init__(self, backend: Backend, max_blob_bytes: int | None = None) -> None:
        self.backend = backend
        self.max_blob_bytes = max_blob_bytes
        self.location = backend.location
        self.concurrency = backend.concurrency
        self.is_persistent = self.crosses_processes = backend.is_persistent

    def _keys(self, digest: str) -> list[str]:
        """The keys that this layout writes for a blob."""
        return [file_key(digest)]

    def locate(self, blob_id: BlobId) -> str:
        return f"{self.location}/{self._keys(blob_id.digest)[0]}"

    def _open_key(self, blob_id: BlobId, key: str) -> Reader | None:
        try:
            return self.backend.open(key)
        except FileNotFoundError:
            return None
        except NotAFile:
            raise Corrupt(blob_id, f"{key} is not a regular file") from None
        except OSError as error:
            raise ReadFailed(describe(error)) from error

    @contextmanager
    def open_unverified(self, blob_id: BlobId) -> Iterator[Payload]:
        with self.open_envelope(blob_id, file_key(blob_id.digest)) as payload:
            yield payload

    @contextmanager
    def open_envelope(self, blob_id: BlobId, key: str) -> Iterator[Payload]:
        """The unverified payload of the blob file under any key, such as a misplaced one."""
        if (file := self._open_key(blob_id, key)) is None:
            raise NotFound(blob_id)
        with closing(file):
            with faults_as(ReadFailed):
                payload = envelope.unwrap(blob_id, file)
            yield guarded(payload)

    def _refuse_early(self, blob_id: BlobId, max_encoded_bytes: int) -> None:
        if file := self._open_key(blob_id, file_key(blob_id.digest)):
            file.close()
            if file.size > max_encoded_bytes + _ENVELOPE_ALLOWANCE:
                raise ReadLimitExceeded(blob_id, max_encoded_bytes, None)

    def slice(self, digest: str) -> Slice | None:
        return envelope.cut(*self.backend.skim(file_key(digest)))

    def pages(self, shards: range = SHARDS) -> Iterator[Page]:
        with faults_as(ReadFailed):
            for names, shard in zip(folder_by_shard(self.backend, "", shards), shards, strict=True):
                folder = SHARD_NAMES[shard]
                page = self._page(shard) if folder in names else Page(shard, [])
                page.strays.extend(Stray.named(name) for name in names if name not in (folder, *self._own_folders))
                yield page

    def _page(self, shard: int) -> Page:
        folder = SHARD_NAMES[shard]
        try:
            digests, strays = sift(folder, self.backend.names(folder), ".json")
        except NotADirectoryError:
            return Page(shard, [], [Stray.named(folder)])
        except OSError as error:
            return Page(shard, [], [Stray(folder, StrayKind.UNLISTED, describe(error))])
        digests.sort()
        if digests and not digests[0][:2] == folder == digests[-1][:2]:
            misplaced = {digest for digest in digests if digest[:2] != folder}
            strays += [Stray(f"{folder}/{digest}.json", StrayKind.MISPLACED, digest) for digest in misplaced]
            digests = [digest for digest in digests if digest not in misplaced]
        return Page(shard, digests, strays)

    def _writing(self) -> AbstractContextManager[object]:
        return self.backend.writing()

    @contextmanager
    def _stage(self, payload: Payload) -> Iterator[Callable[[BlobId], None]]:
        with self.backend.stage() as file:
            for chunk in envelope.wrap(payload):
                file.write(chunk)
            yield lambda blob_id: file.commit(file_key(blob_id.digest))

    def _sync(self, written: Collection[BlobId], found: Collection[BlobId]) -> None:
        self.backend.sync(
            [key for blob_id in written for key in self._keys(blob_id.digest)],
            {key for blob_id in found for key in (*self._keys(blob_id.digest), file_key(blob_id.digest))},
        )

    def _set_aside(self, blob_id: BlobId) -> None:
        for key in self._keys(blob_id.digest):
            self.backend.preserve(key, f"{key}.corrupt-{time.time_ns()}")

    def _delete(self, blob_id: BlobId) -> None:
        for key in self._keys(blob_id.digest):
            self.backend.delete(key)


def guarded(payload: Payload) -> Payload:
    """The payload, with a fault in reading it raised as ReadFailed, so that it is never taken for the consumer's."""

    def chunks() -> Iterator[bytes]:
        with faults_as(ReadFailed):
            yield from payload.chunks

    return replace(payload, chunks=chunks())
