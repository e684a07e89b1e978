"""The real deployments, and reading them without blobkit."""

import json
import os
import re
import shutil
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from support import EXPECTED
from support.cures import authority, transcripts
from support.realms import held

MOBKIT, WEDGED, META, SQLITE, JSONL = EXPECTED
GENERATIONS = [MOBKIT, META, SQLITE, JSONL]
ADOPTED = "meta-adopted"
"""The layout of Meta 0.9.0 to 0.9.3: MOBKIT after `meta_gateway storage-adopt-predecessor --apply` (0.9.7)."""
APPLY = ("--apply", "--writers-stopped")
NOBODY = 65534


def live_ids(folder):
    """The ids of the live messages' images: those that a model call sends, and then an assistant's."""
    text = json.dumps(transcripts(folder))
    sent, drawn = (
        re.findall(r'"source": "blob", "blob_id": "(.*?)"', text),
        re.findall(r'"image_id": "[^"]*", "blob_ref": {"blob_id": "(.*?)"', text),
    )
    return list(dict.fromkeys(sent + drawn))


def files_of(folder, blob_id):
    """A blob's files, that of its payload first."""
    return sorted(folder.glob(f"blobs/*/{blob_id[7:]}.*"), key=lambda path: path.suffix != ".bin")


def fold_wals(folder):
    """Leave all of each database in its own file."""
    for wal in folder.rglob("*-wal"):
        with closing(sqlite3.connect(str(wal).removesuffix("-wal"))) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return folder


def zero_page(database, number):
    """Pages count from 1."""
    with open(database, "r+b") as file:
        size = int.from_bytes(file.read(18)[16:])
        file.seek(size * (number - 1))
        file.write(bytes(size))


def root_page(database, name):
    with closing(sqlite3.connect(database)) as db:
        return db.execute("SELECT rootpage FROM sqlite_master WHERE name LIKE ?", (name,)).fetchone()[0]


def lose_database(folder):
    database = authority(folder)
    for suffix in ("", "-wal", "-shm"):
        Path(f"{database}{suffix}").unlink(missing_ok=True)
    return database


def assert_whole(folder):
    """Every image of a live message is in the deployment's own store."""
    assert set(live_ids(folder)) <= held(folder / "blobs").keys()


def modes(folder):
    return {path.stat().st_mode & 0o777 for path in [folder, *folder.rglob("*")]}


def make_private(folder):
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o700 if path.is_dir() else 0o600)
    return folder


@contextmanager
def umask(mask):
    before = os.umask(mask)
    try:
        yield
    finally:
        os.umask(before)


@contextmanager
def open_to_all(folder):
    """A copy that any user can reach. Only root can then act as another user."""
    if os.geteuid():
        pytest.skip("only root can act as another user")
    with tempfile.TemporaryDirectory() as top:
        os.chmod(top, 0o755)
        yield shutil.copytree(folder, Path(top, folder.name))


@contextmanager
def as_nobody():
    """Run the command as root first, as this user may not be able to import its modules."""
    os.setresgid(NOBODY, NOBODY, 0)
    os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)
