"""Who refers to which blob: the one index, from one pass over a deployment."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain

from blobkit.ids import is_blob_id
from blobkit.sessions.source import Loss, Reference, ReferenceKind, SessionSource, Tombstone, Unread

_WEIGHT = {kind: rank for rank, kind in enumerate(ReferenceKind)}


def must_resolve(reference: Reference) -> bool:
    """A model can make up a tool's argument, and only a live image's id is certain to be meant as one."""
    if reference.kind is ReferenceKind.TOOL_ARGUMENT:
        return False
    return reference.kind is ReferenceKind.LIVE or is_blob_id(reference.blob_id)


def weightiest_first(references: Iterable[Reference]) -> list[Reference]:
    return sorted(references, key=lambda reference: _WEIGHT[reference.kind])


def live(references: Iterable[Reference]) -> list[Reference]:
    """Those that a fork or a model call reads."""
    return [reference for reference in references if reference.kind is ReferenceKind.LIVE]


@lru_cache(1)
def _in_words(session_id: str) -> str:
    """One string for all of a session's references."""
    return f"session {session_id}"


@dataclass
class ReferenceIndex:
    """It knows every id that is referred to, and keeps the references to those that `is_wanted` takes."""

    is_wanted: Callable[[str], bool] = lambda blob_id: False
    required: dict[str, str] = field(default_factory=dict)
    """Each id that must resolve, with one of its holders in words."""
    optional: set[str] = field(default_factory=set)
    """The ids of references that need not resolve."""
    holders: dict[str, list[Reference]] = field(default_factory=dict)
    unread: list[Unread] = field(default_factory=list)
    """While it has any, an id that the index lacks may be referred to all the same."""
    given_up: dict[str, Loss] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        sessions: SessionSource | None,
        is_wanted: Callable[[str], bool] | None = None,
        *,
        workers: int | None = None,
    ) -> ReferenceIndex:
        index = cls(is_wanted) if is_wanted else cls()
        if sessions:
            for found in chain(sessions.tombstones(), sessions.references(workers)):
                index.add(found)
        return index

    def add(self, found: Reference | Unread | Tombstone) -> None:
        """Tombstones come first."""
        if isinstance(found, Unread):
            self.unread.append(found)
        elif isinstance(found, Tombstone):
            self.given_up.setdefault(*found)
        else:
            self._add_reference(found)

    def is_excused(self, blob_id: str) -> bool:
        """Whether the blob was given up, and no live message needs it."""
        return blob_id in self.given_up and blob_id not in self.required

    def _add_reference(self, found: Reference) -> None:
        blob_id = found.blob_id
        if blob_id not in self.required:
            if must_resolve(found) and (blob_id not in self.given_up or found.kind is ReferenceKind.LIVE):
                self.required[blob_id] = _in_words(found.session_id) if found.session_id else found.location
            else:
                self.optional.add(blob_id)
        if self.is_wanted(blob_id):
            self.holders.setdefault(blob_id, []).append(found)

    def __contains__(self, blob_id: str) -> bool:
        return blob_id in self.required or blob_id in self.optional

    def sessions_of(self, blob_id: str) -> list[str]:
        return sorted({each.session_id for each in self.holders.get(blob_id, ()) if each.session_id})

    def declared_types(self, blob_id: str) -> list[str]:
        return list(dict.fromkeys(each.media_type for each in self.holders.get(blob_id, ()) if each.media_type))
