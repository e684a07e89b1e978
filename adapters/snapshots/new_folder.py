"""A folder that is built out of sight, and appears whole and durably or not at all."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from blobkit.adapters.disk import make_folder, names_in, opened, own_like, status_of, sync_file, sync_folder, walk
from blobkit.adapters.scratch import clear_scratch, scratch_in
from blobkit.errors import BadTarget
from blobkit.store.backend import PRIVATE, PUBLIC
from blobkit.store.layouts import LITTER


@dataclass(frozen=True)
class NewFolder:
    """What is made at `tree` becomes `path`. `scratch` is on the same file system."""

    path: Path
    scratch: Path

    @property
    def tree(self) -> Path:
        return self.scratch / "tree"

    def add(self, folders: Mapping[str, Path]) -> None:
        """Move each folder to its place in the tree. If all have one owner, the folders above them are that user's."""
        owners = {(status.st_uid, status.st_gid) for status in map(Path.stat, folders.values())}
        for place, folder in folders.items():
            target = self.tree / place
            for above in reversed([each for each in target.parents if each.is_relative_to(self.tree)]):
                make_folder(above, PRIVATE if len(owners) == 1 else PUBLIC)
                if len(owners) == 1:
                    with opened(above) as descriptor:
                        own_like(folder, descriptor, folder=True, at_most=PRIVATE)
            os.rename(folder, target)
            sync_folder(target.parent)

    def publish(self) -> None:
        """The files below `tree` must be durable. An empty folder that was there gets no more open than it was."""
        require_empty(self.path)
        before = status_of(self.path)
        allowed = stat.S_IMODE(before.st_mode) & PUBLIC if before else PUBLIC
        if self.scratch.parent == self.path:
            self._move_in(allowed)
            return
        self.tree.chmod(stat.S_IMODE(self.tree.stat().st_mode) & (allowed | ~PUBLIC))
        sync_folder(self.tree)
        os.rename(self.tree, self.path)
        sync_folder(self.path.parent)

    def _move_in(self, allowed: int) -> None:
        """For a folder that cannot be replaced, such as a mount point. Only a kill can leave this half done."""
        with opened(self.path, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
            own_like(self.tree, descriptor, folder=True, at_most=allowed)
        moved = []
        try:
            for name in names_in(self.tree):
                if not os.path.lexists(self.path / name):
                    os.rename(self.tree / name, self.path / name)
                    moved.append(name)
            sync_folder(self.path)
        except BaseException:
            for name in moved:
                os.rename(self.path / name, self.tree / name)
            raise


def require_empty(path: Path) -> None:
    """A new disk's `lost+found`, and other such folders, do not count."""
    if (status := status_of(path)) and not stat.S_ISDIR(status.st_mode):
        raise BadTarget(f"{path} is not a folder")
    if any(not (LITTER.fullmatch(name) and os.path.isdir(path / name)) for name in names_in(path)):
        raise BadTarget(f"{path} is not empty, and nothing is restored over other files: name a new folder")


@contextmanager
def new_folder(path: Path) -> Iterator[NewFolder]:
    """`path` is a real path, and is absent or empty."""
    make_folder(path.parent)
    clear_scratch(path)
    with scratch_in(path.parent if _can_be_replaced(path) else path) as scratch:
        yield NewFolder(path, scratch)


def _can_be_replaced(path: Path) -> bool:
    if not status_of(path):
        return True
    is_in_use = os.path.samefile(path, ".") or _is_mount_point(path)
    is_own = os.geteuid() in (0, path.stat().st_uid) and os.access(path.parent, os.W_OK)
    return is_own and not (is_in_use or names_in(path))


def _is_mount_point(path: Path) -> bool:
    """A bind mount may be of the same device as its parent."""
    with suppress(OSError), open("/proc/self/mountinfo", "rb") as mounts:
        escaped = os.fsencode(path).replace(b"\\", rb"\134").replace(b" ", rb"\040")
        if any(line.split(b" ")[4] == escaped for line in mounts):
            return True
    return os.path.ismount(path)


def sync_tree(top: Path) -> None:
    """Make a folder and all below it durable."""
    for entry in walk(top):
        if entry.is_dir(follow_symlinks=False):
            sync_folder(entry.path)
        elif entry.is_file(follow_symlinks=False):
            try:
                with opened(entry.path) as descriptor:
                    sync_file(descriptor)
            except PermissionError:  # Its mode keeps even its owner out.
                os.sync()
    sync_folder(top)
