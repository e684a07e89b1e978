"""Meta's layout: raw bytes in `objects/`, a sidecar in `meta/`, and meerkat's layout as the fallback."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import msgspec

from blobkit.errors import (
    Corrupt,
    HalfStored,
    InvalidBase64,
    InvalidId,
    NotFound,
    ReadFailed,
    WriteFailed,
    faults_as,
)
from blobkit.hashing.digests import digest
from blobkit.hashing.media import canonical_media_type
from blobkit.hashing.payload import Payload, read_chunks
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId
from blobkit.store.backend import Backend, Staged
from blobkit.store.base import Staging
from blobkit.store.keyed import KeyedStore, guarded, in_blocks
from blobkit.store.listing import SHARDS, Page, folder_by_shard, sift
from blobkit.store.meerkat import MeerkatStore
from blobkit.store.sidecar import (
    OBJECTS,
    SIDECAR_LIMIT,
    SIDECARS,
    Sidecar,
    object_key,
    parse_sidecar,
    read_sidecar,
    sidecar_key,
)
from blobkit.store.values import BlobAddressAttestation, BlobInfo, BlobPayload, Slice, StoredCopy

_SIDECAR_QUOTES = 12  # Of its four keys and two strings. With more, a field may be repeated.
_DAY_MS = 86_400_000


class MetaStore(KeyedStore):
    """A Meta state directory's `blobs/` folder. It attests raw-bytes ids.

    A blob is there only when both of its files are, so the order in which they reach the disk does not matter.
    """

    layout = "meta"

    def __init__(self, backend: Backend, max_blob_bytes: int | None = None) -> None:
        super().__init__(backend, max_blob_bytes)
        self.text_fallback = self._fallback = MeerkatStore(backend, max_blob_bytes, beside=(OBJECTS, SIDECARS))

    def keys(self, digest: str) -> list[str]:
        return [object_key(digest), sidecar_key(digest)]

    def all_keys(self, digest: str) -> list[str]:
        return [*self.keys(digest), *self._fallback.keys(digest)]

    def attests(self, recipe: Recipe) -> bool:
        return recipe is Recipe.META

    def disk_size(self, size: int) -> int:
        return in_blocks(size) + in_blocks(1)

    def copies_of(self, blob_id: BlobId) -> Iterator[StoredCopy]:
        yield from super().copies_of(blob_id)
        yield StoredCopy(self.locate(blob_id), partial(self.open_raw, blob_id, object_key(blob_id.digest)))
        yield from self._fallback.copies_of(blob_id)

    def attest_address(self, blob_id: str, payload: BlobPayload) -> BlobAddressAttestation:
        digests = digest(Payload.of_text(payload.media_type, payload.data), [Recipe.META])
        proven = digests.recipe_of(blob_id) is Recipe.META
        return BlobAddressAttestation.StoreAddress if proven else BlobAddressAttestation.Unattested

    @contextmanager
    def open_unverified(self, blob_id: BlobId) -> Iterator[Payload]:
        with ExitStack() as files:
            sidecar_file = self.open_key(blob_id, sidecar_key(blob_id.digest))
            sidecar = read_sidecar(blob_id, sidecar_file) if sidecar_file else None
            if data := self.open_key(blob_id, object_key(blob_id.digest)):
                files.callback(data.close)
            if sidecar and data:
                defect = self._sidecar_defect(sidecar, data.size)
                yield guarded(Payload(sidecar.media_type, False, read_chunks(data.read), defect, data.size))
                return
            try:
                fallback = files.enter_context(self._fallback.open_unverified(blob_id))
            except NotFound:
                if half := data or sidecar_file:
                    detail = "its object has no sidecar" if data else "its sidecar has no object"
                    raise HalfStored(blob_id, detail, half.modified) from None
                raise
            yield fallback

    def _new_sidecar(self, media_type: str, size: int) -> Sidecar:
        return Sidecar(media_type, size, time.time_ns() // 1_000_000, "meta")

    def _sidecar_defect(self, sidecar: Sidecar, size: int) -> str | None:
        if sidecar.size != size:
            return f"its sidecar gives the size {sidecar.size}, but the object has {size} bytes"
        return None

    def get_unverified(self, blob_id: str, max_encoded_bytes: int | None = None) -> BlobPayload:
        try:
            return self._load(self._open_as_meta, BlobId(blob_id), max_encoded_bytes)
        except InvalidId:
            raise NotFound(blob_id) from None
        except Corrupt as error:
            raise ReadFailed(error.detail) from None
        except InvalidBase64 as error:
            raise ReadFailed(f"invalid legacy blob base64: {error.detail}") from None

    @contextmanager
    def _open_as_meta(self, blob_id: BlobId) -> Iterator[Payload]:
        """Meta decodes a fallback file's text as it reads it, so reading raises InvalidBase64 where that fails."""
        with self.open_unverified(blob_id) as payload:
            yield Payload(payload.media_type, False, payload.as_bytes())

    def slice(self, digest: str) -> Slice | None:
        try:
            sidecar = self._skimmed_sidecar(digest)
        except FileNotFoundError:
            # Only the plain path may conclude that a sidecar is absent.
            return None if self._has(sidecar_key(digest)) else self._fallback.slice(digest)
        if sidecar:
            head, rest = self.backend.skim(object_key(digest))
            if not self._sidecar_defect(sidecar, rest.size if rest else len(head)):
                hint = sidecar.source, sidecar.media_type, sidecar.created_at_ms // _DAY_MS
                return Slice(sidecar.media_type, False, sidecar.size, head, rest, b"", hint)
            if rest:
                rest.close()
        return None

    def _skimmed_sidecar(self, digest: str) -> Sidecar | None:
        text, rest = self.backend.skim(sidecar_key(digest))
        if rest:
            rest.close()
        elif len(text) <= SIDECAR_LIMIT and text.count(b'"') == _SIDECAR_QUOTES:
            try:
                return parse_sidecar(text)
            except ValueError, RecursionError:
                return None
        return None

    def info(self, blob_id: str) -> BlobInfo:
        blob_id = BlobId(blob_id)
        with suppress(OSError):
            if sidecar := self._skimmed_sidecar(blob_id.digest):
                return BlobInfo(blob_id, sidecar.media_type, self.backend.ends(object_key(blob_id.digest), 0).size)
        return super().info(blob_id)

    def _has(self, key: str) -> bool:
        with suppress(FileNotFoundError):
            self.backend.open(key).close()
            return True
        return False

    def pages(self, shards: range = SHARDS) -> Iterator[Page]:
        objects, sidecars = (folder_by_shard(self.backend, folder, shards) for folder in (OBJECTS, SIDECARS))
        with faults_as(ReadFailed):
            for fallback, object_names, sidecar_names in zip(
                self._fallback.pages(shards), objects, sidecars, strict=True
            ):
                stored, odd_objects = sift(OBJECTS, object_names, ".bin")
                described, odd_sidecars = sift(SIDECARS, sidecar_names, ".json")
                digests = sorted({*stored, *described, *fallback.digests})
                yield Page(fallback.shard, digests, fallback.strays + odd_objects + odd_sidecars)

    @contextmanager
    def _stage(self, payload: Payload) -> Iterator[Callable[[BlobId], None]]:
        with self.backend.stage() as data:
            size = 0
            try:
                for chunk in payload.as_bytes():
                    data.write(chunk)
                    size += len(chunk)
            except InvalidBase64 as error:
                raise WriteFailed(f"invalid blob base64: {error.detail}") from None

            yield partial(self._commit, data, payload.media_type, size)

    def _commit(self, data: Staged, media_type: str, size: int, blob_id: BlobId) -> None:
        """If a kill comes between the two commits, the label shows that the lone object is an unfinished write."""
        with self.backend.stage(f"{blob_id.digest}.") as sidecar:
            sidecar.write(msgspec.json.encode(self._new_sidecar(media_type, size)))
            data.commit(object_key(blob_id.digest))
            sidecar.commit(sidecar_key(blob_id.digest))

    @contextmanager
    def _stage_twin(self, blob_id: BlobId) -> Iterator[Staging | None]:
        with ExitStack() as stack:
            media_type = self.sidecar_type(blob_id) if self.backend.can_share else None
            if media_type is not None and (data := self.open_key(blob_id, object_key(blob_id.digest))):
                stack.callback(data.close)
                if shared := self.backend.share(data):
                    commit = partial(
                        self._commit, stack.enter_context(shared), canonical_media_type(media_type), data.size
                    )
                    yield guarded(Payload(media_type, False, read_chunks(data.read))), commit
                    return
        yield None

    def twin_size(self, size: int, media_type: str) -> int:
        return in_blocks(1) if self.backend.can_share else self.disk_size(size)
