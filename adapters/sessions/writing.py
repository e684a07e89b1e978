"""Curing the sessions of a realm or a Meta state directory. Each is one transaction in its authority's database."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import groupby
from pathlib import Path

from blobkit.adapters.home.layout import HomeFolder, home_if_readable
from blobkit.adapters.sessions import sharing
from blobkit.adapters.sessions.database import (
    FAULTS,
    connect,
    reading,
    refusing_faults,
    require_sound,
    writing,
)
from blobkit.adapters.sessions.files import cure_file, require_one_name, restore_file
from blobkit.adapters.sessions.forms import SessionTables
from blobkit.adapters.sessions.forms.row import AuthorityRow, Change, Order
from blobkit.adapters.sessions.forms.whole_blob import WholeBlobRow
from blobkit.adapters.sessions.journal import Journal, JournalEntry
from blobkit.adapters.sessions.second_copy import SecondCopies
from blobkit.errors import BadInput, Refused, describe
from blobkit.sessions.history import rewrite_count, well_formed
from blobkit.sessions.revision import revision
from blobkit.sessions.rewrite.reanchor import Reanchoring, Refusal, reanchored
from blobkit.sessions.source import SecondCopy, SessionForm
from blobkit.sessions.writer import Blocked, Cure, Resolve, RewriteResult, SessionPlace, Unproven, cannot_roll_back
from blobkit.transcript.document import Document

_WORTH_WORKERS = 200
type _Step[Result] = Callable[[SessionTables, SessionPlace, bool], Result]
"""Takes a database, a session and whether to write. What it gives is true if there is something to write."""


def require_own_file(path: Path, folder: Path) -> None:
    """The twins go to this deployment's store alone, so another that shares the file would lose its images."""
    require_one_name(path)
    real = path.resolve()
    for other in filter(None, map(home_if_readable, real.parents[:2])):
        if not os.path.samefile(other.path, folder):
            raise Refused(f"{path} is a link into {other.path}, whose sessions would change too: migrate that one")


def cure(
    home: HomeFolder,
    places: Sequence[SessionPlace],
    resolve: Resolve,
    run: str | None,
    *,
    apply: bool,
    workers: int | None,
) -> Iterator[RewriteResult]:
    workers = 1 if apply or len(places) < _WORTH_WORKERS else sharing.workers_for(home, workers)
    pieces = sharing.cut(places, workers) if workers > 1 else [places]
    return sharing.in_turn([partial(_cure_all, home, piece, resolve, run, apply=apply) for piece in pieces], workers)


def _cure_all(
    home: HomeFolder, places: Sequence[SessionPlace], resolve: Resolve, run: str | None, *, apply: bool
) -> Iterator[RewriteResult]:
    with ExitStack() as stack:
        step = partial(_cure, SecondCopies(home, stack), resolve, Journal(home.path, run) if run else None)
        for location, group in groupby(places, lambda place: place.location):
            if Path(location) in home.session_files():
                yield from _each(Path(location), list(group), step, apply=apply)
            else:
                yield from ((place, cure_file(home.path, place, resolve, run, apply=apply)) for place in group)


def _cure(
    copies: SecondCopies,
    resolve: Resolve,
    journal: Journal | None,
    tables: SessionTables,
    place: SessionPlace,
    write: bool,
) -> Cure | None:
    row = _authority(tables, place)
    if (change := row.plan(resolve)) is None:
        return None
    row.require_at_rest()
    if change.parent and not _second_copy_fits(copies, row, change.parent):
        raise Blocked(
            "its second copy is ahead of it, or differs",
            "start the gateway and use this member once, which compares the two; then stop it and migrate again",
        )
    if write:
        _commit(row, change, journal)
    return change.cure


def _commit(row: AuthorityRow, change: Change, journal: Journal | None) -> None:
    if journal:
        entry = JournalEntry(row.session_id, row.path.name, row.form, row.state, change.after, change.cure.revision)
        journal.record(entry)
    change.write()


def reanchor(home: HomeFolder, place: SessionPlace, run: str, *, apply: bool, accept_shorter: bool) -> Reanchoring:
    reports: list[Reanchoring] = []

    def step(tables: SessionTables, place: SessionPlace, write: bool) -> bool:
        if not isinstance(row := _authority(tables, place), WholeBlobRow):
            raise Blocked("it is head-canonical", "only a WholeBlob session can be wedged, or re-anchored")
        reports.append(report := Reanchoring(row.key, row.session_id, *row.authority()))
        document = row.load().document
        if (repaired := reanchored(document, report)) is None:
            return False
        _require_loadable(home, copies, row, repaired)
        change, report.action = row.replacing(document, repaired, Cure([], [], None), repaired), "would_reanchor"
        if apply:
            report.accept_shorter(accept_shorter)
        if write:
            _commit(row, change, Journal(home.path, run))
            report.action = "reanchored"
            report.committed_store_revision, report.committed_blob_sha256 = row.authority()
        return True

    if Path(place.location) not in home.session_files():
        raise Blocked("it is only a file", "let a current meerkat resume it once")
    with ExitStack() as stack:
        copies = SecondCopies(home, stack)
        ((_, outcome),) = _each(Path(place.location), [place], step, apply=apply)
    if isinstance(outcome, Blocked):
        if not reports:
            raise outcome
        reports[-1].action = Refusal(outcome)
    return reports[-1]


def _require_loadable(home: HomeFolder, copies: SecondCopies, row: WholeBlobRow, document: Document) -> None:
    """Dropping the history resets the session's count of rewrites, and nothing else is told."""
    row.require_at_rest()
    remedy = "the runtime would still not load it. Restore the deployment from a backup"
    if not _second_copy_fits(copies, row, document):
        raise Blocked("its second copy would be ahead of it, or differ", remedy)
    if is_logged(home, row.session_id, '"parent_revision"'):
        raise Blocked("its event log has the rewrites that would be dropped", remedy)


