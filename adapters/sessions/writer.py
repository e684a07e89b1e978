"""Curing the sessions of a realm or a Meta state directory. Each is one transaction in its authority's database."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from blobkit.adapters.home.locks import locks_reveal_runtime, runtimes_excluded
from blobkit.adapters.sessions import open_sessions
from blobkit.adapters.sessions.database import connect, reading
from blobkit.adapters.sessions.files import cure_file, restore_file
from blobkit.adapters.sessions.homes import Generation, generation
from blobkit.adapters.sessions.journal import Entry, Journal
from blobkit.adapters.sessions.second_copy import Copies
from blobkit.adapters.sessions.tables import Stored
from blobkit.deployment import DeploymentKind
from blobkit.errors import BadInput, Refused
from blobkit.sessions.history import well_formed
from blobkit.sessions.source import Form, StoredSession, Unread
from blobkit.sessions.writer import Blocked, Cure, Outcome, Place, Resolve, Unproven, advanced

_Result = TypeVar("_Result")
_Step = Callable[[sqlite3.Connection, Place, bool], _Result]
"""Takes a database, a session and whether to write. What it gives is true if there is something to write."""

_OLD_MOBKIT = "MobKit up to 0.8.40 goes on minting raw-bytes ids, so the cure lasts only with 0.8.41 or later"


class DeploymentWriter:
    def __init__(self, folder: Path, kind: DeploymentKind) -> None:
        self.location, self._folder, self._kind = str(folder), folder, kind

    def documents(self) -> Iterator[StoredSession | Unread]:
        return open_sessions(self._folder, self._kind).documents()

    @contextmanager
    def exclusive(self, wait_seconds: float) -> Iterator[None]:
        with _named_faults(self._folder), runtimes_excluded(self._folder, self._kind, wait_seconds):
            yield

    def locks_reveal_runtime(self) -> bool:
        with _named_faults(self._folder):
            return locks_reveal_runtime(self._folder, self._kind)

    def backup_size(self, places: Sequence[Place]) -> int:
        files = {Path(place.location + suffix) for place in places for suffix in ("", "-wal")}
        return sum(path.stat().st_size for path in files if path.exists())

    def caveats(self) -> list[str]:
        with _named_faults(self._folder):
            return [_OLD_MOBKIT] * (self._kind is DeploymentKind.META and generation(self._folder) is Generation.MOBKIT)

    def cure(self, places: Sequence[Place], resolve: Resolve, run: str | None) -> Iterator[Outcome]:
        with ExitStack() as stack:
            step = partial(self._cure, Copies(self._folder, self._kind, stack), resolve, run)
            for location, group in groupby(places, lambda place: place.location):
                if location.endswith(".jsonl"):
                    yield from ((place, cure_file(self._folder, place, resolve, run)) for place in group)
                else:
                    yield from _each(Path(location), list(group), step, apply=bool(run))

    def _cure(
        self, copies: Copies, resolve: Resolve, run: str | None, db: sqlite3.Connection, place: Place, write: bool
    ) -> Cure | None:
        path = Path(place.location)
        stored = Stored(db, path, place.session_id)
        if (change := stored.plan(resolve)) is None:
            return None
        if change.parent and not copies.second_copy_fits(place.session_id, change.parent):
            raise Blocked(
                "its second copy is ahead of it, or differs",
                "start the gateway and use this member once, which compares the two; then stop it and migrate again",
            )
        if run and write:
            entry = Entry(place.session_id, path.name, stored.form, stored.state, change.after, change.cure.revision)
            Journal(self._folder, run).record(entry)
            change.write()
        return change.cure

    def restore(self, run: str, *, apply: bool) -> Iterator[tuple[Place, bool | Blocked]]:
        journal = Journal(self._folder, run)
        with ExitStack() as stack:
            copies = Copies(self._folder, self._kind, stack)
            for file, group in groupby(journal.entries(), lambda entry: entry.file):
                path, entries = self._folder / file, {entry.session_id: entry for entry in group}
                places = [Place(session_id, str(path)) for session_id in entries]
                if (first := entries[places[0].session_id]).form is Form.SNAPSHOT:
                    yield places[0], restore_file(path, first, journal, apply=apply)
                    continue
                with closing(connect(journal.backup_of(file), "immutable=1&mode=ro")) as backup:
                    yield from _each(path, places, partial(_restore, copies, backup, entries), apply=apply)


def _restore(
    copies: Copies,
    backup: sqlite3.Connection,
    entries: dict[str, Entry],
    db: sqlite3.Connection,
    place: Place,
    write: bool,
) -> bool:
    entry, path = entries[place.session_id], Path(place.location)
    try:
        stored = Stored(db, path, place.session_id)
        if stored.state == entry.before:
            return False
        stored.require_at_rest()
    except Blocked as error:
        raise advanced(error.reason) from None
    if stored.state != entry.after:
        raise advanced("it has advanced since that run")
    if (old := Stored(backup, path, place.session_id)).state != entry.before:
        raise advanced("its backup is not the one of that run")
    document = old.document()
    if entry.revision and copies.is_logged(place.session_id, entry.revision):
        raise advanced("its event log has taken in the rewrite")
    if entry.form is Form.WHOLE_BLOB and not copies.second_copy_fits(place.session_id, document):
        raise advanced("its second copy has taken in the rewrite")
    if write:
        stored.restore(old)
    return True


def _each(
    path: Path, places: list[Place], step: _Step[_Result], *, apply: bool
) -> Iterator[tuple[Place, _Result | Blocked]]:
    """The database is opened for writing only once there is something to write, as closing it folds its WAL in."""
    with _named_faults(path):
        with reading(path) as db:
            for done, place in enumerate(places):  # noqa: B007
                outcome = _attempt(step, db, place, write=False)
                if apply and outcome and not isinstance(outcome, Blocked):
                    break
                yield place, outcome
            else:
                return
        with closing(connect(path, "mode=rw")) as db:
            db.execute("PRAGMA synchronous = FULL")
            for place in places[done:]:
                db.execute("BEGIN IMMEDIATE")
                outcome = _attempt(step, db, place, write=True)
                db.execute("ROLLBACK" if isinstance(outcome, Blocked) else "COMMIT")
                yield place, outcome


def _attempt(step: _Step[_Result], db: sqlite3.Connection, place: Place, *, write: bool) -> _Result | Blocked:
    """A fault of one session blocks that session. A fault of the storage is raised."""
    try:
        with well_formed("the session"):
            return step(db, place, write)
    except Blocked as error:
        return error
    except (BadInput, sqlite3.IntegrityError) as error:
        return Unproven(str(error))


@contextmanager
def _named_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise Refused(f"{path}: {error}") from error
