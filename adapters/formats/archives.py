"""The files in a tar, a zip or a compressed file, one at a time and in memory. Nothing is written to a disk."""

import io
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO

from blobkit.adapters.formats.compression import Decompressed
from blobkit.copies import Place, is_secret
from blobkit.errors import describe
from blobkit.sessions.source import Unread
from blobkit.transcript.document import SIZE_LIMIT

RATIO_LIMIT, ALLOWANCE = 200, 64 << 20
"""An archive, with those inside it, may unpack to this many times its size, and this many bytes more."""
_HEADER_LIMIT = 1 << 20
_ZIP = (b"PK\3\4", b"PK\5\6")
_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ\0", *(b"BZh%d1AY" % level for level in range(1, 10)))

Member = tuple[Place, bytes]


class _Stop(Exception):
    """Why the rest of an archive cannot be read."""


@dataclass
class Budget:
    """The bytes that may still be unpacked."""

    left: int

    @classmethod
    def for_size(cls, size: int) -> Budget:
        return cls(size * RATIO_LIMIT + ALLOWANCE)

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise _Stop(f"it unpacks to more than {RATIO_LIMIT} times its size, so unpack it yourself if you trust it")


def is_archive(head: bytes) -> bool:
    return head.startswith(_ZIP + _COMPRESSED) or _is_tar(head)


def _is_tar(head: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace")
    except tarfile.HeaderError:
        return False
    return True


def members(file: IO[bytes], place: Place, budget: Budget) -> Iterator[Member | Unread]:
    """Each regular file of a seekable archive, but for keys and tokens. All that is not given is named."""
    is_zip = file.read(len(_ZIP[0])) in _ZIP
    file.seek(0)
    plain = None if is_zip else Decompressed(file)
    fault = None
    try:
        yield from _in_stream(io.BufferedReader(plain), place, budget) if plain else _in_zip(file, place, budget)
    except (_Stop, tarfile.TarError, zipfile.BadZipFile, NotImplementedError, ValueError, RecursionError) as error:
        fault = describe(error)
    if fault := (plain and plain.fault) or fault:
        yield Unread(str(place), f"not read to its end: {fault}")


def _is_wanted(name: str) -> bool:
    return not any(map(is_secret, PurePosixPath(name).parts))


def _too_large(place: Place) -> Unread:
    return Unread(str(place), f"it is over the limit of {SIZE_LIMIT >> 20} MiB for a file in an archive: unpack it")


def _in_zip(file: IO[bytes], place: Place, budget: Budget) -> Iterator[Member | Unread]:
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            inner = place.inside(info.filename)
            if not (info.file_size and _is_wanted(info.filename)):
                continue
            if info.flag_bits & 1:
                yield Unread(str(inner), "it is encrypted")
            elif info.file_size > SIZE_LIMIT:
                yield _too_large(inner)
            elif info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # zipfile unpacks the other methods in one piece, whatever size the archive claims.
                yield Unread(str(inner), "it is not compressed by deflate: unpack it")
            else:
                budget.spend(info.file_size)
                yield _from_zip(archive, info, inner)


def _from_zip(archive: zipfile.ZipFile, info: zipfile.ZipInfo, place: Place) -> Member | Unread:
    try:
        with archive.open(info) as member:
            return place, member.read(info.file_size)
    except Exception as error:  # zipfile passes on whatever zlib and the file raise.
        return Unread(str(place), f"it is damaged: {describe(error)}")


class _Metered:
    """A stream of which only `allowed` more bytes may be read. tarfile would read a header of any size."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest, self.allowed = io.BytesIO(head), rest, _HEADER_LIMIT

    def read(self, size: int) -> bytes:
        data = self._head.read(size) or self._rest.read(size)
        self.allowed -= len(data)
        if self.allowed < 0:
            raise _Stop(f"a header or its padding is over the limit of {_HEADER_LIMIT >> 20} MiB")
        return data


def _in_stream(stream: IO[bytes], place: Place, budget: Budget) -> Iterator[Member | Unread]:
    if _is_tar(head := stream.read(tarfile.BLOCKSIZE)):
        yield from _in_tar(_Metered(head, stream), place, budget)
        return
    data = head + stream.read(max(min(SIZE_LIMIT, budget.left), 0))
    inner = place.inside(PurePosixPath((place.path, *place.members)[-1]).stem)
    budget.spend(len(data))
    yield _too_large(inner) if len(data) > SIZE_LIMIT else (inner, data)


def _in_tar(stream: _Metered, place: Place, budget: Budget) -> Iterator[Member | Unread]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:  # type: ignore[call-overload]
        while info := archive.next():
            archive.members.clear()
            stored = archive.offset - info.offset
            budget.spend(max(stored, info.size))  # A sparse file is larger than what is stored.
            stream.allowed = stored + _HEADER_LIMIT
            if info.isfile() and info.size and _is_wanted(info.name):
                inner = place.inside(info.name)
                yield _too_large(inner) if info.size > SIZE_LIMIT else (inner, archive.extractfile(info).read())
        # tarfile takes a damaged or absent header for the end.
        padding = archive.fileobj.read(tarfile.RECORDSIZE)
        if not padding:
            raise _Stop("it is cut short")
        while padding:
            if padding.strip(b"\0"):
                raise _Stop("a header is damaged, or another archive follows")
            padding = archive.fileobj.read(tarfile.RECORDSIZE)
