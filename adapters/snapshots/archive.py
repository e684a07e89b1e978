"""A snapshot's archive: a tar file under zstd. Unpacking trusts no name in it."""

import grp
import os
import pwd
import shutil
import stat
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from blobkit.adapters.disk import sync_folder
from blobkit.adapters.home.layout import BLOBS
from blobkit.adapters.snapshots import DEPLOYMENT, INCLUDED, KEYS
from blobkit.adapters.snapshots.contents import Entry
from blobkit.adapters.snapshots.cut import Cut
from blobkit.errors import Refused
from blobkit.snapshots.index import DamagedSnapshot
from blobkit.store.backend import PRIVATE

_PIECE = 1 << 20
_BAD_MEMBER = (ValueError, OverflowError, FileExistsError, NotADirectoryError)
_STORE = f"{DEPLOYMENT}/{BLOBS}"


def _zstd() -> Any:
    try:
        from compression import zstd
    except ImportError as error:
        raise Refused(f"this Python has no zstd, which snapshots need: {error}") from None
    return zstd


def pack(cut: Cut, archive: Path) -> int:
    """It gives the size of the files in it."""
    zstd, total = _zstd(), 0
    options = {zstd.CompressionParameter.checksum_flag: 1}
    with zstd.open(archive, "xb", options=options) as file, tarfile.TarFile(None, "w", file, copybufsize=_PIECE) as tar:
        for name in sorted(cut.entries, key=lambda name: name.split("/")):
            member = _member(cut.entries[name], cut.links.get(name))
            if not member.isreg():
                tar.addfile(member)
                continue
            with open(cut.folder / name, "rb") as copy:
                member.size = os.fstat(copy.fileno()).st_size
                tar.addfile(member, copy)
            total += member.size
    return total


def _member(entry: Entry, link: str | None) -> tarfile.TarInfo:
    member, status = tarfile.TarInfo(entry.name), entry.status
    member.mode, member.mtime = stat.S_IMODE(status.st_mode), int(status.st_mtime)
    member.uid, member.gid = status.st_uid, status.st_gid
    member.uname, member.gname = _owner_names(status.st_uid, status.st_gid)
    if link is not None:
        member.type, member.linkname = tarfile.SYMTYPE, link
    elif stat.S_ISDIR(status.st_mode):
        member.type = tarfile.DIRTYPE
    return member


@cache
def _owner_names(uid: int, gid: int) -> tuple[str, str]:
    user = group = ""
    with suppress(KeyError):
        user = pwd.getpwuid(uid).pw_name
    with suppress(KeyError):
        group = grp.getgrgid(gid).gr_name
    return user, group


@cache
def _owner_ids(user: str, uid: int, group: str, gid: int) -> tuple[int, int]:
    """As for tar, a name counts before a number."""
    with suppress(KeyError, ValueError):
        uid = pwd.getpwnam(user).pw_uid
    with suppress(KeyError, ValueError):
        gid = grp.getgrnam(group).gr_gid
    return uid, gid


@dataclass
class Unpacked:
    """Until `finish`, the folder has no link, so nothing that is written in it can land outside."""

    folder: Path
    _late: list[tarfile.TarInfo] = field(default_factory=list)

    def finish(self) -> None:
        """Make the links, and give the folders their modes. The folders above each link exist, so none is a link."""
        with _as_damage():
            for member in filter(tarfile.TarInfo.issym, self._late):
                os.symlink(member.linkname, self.folder / member.name)
                sync_folder((self.folder / member.name).parent)
            for member in sorted(self._late, key=lambda each: each.name, reverse=True):
                _describe(self.folder / member.name, member)

    def add(self, tar: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        top, *below = parts = member.name.split("/")
        is_link_allowed = below and top != KEYS and not f"{member.name}/".startswith(f"{_STORE}/")
        if top not in (DEPLOYMENT, KEYS, INCLUDED) or {"", ".", ".."} & set(parts):
            raise DamagedSnapshot(f"its archive has the name {member.name}, which leads outside its folders")
        if not (member.isreg() or member.isdir() or (member.issym() and is_link_allowed)):
            raise DamagedSnapshot(f"its archive has {member.name}, which is no plain file or folder")
        (path := self.folder / member.name).parent.mkdir(PRIVATE, parents=True, exist_ok=True)
        if member.isreg() and (source := tar.extractfile(member)):
            with open(path, "xb") as file:
                shutil.copyfileobj(source, file, _PIECE)
            _describe(path, member)
            return
        if member.name in (DEPLOYMENT, _STORE):  # More is written here, and is owned and open like its folder.
            member.mode |= PRIVATE
            _describe(path, member)
        elif member.isdir():
            path.mkdir(PRIVATE, exist_ok=True)
        self._late.append(member)


def unpack(archive: Path, folder: Path, size: int) -> Unpacked:
    """Into a new folder, and no more than `size` bytes. Raises DamagedSnapshot."""
    (folder / _STORE).mkdir(PRIVATE, parents=True)
    unpacked, zstd = Unpacked(folder), _zstd()
    with _as_damage(), zstd.open(archive) as file, tarfile.TarFile(None, "r", file) as tar:
        for member in tar:
            if (size := size - member.size) < 0:
                raise DamagedSnapshot("its archive holds more than its index says")
            unpacked.add(tar, member)
        while file.read(_PIECE):  # zstd's checksum is at the end.
            pass
    if size:
        raise DamagedSnapshot("its archive holds less than its index says")
    return unpacked


@contextmanager
def _as_damage() -> Iterator[None]:
    faults: tuple[type[Exception], ...] = (_zstd().ZstdError, tarfile.TarError, EOFError, *_BAD_MEMBER)
    try:
        yield
    except faults as error:
        raise DamagedSnapshot(f"its archive cannot be unpacked: {error}") from None


def _describe(path: Path, member: tarfile.TarInfo) -> None:
    """Only root gives files away, and no file becomes a program that runs as its owner."""
    if os.geteuid() == 0:
        with suppress(PermissionError):  # Some mounts have no owners, or no modes.
            os.lchown(path, *_owner_ids(member.uname, member.uid, member.gname, member.gid))
    if not member.issym():
        with suppress(PermissionError):
            os.chmod(path, member.mode & (0o3777 if member.isdir() else 0o777))
            os.utime(path, (member.mtime, member.mtime))
