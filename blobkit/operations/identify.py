"""The ids of users' files."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO

from blobkit.errors import BadInput, InvalidBase64, WrongType, describe
from blobkit.hashing.digests import digest
from blobkit.hashing.files import StrPath, open_file, stream_payload
from blobkit.hashing.payload import Payload
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId

UserFile = StrPath | IO[bytes]
"""A path, or an open file, which reports call `-`."""


@dataclass(frozen=True)
class FileIds:
    path: str
    media_type: str
    size: int
    meerkat: BlobId
    meta: BlobId


@dataclass(frozen=True)
class NotRead:
    """A file or folder that could not be read."""

    path: str
    error: str


def identify(
    files: UserFile | Iterable[UserFile], *, media_type: str | None = None, base64: bool = False
) -> Iterator[FileIds | NotRead]:
    """Both ids of each file, from one read. With `base64`, the files hold base64 text or a data URL."""
    return (read_user_file(file, _ids, media_type, base64=base64) for file in each_file(files))


def _ids(name: str, payload: Payload) -> FileIds:
    ids = digest(payload, [Recipe.MEERKAT, Recipe.META])
    return FileIds(name, ids.media_type, ids.size, ids.meerkat, ids.meta)


def each_file(files: UserFile | Iterable[UserFile]) -> list[UserFile]:
    is_one = isinstance(files, str | os.PathLike | bytes) or hasattr(files, "read") or not isinstance(files, Iterable)
    listed: list[UserFile] = [files] if is_one else list(files)  # type: ignore[list-item, arg-type]
    for file in listed:
        if not (isinstance(file, str | os.PathLike) or (hasattr(file, "read") and isinstance(file.read(0), bytes))):
            raise WrongType.of(file, "a file", "a path, or a file opened in binary mode")
    return listed


def read_user_file[Result](
    file: UserFile, use: Callable[[str, Payload], Result], media_type: str | None, *, base64: bool
) -> Result | NotRead:
    """What `use` makes of a file's name and payload, or why the file could not be read."""
    name = os.fspath(file) if isinstance(file, str | os.PathLike) else "-"
    try:
        if not isinstance(file, str | os.PathLike):
            return use(name, stream_payload(file, media_type, base64=base64))
        with open_file(file, media_type, base64=base64) as payload:
            return use(name, payload)
    except InvalidBase64 as error:
        return NotRead(name, f"{'standard input' if name == '-' else name} is not base64: {error.detail}")
    except (BadInput, OSError) as error:
        return NotRead(name, describe(error))
