"""A repository's blobs: an ordinary store in which a blob has one spelling, so that every changed bit shows.

An id does not cover a sidecar's time and source, nor the case of a media type that it hashes in canonical form.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

from blobkit.errors import ReadFailed, faults_as
from blobkit.hashing.digests import ALL_RECIPES
from blobkit.hashing.recipes import Recipe
from blobkit.store.base import BlobStore
from blobkit.store.listing import sift
from blobkit.store.meerkat import MeerkatStore
from blobkit.store.meta import MetaStore
from blobkit.store.sidecar import OBJECTS, SIDECARS, Sidecar
from blobkit.store.values import Proof


class OneSpelling(BlobStore):
    def prove(self, blob_id: str, recipes: Collection[Recipe] = ALL_RECIPES) -> Proof:
        proof = super().prove(blob_id, recipes)
        if proof.recipe.stored_type(proof.media_type) != proof.media_type:
            return replace(proof, defect=f"its media type has changed to {proof.media_type}")
        return proof

    def whole(self) -> Iterator[str]:
        """The digests of which every file is listed. Raises ReadFailed."""
        return (digest for page in self.pages() for digest in page.listed())


class MeerkatBlobs(OneSpelling, MeerkatStore):
    pass


class MetaBlobs(OneSpelling, MetaStore):
    def _new_sidecar(self, media_type: str, size: int) -> Sidecar:
        return Sidecar(media_type, size, 0, "meta")

    def _sidecar_defect(self, sidecar: Sidecar, size: int) -> str | None:
        if sidecar.created_at_ms or sidecar.source != "meta":
            return "its sidecar's time or source has changed"
        return super()._sidecar_defect(sidecar, size)

    def whole(self) -> Iterator[str]:
        with faults_as(ReadFailed):
            objects = set(sift(OBJECTS, self.backend.names(OBJECTS), ".bin")[0])
            yield from objects.intersection(sift(SIDECARS, self.backend.names(SIDECARS), ".json")[0])
        yield from (digest for page in self._fallback.pages() for digest in page.listed())


LAYOUTS: dict[str, type[MeerkatBlobs | MetaBlobs]] = {"meerkat": MeerkatBlobs, "meta": MetaBlobs}
