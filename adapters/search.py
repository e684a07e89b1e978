"""Finding the deployments below a folder."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from blobkit.adapters.backends.local import LocalBackend
from blobkit.adapters.disk import is_folder, names_in
from blobkit.adapters.home.layout import PROJECT_REALMS, HomeFolder, default_root, home_at
from blobkit.artifacts import is_artifact
from blobkit.deployment import Omission, PassedOver
from blobkit.errors import BadTarget, BlobkitError, describe
from blobkit.store.layouts import LITTER, stored_layout
from blobkit.store.listing import SHARD_NAMES
from blobkit.store.sidecar import OBJECTS, SIDECARS

DEPTH_LIMIT, FOLDER_LIMIT = 8, 100_000
_DEPTH_IN_A_PROJECT = 2
_STORE_FOLDERS = {OBJECTS, SIDECARS, *SHARD_NAMES}


@dataclass
class Search:
    """With `enters_archives`, an archive is searched like any folder. Links to folders are followed, each once."""

    enters_archives: bool = False
    homes: list[HomeFolder] = field(default_factory=list)
    stores: list[Path] = field(default_factory=list)
    """The blob stores that no deployment surrounds."""
    roots: list[Path] = field(default_factory=list)
    """The folders that hold a deployment or an archive of one, and meerkat's default roots."""
    passed_over: list[PassedOver] = field(default_factory=list)
    _seen: set[str] = field(default_factory=set)

    def below(self, folder: Path, depth: int = DEPTH_LIMIT, *, in_project: bool = False) -> None:
        """Raises OSError if the folder cannot be listed.

        A project's own files are searched only near its top, and what cannot be searched there is no deployment's.
        """
        self._seen.add(os.path.realpath(folder))
        if len(self._seen) > FOLDER_LIMIT:
            raise BadTarget(f"a target holds more than {FOLDER_LIMIT:,} folders, up to {folder}: name the deployments")
        names = [name for name in names_in(folder) if not LITTER.fullmatch(name)]
        is_project = os.path.lexists(folder / PROJECT_REALMS)
        is_root = default_root(folder) is not None
        for name in names:
            child, is_source = folder / name, is_project and name != PROJECT_REALMS.parts[0]
            left = min(depth - 1, _DEPTH_IN_A_PROJECT) if is_source else depth - 1
            try:
                if is_folder(child):
                    is_root |= self._visit(child, left, in_project or is_source)
            except OSError as error:
                if not (in_project or is_source) or (is_project and os.path.islink(child)):
                    self._pass(child, Omission.UNSEARCHED, error.strerror or describe(error))
        if is_root:
            self.roots.append(folder)

    def _visit(self, folder: Path, depth: int, in_project: bool) -> bool:
        """Whether it is a deployment, or an archive of one."""
        if is_artifact(folder.name) and not self.enters_archives:
            self._pass(folder, Omission.ARCHIVE, "it is an archive")
            return _holds_deployment(folder)
        if home := home_at(folder):
            self.homes.append(home)
            return True
        if os.path.realpath(folder) in self._seen:
            return False
        found, passed = len(self.homes) + len(self.roots), len(self.passed_over)
        if is_store(folder):
            self.stores.append(folder)
        elif depth > 0:
            self.below(folder, depth, in_project=in_project)
        elif not in_project and any(os.path.isdir(folder / name) for name in names_in(folder)):
            self._pass(folder, Omission.UNSEARCHED, f"it has folders more than {DEPTH_LIMIT} levels down: name them")
        if found == len(self.homes) + len(self.roots) and not in_project:
            self.passed_over[passed:] = [
                each for each in self.passed_over[passed:] if each.reason is Omission.UNSEARCHED
            ]
            if passed == len(self.passed_over):
                self._pass(folder, Omission.NO_DEPLOYMENT, "it holds no realm or state directory")
        return False

    def _pass(self, folder: Path, reason: Omission, detail: str) -> None:
        self.passed_over.append(PassedOver(str(folder), reason, detail))


def _holds_deployment(archive: Path) -> bool:
    with suppress(OSError, BadTarget):
        if home_at(archive):
            return True
        (search := Search(enters_archives=True)).below(archive)
        return bool(search.homes)
    return False


def is_store(folder: Path) -> bool:
    """Whether a folder has blobs of its own. A folder of realms may have one with a name like `00`."""
    inner = [folder / name for name in _STORE_FOLDERS.intersection(names_in(folder))]
    if not inner or (len(inner) < 16 and any(_is_small_home(path) for path in inner)):
        return False
    with suppress(BlobkitError):
        return stored_layout(LocalBackend(str(folder))) is not None
    return False


def _is_small_home(folder: Path) -> bool:
    """Asking for a home lists the folder, which for one of a store's could take long."""
    with suppress(OSError), os.scandir(folder) as entries:
        return not any(len(entry.name) > 64 for entry in entries) and home_at(folder) is not None
    return False
