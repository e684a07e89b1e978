"""Session documents that are files of their own."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import msgspec

from blobkit.adapters.disk import replacing
from blobkit.adapters.sessions.journal import Entry, Journal
from blobkit.errors import BadInput
from blobkit.sessions.members import member_of
from blobkit.sessions.rewrite.document import cure_document
from blobkit.sessions.source import Form, StoredSession
from blobkit.sessions.writer import Blocked, Cure, Outcome, Place, Resolve, Unproven, advanced
from blobkit.transcript.document import compact, parse_document, read_document


class FileWriter:
    """Some documents in one folder. No runtime has them, so no lock covers them."""

    def __init__(self, folder: Path, paths: Sequence[Path]) -> None:
        self.location, self._folder, self._paths = str(folder), folder, paths

    def documents(self) -> Iterator[StoredSession]:
        for path in self._paths:
            document = read_document(path)
            yield StoredSession(str(document.get("id", path.name)), str(path), document, member_of(document))

    def exclusive(self, wait_seconds: float) -> AbstractContextManager[None]:
        return nullcontext()

    def locks_reveal_runtime(self) -> bool:
        return True

    def backup_size(self, places: Sequence[Place]) -> int:
        return sum(Path(place.location).stat().st_size for place in places)

    def caveats(self) -> list[str]:
        return []

    def cure(self, places: Sequence[Place], resolve: Resolve, run: str | None) -> Iterator[Outcome]:
        return ((place, cure_file(self._folder, place, resolve, run)) for place in places)

    def restore(self, run: str, *, apply: bool) -> Iterator[tuple[Place, bool | Blocked]]:
        journal = Journal(self._folder, run)
        for entry in journal.entries():
            if (path := self._folder / entry.file) in self._paths:
                yield Place(entry.session_id, str(path)), restore_file(path, entry, journal, apply=apply)


def cure_file(folder: Path, place: Place, resolve: Resolve, run: str | None) -> Cure | Blocked | None:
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
    if run:
        text = old.rstrip()
        new = msgspec.json.format(compact(cured.document), indent=2 if b"\n" in text else -1) + old[len(text) :]
        file = str(path.relative_to(folder))
        entry = Entry(place.session_id, file, Form.SNAPSHOT, _state(old), _state(new), cured.cure.revision)
        Journal(folder, run).record(entry)
        with replacing(path) as target:
            target.write(new)
    return cured.cure


def restore_file(path: Path, entry: Entry, journal: Journal, *, apply: bool) -> bool | Blocked:
    if (state := _state(path.read_bytes()) if path.exists() else None) != entry.after:
        return False if state == entry.before else advanced("it has changed since that run")
    if _state(old := journal.backup_of(entry.file).read_bytes()) != entry.before:
        return advanced("its backup is damaged")
    if apply:
        with replacing(path) as target:
            target.write(old)
    return True


def _state(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()
