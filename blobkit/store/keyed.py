"""What both layouts share: a blob is some keys of a backend."""

import re
import time
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import replace

from blobkit.errors import Corrupt, DeleteFailed, NotFound, ReadFailed, StorageFailed, describe, faults_as
from blobkit.hashing.media import UNKNOWN
from blobkit.hashing.payload import Payload, read_chunks
from blobkit.ids import BlobId
from blobkit.store import envelope
from blobkit.store.backend import HEAD, Backend, NotAFile, Reader, Usage, copy_into
from blobkit.store.base import BlobStore
from blobkit.store.listing import Stray
from blobkit.store.sidecar import read_sidecar, sidecar_key
lazy from blobkit.store.layouts import LAYOUTS, is_new

_DISK_BLOCK = 4096
_STARTS_WITH_TYPE = re.compile(rb'\{"media_type":"([ !#-\[\]-~]*)",')
_MEDIA_TYPE = re.compile(rb'"media_type"\s*:\s*"([ !#-\[\]-~]+)"')

_PROBES, _BLOBS_AHEAD = 8, 256


class KeyedStore(BlobStore):
    def __init__(self, backend: Backend, max_blob_bytes: int | None = None) -> None:
        self.backend = backend
        self.max_blob_bytes = max_blob_bytes
        self.location = backend.location
        self.concurrency = backend.concurrency
        self.is_persistent = self.crosses_processes = backend.is_persistent
        self.layout_is_default = False
        """Whether nothing but the default gave the store its layout."""
        self.read_erased: Callable[[], Collection[str]] = frozenset

    @abstractmethod
    def keys(self, digest: str) -> list[str]:
        """The keys that this layout writes for a blob. The first has its payload."""

    def all_keys(self, digest: str) -> list[str]:
        """The keys that this layout reads for a blob."""
        return self.keys(digest)

    def locate(self, blob_id: BlobId) -> str:
        return f"{self.location}/{self.keys(blob_id.digest)[0]}"

    def is_same(self, other: BlobStore) -> bool:
        return isinstance(other, KeyedStore) and self.backend.identity() == other.backend.identity()

    def permissions(self) -> int:
        """Its first blob stands for all."""
        keys = []
        with suppress(ReadFailed, StopIteration):
            keys = self.all_keys(next(self.ids()).digest)
        return self.backend.permissions(keys)

    def modelled_on(self, layout: str | None, permissions: int) -> BlobStore:
        if not is_new(self.backend):
            return self
        self.backend.restrict(permissions)
        if self.layout_is_default and layout in LAYOUTS:
            return LAYOUTS[layout](self.backend, self.max_blob_bytes)
        return self

    def erased(self) -> Collection[str]:
        return self.read_erased()

    def survives_fork(self) -> bool:
        return self.backend.survives_fork

    def read_ahead(self, digests: Sequence[str]) -> Iterator[str]:
        probes = digests[len(digests) // 2 :: len(digests) // _PROBES + 1] if len(digests) > 1 else []
        is_cold = any(self.backend.is_cold(self.keys(digest)[0]) for digest in probes)
        return self._prefetched(digests) if is_cold else iter(digests)

    def _prefetched(self, digests: Sequence[str]) -> Iterator[str]:
        for number, digest in enumerate(digests):
            for key in self.keys(digest):
                self.backend.prefetch(key)
            if number >= _BLOBS_AHEAD:
                yield digests[number - _BLOBS_AHEAD]
        yield from digests[-_BLOBS_AHEAD:]

    def stored_size(self, digest: str) -> int:
        with suppress(OSError):
            return self.backend.usage(self.keys(digest)[0]).size
        return 0

    def usage(self, blob_id: BlobId) -> list[Usage]:
        found = []
        for key in self.all_keys(blob_id.digest):
            try:
                found.append(self.backend.usage(key))
            except FileNotFoundError, NotADirectoryError:
                continue
            except OSError as error:
                raise ReadFailed(describe(error)) from error
        return found

    def stored_type(self, blob_id: BlobId) -> str | None:
        """It is at the start of the last file that the layout writes."""
        with suppress(OSError):
            if found := _STARTS_WITH_TYPE.match(self.backend.ends(self.keys(blob_id.digest)[-1], 0).head):
                return found[1].decode()
        return super().stored_type(blob_id)

    def discard_stray(self, stray: Stray) -> None:
        with faults_as(DeleteFailed):
            self.backend.delete(stray.key)

    def _take_files(self, source: BlobStore, blob_id: BlobId) -> bool:
        if not (isinstance(source, KeyedStore) and source.layout == self.layout):
            return False
        for key in self.all_keys(blob_id.digest):
            if file := source.open_key(blob_id, key):
                copy_into(self.backend, file, key)
        return True

    def open_key(self, blob_id: BlobId, key: str) -> Reader | None:
        """None if the key is certainly absent."""
        try:
            return self.backend.open(key)
        except FileNotFoundError:
            return None
        except NotAFile:
            raise Corrupt(blob_id, f"{key} is not a regular file") from None
        except OSError as error:
            raise ReadFailed(describe(error)) from error

    @contextmanager
    def open_envelope(self, blob_id: BlobId, key: str) -> Iterator[Payload]:
        """The unverified payload of a file in meerkat's spelling, under any key."""
        if (file := self.open_key(blob_id, key)) is None:
            raise NotFound(blob_id)
        with closing(file):
            with faults_as(ReadFailed):
                payload = envelope.unwrap(blob_id, file)
            yield guarded(payload)

    @contextmanager
    def open_raw(self, blob_id: BlobId, key: str) -> Iterator[Payload]:
        """The unverified bytes under any key, with the type that the blob's sidecar gives, if it has one."""
        if (file := self.open_key(blob_id, key)) is None:
            raise NotFound(blob_id)
        with closing(file):
            yield guarded(Payload(self.sidecar_type(blob_id) or UNKNOWN, False, read_chunks(file.read)))

    def sidecar_type(self, blob_id: BlobId) -> str | None:
        with suppress(Corrupt, ReadFailed):
            if file := self.open_key(blob_id, sidecar_key(blob_id.digest)):
                return read_sidecar(blob_id, file).media_type
        return None

    def surviving_types(self, blob_id: BlobId, strays: Iterable[Stray] = ()) -> set[str]:
        found = super().surviving_types(blob_id)
        for key in {*self.all_keys(blob_id.digest), sidecar_key(blob_id.digest), *(stray.key for stray in strays)}:
            if ".bin" in key.lower():
                continue
            with suppress(OSError), closing(self.backend.open(key)) as file:
                found.update(media_type.decode() for media_type in _MEDIA_TYPE.findall(file.read(HEAD)))
        return found

    @contextmanager
    def open_stray(self, stray: Stray, blob_id: BlobId) -> Iterator[Payload]:
        """The name of a temporary file does not tell which layout wrote it."""
        with ExitStack() as files:
            payload = None
            if ".bin" not in stray.key.lower():
                try:
                    payload = files.enter_context(self.open_envelope(blob_id, stray.key))
                except Corrupt:
                    if ".json" in stray.key.lower():
                        raise
            yield payload or files.enter_context(self.open_raw(blob_id, stray.key))

    @contextmanager
    def batched(self) -> Iterator[BlobStore]:
        with ExitStack() as stack:
            stack.enter_context(self._writing())
            with faults_as(StorageFailed):
                backend = stack.enter_context(self.backend.batched())
            store = type(self)(backend, self.max_blob_bytes)
            store.read_erased = self.read_erased
            yield store

    def _writing(self) -> AbstractContextManager[object]:
        return self.backend.writing()

    def _sync(self, written: Collection[BlobId], found: Collection[BlobId]) -> None:
        self.backend.sync(
            [key for blob_id in written for key in self.keys(blob_id.digest)],
            {key for blob_id in found for key in self.all_keys(blob_id.digest)},
        )

    def _set_aside(self, blob_id: BlobId) -> None:
        for key in self.keys(blob_id.digest):
            self.backend.preserve(key, f"{key}.corrupt-{time.time_ns()}")

    def _delete(self, blob_id: BlobId) -> None:
        for key in self.keys(blob_id.digest):
            self.backend.delete(key)


def in_blocks(size: int) -> int:
    """What a file of this size takes on a disk."""
    return -(-size // _DISK_BLOCK) * _DISK_BLOCK


def guarded(payload: Payload) -> Payload:
    """The payload, with a fault in reading it raised as ReadFailed, so that it is never taken for the consumer's."""

    def chunks() -> Iterator[bytes]:
        with faults_as(ReadFailed):
            yield from payload.chunks

    return replace(payload, chunks=chunks())
