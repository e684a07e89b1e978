"""A realm or a Meta state directory on a disk: the home port. What a method needs is imported when it is called."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

from blobkit.adapters.disk import permissions_of
from blobkit.adapters.home.layout import HomeFolder
from blobkit.copies import Find
from blobkit.home import DefaultRoot, Generation, RealmDigests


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
        from blobkit.adapters.home.locks import runtimes_excluded

        return runtimes_excluded(self.folder, wait_seconds)

    def locks_reveal_runtime(self) -> bool:
        from blobkit.adapters.home.locks import locks_reveal_runtime

        return locks_reveal_runtime(self.folder)

    def generation(self) -> Generation | None:
        from blobkit.adapters.home.generations import generation

        return generation(self.folder)

    def digests(self) -> RealmDigests:
        from blobkit.adapters.home.digests import realm_digests

        return realm_digests(self.folder)

    def contents(self) -> Iterator[Find]:
        from blobkit.adapters.formats.image_files import files_under

        return files_under(self.folder.path)

    def archive(self, purpose: str) -> tuple[str, list[str]]:
        from blobkit.adapters.home.artifacts import archive

        return archive(self.folder.path, purpose)