def _authority(tables: SessionTables, place: SessionPlace) -> AuthorityRow:
    if not isinstance(row := tables.find(place.session_id), AuthorityRow):
        raise Blocked(
            f"{os.path.basename(place.location)} keeps it in an older form, or only as a second copy",
            "let a current meerkat or Meta resume it once, and migrate again",
        )
    row.require_known_schema()
    return row


def _second_copy_fits(copies: SecondCopies, row: AuthorityRow, document: Document) -> bool:
    """Whether the gateway takes this document for equal to the second copy, or newer than it."""
    if not copies.are_kept_of(row):
        return True
    order = Order(rewrite_count(document), len(document["messages"]))
    standing = copies.standing(row.session_id, order, partial(revision, document["messages"]))
    if standing is SecondCopy.ABSENT:
        raise Blocked(
            "its second copy is not in this directory, as when a host's continuity provider keeps it",
            "upgrade to Meta 0.9.4 or later, which keeps no second copy, and migrate again",
        )
    return standing is SecondCopy.FITS


def restore(home: HomeFolder, run: str, *, apply: bool) -> Iterator[tuple[SessionPlace, bool | Blocked]]:
    journal = Journal(home.path, run)
    with ExitStack() as stack:
        copies = SecondCopies(home, stack)
        for file, group in groupby(journal.entries(), lambda entry: entry.file):
            path, entries = home.path / file, {entry.session_id: entry for entry in group}
            places = [SessionPlace(session_id, str(path)) for session_id in entries]
            if (first := entries[places[0].session_id]).form is SessionForm.SNAPSHOT:
                yield places[0], restore_file(path, first, journal, apply=apply)
                continue
            require_own_file(path, home.path)
            with refusing_faults(path), reading(path) as db:
                require_sound(db)
            backup = journal.backup_of(file)
            with refusing_faults(backup):
                db = stack.enter_context(closing(connect(backup, "immutable=1&mode=ro")))
                require_sound(db)
                step = partial(_restore, home, copies, SessionTables(db, backup), entries)
            yield from _each(path, places, step, apply=apply)


def _restore(
    home: HomeFolder,
    copies: SecondCopies,
    backup: SessionTables,
    entries: dict[str, JournalEntry],
    tables: SessionTables,
    place: SessionPlace,
    write: bool,
) -> bool:
    entry = entries[place.session_id]
    try:
        row = _authority(tables, place)
        if row.state == entry.before:
            return False
        row.require_at_rest()
    except Blocked as error:
        raise cannot_roll_back(error.reason) from None
    if row.state != entry.after:
        raise cannot_roll_back("it has advanced since that run")
    old, document = _proven_backup(backup, entry)
    if entry.revision and is_logged(home, place.session_id, entry.revision):
        raise cannot_roll_back("its event log has taken in the rewrite")
    if not _second_copy_fits(copies, row, document):
        raise cannot_roll_back("its second copy has taken in the rewrite")
    if write:
        row.restore(old)
    return True


def _proven_backup(backup: SessionTables, entry: JournalEntry) -> tuple[AuthorityRow, Document]:
    """The session as the run found it. Nothing of it is used unless it gives its own digests."""
    old = backup.find(entry.session_id)
    if not isinstance(old, AuthorityRow) or (old.form, old.state) != (entry.form, entry.before):
        raise cannot_roll_back(f"its backup {backup.path} is not the one of that run")
    try:
        with well_formed("the session"):
            document = old.load().document
            if fault := old.unreproduced():
                raise ValueError(f"{fault} cannot be reproduced")
            if old.has_unfinished_run():
                raise ValueError("its two heads differ")
    except FAULTS as error:
        raise cannot_roll_back(f"its backup {backup.path} is damaged: {describe(error)}") from None
    return old, document


def is_logged(home: HomeFolder, session_id: str, text: str) -> bool:
    """Whether a session's event log has some text, such as the revision in a rewrite's audit receipt."""
    for path in home.event_logs_of(session_id):
        with open(path, "rb") as lines:
            if any(text.encode() in line for line in lines):
                return True
    return False


def _each[Result](
    path: Path, places: list[SessionPlace], step: _Step[Result], *, apply: bool
) -> Iterator[tuple[SessionPlace, Result | Blocked]]:
    """The database is opened for writing only once there is something to write, as closing it folds its WAL in."""
    with refusing_faults(path):
        with reading(path) as db:
            tables = SessionTables(db, path)
            for done, place in enumerate(places):  # noqa: B007
                outcome = _attempt(step, tables, place, write=False)
                if apply and outcome and not isinstance(outcome, Blocked):
                    break
                yield place, outcome
            else:
                return
        with writing(path) as db:
            tables = SessionTables(db, path)
            for place in places[done:]:
                db.execute("BEGIN IMMEDIATE")
                outcome = _attempt(step, tables, place, write=True)
                db.execute("ROLLBACK" if isinstance(outcome, Blocked) else "COMMIT")
                yield place, outcome


def _attempt[Result](
    step: _Step[Result], tables: SessionTables, place: SessionPlace, *, write: bool
) -> Result | Blocked:
    """A fault of one session blocks that session. A fault of the storage is raised."""
    try:
        with well_formed("the session"):
            return step(tables, place, write)
    except Blocked as error:
        return error
    except (BadInput, sqlite3.IntegrityError) as error:
        return Unproven(str(error))
