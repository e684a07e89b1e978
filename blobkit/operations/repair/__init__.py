"""Restoring missing and corrupt blobs from whatever still holds their bytes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat

import msgspec

from blobkit.deployment import Deployment
from blobkit.errors import BlobkitError, BlobStoreError, Corrupt, InvalidBase64, NotFound, WriteFailed, describe
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId, is_blob_id
from blobkit.operations.repair.matching import Candidate, Match, Origin, Wanted
from blobkit.operations.repair.sources import Source, by_content, by_name
from blobkit.operations.verify import verify_deployment
from blobkit.reports import Mode, Report
from blobkit.scan.plan import Plan
from blobkit.scan.problems import Problem
from blobkit.scan.verdicts import Status, verify_one
from blobkit.sessions.references import ReferenceIndex
from blobkit.sessions.source import Reference as Reference, Unread
from blobkit.store.backend import NotAFile
from blobkit.store.base import BlobStore
from blobkit.store.writer import Writer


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
    skipped: list[str] = field(default_factory=list)
    """What could not be read in the search, so that it may hold more."""


def repair(
    deployment: Deployment, sources: Sequence[Source], ids: Collection[BlobId], plan: Plan, *, apply: bool
) -> RepairReport:
    """Restore each damaged or missing blob from the deployment or a source, keeping its id and the damaged file."""
    report, store = RepairReport(deployment.location, Mode.of(apply)), deployment.store
    survey = verify_deployment(deployment, plan)
    named = verify_deployment(Deployment.of(store), Plan(ids=ids)).problems if ids else []
    problems = {str(problem.blob_id): problem for problem in (*named, *survey.problems)}
    report.checked, report.errors = survey.ok + len(problems), survey.errors
    if not problems:
        return report
    index = ReferenceIndex.of(deployment.sessions, problems.__contains__)
    types = {blob_id: {*index.declared_types(blob_id), *_stored_types(store, blob_id)} for blob_id in problems}
    lost = {BlobId(blob_id) for blob_id in problems if is_blob_id(blob_id)}
    wanted = Wanted(lost, frozenset().union(*types.values()))
    sources = [partial(by_name, store, Origin.OWN_OBJECT), *sources]

    def searches() -> Iterator[tuple[Source, Wanted]]:
        """The cheapest first."""
        yield from zip(sources, repeat(wanted))
        yield partial(by_content, deployment, Origin.TWIN), wanted
        if not all(types[blob_id] for blob_id in wanted.ids):
            yield from zip(sources, repeat(replace(wanted, guess=True)))

    with store.writer() if apply else nullcontext() as writer:
        for candidate, match in _search(searches(), report.skipped):
            try:
                if writer:
                    _restore(store, writer, match)
            except (BlobkitError, OSError) as error:
                report.errors.append(f"{match.blob_id} was found but not restored: {describe(error)}")
            else:
                was = problems[match.blob_id]
                found = match.recipe, match.media_type, match.size, candidate.origin, candidate.location
                report.restored.append(Restored(match.blob_id, was.status, was.detail, *found))
            del problems[match.blob_id]
    report.restored.sort(key=lambda blob: blob.blob_id)
    report.unrecoverable += (
        msgspec.structs.replace(was, sessions=index.sessions_of(key)) for key, was in problems.items()
    )
    report.skipped = list(dict.fromkeys(report.skipped))
    return report


def _stored_types(store: BlobStore, blob_id: str) -> Iterator[str]:
    """The media type that a damaged object still gives."""
    with suppress(BlobStoreError), store.open_unverified(BlobId(blob_id)) as payload:
        yield payload.media_type


def _search(searches: Iterable[tuple[Source, Wanted]], skipped: list[str]) -> Iterator[tuple[Candidate, Match]]:
    """The first match for each wanted blob. Nothing more is read once all are found."""
    for source, wanted in searches:
        try:
            found = source(wanted)
            while wanted.ids and (candidate := next(found, None)):
                for match in _matches(candidate, wanted, skipped):
                    wanted.ids.remove(match.blob_id)
                    assert isinstance(candidate, Candidate)
                    yield candidate, match
        except (BlobkitError, OSError) as error:
            skipped.append(describe(error))


def _matches(candidate: Candidate | Unread, wanted: Wanted, skipped: list[str]) -> list[Match]:
    if isinstance(candidate, Unread):
        skipped.append(f"{candidate.location}: {candidate.detail}")
        return []
    try:
        return wanted.matches(candidate)
    except (Corrupt, NotFound, InvalidBase64, FileNotFoundError, NotAFile):
        return []
    except (BlobkitError, OSError) as error:
        skipped.append(describe(error))
        return []


def _restore(store: BlobStore, writer: Writer, match: Match) -> None:
    writer.put_copy(match.blob_id, match.open, [match.recipe])
    if (verdict := verify_one(store, match.blob_id.digest)).status is not Status.OK:
        raise WriteFailed(f"read back, it is {verdict.status}: {verdict.detail}")
