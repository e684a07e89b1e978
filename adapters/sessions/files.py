"""Session documents that are files of their own."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import msgspec

from blobkit.adapters.disk import read_file, replacing
from blobkit.adapters.sessions.journal import Journal, JournalEntry, backup_size, runs_in
from blobkit.errors import BadInput, Refused
from blobkit.sessions.members import member_of
from blobkit.sessions.rewrite.document import cure_document
from blobkit.sessions.source import (
    ALL_IDS,
    IdRange,
    ReadFault,
    Reference,
    SessionForm,
    SessionRecord,
    SessionSource,
    StoredSession,
    Tombstone,
    Unread,
)
from blobkit.sessions.walker import Walker, outline
from blobkit.sessions.writer import Blocked, Cure, Resolve, RewriteResult, Run, SessionPlace, Unproven, cannot_roll_back
from blobkit.transcript.document import compact, parse_document, read_document


@dataclass(frozen=True)
class _Document:
    """A session file, which may have any name."""

    path: Path

    @property
    def session_id(self) -> str:
        return self.load().session_id

    def load(self) -> StoredSession:
        document = read_document(self.path)
        session_id, size = str(document.get("id", self.path.name)), len(compact(document["messages"]))
        return StoredSession(session_id, str(self.path), document, member_of(document), live_bytes=size)

    def references(self) -> Iterator[Reference]:
        return Walker(str(self.path), self.session_id).document(outline(read_file(self.path)))

    def unreproduced(self) -> None:
        """A file has no digest of itself."""

    def second_copy(self) -> None:
        """No runtime keeps one."""


class SessionFiles(SessionSource):
    """Some documents in one folder, to read and to cure. No runtime has them, so no lock covers them."""

    def __init__(self, folder: Path, paths: Sequence[Path]) -> None:
        self.location, self._folder, self._paths = str(folder), folder, paths

    def each[Found](
        self, job: Callable[[SessionRecord], Iterable[Found]], ids: IdRange = ALL_IDS
    ) -> Iterator[Found | Unread]:
        for document in map(_Document, self._paths):
            if ids == ALL_IDS or ids.start <= document.session_id < ids.stop:
                try:
                    yield from job(document)
                except BadInput as error:
                    yield Unread(str(document.path), str(error), document.session_id, ReadFault.UNDECODABLE)

    def faults(self) -> list[Unread]:
        return []

    def other_references(self) -> Iterator[Reference]:
        return iter(())

    def require_own_files(self, places: Sequence[SessionPlace]) -> None:
        for place in places:
            require_one_name(Path(place.location))

    def backup_size(self, places: Sequence[SessionPlace]) -> int:
        return backup_size(places)

    def cure(
        self, places: Sequence[SessionPlace], resolve: Resolve, run: str | None, *, apply: bool, workers: int | None = 1
    ) -> Iterator[RewriteResult]:
        return ((place, cure_file(self._folder, place, resolve, run, apply=apply)) for place in places)

    def reanchor(self, place: SessionPlace, run: str, *, apply: bool, accept_shorter: bool) -> NoReturn:
        raise Blocked("it is only a file", "re-anchor the stored session")

    def bury(self, tombstones: Iterable[Tombstone]) -> None:
        """Nothing checks a file's history against a store."""

    def finish(self, run: str) -> None:
        Journal(self._folder, run).finish()

    def runs(self) -> list[Run]:
        return runs_in(self._folder)

    def restore(self, run: str, *, apply: bool) -> Iterator[tuple[SessionPlace, bool | Blocked]]:
        journal = Journal(self._folder, run)
        for entry in journal.entries():
            if (path := self._folder / entry.file) in self._paths:
                yield SessionPlace(entry.session_id, str(path)), restore_file(path, entry, journal, apply=apply)


def require_one_name(path: Path) -> None:
    if (names := path.stat().st_nlink) > 1:
        raise Refused(f"{path} has {names} names (hard links), and another may be in use: replace it by a plain copy")


def cure_file(
    folder: Path, place: SessionPlace, resolve: Resolve, run: str | None, *, apply: bool
) -> Cure | Blocked | None:
    """Replace a file below `folder` by its cured document, compact or indented as it was."""
    path = Path(place.location)
    old = path.read_bytes()
    try:
        cured = cure_document(parse_document(old, path.name), resolve, is_stored=False)
    except (Unproven, BadInput) as error:
        return Blocked(error.args[0], "if a tool has edited it or sorted its keys, migrate it as meerkat wrote it")
    except Blocked as error:
        return error
    if cured is None:
        return None
    if apply:
        text = old.rstrip()
        new = msgspec.json.format(compact(cured.document), indent=2 if b"\n" in text else -1) + old[len(text) :]
        if run:
            where = place.session_id, str(path.relative_to(folder)), SessionForm.SNAPSHOT
            Journal(folder, run).record(JournalEntry(*where, _state(old), _state(new), cured.cure.revision))
        with replacing(path) as target:
            target.write(new)
    return cured.cure


def restore_file(path: Path, entry: JournalEntry, journal: Journal, *, apply: bool) -> bool | Blocked:
    if (state := _state(path.read_bytes()) if path.exists() else None) != entry.after:
        return False if state == entry.before else cannot_roll_back("it has changed since that run")
    if _state(old := journal.backup_of(entry.file).read_bytes()) != entry.before:
        return cannot_roll_back(f"its backup {journal.backup_of(entry.file)} is damaged")
    if apply:
        with replacing(path) as target:
            target.write(old)
    return True


def _state(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()
