"""The one way into a store.

Invariants: an object is stored only under an id that was computed from the bytes written. A good object is never
replaced by a different payload. A damaged one is set aside first. So a put stages and hashes, then judges what is
already there, and commits last.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import msgspec

from blobkit.errors import (
    Corrupt,
    DeleteFailed,
    HalfStored,
    NotFound,
    ReadFailed,
    StorageFailed,
    WriteFailed,
    WriteLimitExceeded,
    faults_as,
)
from blobkit.hashing.codec import encoded_size
from blobkit.hashing.digests import ALL_RECIPES, Digester, Digests, digest
from blobkit.hashing.media import canonical_media_type
from blobkit.hashing.payload import Opener, Payload
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId
from blobkit.store.values import BlobRef, Proof
lazy from blobkit.store.base import BlobStore

Unsynced = list[tuple[BlobId, bool]]
"""Each blob, and whether it was written or only found."""


class Written(msgspec.Struct, frozen=True):
    """The outcome of a put. `written` is false where a good copy was already there."""

    proof: Proof
    written: bool

    @property
    def ref(self) -> BlobRef:
        return BlobRef(self.proof.blob_id, self.proof.media_type)


class Writer:
    """Puts that share one fence and one round of folder syncs. Point to a blob only after `sync`."""

    def __init__(self, store: BlobStore) -> None:
        self._store = store
        self._unsynced: deque[tuple[BlobId, bool]] = deque()
        self.is_new: Callable[[str], bool] = lambda _: False
        """Whether a whole listing has just shown that a digest is absent, which saves looking for it."""

    def put(self, payload: Payload, recipe: Recipe = Recipe.MEERKAT) -> Written:
        """Store a payload under the id that the recipe gives it."""

        def mint(digests: Digests) -> BlobId:
            if recipe not in digests.ids:
                raise WriteFailed("text that is no base64 has no raw-bytes id")
            return digests.ids[recipe]

        return self._write(replace(payload, media_type=recipe.stored_type(payload.media_type)), [recipe], mint)

    def put_as(self, blob_id: BlobId, payload: Payload, recipes: Collection[Recipe] = ALL_RECIPES) -> Written:
        """Store a payload under a given id and its own media type. Raises Corrupt unless a recipe proves the id."""
        return self._write(payload, recipes, lambda _: blob_id)

    def put_copy(self, blob_id: BlobId, opened: Opener, recipes: Collection[Recipe] = ALL_RECIPES) -> Written:
        """As `put_as`, for a blob that another store has. Text that is no base64 goes where this store keeps that."""
        try:
            with opened() as payload:
                return self.put_as(blob_id, payload, recipes)
        except WriteFailed as error:
            if isinstance(error, StorageFailed) or (fallback := self._store.text_fallback) is None:
                raise
            with opened() as payload:
                if digest(payload, ()).is_base64:
                    raise
        with fallback.writer() as writer, opened() as payload:
            written = writer.put_as(blob_id, payload)
        with suppress(Corrupt, NotFound, ReadFailed):
            if not self._store.prove(blob_id).defect:
                return written
        raise WriteFailed(f"a damaged object under {blob_id} hides the copy")

    def put_twin(self, old: BlobId, recipe: Recipe) -> Written:
        """Store a blob again under its content id. Raises Corrupt unless the very bytes staged prove `old`."""
        with faults_as(StorageFailed), self._store._stage_twin(old) as staging:
            if staging:
                payload, commit = staging
                digests = Proof.of(old, digest(payload, [recipe, Recipe.MEERKAT])).digests
                canonical = replace(digests, media_type=canonical_media_type(digests.media_type))
                return self._commit(Proof(digests.meerkat, Recipe.MEERKAT, canonical), commit)
        with self._store.open_unverified(old) as payload:
            digester = Digester(payload.media_type, payload.is_text, [recipe])

            def proving() -> Iterator[bytes]:
                yield from payload.watched(digester.update).chunks
                Proof.of(old, digester.finish())

            return self.put(replace(payload, chunks=proving()))

    def take(self, source: BlobStore, blob_id: BlobId) -> None:
        """Get a blob that is about to leave another store. Damage is kept too, where the stores are of one kind."""
        with faults_as(StorageFailed):
            if self._store._take_files(source, blob_id):
                self.keep([blob_id])
                return
        self.put_copy(blob_id, partial(source.open_unverified, blob_id))

    def remove(self, blob_id: BlobId) -> None:
        """Delete every file of a blob, a fallback file too."""
        with faults_as(DeleteFailed):
            for store in filter(None, (self._store.text_fallback, self._store)):
                store._delete(blob_id)

    def set_aside(self, blob_id: BlobId) -> None:
        """Take what is left of a damaged blob out of the runtime's sight, and keep it."""
        with faults_as(StorageFailed):
            for store in filter(None, (self._store, self._store.text_fallback)):
                store._set_aside(blob_id)
        self.remove(blob_id)

    def keep(self, blob_ids: Iterable[BlobId]) -> None:
        """Have `sync` cover blobs that the caller found good, as a killed writer may never have synced them."""
        self._unsynced.extend([(blob_id, False) for blob_id in blob_ids])

    def hand_over(self) -> Unsynced:
        """For a forked worker, whose parent syncs its puts."""
        puts: Unsynced = []
        with suppress(IndexError):
            for _ in range(len(self._unsynced)):
                puts.append(self._unsynced.popleft())
        return puts

    def take_over(self, puts: Unsynced) -> None:
        self._unsynced.extend(puts)

    def sync(self) -> None:
        """Make every put that has returned durable."""
        puts = self.hand_over()
        written = {blob_id for blob_id, was_written in puts if was_written}
        if puts:
            with faults_as(StorageFailed):
                self._store._sync(written, {blob_id for blob_id, _ in puts} - written)

    def _write(self, payload: Payload, recipes: Collection[Recipe], name: Callable[[Digests], BlobId]) -> Written:
        store = self._store
        digester = Digester(payload.media_type, payload.is_text, recipes)
        with faults_as(StorageFailed), store._stage(payload.watched(digester.update)) as commit:
            digests = digester.finish()
            length = encoded_size(digests.size) if digests.is_base64 else digests.size
            if store.max_blob_bytes is not None and length > store.max_blob_bytes:
                raise WriteLimitExceeded(store.max_blob_bytes, length)
            return self._commit(Proof.of(name(digests), digests), commit)

    def _commit(self, proof: Proof, commit: Callable[[BlobId], None]) -> Written:
        stored = Written(proof, written=self.is_new(proof.blob_id.digest) or self._makes_room(proof))
        if stored.written:
            commit(proof.blob_id)
        self._unsynced.append((proof.blob_id, stored.written))
        return stored

    def _makes_room(self, new: Proof) -> bool:
        """False if a good copy is there. Otherwise any damage that is there has been set aside."""
        try:
            old = self._present(new)
        except HalfStored:
            if self._has_object(new):
                return True
        except NotFound:
            return True
        except Corrupt, ReadFailed:
            pass
        else:
            if old.recipe.hashes_text != new.recipe.hashes_text and old.size:
                raise WriteFailed(f"{new.blob_id} already names a different payload, under the {old.recipe} recipe")
            if not old.defect and old.media_type in (new.media_type, canonical_media_type(new.media_type)):
                return False
        self._store._set_aside(new.blob_id)
        return True

    def _has_object(self, new: Proof) -> bool:
        """Whether the half that is there is these very bytes, as it is while another writer stores them."""
        for copy in self._store.copies_of(new.blob_id):
            with suppress(Corrupt, NotFound, ReadFailed), copy.open() as old:
                retyped = replace(old, media_type=new.media_type)
                return digest(retyped, [new.recipe]).recipe_of(new.blob_id) is not None
        return False

    def _present(self, new: Proof) -> Proof:
        try:
            return self._store.prove(new.blob_id, [new.recipe])
        except Corrupt:
            return self._store.prove(new.blob_id)
