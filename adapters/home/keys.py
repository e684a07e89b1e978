"""Where a runtime keeps its sessions' keys. That is usually outside the deployment, in its user's home folder."""

import os
import pwd
import re
import stat
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from blobkit.adapters.disk import is_folder
from blobkit.errors import BadInput
from blobkit.hashing.files import StrPath
from blobkit.home import KeySearch

SECRET_KEY, PUBLIC_KEY = "identity.key", "identity.pub"
_NAME = "session_comms_identity"
_IN_STATE, _IN_CONFIG_ROOT = Path("meerkat", _NAME), Path(".rkat", _NAME)
_IN_HOME = Path("Library", "Application Support") if sys.platform == "darwin" else Path(".local", "state")
_SESSION_ID = re.compile(r"[0-9A-Za-z][\w-]*")


def home_of(uid: int) -> Path | None:
    if uid == os.geteuid() and os.environ.get("HOME"):
        return Path(os.path.abspath(os.environ["HOME"]))
    with suppress(KeyError):
        return Path(pwd.getpwuid(uid).pw_dir)
    return None


def default_key_folder(uid: int) -> Path | None:
    """Where this user's runtime looks unless it is told otherwise. Only the environment of this process is known."""
    if uid == os.geteuid() and sys.platform != "darwin" and (state := os.environ.get("XDG_STATE_HOME")):
        return Path(os.path.abspath(state), _IN_STATE)
    home = home_of(uid)
    return home / _IN_HOME / _IN_STATE if home else None


def is_default_key_folder(folder: Path) -> bool:
    """Whether it is the default of some user."""
    return folder.parts[-2:] == _IN_STATE.parts


def key_folders(deployment: Path, owner: int | None = None) -> list[Path]:
    """The usual places, the likeliest first: those of the deployment's owner, of this user, and of sudo's caller."""
    if owner is None:
        with suppress(OSError):
            owner = os.stat(deployment).st_uid
    users = [os.geteuid()] if owner is None else [owner, os.geteuid()]
    with suppress(KeyError):
        users.append(pwd.getpwnam(os.environ["SUDO_USER"]).pw_uid)
    folders = [deployment / _IN_CONFIG_ROOT]
    for uid in users:
        folders += filter(None, [default_key_folder(uid)])
        if home := home_of(uid):
            folders += [home / _IN_HOME / _IN_STATE, home / _IN_CONFIG_ROOT]
    folders += (above / _IN_CONFIG_ROOT for above in deployment.parents if os.path.lexists(above / ".rkat"))
    return list(dict.fromkeys(folders))


def is_usual_key_folder(folder: Path, deployment: Path, owner: int) -> bool:
    """Whether `key_folders` would have it, once it is there."""
    return folder in (*key_folders(deployment, owner), *(above / _IN_CONFIG_ROOT for above in deployment.parents))


def key_folder_at(given: StrPath) -> Path:
    """The folder of keys that an operator means: the one given, or the one in that home, state or config folder."""
    if not os.fspath(given):
        raise BadInput("an empty name is no folder of keys")
    folder = Path(os.path.abspath(given))
    inner = (folder / below for below in (_NAME, _IN_STATE, _IN_HOME / _IN_STATE, _IN_CONFIG_ROOT))
    return next(filter(os.path.isdir, inner), folder)


def given_key_folder(given: StrPath | None) -> list[Path]:
    """For a command that reads keys: the folder, if one was given. Raises BadInput if it is none."""
    if given is None:
        return []
    if not is_folder(folder := key_folder_at(given)):
        raise BadInput(f"{os.fspath(given)}: no such folder of keys")
    return [folder]


def find_keys(folders: Sequence[Path], session_ids: Iterable[str]) -> KeySearch:
    """A link is no key: under sudo, it could lead to any file."""
    search, wanted = KeySearch(list(map(str, folders))), set(filter(_SESSION_ID.fullmatch, session_ids))
    for folder in search.looked_in:
        try:
            with suppress(FileNotFoundError, NotADirectoryError):
                for session_id in wanted.intersection(os.listdir(folder)):
                    if _is_key(f"{folder}/{session_id}/{SECRET_KEY}"):
                        search.found.setdefault(session_id, []).append(folder)
        except OSError:
            search.closed.append(folder)
    return search


def _is_key(path: str) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError):
        return stat.S_ISREG((status := os.lstat(path)).st_mode) and status.st_size > 0
    return False
