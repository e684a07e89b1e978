"""A run's backups and journal, in `blobkit-backups/<run>/`, where no prune and no start-up scan looks.

Order: a file's backup is durable before any entry names it, and an entry before its change is committed. So the
journal has every change that was made, and perhaps one that was not.
"""

import os
import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated

import msgspec

from blobkit.adapters.disk import add_file, make_inner_folder, names_in, own_like, replacing, status_of, sync_file
from blobkit.adapters.home.layout import BACKUPS
from blobkit.adapters.sessions.database import reading
from blobkit.errors import BadInput
from blobkit.sessions.source import SessionForm
from blobkit.sessions.writer import RUN_NAME, Run, SessionPlace
from blobkit.store.backend import PRIVATE

VERSION = 1
_JOURNAL = "journal.jsonl"
_UNFINISHED = "unfinished"
"""An empty file that is beside the journal until its run has come to its end."""


class _Header(msgspec.Struct):
    blobkit_journal_version: int


class JournalEntry(msgspec.Struct, frozen=True):
    """One cure. `before` and `after` are the session's states as its form names them. `file` is below the folder."""

    session_id: str
    file: Annotated[str, msgspec.Meta(pattern=r"^(sessions_jsonl/)?[^/]+$")]
    form: SessionForm
    before: str
    after: str
    revision: str | None


def run_named(text: str) -> str:
    """A run's name, given as it is or as the path of its folder."""
    if not RUN_NAME.fullmatch(run := Path(text.strip()).name):
        raise BadInput(f"{text} is not the name of a run, which is that of a folder in {BACKUPS}/")
    return run


def runs_in(folder: Path) -> list[Run]:
    contents = {name: names_in(folder / BACKUPS / name) for name in names_in(folder / BACKUPS)}
    return [Run(name, _UNFINISHED not in files) for name, files in contents.items() if _JOURNAL in files]


def backup_size(places: Sequence[SessionPlace]) -> int:
    locations = {place.location for place in places}
    files = {os.path.realpath(location) + suffix for location in locations for suffix in ("", "-wal")}
    return sum(status.st_size for status in map(status_of, files) if status)


class Journal:
    """Nothing is created before the first `record`."""

    def __init__(self, folder: Path, run: str) -> None:
        self._folder, self._run_folder = folder, folder / BACKUPS / run
        self._path = self._run_folder / _JOURNAL

    def backup_of(self, file: str) -> Path:
        return self._run_folder / f"{file}.backup"

    def record(self, entry: JournalEntry) -> None:
        """Back up the entry's file unless this run has, and make the entry durable."""
        if not (backup := self.backup_of(entry.file)).exists():
            make_inner_folder(backup.parent)
            _back_up(self._folder / entry.file, backup, is_database=entry.form is not SessionForm.SNAPSHOT)
        if not self._path.exists():
            add_file(self._run_folder / _UNFINISHED, b"")
            add_file(self._path, msgspec.json.encode(_Header(VERSION)) + b"\n")
        with open(self._path, "ab") as file:
            file.write(msgspec.json.encode(entry) + b"\n")
            file.flush()
            sync_file(file.fileno())

    def finish(self) -> None:
        (self._run_folder / _UNFINISHED).unlink(missing_ok=True)

    def entries(self) -> list[JournalEntry]:
        """A last line that was cut short is no entry: its change was never committed."""
        try:
            header, *lines, _ = self._path.read_bytes().split(b"\n")
            if (version := msgspec.json.decode(header, type=_Header).blobkit_journal_version) != VERSION:
                raise BadInput(f"{self._path} is of version {version}, and this blobkit reads {VERSION}: update it")
            return [msgspec.json.decode(line, type=JournalEntry) for line in lines]
        except ValueError as error:
            raise BadInput(f"{self._path} is damaged: {error}") from None


def _back_up(source: Path, backup: Path, *, is_database: bool) -> None:
    """A copy, never a link: meerkat refuses a database that has two names."""
    with replacing(backup, PRIVATE) as file:
        own_like(source, file.fileno())
        if is_database:
            with reading(source) as db, closing(sqlite3.connect(file.name)) as copy:
                copy.execute("PRAGMA journal_mode = OFF")
                db.backup(copy)
        else:
            with open(source, "rb") as original:
                shutil.copyfileobj(original, file)
