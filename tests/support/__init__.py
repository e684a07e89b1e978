"""Inputs and expected values that are made without blobkit."""

import base64
import hashlib
import io
import json
import os
import random
from pathlib import Path

DATA = Path(__file__).parents[1] / "data"
EXPECTED = json.loads((DATA / "written" / "expected.json").read_text())
PNG, JPEG, GIF = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff\xe0", b"GIF89a"


def image(seed=0, size=100, signature=PNG):
    return signature + random.Random(seed).randbytes(size - len(signature))


def b64(data):
    return base64.b64encode(data).decode()


def raw_id(data, media_type="image/png"):
    return "sha256:" + hashlib.sha256(media_type.encode() + b"\0" + data).hexdigest()


def content_id(data, media_type="image/png"):
    return raw_id(base64.b64encode(data), media_type)


def plant(blobs, layout, blob_id, data, media_type="image/png"):
    """Write an object as upstream does, under any id, and give the file that holds its payload."""
    digest = blob_id.removeprefix("sha256:")
    if layout == "meerkat":
        files = {f"{digest[:2]}/{digest}.json": _compact(media_type=media_type, data=b64(data))}
    else:
        sidecar = _compact(media_type=media_type, size=len(data), created_at_ms=1, source="meta")
        files = {f"meta/{digest}.json": sidecar, f"objects/{digest}.bin": data}
    for name, contents in files.items():
        path = Path(blobs, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
    return path


def _compact(**fields):
    return json.dumps(fields, separators=(",", ":")).encode()


def flip(path, offset=-8):
    """Change one byte of a payload, and keep base64 valid."""
    data = bytearray(path.read_bytes())
    data[offset] = ord("A") if data[offset] != ord("A") else ord("B")
    path.write_bytes(data)


def tree(folder):
    """Every file's contents, less what SQLite may leave after a read."""
    files = {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
    return {name: data for name, data in files.items() if not name.endswith("-shm") and (data or name[-4:] != "-wal")}


class ShortReads(io.RawIOBase):
    """A file that gives fewer bytes than it is asked for."""

    def __init__(self, data, most, seed=0):
        self._data, self._most, self._rng = io.BytesIO(data), most, random.Random(seed)
        self.size, self.modified = len(data), 0.0

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[: self._rng.randint(1, self._most)])


def aged(folder):
    """Give everything below a folder the times of long ago."""
    for path in [folder, *Path(folder).rglob("*")]:
        os.utime(path, (1_000_000_000, 1_000_000_000), follow_symlinks=False)
    return folder
