"""A realm or a Meta state directory on a disk: the home port. What a method needs is imported when it is called."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from blobkit.adapters.disk import permissions_of
from blobkit.adapters.home.layout import REALM_MANIFEST, HomeFolder, read_leniently
from blobkit.contents import Content, FileClass
from blobkit.copies import Find, Place
from blobkit.home import DefaultRoot, Generation, RealmDigests
from blobkit.ids import BlobId
from blobkit.store.backend import Usage
lazy from blobkit.adapters.formats.conversions import read_conversions, write_conversion
lazy from blobkit.adapters.formats.image_files import files_under
lazy from blobkit.adapters.home.artifacts import archive
lazy from blobkit.adapters.home.contents import everything
lazy from blobkit.adapters.home.digests import realm_digests
lazy from blobkit.adapters.home.generations import generation
lazy from blobkit.adapters.home.locks import locks_reveal_runtime, runtimes_excluded
lazy from blobkit.adapters.home.scrubbing import compaction_size, scrub, why_fixed, with_remnants
lazy from blobkit.adapters.home.space import classified_files


@dataclass(frozen=True)
class DiskHome:
    folder: HomeFolder

    @property
    def default_root(self) -> DefaultRoot | None:
        return self.folder.default_root

    def identity(self) -> str:
        return os.path.realpath(self.folder.path)

    def permissions(self) -> int:
        return permissions_of(self.folder.path, *self.folder.session_databases())

    def exclusive(self, wait_seconds: float) -> AbstractContextManager[None]:
        return runtimes_excluded(self.folder, wait_seconds)

    def locks_reveal_runtime(self) -> bool:
        return locks_reveal_runtime(self.folder)

    def generation(self) -> Generation | None:
        return generation(self.folder)

    def keeps_sessions(self) -> bool:
        manifest = read_leniently(self.folder.path / REALM_MANIFEST)
        is_elsewhere = manifest.get("provider") or manifest.get("backend", "sqlite") not in ("sqlite", "jsonl")
        return not is_elsewhere and bool(self.folder.session_databases() or self.folder.session_documents())

    def everything(self, longest: int) -> Iterator[Content]:
        return everything(self.folder, longest)

    def files(self) -> Iterator[tuple[FileClass, Usage]]:
        return classified_files(self.folder)

    def conversions(self) -> list[tuple[BlobId, BlobId]]:
        return read_conversions(self.folder.path)

    def record_conversion(self, old: BlobId, new: BlobId) -> None:
        write_conversion(self.folder.path, old, new)

    def why_fixed(self, place: Place) -> str | None:
        return why_fixed(self.folder, place)

    def compaction_size(self) -> int:
        return compaction_size(self.folder)

    def scrub(self, places: Sequence[Place], change: Callable[[bytes], bytes]) -> None:
        scrub(self.folder, places, change)

    def with_remnants(self, samples: Sequence[bytes]) -> list[str]:
        return with_remnants(self.folder, samples)

    def digests(self) -> RealmDigests:
        return realm_digests(self.folder)

    def contents(self) -> Iterator[Find]:
        return files_under(self.folder.path)

    def archive(self, purpose: str) -> tuple[str, list[str]]:
        return archive(self.folder.path, purpose)
