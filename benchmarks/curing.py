"""A realm of sessions that `blobkit migrate --apply` cures."""

import argparse
import base64
import hashlib
import json
import random
import sqlite3
import tarfile
import uuid
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

_WRITTEN = Path(__file__).parents[1] / "tests" / "data" / "written" / "realms-0.9.8-jsonl.tar.xz"
_KEPT = ("realm_manifest.json", "runtime.sqlite3", "runtime.sqlite3.execution-custody")
_STAMP = {"secs_since_epoch": 1_790_000_000, "nanos_since_epoch": 0}
_WORDS = f"{argparse.__doc__} {json.__doc__} {random.__doc__}".split()  # Any English with some code in it.
_WHEN = "2026-09-21T10:00:00Z"


def build(folder: Path, sessions: int, turns: int = 20, image_every: int = 10, *, legacy: bool = True) -> None:
    """Make `folder` a WholeBlob realm with meerkat's own schema. Its images have 4 KiB, and if `legacy`, raw ids.

    A session of 20 turns takes about 25 KiB.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(_WRITTEN) as archive:
        for member in archive:
            if Path(member.name).name in _KEPT and (file := archive.extractfile(member)):
                (folder / Path(member.name).name).write_bytes(file.read())
    with closing(sqlite3.connect(folder / "runtime.sqlite3")) as db, db:
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if table != "meerkat_schema":
                db.execute(f"DELETE FROM {table}")
        for number in range(sessions):
            session_id = str(uuid.UUID(int=0x01900000_0000_7000_8000 << 48 | number))
            body = _compact(_document(session_id, turns, image_every, partial(_image, folder, legacy)))
            digest = "row-sha256:" + hashlib.sha256(body).hexdigest()
            db.execute("INSERT INTO runtime_whole_blob_bodies VALUES (?, ?)", (digest, body))
            authority = (f"rt:session:{session_id}", session_id, digest)
            db.execute("INSERT INTO runtime_whole_blob_authority VALUES (?, 1, ?, 1, ?)", authority)


def _document(
    session_id: str, turns: int, image_every: int, image: Callable[[random.Random], object]
) -> dict[str, object]:
    chance, messages = random.Random(session_id), list[dict[str, object]]()
    for turn in range(turns):
        text = " ".join(chance.choices(_WORDS, k=85))
        content = text if turn % image_every else [{"type": "text", "text": text}, image(chance)]
        blocks = [{"block_type": "text", "data": {"text": text}}]
        messages.append({"role": "user", "content": content, "created_at": _WHEN})
        messages.append({"role": "block_assistant", "blocks": blocks, "stop_reason": "end_turn", "created_at": _WHEN})
    usage = {"input_tokens": 0, "output_tokens": 0, "cache_creation_tokens": None, "cache_read_tokens": None}
    envelope = {"version": 4, "id": session_id, "messages": messages, "created_at": _STAMP, "updated_at": _STAMP}
    return envelope | {"metadata": {}, "usage": usage}


def _image(folder: Path, legacy: bool, chance: random.Random) -> dict[str, str]:
    data = b"\x89PNG\r\n\x1a\n" + chance.randbytes(4088)
    digest = hashlib.sha256(b"image/png\0" + (data if legacy else base64.b64encode(data))).hexdigest()
    path = folder / "blobs" / digest[:2] / f"{digest}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_compact({"media_type": "image/png", "data": base64.b64encode(data).decode()}))
    return {"type": "image", "media_type": "image/png", "source": "blob", "blob_id": f"sha256:{digest}"}


def _compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
