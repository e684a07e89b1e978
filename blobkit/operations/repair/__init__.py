"""Restoring missing and corrupt blobs from whatever still holds their bytes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import msgspec

from blobkit.copies import Origin, Source
from blobkit.deployment import Deployment
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId, is_blob_id
from blobkit.operations.repair.matching import Match
from blobkit.operations.repair.restoring import Restorer
from blobkit.operations.repair.search import Search
from blobkit.operations.repair.wanted import Wanted
from blobkit.operations.verify import verify_deployment
from blobkit.reports import NOT_JSON, Mode, Report
from blobkit.scan.plan import Plan
from blobkit.scan.problems import Problem
from blobkit.scan.verdicts import Status
from blobkit.sessions.references import live
from blobkit.sessions.source import ReadFault, Unread
from blobkit.transfer import transfer_to

_ERASED = "it was erased, so it is never restored. If a session still holds it, erase it again"
_LOST_ROWS = (ReadFault.DAMAGED_DATABASE, ReadFault.MISSING_DATABASE, ReadFault.MISSING_RECORDS)


@dataclass(frozen=True)
class Restored:
    """`status` and `detail` say what was wrong, and `source` is where the bytes were found."""

    blob_id: BlobId
    status: str
    detail: str
    recipe: Recipe
    media_type: str
    size: int
    origin: Origin
    source: str


@dataclass
class RepairReport(Report):
    """In a dry run, `restored` is what `apply` would restore."""

    target: str
    mode: Mode
    checked: int = 0
    restored: list[Restored] = field(default_factory=list)
    unrecoverable: list[Problem] = field(default_factory=list)
    """The blobs of which no copy was found, with the sessions that refer to them."""
    errors: list[str] = field(default_factory=list)
    """What could not be read in the target, or written to it."""
    searched: list[str] = field(default_factory=list)
    """Where the search looked for the unrecoverable blobs."""
    skipped: list[str] = field(default_factory=list)
    """What could not be read in the search, so that it may hold more."""
    hidden: list[str] = field(default_factory=list)
    """The hidden folders that it met, which are searched only when they are named."""
    breaks_sessions: bool = field(default=False, metadata=NOT_JSON)
    """Whether a live message holds a missing or corrupt blob of which no copy was found."""


@dataclass(frozen=True)
class OwnCopies:
    """While `unsearched` has anything, an id that `found` lacks may have a copy all the same."""

    found: dict[BlobId, Match]
    unsearched: list[Unread]


def own_copies(deployment: Deployment, ids: Collection[str]) -> OwnCopies:
    """Which of these lost blobs `repair` would restore from the deployment alone. It changes nothing."""
    search = Search(deployment, [], wanted := Wanted(deployment, ids))
    found = {match.blob_id: match for match in search.matches()}
    # A query can pass over the rows of a damaged database unawares.
    faults = [each for each in wanted.index.unread if each.fault in _LOST_ROWS] if wanted.ids else []
    return OwnCopies(found, list(dict.fromkeys([*search.coverage.unread, *faults])))


def repair(
    deployment: Deployment, sources: Sequence[Source], ids: Collection[BlobId], plan: Plan, *, apply: bool
) -> RepairReport:
    """Restore each damaged or missing blob from the deployment or a source, keeping its id and the damaged file."""
    report, store = RepairReport(deployment.location, Mode.of(apply)), deployment.store
    survey = verify_deployment(deployment, plan)
    named = verify_deployment(Deployment.of(store), Plan(ids=ids)).problems if ids else []
    problems = {str(problem.blob_id): problem for problem in (*named, *survey.problems)}
    report.checked, report.errors = survey.ok + len(problems), survey.errors
    for blob_id in sorted(problems.keys() & store.erased()):
        report.unrecoverable.append(Problem(blob_id, problems.pop(blob_id).status, _ERASED, sessions=[]))
    if not problems:
        return report

    def record(match: Match) -> None:
        was, found = problems[match.blob_id], (match.recipe, match.media_type, match.size, match.origin)
        report.restored.append(Restored(match.blob_id, was.status, was.detail, *found, str(match.place)))

    wanted = Wanted(deployment, problems)
    if apply:
        with transfer_to(store) as transfer:
            restorer = Restorer(transfer, wanted, plan, record)
            search = Search(deployment, sources, wanted, restorer.copy_from)
            restorer.restore(search.matches())
        report.errors += (f"{blob_id} was found but not restored: {why}" for blob_id, why in restorer.failed.items())
    else:
        search = Search(deployment, sources, wanted)
        for match in search.matches():
            record(match)
    report.restored.sort(key=lambda blob: blob.blob_id)
    report.skipped += map(str, search.coverage.unread)
    for blob_id, was in problems.items():
        if blob_id in wanted.ids or not is_blob_id(blob_id):
            report.unrecoverable.append(msgspec.structs.replace(was, sessions=wanted.index.sessions_of(blob_id)))
            if was.status != Status.UNREADABLE and live(wanted.index.holders.get(blob_id, ())):
                report.breaks_sessions = True
    if report.unrecoverable:
        report.searched += (f"{each.location}: {each.what}" for each in search.coverage.searched)
        report.hidden += (each.location for each in search.coverage.hidden)
    return report
