"""Many sessions, shared out among forked workers by ranges of their ids. Each range is one consistent view."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from blobkit.adapters.home.layout import HomeFolder
from blobkit.adapters.sessions.database import FAULTS, may_be_shared_out, reading
from blobkit.adapters.sessions.forms import SessionTables
from blobkit.scan.forking import forked
from blobkit.scan.pools import usable_cpus
from blobkit.sessions.source import ALL_IDS, IdRange

_WORTH_WORKERS = 24 << 20
_RANGES_FOR_A_WORKER = 12


def workers_for(home: HomeFolder, wanted: int | None) -> int:
    with suppress(*FAULTS):
        databases = home.session_databases()
        if sum(path.stat().st_size for path in databases) >= _WORTH_WORKERS and may_be_shared_out(databases):
            return wanted or usable_cpus()
    return 1


def cut[Item](items: Sequence[Item], workers: int) -> list[Sequence[Item]]:
    size = len(items) // (_RANGES_FOR_A_WORKER * workers) + 1
    return [items[start : start + size] for start in range(0, len(items), size)]


def id_ranges(home: HomeFolder, workers: int) -> list[IdRange]:
    """Together they cover every id, whatever this look finds."""
    ids: list[str] = []
    if workers > 1:
        with suppress(*FAULTS), reading(path := home.session_files()[0]) as db:
            ids = SessionTables(db, path).ids()
    starts = [piece[0] for piece in cut(ids, workers)[1:] if piece[0] < ALL_IDS.stop]
    return [IdRange(*ends) for ends in pairwise([ALL_IDS.start, *starts, ALL_IDS.stop])]


def in_turn[Item](tasks: Sequence[Callable[[], Iterable[Item]]], workers: int) -> Iterator[Item]:
    """All that the tasks give, in order."""

    def run(number: int) -> list[Item]:
        return list(tasks[number]())

    with forked(workers, run) as processes:
        for found in processes(range(len(tasks))) if processes else (task() for task in tasks):
            yield from found
