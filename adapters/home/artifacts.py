"""meerkat's maintenance artifacts on a disk: archiving a folder, and measuring and deleting an archive."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from blobkit.adapters.disk import sync_folder, walk
from blobkit.adapters.home.layout import REALM_MANIFEST
from blobkit.artifacts import backup_name
from blobkit.errors import describe
from blobkit.hashing.files import StrPath
from blobkit.version import __version__

_MOST_LINKS = 40
_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def archive(folder: Path, purpose: str) -> tuple[str, list[str]]:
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
    return str(target), warnings


class Measure(NamedTuple):
    """`modified` is the last change to any contents, and `changed` that to the path itself, as by a rename."""

    size: int
    modified: float
    changed: float


def measure(path: Path) -> Measure:
    """Of a file, or of the files below a folder, as far as it can be listed."""
    size, modified = 0, 0.0
    with suppress(OSError):
        for _, status in _inside_out(path):
            if not stat.S_ISDIR(status.st_mode):  # A deletion that was cut short has touched the folders.
                size += status.st_size
                modified = max(modified, status.st_mtime)
    return Measure(size, modified, path.lstat().st_ctime)


def links_below(folder: StrPath) -> dict[str, list[Path]]:
    """Each link at or below a folder, and below the folders that those lead to, with every path that it passes."""
    found = {os.fspath(folder): list(_steps(Path(folder)))}
    pending, seen = [os.fspath(folder)], set()
    while pending:
        if (real := os.path.realpath(top := pending.pop())) in seen or not os.path.isdir(top):
            continue
        seen.add(real)
        for link in (entry.path for entry in walk(top) if entry.is_symlink()):
            found[link] = list(_steps(Path(link)))
            pending.append(link)
    return found


def _steps(path: Path, hops: int = 0) -> Iterator[Path]:
    """The real name of each folder, file and link that the system meets as it follows a path."""
    real = Path(path.anchor)
    for part in path.parts[1:]:
        yield (real := real.parent if part == ".." else real / part)
        if os.path.islink(real) and hops < _MOST_LINKS:
            yield from _steps(real.parent / os.readlink(real), hops + 1)
            real = Path(os.path.realpath(real))


def leading_into(path: Path, links: dict[str, list[Path]]) -> str | None:
    """One of `links_below` that would break if this path went."""
    real = Path(os.path.realpath(path.parent), path.name)
    return next((link for link, steps in links.items() if real in steps and not Path(link).is_relative_to(path)), None)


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
