"""meerkat's store contract and Meta's binary face, written once over a few storage operations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import IO

from blobkit.errors import (
    BadInput,
    Corrupt,
    DeleteFailed,
    InvalidBase64,
    NotFound,
    ReadFailed,
    ReadLimitExceeded,
    faults_as,
)
from blobkit.hashing.digests import ALL_RECIPES, Digester, digest
from blobkit.hashing.payload import Payload
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId, pasted_digest
from blobkit.store.listing import SHARDS, Page, shard_of
from blobkit.store.values import (
    BinaryBlobPayload,
    BlobAddressAttestation,
    BlobInfo,
    BlobPayload,
    BlobRef,
    Proof,
    Slice,
)
from blobkit.store.writer import Writer

_SPOOL = 16 << 20


class BlobStore(ABC):
    """A content-addressed store. A store of your own implements the four abstract methods.

    Whatever a method without `unverified` in its name hands over, a recipe has proven.
    """

    location = "a custom store"
    is_persistent = False
    max_blob_bytes: int | None = None
    """The most encoded bytes that a put takes."""
    crosses_processes = False
    """Whether a pickled copy reaches the same objects, so that scans may use worker processes."""
    concurrency = 1
    """How many reads one process should keep in flight."""

    @abstractmethod
    def open_unverified(self, blob_id: BlobId) -> AbstractContextManager[Payload]:
        """The stored payload, as it is. Opening or reading it raises NotFound, Corrupt or ReadFailed."""

    @abstractmethod
    def pages(self, shards: range = SHARDS) -> Iterator[Page]:
        """One page for each of the shards, in order. Raises ReadFailed if the store cannot be listed."""

    @abstractmethod
    def _stage(self, payload: Payload) -> AbstractContextManager[Callable[[BlobId], None]]:
        """Read the whole payload, and give a function that stores it under an id. If that is not called, drop it."""

    @abstractmethod
    def _delete(self, blob_id: BlobId) -> None: ...

    def _writing(self) -> AbstractContextManager[object]:
        """Held around all changes."""
        return nullcontext()

    def _sync(self, written: Collection[BlobId], found: Collection[BlobId]) -> None:  # noqa: B027
        """Make these blobs durable, if storing them did not."""

    def _set_aside(self, blob_id: BlobId) -> None:  # noqa: B027
        """Keep a copy of a damaged object that is about to be replaced."""

    def _refuse_early(self, blob_id: BlobId, max_encoded_bytes: int) -> None:  # noqa: B027
        """Raise ReadLimitExceeded if an object is seen to be too large without reading it."""

    def slice(self, digest: str) -> Slice | None:
        """The fast path's view of an object. None, or any OSError, sends it down the plain path."""
        return None

    def attest_address(self, blob_id: str, payload: BlobPayload) -> BlobAddressAttestation:
        """StoreAddress only if this store's own recipe, recomputed over exactly this payload, gives the id."""
        return BlobAddressAttestation.Unattested

    def locate(self, blob_id: BlobId) -> str:
        """Where the blob is kept, or would be, for people."""
        return self.location

    # Reading

    def prove(self, blob_id: str, recipes: Collection[Recipe] = ALL_RECIPES) -> Proof:
        """Hash a blob in bounded memory. Raises NotFound, Corrupt or ReadFailed, which are three different answers."""
        blob_id = BlobId(blob_id)
        with self.open_unverified(blob_id) as payload:
            return Proof.of(blob_id, digest(payload, recipes), payload.defect)

    def get_unverified(self, blob_id: str, max_encoded_bytes: int | None = None) -> BlobPayload:
        """What the runtime's own store would answer, errors included. For the gates, which do the hashing."""
        return self._load(self.open_unverified, BlobId(blob_id), max_encoded_bytes)

    def get(self, blob_id: str) -> BlobPayload:
        return self._load(self._proving, BlobId(blob_id), None)

    def get_with_encoded_limit(self, blob_id: str, max_encoded_bytes: int) -> BlobPayload:
        return self._load(self._proving, BlobId(blob_id), max_encoded_bytes)

    def _load(
        self, opened: Callable[[BlobId], AbstractContextManager[Payload]], blob_id: BlobId, limit: int | None
    ) -> BlobPayload:
        """Text past the limit is counted but not kept."""
        if limit is not None:
            self._refuse_early(blob_id, limit)
        kept, length = [], 0
        with opened(blob_id) as payload:
            for chunk in payload.as_text():
                length += len(chunk)
                if limit is None or length <= limit:
                    kept.append(chunk)
            if limit is not None and length > limit:
                raise ReadLimitExceeded(blob_id, limit, length)
        return BlobPayload(blob_id, payload.media_type, b"".join(kept).decode())

    def get_bytes(self, blob_id: str) -> BinaryBlobPayload:
        blob_id = BlobId(blob_id)
        with self._proving(blob_id) as payload:
            try:
                data = b"".join(payload.as_bytes())
            except InvalidBase64 as error:
                self.prove(blob_id)
                raise ReadFailed(f"invalid blob base64 payload: {error.detail}") from None
        return BinaryBlobPayload(blob_id, payload.media_type, len(data), data)

    def get_into(self, blob_id: str, file: IO[bytes]) -> BlobInfo:
        """Stream a blob's bytes into an empty, seekable file, which is emptied again unless they are proven.

        Where `data` is no base64, as in old job blobs, the bytes are that text.
        """
        blob_id = BlobId(blob_id)
        with suppress(InvalidBase64):
            return self._fill(file, blob_id, Payload.as_bytes)
        return self._fill(file, blob_id, Payload.as_text)

    def open(self, blob_id: str) -> IO[bytes]:
        """A file of the blob's proven bytes, for the caller to close. A large one is spooled to a temporary file."""
        from tempfile import SpooledTemporaryFile

        file = SpooledTemporaryFile(_SPOOL)  # noqa: SIM115
        self.get_into(blob_id, file)
        file.seek(0)
        return file

    def _fill(self, file: IO[bytes], blob_id: BlobId, form: Callable[[Payload], Iterable[bytes]]) -> BlobInfo:
        try:
            with self._proving(blob_id) as payload:
                return BlobInfo(blob_id, payload.media_type, sum(map(file.write, form(payload))))
        except BaseException:
            file.seek(0)
            file.truncate()
            raise

    @contextmanager
    def _proving(self, blob_id: BlobId) -> Iterator[Payload]:
        """A payload to read in full. Leaving the block raises Corrupt unless what was read is proven."""
        with self.open_unverified(blob_id) as payload:
            digester = Digester(payload.media_type, payload.is_text)
            yield payload.watched(digester.update)
            Proof.of(blob_id, digester.finish())

    def info(self, blob_id: str) -> BlobInfo:
        """A blob's stored type and size, without proof."""
        blob_id = BlobId(blob_id)
        with self.open_unverified(blob_id) as payload:
            size = digest(payload, ()).size if payload.size is None else payload.size
            return BlobInfo(blob_id, payload.media_type, size)

    def exists(self, blob_id: str) -> bool:
        """Whether an object is there, intact or not."""
        try:
            with self.open_unverified(BlobId(blob_id)):
                return True
        except NotFound:
            return False
        except Corrupt:
            return True

    def ids(self) -> Iterator[BlobId]:
        """Every id, in order."""
        return (BlobId.of(found) for page in self.pages() for found in page.listed())

    def resolve(self, text: str) -> BlobId:
        """The id that a person means: pasted in any usual form, or cut to a prefix that only one blob here has."""
        prefix = pasted_digest(text)
        if len(prefix) == 64:
            return BlobId.of(prefix)
        (page,) = self.pages(range(shard_of(prefix), shard_of(prefix) + 1))
        found = [BlobId.of(candidate) for candidate in page.listed() if candidate.startswith(prefix)]
        if len(found) > 1:
            raise BadInput(f"the prefix {prefix} is ambiguous: {', '.join(found)}")
        if not found:
            raise NotFound(f"no id starts with {prefix}")
        return found[0]

    # Writing

    @contextmanager
    def writer(self) -> Iterator[Writer]:
        """Many puts under one fence, from any threads. All that were made are durable when the block is left."""
        with self._writing():
            writer = Writer(self)
            try:
                yield writer
            finally:
                writer.sync()

    def put(self, payload: Payload, recipe: Recipe = Recipe.MEERKAT) -> BlobRef:
        """Store a stream under the id that the recipe gives it, durably and in bounded memory."""
        with self.writer() as writer:
            return writer.put(payload, recipe).ref

    def put_image(self, media_type: str, data: str) -> BlobRef:
        """Store base64 text under its content id and the canonical media type."""
        return self.put(Payload.of_text(media_type, data))

    def put_artifact(self, media_type: str, data: str) -> BlobRef:
        return self.put_image(media_type, data)

    def put_bytes(self, media_type: str, data: bytes) -> BlobRef:
        """Store bytes under Meta's raw-bytes id."""
        return self.put(Payload.of_bytes(media_type, data), Recipe.META)

    def put_bytes_addressed(self, blob_id: str, media_type: str, data: bytes) -> BlobRef:
        """Store bytes under a given id. Raises Corrupt unless some recipe gives them that id."""
        with self.writer() as writer:
            return writer.put_as(BlobId(blob_id), Payload.of_bytes(media_type, data)).ref

    def delete(self, blob_id: str) -> None:
        """Remove a blob, if it is there."""
        blob_id = BlobId(blob_id)
        with self._writing(), faults_as(DeleteFailed):
            self._delete(blob_id)
