"""Sessions' keys on their way into a snapshot, and back to where a runtime looks for them. None is ever replaced."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from blobkit.adapters.disk import names_in, opened, sync_file, sync_folder
from blobkit.adapters.home.keys import (
    PUBLIC_KEY,
    SECRET_KEY,
    default_key_folder,
    find_keys,
    home_of,
    is_default_key_folder,
    is_usual_key_folder,
)
from blobkit.adapters.snapshots import KEYS
from blobkit.adapters.snapshots.contents import Entry, Listing
from blobkit.snapshots.index import KeyFolder
from blobkit.store.backend import PRIVATE

_KEY_LIMIT = 4096


def keys_to_take(
    folders: Sequence[Path], session_ids: Sequence[str], deployment: Path
) -> tuple[Listing, list[KeyFolder]]:
    """The two key files of each of these sessions, and nothing else. Those inside the deployment are in its cut."""
    listing, taken = Listing(), defaultdict[str, list[str]](list)
    for session_id, (folder, *others) in sorted(find_keys(folders, session_ids).found.items()):
        key = Path(folder, session_id, SECRET_KEY)
        if other := next((each for each in others if not _is_same(key, Path(each, session_id, SECRET_KEY))), None):
            listing.unread[f"{other}/{session_id}"] = f"its key is not the one in {folder}: name one folder with --keys"
        taken[folder].append(session_id)
    origins = []
    for number, (folder, sessions) in enumerate(taken.items(), 1):
        is_inside = Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(deployment))
        origins.append(KeyFolder(folder, is_default_key_folder(Path(folder)), is_inside, len(sessions)))
        if not is_inside:
            listing.entries |= {entry.name: entry for entry in _entries(f"{KEYS}/{number}", folder, sessions)}
    return listing, origins


def _entries(name: str, folder: str, session_ids: list[str]) -> Iterator[Entry]:
    yield Entry(name, folder, os.stat(folder))
    for session_id in session_ids:
        yield Entry(f"{name}/{session_id}", f"{folder}/{session_id}", os.stat(f"{folder}/{session_id}"))
        for file in (f"{session_id}/{SECRET_KEY}", f"{session_id}/{PUBLIC_KEY}"):
            with suppress(FileNotFoundError):
                if stat.S_ISREG((status := os.lstat(f"{folder}/{file}")).st_mode):
                    yield Entry(f"{name}/{file}", f"{folder}/{file}", status)


def _is_same(first: Path, second: Path) -> bool:
    with suppress(OSError):
        return _read(first) == _read(second)
    return False


def _read(key: Path) -> bytes:
    with opened(key, os.O_RDONLY | os.O_NONBLOCK) as descriptor:
        return os.read(descriptor, _KEY_LIMIT)


def place_of(origin: KeyFolder, deployment: Path, owner: int) -> Path | None:
    """Where keys from `origin` go on this machine. A snapshot's word alone never makes a place one to write to."""
    if not origin.is_default:
        return Path(origin.path) if is_usual_key_folder(Path(origin.path), deployment, owner) else None
    has_home = owner == os.geteuid() or os.path.isdir(home_of(owner) or "")
    return default_key_folder(owner) if has_home else None


def put_back(keys: Path, place: Path, owner: os.stat_result) -> list[str]:
    """Give `place` each session's keys, durably. It gives the sessions that have another key there, which stays."""
    others = []
    for session_id in names_in(keys):
        source, target = keys / session_id, place / session_id
        _make_folder(target, owner)
        _add(source / SECRET_KEY, target / SECRET_KEY, owner)
        if not _is_same(source / SECRET_KEY, target / SECRET_KEY):
            others.append(session_id)
        elif os.path.lexists(source / PUBLIC_KEY):
            _add(source / PUBLIC_KEY, target / PUBLIC_KEY, owner)
    return others


def _make_folder(folder: Path, owner: os.stat_result) -> None:
    if not os.path.isdir(folder):
        _make_folder(folder.parent, owner)
        folder.mkdir(PRIVATE, exist_ok=True)
        os.lchown(folder, *_given_to(owner))
        sync_folder(folder.parent)


def _add(source: Path, target: Path, owner: os.stat_result) -> None:
    """As the runtime does it: a whole file is linked into place, which fails if there is one."""
    if os.path.lexists(target):
        return
    temporary, mode = target.with_name(f".{os.urandom(16).hex()}.tmp"), stat.S_IMODE(source.stat().st_mode)
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(_read(source))
            file.flush()
            os.fchown(file.fileno(), *_given_to(owner))
            sync_file(file.fileno())
        with suppress(FileExistsError):
            os.link(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
    sync_folder(target.parent)


def _given_to(owner: os.stat_result) -> tuple[int, int]:
    return (owner.st_uid, owner.st_gid) if os.geteuid() == 0 else (-1, -1)
