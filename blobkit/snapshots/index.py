"""A snapshot's index, which needs no key: one line of JSON under its own digest, and then one blob id a line."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from enum import StrEnum

import msgspec

from blobkit.errors import BlobkitError
from blobkit.ids import SCHEME
from blobkit.reports import as_plain
from blobkit.scan.problems import Problem

FORMAT = 1
NAME = re.compile(r"\d{8}T\d{6}\.\d{3}Z-[0-9a-f]{6}(?:_[A-Za-z0-9-]+)?")
"""The name of a run, which sorts by time. In a fleet, each deployment's snapshot adds a part of its own."""

_HEAD = re.compile(rb'\{"sha256":"([0-9a-f]{64})","snapshot":(\{.*\})\}')
_IDS = re.compile(rb"(?:sha256:[0-9a-f]{64}\n)*+")


class DamagedSnapshot(BlobkitError):
    """An index or an archive was read, and is not what was written."""


class SnapshotGone(BlobkitError):
    template = "{0} is gone"


class NewerSnapshot(BlobkitError):
    template = "its index is of format {0}, and blobkit knows up to {1}: update blobkit"


class State(StrEnum):
    """What a snapshot's source was found to be."""

    SOUND = "sound"
    INCOMPLETE = "incomplete"
    """Nothing is known to be damaged, but something could not be read, or keys were not found."""
    DAMAGED = "damaged"


class Archive(msgspec.Struct, frozen=True):
    """`size` and `sha256` are of the file as it is stored. `recipients` are the public keys that can open it."""

    size: int
    sha256: str
    unpacked_size: int
    recipients: list[str]


class KeyFolder(msgspec.Struct, frozen=True):
    """Where some sessions' keys were. With `is_default`, a runtime looks there unless it is told otherwise."""

    path: str
    is_default: bool
    is_inside: bool
    """Whether it is one of the deployment's own folders, and is in the archive as such."""
    sessions: int


class Snapshot(msgspec.Struct, frozen=True, kw_only=True):
    """One moment of the deployment at `source` on `host`."""

    format: int = FORMAT
    name: str
    taken_at: str
    host: str
    source: str
    kind: str
    target: str
    """What the run was given: the source, or the folder of its fleet."""
    place: str
    """The source's path below the target. It is empty where they are one."""
    deployments: int
    """How many the run was to take."""
    state: State
    problems: list[Problem]
    sessions: int
    blobs: int
    blobs_sha256: str
    keys: list[KeyFolder]
    """The archive has the keys of the first in `keys/1/`, and so on."""
    erased: list[str]
    """The names of the deployment's records of erased images."""
    archive: Archive

    @property
    def run(self) -> str:
        return run_of(self.name)


def new_run() -> str:
    return f"{datetime.now(UTC).strftime('%Y%m%dT%H%M%S.%f')[:-3]}Z-{os.urandom(3).hex()}"


def name_in_fleet(run: str, number: int, place: str) -> str:
    return f"{run}_{number}-{re.sub('[^A-Za-z0-9]+', '-', place)[-60:]}"


def run_of(name: str) -> str:
    return name.partition("_")[0]


def id_lines(digests: Iterable[str]) -> bytes:
    return "".join(f"{SCHEME}{digest}\n" for digest in sorted(digests)).encode()


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def head_line(snapshot: Snapshot) -> bytes:
    text = json.dumps(as_plain(snapshot), separators=(",", ":")).encode()
    return b'{"sha256":"%s","snapshot":%s}\n' % (sha256(text).encode(), text)


def parse_head(name: str, line: bytes) -> Snapshot:
    """Raises DamagedSnapshot or NewerSnapshot."""
    found = _HEAD.fullmatch(line[:-1])
    if not (found and line.endswith(b"\n") and sha256(found[2]) == found[1].decode()):
        raise DamagedSnapshot("its index does not match its own digest")
    try:
        fields = json.loads(found[2])
        if isinstance(version := fields.get("format"), int) and version > FORMAT:
            raise NewerSnapshot(version, FORMAT)
        snapshot = msgspec.convert(fields, Snapshot)
    except (ValueError, RecursionError) as error:
        raise DamagedSnapshot(f"its index cannot be parsed: {error}") from None
    if snapshot.name != name:
        raise DamagedSnapshot(f"its index is that of {snapshot.name}")
    return snapshot


def parse_ids(snapshot: Snapshot, lines: bytes) -> list[str]:
    """The digests, in order. Raises DamagedSnapshot."""
    if sha256(lines) != snapshot.blobs_sha256 or not _IDS.fullmatch(lines):
        raise DamagedSnapshot("its index's list of blobs does not match its digest")
    return lines.decode().replace(SCHEME, "").split()
