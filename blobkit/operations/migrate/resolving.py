"""What takes the place of each image of a session: its twin, a conversion, a placeholder, or nothing."""

from collections.abc import Collection
from dataclasses import dataclass, field

from blobkit.deployment import Deployment
from blobkit.errors import Refused
from blobkit.hashing.media import canonical_media_type, is_image
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId, is_blob_id
from blobkit.operations.migrate.converting import Converter, is_refused_inline
from blobkit.operations.migrate.twins import Twinning
from blobkit.scan.verdicts import Status, Verdict, verify_one
from blobkit.sessions.references import ReferenceIndex
from blobkit.sessions.source import Loss, SessionSource, Tombstone
from blobkit.sessions.writer import Blocked, NewImage
from blobkit.store.base import BlobStore
from blobkit.store.values import BlobRef
from blobkit.transcript.images import Image, unavailable
lazy from blobkit.operations.repair import own_copies

_REPAIR = "restore it with `blobkit repair`, and migrate again"
_GIVE_UP = "If there is no copy anywhere, add --placeholders"


@dataclass
class Resolver:
    twinning: Twinning
    converter: Converter | None = None
    given_up: set[str] = field(default_factory=set)
    """The lost images that become text."""
    kept: dict[str, Blocked] = field(default_factory=dict)
    """Why each other lost image does not, although placeholders were asked for."""

    def choose_lost(self, named: Collection[str], searched: list[Deployment]) -> None:
        """Give up those of these images that are missing or corrupt, where the deployments have no copy."""
        refused = self.twinning.refused
        lost = {each for each in named if each in refused and refused[each].status in (Status.MISSING, Status.CORRUPT)}
        if lost:
            _require_mounted(self.twinning.store)
            wanted = lost - set(self.twinning.store.erased())
            for copies in (own_copies(deployment, wanted) for deployment in searched):
                for blob_id in wanted - self.kept.keys():
                    if blob_id in copies.found:
                        self.kept[blob_id] = Blocked(f"its lost image {blob_id} has a copy", _REPAIR)
                    elif copies.unsearched:
                        reason = f"its lost image {blob_id} may have a copy in {copies.unsearched[0]}"
                        self.kept[blob_id] = Blocked(reason, "make that readable, and migrate again")
        self.given_up = (lost - self.kept.keys()) | {each for each in named if not is_blob_id(each)}

    def will_change(self, blob_id: str, declared: str) -> bool:
        if blob_id in self.given_up or self.twinning.is_legacy(blob_id):
            return True
        verdict = self.twinning.intact(blob_id)
        return bool(verdict and self.converter and self.converter.is_refused(verdict, declared))

    def __call__(self, image: Image) -> NewImage | str | None:
        if image.is_inline:
            return self.converter.of_inline(image) if self.converter and is_refused_inline(image) else None
        if (verdict := self.twinning.intact(image.blob_id)) is None:
            return self._of_lost(image.blob_id)
        if self.converter and self.converter.is_refused(verdict, image.media_type):
            new = self.converter.of_stored(verdict)
            is_same = (new.ref.blob_id, new.ref.media_type) == (image.blob_id, canonical_media_type(image.media_type))
            return None if is_same else new
        return self._twin(image, verdict)

    def _twin(self, image: Image, verdict: Verdict) -> NewImage | None:
        if verdict.recipe is Recipe.MEERKAT or verdict.blob_id != image.blob_id:
            return None
        if (stored := canonical_media_type(verdict.media_type or "")) != canonical_media_type(image.media_type):
            reason = f"{image.location} declares {image.media_type}, but {image.blob_id} is stored as {stored}"
            raise Blocked(reason, "add --convert, which gives it the type that its bytes show")
        if not verdict.is_legacy:
            raise Blocked(f"its image {image.blob_id} is stored as {stored}", "add --convert")
        if (twin := self.twinning.twins.get(image.blob_id)) is None:
            raise Blocked(f"its image {image.blob_id} has no twin yet", "migrate again")
        return NewImage(BlobRef(twin.new, twin.media_type))

    def _of_lost(self, blob_id: str) -> str:
        if blob_id in self.given_up:
            return unavailable(blob_id)
        if blob_id in self.kept:
            raise self.kept[blob_id]
        if not is_blob_id(blob_id):
            raise Blocked(f"its image {blob_id} names no stored image", "add --placeholders, which makes it text")
        if (problem := self.twinning.refused.get(blob_id)) is None:
            raise Blocked(f"its image {blob_id} is new", "migrate again")
        is_lost = problem.status in (Status.MISSING, Status.CORRUPT)
        raise Blocked(f"its image {blob_id} is {problem.status}", f"{_REPAIR}. {_GIVE_UP}" if is_lost else _REPAIR)


def _require_mounted(store: BlobStore) -> None:
    if not any(verify_one(store, blob_id.digest).status in (Status.OK, Status.CORRUPT) for blob_id in store.ids()):
        raise Refused(
            f"{store.location} holds no blob, so it may be a volume that is not mounted, and no image is given up. "
            "Mount it, or run `blobkit repair`. If all is really lost, `blobkit put` any file there first"
        )


def images_on_record(sessions: SessionSource) -> set[str]:
    """Each image that must resolve, in history and records too."""
    index = ReferenceIndex.of(sessions, is_blob_id)
    return {blob_id for blob_id in index.required if any(map(is_image, index.declared_types(blob_id)))}


def bury(deployment: Deployment, blob_ids: list[BlobId]) -> None:
    """A tombstone excuses no live message, so this may come before the cures, and stay after their rollback."""
    if deployment.home and deployment.session_writer and blob_ids:
        deployment.session_writer.bury(Tombstone(blob_id, Loss.LOST) for blob_id in blob_ids)
        with deployment.store.writer() as writer:
            for blob_id in blob_ids:
                writer.set_aside(blob_id)
