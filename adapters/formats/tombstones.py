"""Tombstones: a small file for each id that an operator has given up. It holds nothing of the image."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from blobkit.adapters.disk import add_file, read_file
from blobkit.adapters.home.layout import TOMBSTONES, entries
from blobkit.errors import describe
from blobkit.ids import SCHEME, BlobId
from blobkit.reports import now
from blobkit.sessions.source import Loss, ReadFault, Tombstone, Unread

VERSION = 1


class _File(msgspec.Struct):
    blobkit_tombstone_version: int
    blob_id: str
    created_at: str


def read_tombstones(home: Path) -> Iterator[Tombstone | Unread]:
    for loss, name in TOMBSTONES.items():
        try:
            yield from (_read(path, loss) for path in entries(home / name, ".json"))
        except OSError as error:
            yield Unread(str(home / name), describe(error))


def _read(path: Path, loss: Loss) -> Tombstone | Unread:
    try:
        file = msgspec.json.decode(read_file(path), type=_File)
        if file.blobkit_tombstone_version != VERSION:
            detail = f"it is of version {file.blobkit_tombstone_version}, and this blobkit reads {VERSION}"
            return Unread(str(path), detail, fault=ReadFault.UNKNOWN_SCHEMA)
        if file.blob_id != SCHEME + path.stem:
            raise ValueError("it names another id")
        return Tombstone(BlobId(file.blob_id), loss)
    except ValueError as error:
        return Unread(str(path), f"it is no tombstone: {error}", fault=ReadFault.UNDECODABLE)


def write_tombstones(home: Path, tombstones: Iterable[Tombstone]) -> None:
    """Each is durable on return."""
    for blob_id, loss in tombstones:
        record = msgspec.json.encode(_File(VERSION, str(blob_id), now()))
        add_file(home / TOMBSTONES[loss] / f"{blob_id.digest}.json", record + b"\n")
