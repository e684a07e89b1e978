"""What one file may hold of a lost blob: its bytes, their base64, JSON, a database, or more files."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from blobkit.adapters.formats.archives import Budget, is_archive, members
from blobkit.adapters.home.layout import EVENTS, SESSION_FILES
from blobkit.adapters.sessions.inline import in_database, in_database_bytes
from blobkit.copies import Candidate, Declared, Find, Origin, Place, embedded, may_hold_copy
from blobkit.hashing.files import DATA_URL, open_file, stream_payload
from blobkit.hashing.media import UNKNOWN, sniff_media_type
from blobkit.hashing.payload import Payload, read_chunks
from blobkit.ids import SCHEME
from blobkit.sessions.source import Unread
from blobkit.transcript.document import SIZE_LIMIT, parse

NESTING_LIMIT = 3
"""Of archives in archives."""
HEAD = 8192
_MIRROR, _MIRROR_ROW = "blobs.jsonl", b'{"blob_id"'
_SQLITE, _WAL = b"SQLite format 3\0", (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83")
_DATABASE_BACKUP = re.compile(r".*\.(sqlite3?|db)\.(backup|pre-.*)")
"""Such a file is a damaged database if it has no header, unless it is the text that an upgrade leaves as a marker."""
_JSON_START = re.compile(rb'\{\s*"|\[\s*[{\["]|"')
_DIGEST = re.compile(r"[0-9a-f]{64}")
_SEALED = re.compile(rb"age-encryption\.org/|-----BEGIN (AGE ENCRYPTED FILE|PGP MESSAGE)|Salted__")
_OTHER_ARCHIVE = re.compile(r"application/(vnd\.rar|x-(7z-compressed|lz4|lzip|lzma|compress|cpio|iso9660-image))")


@dataclass(frozen=True)
class File:
    """A file on a disk, or with `data`, one from an archive. `json_origin` is that of the copies in its JSON."""

    place: Place
    size: int
    json_origin: Origin
    data: bytes | None = None

    @property
    def name(self) -> str:
        return PurePosixPath((self.place.path, *self.place.members)[-1]).name

    def open(self) -> IO[bytes]:
        return open(self.place.path, "rb") if self.data is None else io.BytesIO(self.data)

    def payload(self) -> AbstractContextManager[Payload]:
        return open_file(self.place.path) if self.data is None else self.read_by(stream_payload)

    @contextmanager
    def read_by(self, read: Callable[[IO[bytes]], Payload]) -> Iterator[Payload]:
        with self.open() as stream:
            yield read(stream)


def in_file(file: File, budget: Budget | None = None) -> Iterator[Find]:
    """Its contents decide what a file is. Raises OSError if it cannot be read."""
    with file.open() as stream:
        head = stream.read(HEAD)
    place, text = file.place, head.removeprefix(codecs.BOM_UTF8).lstrip()
    digest = _DIGEST.search(file.name.lower())
    named = SCHEME + digest[0] if digest else None
    itself = Candidate(Origin.FILE, place, file.payload, named, typed=False)
    if is_archive(head):
        yield from _in_archive(file, budget or Budget.for_size(file.size))
        if file.size <= SIZE_LIMIT:
            yield itself
    elif is_database_file(file.name, head):
        if file.data is None:
            yield from in_database(Path(place.path), is_live=False)
        else:
            yield from in_database_bytes(file.data, place)
    elif file.name == _MIRROR or text.startswith(_MIRROR_ROW):
        yield from _in_json(replace(file, json_origin=Origin.MIRROR), named)
    else:
        yield itself
        if _JSON_START.match(text) or file.name.endswith(".jsonl"):
            yield from _in_json(file, named)
        elif DATA_URL.match(text):
            yield Candidate(Origin.FILE, place, partial(file.read_by, _data_url), typed=False)
        elif reason := why_closed(head):
            yield Unread(str(place), reason)


def is_database_file(name: str, head: bytes) -> bool:
    return head.startswith(_SQLITE) or bool(_DATABASE_BACKUP.fullmatch(name) and b"\0" in head)


def why_closed(head: bytes) -> str | None:
    """Why what a file holds cannot be seen in its bytes."""
    if head.startswith(_WAL):
        return "a WAL is read only on a disk, beside its database"
    if _SEALED.match(head):
        return "it is encrypted"
    if not _JSON_START.match(head) and _OTHER_ARCHIVE.fullmatch(media_type := sniff_media_type(head)):
        return f"an archive of the type {media_type} is not read: unpack it"
    return None


def _in_archive(file: File, budget: Budget) -> Iterator[Find]:
    if len(file.place.members) >= NESTING_LIMIT:
        yield Unread(str(file.place), f"it is inside {NESTING_LIMIT} other archives: unpack them")
        return
    with file.open() as stream:
        for found in members(stream, file.place, budget):
            if isinstance(found, Unread):
                yield found
            else:
                place, data = found
                yield from in_file(File(place, len(data), file.json_origin, data), budget)


def _data_url(stream: IO[bytes]) -> Payload:
    head = stream.read(HEAD).removeprefix(codecs.BOM_UTF8)
    url = DATA_URL.match(head)
    stream.seek(stream.tell() - len(head) + (url.end() if url else 0))
    media_type = url[1].decode(errors="replace") if url and url[1] else UNKNOWN
    return Payload(media_type, True, read_chunks(stream.read))


def _in_json(file: File, named: str | None) -> Iterator[Find]:
    """One document, or else one on each line."""
    place = replace(file.place, session_id=_session_of(file.place))
    with file.open() as stream:
        first = stream.readline(SIZE_LIMIT + 1)
        if file.size > len(first) and (file.size > SIZE_LIMIT or _parsed(first) is not None):
            document = None
        else:
            document = _parsed(first + stream.read())
        if document is None:
            stream.seek(0)
            yield from _in_lines(stream, place, file.json_origin)
            return
    yield from embedded(document, file.json_origin, replace(place, line=1) if file.name == _MIRROR else place)
    match document:
        case {"media_type": str(media_type)} if named:
            yield Declared(named, media_type)


def _parsed(text: bytes) -> object:
    try:
        return parse(text.removeprefix(codecs.BOM_UTF8))
    except ValueError, RecursionError:
        return None


def _in_lines(stream: IO[bytes], file: Place, origin: Origin) -> Iterator[Candidate | Unread]:
    """Every line of a mirror is a blob. In any other file, only a line that may hold one can be at fault."""
    is_mirror = origin is Origin.MIRROR
    for number, line in enumerate(iter(partial(stream.readline, SIZE_LIMIT + 1), b""), 1):
        place = replace(file, line=number)
        if len(line) > SIZE_LIMIT:
            yield Unread(str(place), f"the line is over the limit of {SIZE_LIMIT >> 20} MiB, so the rest was not read")
            return
        if may_hold_copy(line) or (is_mirror and line.removeprefix(codecs.BOM_UTF8).strip()):
            if (row := _parsed(line)) is None:
                yield Unread(str(place), "it is not UTF-8 JSON", place.session_id)
                continue
            copies = list(embedded(row, origin, place))
            yield from copies
            if is_mirror and not copies:
                yield Unread(str(place), "the row has no media_type and data")


def _session_of(place: Place) -> str | None:
    """Of an event log, its copy in `.rkat/sessions/`, or a session file."""
    path = PurePosixPath((place.path, *place.members)[-1])
    if path.parent.parts[-2:] == EVENTS.parts or path.parent.name == SESSION_FILES:
        return path.stem
    return path.parent.name if path.match(".rkat/sessions/*/events.jsonl") else None
