"""Which blobs a repair looks for, and under which media types."""

from collections.abc import Collection, Iterable
from functools import cached_property

from blobkit.deployment import Deployment
from blobkit.ids import BlobId, is_blob_id
from blobkit.sessions.references import ReferenceIndex


class Wanted:
    """The one place that decides what is looked for. `ids` shrinks as copies are found."""

    def __init__(self, deployment: Deployment, lost: Collection[str]) -> None:
        self.ids = {BlobId(each) for each in lost if is_blob_id(each)}
        self._sessions, self._lost = deployment.sessions, frozenset(lost)
        self._stored_types: set[str] = set()
        self._typed: set[str] = set()

    @cached_property
    def index(self) -> ReferenceIndex:
        """Who refers to them. Sessions are not read for a blob that another store has under its id."""
        return ReferenceIndex.of(self._sessions, self._lost.__contains__)

    @cached_property
    def _declared_types(self) -> frozenset[str]:
        return frozenset(media_type for blob_id in self.ids for media_type in self.index.declared_types(blob_id))

    def learn(self, blob_id: str, media_types: Iterable[str]) -> None:
        """Take note of the types that some file gives an id."""
        if blob_id in self.ids:
            for media_type in media_types:
                self._stored_types.add(media_type)
                self._typed.add(blob_id)

    @property
    def media_types(self) -> frozenset[str]:
        """All that references and files give them."""
        return self._declared_types | self._stored_types

    @property
    def lacks_a_type(self) -> bool:
        return not all(blob_id in self._typed or self.index.declared_types(blob_id) for blob_id in self.ids)
