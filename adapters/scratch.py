"""A private folder for a command's unfinished work. The next command clears one that a kill has left."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
lazy import tempfile

from blobkit.adapters.disk import names_in, opened
from blobkit.adapters.home.artifacts import remove
from blobkit.hashing.files import StrPath
from blobkit.store.backend import PRIVATE

_NAME = re.compile(r"\.blobkit-[0-9a-f]{16}\.tmp")
_LOCK = "lock"


@contextmanager
def scratch_in(parent: StrPath) -> Iterator[Path]:
    """A new folder with a file `lock`, which is locked for as long as its process lives."""
    clear_scratch(parent)
    (folder := Path(parent, f".blobkit-{os.urandom(8).hex()}.tmp")).mkdir(PRIVATE)
    try:
        with open(folder / "unlocked", "xb") as lock:
            with suppress(OSError):  # Where nothing can be locked, nothing is cleared.
                fcntl.flock(lock, fcntl.LOCK_EX)
                (folder / "unlocked").rename(folder / _LOCK)
            yield folder
    finally:
        with suppress(OSError):
            _remove(folder)


def is_scratch(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def clear_scratch(parent: StrPath) -> None:
    """Only this user's own folders are touched, and never through a link."""
    with suppress(OSError):
        for folder in [Path(parent, name) for name in names_in(parent) if is_scratch(name)]:
            with suppress(OSError):
                if folder.lstat().st_uid == os.geteuid() and not folder.is_symlink():
                    with opened(folder / _LOCK, os.O_RDWR | os.O_NOFOLLOW) as lock:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        _remove(folder)


def _remove(folder: Path) -> None:
    """The lock goes last, so that a removal that is cut short is finished later."""
    for name in sorted(names_in(folder), key=_LOCK.__eq__):
        remove(folder / name)
    folder.rmdir()


def spacious_folder() -> str:
    """For copies of any size: TMPDIR, or else /var/tmp, as /tmp is often in memory."""
    if chosen := os.environ.get("TMPDIR"):
        return os.path.abspath(chosen)
    return "/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()
