"""The files by which a running meerkat says that it uses a realm."""

import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from blobkit.adapters.sessions.database import FAULTS
from blobkit.adapters.sessions.homes import entries, read_file
from blobkit.errors import describe

LEASE_SECONDS = 30


class Lease(msgspec.Struct):
    surface: str
    pid: int
    heartbeat_at: int

    @property
    def age(self) -> int:
        return max(int(time.time()) - self.heartbeat_at, 0)

    @property
    def is_active(self) -> bool:
        return self.age <= LEASE_SECONDS


def leases(realm: Path) -> Iterator[tuple[Path, Lease | str]]:
    """Each lease, or why it cannot be read. The holder of such a one may be alive."""
    for path in entries(realm / "leases", ".json"):
        try:
            yield path, msgspec.json.decode(read_file(path), type=Lease)
        except FileNotFoundError:
            continue
        except FAULTS as error:
            yield path, describe(error)
