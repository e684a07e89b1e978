"""The sessions of a realm or a Meta state directory. Nothing is read, or even imported, until it is asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from blobkit.adapters.home.layout import HomeFolder
from blobkit.sessions.source import ALL_IDS, IdRange, Reference, SessionRecord, SessionSource, Tombstone, Unread
from blobkit.sessions.writer import Blocked, Resolve, RewriteResult, Run, SessionPlace
lazy from blobkit.adapters.formats.tombstones import read_tombstones, write_tombstones
lazy from blobkit.adapters.sessions.holders import references
lazy from blobkit.adapters.sessions.journal import Journal, backup_size, runs_in
lazy from blobkit.adapters.sessions.live import each, in_database
lazy from blobkit.adapters.sessions.sharing import id_ranges, in_turn, workers_for
lazy from blobkit.adapters.sessions.soundness import database_faults, structure_fault
lazy from blobkit.adapters.sessions.writing import cure, reanchor, require_own_file, restore
lazy from blobkit.sessions.rewrite.reanchor import Reanchoring


class HomeSessions(SessionSource):
    """It reads beside a live runtime, and changes no byte."""

    def __init__(self, home: HomeFolder) -> None:
        self._home, self.location = home, str(home.path)

    def each[Found](
        self, job: Callable[[SessionRecord], Iterable[Found]], ids: IdRange = ALL_IDS
    ) -> Iterator[Found | Unread]:
        return each(self._home, job, ids)

    def each_at_once[Found](
        self, job: Callable[[SessionRecord], Iterable[Found]], workers: int | None = None
    ) -> Iterator[Found | Unread]:
        workers = workers_for(self._home, workers)
        ranges = [partial(self.each, job, ids) for ids in id_ranges(self._home, workers)]
        tasks: list[Callable[[], Iterable[Found | Unread]]] = [self.faults, *ranges]
        return in_turn(tasks, workers)

    def faults(self) -> list[Unread]:
        return list(database_faults(self._home))

    def other_references(self) -> Iterator[Reference | Unread]:
        return references(self._home)

    def tombstones(self) -> Iterator[Tombstone | Unread]:
        return read_tombstones(self._home.path)


class DatabaseSessions(SessionSource):
    """The sessions in one database that no deployment surrounds, such as a backup."""

    def __init__(self, path: Path) -> None:
        self._path, self.location = path, str(path)

    def each[Found](
        self, job: Callable[[SessionRecord], Iterable[Found]], ids: IdRange = ALL_IDS
    ) -> Iterator[Found | Unread]:
        return in_database(self._path, job, ids, set())

    def faults(self) -> list[Unread]:
        return list(filter(None, [structure_fault(self._path)]))

    def other_references(self) -> Iterator[Reference | Unread]:
        return iter(())


class HomeSessionWriter:
    def __init__(self, home: HomeFolder) -> None:
        self._home, self.location = home, str(home.path)

    def require_own_files(self, places: Sequence[SessionPlace]) -> None:
        for location in {place.location for place in places}:
            require_own_file(Path(location), self._home.path)

    def backup_size(self, places: Sequence[SessionPlace]) -> int:
        return backup_size(places)

    def cure(
        self, places: Sequence[SessionPlace], resolve: Resolve, run: str | None, *, apply: bool, workers: int | None = 1
    ) -> Iterator[RewriteResult]:
        return cure(self._home, places, resolve, run, apply=apply, workers=workers)

    def reanchor(self, place: SessionPlace, run: str, *, apply: bool, accept_shorter: bool) -> Reanchoring:
        return reanchor(self._home, place, run, apply=apply, accept_shorter=accept_shorter)

    def bury(self, tombstones: Iterable[Tombstone]) -> None:
        write_tombstones(self._home.path, tombstones)

    def finish(self, run: str) -> None:
        Journal(self._home.path, run).finish()

    def runs(self) -> list[Run]:
        return runs_in(self._home.path)

    def restore(self, run: str, *, apply: bool) -> Iterator[tuple[SessionPlace, bool | Blocked]]:
        return restore(self._home, run, apply=apply)
