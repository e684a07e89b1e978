"""Deployments with keys, and reading snapshots without blobkit. A test module names this one in `pytest_plugins`."""

import io
import json
import os
import re
import sqlite3
import tarfile
from compression import zstd
from contextlib import closing
from hashlib import sha256

import pyrage
import pytest

from support import EXPECTED, tree
from support.deployments import META
from support.realms import held

KEYS = ".local/state/meerkat/session_comms_identity"
_NOT_DATA = re.compile(r"^blobs/|\.pre-|(-wal|-shm|\.mfence|\.mpresence|\.lock|-custody|-admission)$")


def plant_keys(folder, session_ids=EXPECTED[META], seed=b""):
    """As the runtime writes them. It gives the folder's files."""
    for session_id in session_ids:
        (folder / session_id).mkdir(parents=True, exist_ok=True)
        (folder / session_id / "identity.key").write_bytes(secret := sha256(seed + session_id.encode()).digest())
        (folder / session_id / "identity.key").chmod(0o600)
        (folder / session_id / "identity.pub").write_bytes(sha256(secret).digest())
    return tree(folder)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home folder, and a scratch folder of this test's own."""
    for name in ("home", "scratch"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.delenv("XDG_STATE_HOME")
    return tmp_path / "home"


@pytest.fixture
def state(written, home):
    """A state directory of Meta's, whose members' keys are in the home folder."""
    plant_keys(home / KEYS)
    return written(META)


@pytest.fixture
def age_key(tmp_path):
    """Writes `key.txt` as age-keygen does, and gives the public key."""
    identity = pyrage.x25519.Identity.generate()
    (tmp_path / "key.txt").write_text(f"# public key: {identity.to_public()}\n{identity}\n")
    return str(identity.to_public())


def rows(database):
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {name: db.execute(f"SELECT * FROM {name}").fetchall() for name in tables}


def meaning(folder):
    """What a runtime would find: each database's rows, each other file's bytes, and the blobs."""
    files = {name: data for name, data in tree(folder).items() if not _NOT_DATA.search(name)}
    databases = {name: rows(folder / name) for name, data in files.items() if data.startswith(b"SQLite format 3")}
    return files | databases | held(folder / "blobs")


def names(repository):
    return sorted(path.name.removesuffix(".index") for path in repository.glob("snapshots/*.index"))


def index_of(repository, name):
    head, *ids = (repository / f"snapshots/{name}.index").read_text().splitlines()
    return json.loads(head)["snapshot"], ids


def members(repository, name):
    """The names in an archive that is not encrypted."""
    data = zstd.decompress((repository / f"snapshots/{name}.tar.zst").read_bytes())
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return archive.getnames()


def rewrite_index(repository, name, **changes):
    """As another program might have written it, with a digest that fits."""
    head, ids = index_of(repository, name)
    text = json.dumps(head | changes, separators=(",", ":"))
    line = f'{{"sha256":"{sha256(text.encode()).hexdigest()}","snapshot":{text}}}'
    (repository / f"snapshots/{name}.index").write_text("".join(f"{each}\n" for each in [line, *ids]))


def rewrite_archive(repository, name, entries):
    """`entries` are names, each with bytes, or with a tar type and what it links to."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for entry, *contents in entries:
            member = tarfile.TarInfo(entry)
            member.uid, member.gid = os.geteuid(), os.getegid()
            if len(contents) == 1:
                member.size = len(contents[0])
                archive.addfile(member, io.BytesIO(contents[0]))
            else:
                member.type, member.linkname = contents[0], str(contents[1])
                archive.addfile(member)
        size = sum(member.size for member in archive.getmembers())
    (repository / f"snapshots/{name}.tar.zst").write_bytes(data := zstd.compress(buffer.getvalue()))
    described = {"size": len(data), "sha256": sha256(data).hexdigest(), "unpacked_size": size, "recipients": []}
    rewrite_index(repository, name, archive=described, keys=[])
