"""The files by which a running meerkat says that it uses a realm."""

import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from blobkit.adapters.disk import read_file
from blobkit.adapters.home.layout import entries
from blobkit.errors import describe
from blobkit.home import Lease


class _File(msgspec.Struct):
    surface: str
    pid: int
    heartbeat_at: int


def leases(realm: Path) -> Iterator[Lease]:
    for path in entries(realm / "leases", ".json"):
        try:
            file = msgspec.json.decode(read_file(path), type=_File)
        except FileNotFoundError:
            continue
        except (OSError, ValueError, RecursionError) as error:
            yield Lease(str(path), fault=describe(error))
        else:
            yield Lease(str(path), f"{file.surface} (pid {file.pid})", max(int(time.time()) - file.heartbeat_at, 0))
