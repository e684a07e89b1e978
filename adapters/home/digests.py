"""Digests of all that one copy of a realm holds, to compare it with another. Links are never followed."""

import hashlib
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from blobkit.adapters.disk import names_in
from blobkit.adapters.home.layout import BLOBS, SESSION_FILES, HomeFolder
from blobkit.adapters.sessions import database
from blobkit.errors import describe
from blobkit.hashing.payload import read_chunks
from blobkit.home import RealmDigests

_SESSION_DATABASES = {"sessions.sqlite3", "runtime.sqlite3"}
_SESSION_TABLE = re.compile(r"session\w+|runtime_whole_blob_authority")
_SESSION_FILE = re.compile(rf"{SESSION_FILES}/(.+)\.jsonl")


def realm_digests(home: HomeFolder) -> RealmDigests:
    """It raises nothing: what cannot be read is `unknown`, with an error."""
    realm, found = home.path, RealmDigests(str(home.path))
    for folder in home.database_folders():
        try:
            for path in map(folder.joinpath, names_in(folder)):
                if path.suffix in (".sqlite3", ".db"):
                    _add(found, path, wal=True)
        except OSError as error:
            found.files.unknown.add("" if folder == realm else f"{folder.name}/")
            found.errors.append(describe(error))
    _add(found, realm / BLOBS)
    _add(found, realm / "artifacts")
    _add(found, realm / SESSION_FILES, only=".jsonl")
    _add_sessions(found, realm)
    return found


def _add_sessions(found: RealmDigests, realm: Path) -> None:
    """A session's digest is the sum of the hashes of its rows and its file, which does not depend on their order."""
    sums = Counter[str]()
    for name in _SESSION_DATABASES & found.files.known.keys():
        try:
            for session_id, digest in _session_rows(realm / name):
                sums[session_id] += int.from_bytes(digest)
        except database.FAULTS as error:
            found.sessions.unknown.add("")
            found.errors.append(f"{realm / name}: {database.unread(realm / name, error).detail}")
    for name, digest in found.files.known.items():
        if session_file := _SESSION_FILE.fullmatch(name):
            sums[session_file[1]] += int.from_bytes(digest)
    for name in found.files.unknown:
        if name in ("", f"{SESSION_FILES}/", *_SESSION_DATABASES):
            found.sessions.unknown.add("")
        elif session_file := _SESSION_FILE.fullmatch(name):
            found.sessions.unknown.add(session_file[1])
    found.sessions.known.update({session_id: b"%x" % total for session_id, total in sums.items()})


def _add(found: RealmDigests, path: Path, *, wal: bool = False, only: str = "") -> None:
    """A file, with its WAL if it is a database, or all the files below a folder whose names end in `only`."""
    name, is_file = path.relative_to(found.location).as_posix(), wal
    try:
        if stat.S_ISDIR(mode := path.lstat().st_mode) and not wal:
            for child in path.iterdir():
                if child.name.endswith(only):
                    _add(found, child)
            return
        is_file = is_file or stat.S_ISREG(mode) or bool(path.suffix)
        hasher = hashlib.sha256()
        _hash(path, hasher)
        with suppress(FileNotFoundError):
            if wal:
                _hash(Path(f"{path}-wal"), hasher)
        found.files.known[name] = hasher.digest()
    except FileNotFoundError:
        return
    except OSError as error:
        found.files.unknown.add(name if is_file else f"{name}/")
        found.errors.append(describe(error))


def _hash(path: Path, hasher: hashlib._Hash) -> None:
    if not stat.S_ISREG(path.lstat().st_mode):
        raise OSError(f"{path} is {'a link' if os.path.islink(path) else 'no regular file'}, so it is not compared")
    with open(path, "rb", buffering=0) as file:
        for chunk in read_chunks(file.read):
            hasher.update(chunk)


def _session_rows(path: Path) -> Iterator[tuple[str, bytes]]:
    with database.reading(path) as db:
        tables = list(filter(_SESSION_TABLE.fullmatch, database.tables(db)))
        db.text_factory = bytes  # meerkat reads JSON alike from TEXT and BLOB.
        for table in tables:
            rows = db.execute(f"SELECT * FROM {table}")
            if "session_id" in (columns := [column[0] for column in rows.description]):
                for row in rows:
                    values = [value if isinstance(value, bytes) else repr(value).encode() for value in row]
                    framed = b"".join(b"%d:%s" % (len(value), value) for value in [table.encode(), *values])
                    yield values[columns.index("session_id")].decode(), hashlib.sha256(framed).digest()
