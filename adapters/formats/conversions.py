"""A small file for each image that `migrate --convert` has encoded anew, so that `erase` can follow the picture."""

from pathlib import Path
from typing import Literal

import msgspec

from blobkit.adapters.disk import add_file, read_file
from blobkit.adapters.home.layout import CONVERSIONS, entries
from blobkit.errors import Incomplete
from blobkit.ids import BlobId


class _File(msgspec.Struct):
    blobkit_conversion_version: Literal[1]
    old: str
    new: str


def read_conversions(home: Path) -> list[tuple[BlobId, BlobId]]:
    return list(map(_read, entries(home / CONVERSIONS, ".json")))


def _read(path: Path) -> tuple[BlobId, BlobId]:
    try:
        file = msgspec.json.decode(read_file(path), type=_File)
        return BlobId(file.old), BlobId(file.new)
    except ValueError as error:
        raise Incomplete(f"{path} is damaged, or from a newer blobkit: {error}") from None


def write_conversion(home: Path, old: BlobId, new: BlobId) -> None:
    record = msgspec.json.encode(_File(1, str(old), str(new)))
    add_file(home / CONVERSIONS / f"{new.digest[:16]}-{old.digest[:16]}.json", record + b"\n")
