"""meerkat's maintenance artifacts on a disk: archiving a folder, and measuring and deleting an archive."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from blobkit import __version__
from blobkit.adapters.disk import sync_folder
from blobkit.adapters.home.layout import REALM_MANIFEST
from blobkit.errors import describe
from blobkit.operations.prune import backup_name

_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def archive(folder: Path, purpose: str) -> tuple[Path, list[str]]:
    """Rename a folder in place and make it read-only. What fails after the rename is returned, not raised."""
    now = int(time.time())
    while os.path.lexists(target := folder.with_name(backup_name(folder.name, __version__, now, purpose))):
        now += 1
    folder.rename(target)
    warnings = []
    try:
        sync_folder(target.parent)
    except OSError as error:
        warnings.append(f"a power cut may undo the renaming of {folder}: {describe(error)}")
    try:
        if target.is_symlink():
            raise OSError("only the link was renamed")
        for path, status in _inside_out(target):
            # A second hard link may belong to the live copy.
            if stat.S_ISDIR(status.st_mode) or (stat.S_ISREG(status.st_mode) and status.st_nlink == 1):
                path.chmod(stat.S_IMODE(status.st_mode) & ~_WRITE)
    except OSError as error:
        warnings.append(f"{target} may still be writable: {describe(error)}")
    return target, warnings


def size_of(path: Path) -> int:
    """The bytes in a file or below a folder, as far as it can be listed."""
    size = 0
    with suppress(OSError):
        for _, status in _inside_out(path):
            size += 0 if stat.S_ISDIR(status.st_mode) else status.st_size
    return size


def remove(path: Path) -> None:
    """Delete a file, a link or a read-only folder. A realm's manifest goes last, so that a rerun still knows it."""
    if not stat.S_ISDIR(mode := path.lstat().st_mode):
        path.unlink()
        return
    if os.path.ismount(path):
        raise OSError(f"{path} is a mount point, and nothing is deleted through one")
    if mode & stat.S_IRWXU != stat.S_IRWXU:
        path.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
    for child in sorted(path.iterdir(), key=lambda child: child.name == REALM_MANIFEST):
        remove(child)
    path.rmdir()


def _inside_out(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """A path and all below it, each folder after its contents. Links are not followed."""
    if stat.S_ISDIR((status := path.lstat()).st_mode):
        for child in path.iterdir():
            yield from _inside_out(child)
    yield path, status
