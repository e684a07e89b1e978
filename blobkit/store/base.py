"""meerkat's store contract and Meta's binary face, written once over a few storage operations."""

import time
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import IO
lazy from tempfile import SpooledTemporaryFile

from blobkit.errors import (
    BadInput,
    Corrupt,
    DeleteFailed,
    InvalidBase64,
    NotFound,
    ReadFailed,
    ReadLimitExceeded,
    Unsupported,
    WrongType,
    faults_as,
    without_passwords,
)
from blobkit.hashing.codec import Buffer, encoded_size
from blobkit.hashing.digests import ALL_RECIPES, Digester, digest
from blobkit.hashing.files import StrPath, open_payload
from blobkit.hashing.payload import Payload
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId, is_blob_id, pasted_digest
from blobkit.store.backend import PRIVATE, Usage
from blobkit.store.listing import SHARDS, Page, Stray, shard_of
from blobkit.store.values import (
    BinaryBlobPayload,
    BlobAddressAttestation,
    BlobInfo,
    BlobPayload,
    BlobRef,
    Proof,
    Slice,
    StoredCopy,
)
from blobkit.store.writer import Writer

_SPOOL = 16 << 20
Staging = tuple[Payload, Callable[[BlobId], None]]


class BlobStore(ABC):
    """A content-addressed store. A store of your own implements the four abstract methods.

    Whatever a method without `unverified` in its name hands over, a recipe has proven.
    """

    location = "a custom store"
    layout: str | None = None
    is_persistent = False
    max_blob_bytes: int | None = None
    """The most encoded bytes that a put takes."""
    crosses_processes = False
    """Whether a pickled copy reaches the same objects, so that scans may use worker processes."""
    concurrency = 1
    """The most requests to keep in flight."""

    text_fallback: BlobStore | None = None
    """Where it keeps text that is no base64, if its runtime cannot read such text."""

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

    def _stage_twin(self, blob_id: BlobId) -> AbstractContextManager[Staging | None]:
        """A blob's payload, and a function that stores those very bytes under another id at no cost in space."""
        return nullcontext()

    def _take_files(self, source: BlobStore, blob_id: BlobId) -> bool:
        """Get a blob's files as they are, if both stores have the same kind."""
        return False

    def _set_aside(self, blob_id: BlobId) -> None:  # noqa: B027
        """Keep a copy of a damaged object that is about to be replaced."""

    def _refuse_early(self, blob_id: BlobId, max_encoded_bytes: int) -> None:  # noqa: B027
        """Raise ReadLimitExceeded if an object is seen to be too large without reading it."""

    def slice(self, digest: str) -> Slice | None:
        """The fast path's view of an object. None, or any OSError, sends it down the plain path."""
        return None

    def read_ahead(self, digests: Sequence[str]) -> Iterator[str]:
        """The same digests, for a caller that reads each blob as it gets it. The storage may fetch the next ones."""
        return iter(digests)

    def survives_fork(self) -> bool:
        """Whether a process that is forked now reaches the same objects, and as fast."""
        return self.crosses_processes

    def stored_size(self, digest: str) -> int:
        """A blob's length as it is stored, for sizing a scan. It is 0 where that is not quickly known."""
        return 0

    def attest_address(self, blob_id: str, payload: BlobPayload) -> BlobAddressAttestation:
        """StoreAddress only if this store's own recipe, recomputed over exactly this payload, gives the id."""
        return BlobAddressAttestation.Unattested

    def locate(self, blob_id: BlobId) -> str:
        """Where the blob is kept, or would be, for people."""
        return self.location

    def attests(self, recipe: Recipe) -> bool:
        """Whether `attest_address` vouches for this recipe's ids."""
        return False

    def disk_size(self, size: int) -> int:
        """About how many bytes a blob of this size takes here."""
        return encoded_size(size)

    def twin_size(self, size: int, media_type: str) -> int:
        """The same for a second id of a blob that it has."""
        return self.disk_size(size)

    def usage(self, blob_id: BlobId) -> list[Usage]:
        """What each of a blob's files takes. Raises ReadFailed. Where no time is known, a blob is new."""
        with suppress(NotFound, Corrupt):
            return [Usage(blob_id, self.info(blob_id).size, time.time())]
        return []

    def stored_type(self, blob_id: BlobId) -> str | None:
        """None if the blob is gone, or too damaged to tell. Raises ReadFailed."""
        with suppress(NotFound, Corrupt), self.open_unverified(blob_id) as payload:
            return payload.media_type
        return None

    def erased(self) -> Collection[str]:
        """The ids that its deployment has erased. Nothing but a put may bring one back."""
        return ()

    def discard_stray(self, stray: Stray) -> None:
        raise Unsupported(f"{self.location} has no files beside its blobs")

    def copies_of(self, blob_id: BlobId) -> Iterator[StoredCopy]:
        """Each thing that is kept under a blob's name, whatever state the blob is in."""
        yield StoredCopy(self.locate(blob_id), partial(self.open_unverified, blob_id))

    def surviving_types(self, blob_id: BlobId, strays: Iterable[Stray] = ()) -> set[str]:
        """The media types that a blob's files and these strays still give, however damaged they are."""
        with suppress(Corrupt, NotFound, ReadFailed), self.open_unverified(blob_id) as payload:
            return {payload.media_type}
        return set()

    def open_stray(self, stray: Stray, blob_id: BlobId) -> AbstractContextManager[Payload]:
        """The unverified payload of a file that is no blob, but may have been this one."""
        raise NotFound(blob_id)

    def is_same(self, other: BlobStore) -> bool:
        """Whether both reach the same objects, by any name."""
        return self is other or (self.is_persistent and self.location == other.location)

    def permissions(self) -> int:
        """Who can reach its blobs, as the mode of a folder."""
        return PRIVATE

    def modelled_on(self, layout: str | None, permissions: int) -> BlobStore:
        """This store. If it is still to be created, it takes the layout unless one was chosen, and is no more open."""
        return self

    # As a collection of ids

    def __contains__(self, blob: object) -> bool:
        blob_id = blob.blob_id if isinstance(blob, BlobRef) else blob
        if not isinstance(blob_id, str):
            raise WrongType.of(blob, "a blob id", "a string")
        return is_blob_id(blob_id) and self.exists(blob_id)

    def __iter__(self) -> Iterator[BlobId]:
        return self.ids()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} at {without_passwords(self.location)}>"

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

    def strays(self) -> list[Stray]:
        """Everything in the store that is no blob."""
        return [stray for page in self.pages() for stray in page.strays]

    def resolve(self, text: str) -> BlobId:
        """The id that a person means: pasted in any usual form, or cut to a prefix that only one blob here has."""
        return self.resolve_all([text])[0]

    def resolve_all(self, texts: Iterable[str]) -> list[BlobId]:
        """As `resolve`, from one listing."""
        prefixes = list(map(pasted_digest, texts))
        listed: list[str] = []
        if shards := {shard_of(prefix) for prefix in prefixes if len(prefix) < 64}:
            pages = self.pages(range(min(shards), max(shards) + 1))
            listed = [digest for page in pages if page.shard in shards for digest in page.listed()]
        return [BlobId.of(prefix) if len(prefix) == 64 else _only_match(prefix, listed) for prefix in prefixes]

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

    def batched(self) -> AbstractContextManager[BlobStore]:
        """This store, for many puts that others need not see before their writer has synced them."""
        return nullcontext(self)

    def put(
        self,
        source: Payload | Buffer | StrPath | IO[bytes],
        recipe: Recipe = Recipe.MEERKAT,
        *,
        media_type: str | None = None,
    ) -> BlobRef:
        """Store bytes, a path or a binary file under its content id, durably and in bounded memory.

        The media type comes from the content unless it is given.
        """
        if recipe not in ALL_RECIPES:
            raise BadInput(f"a recipe is one of {', '.join(ALL_RECIPES)}, not {recipe!r}: give a type as media_type=")
        with open_payload(source, media_type) as payload, self.writer() as writer:
            return writer.put(payload, Recipe(recipe)).ref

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


def _only_match(prefix: str, digests: list[str]) -> BlobId:
    found = list(map(BlobId.of, digests[bisect_left(digests, prefix) : bisect_left(digests, f"{prefix}~")]))
    if len(found) > 1:
        raise BadInput(f"the prefix {prefix} is ambiguous: {', '.join(found)}")
    if not found:
        raise NotFound(f"no id starts with {prefix}")
    return found[0]
