"""Restoring missing and corrupt blobs from whatever still holds their bytes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat

from blobkit.deployment import Deployment
from blobkit.errors import BlobkitError, BlobStoreError, Corrupt, InvalidBase64, NotFound, WriteFailed, describe
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId, is_blob_id
from blobkit.operations.copy import put_keeping_id
from blobkit.operations.repair.matching import Candidate, Match, Origin, Wanted
from blobkit.operations.repair.sources import Source, by_content, by_name
from blobkit.operations.verify import Problem, verify
from blobkit.scan.plan import Plan
from blobkit.scan.verdicts import Status, judge
from blobkit.sessions.source import Reference, Unread
from blobkit.store.backend import NotAFile
from blobkit.store.base import BlobStore
from blobkit.store.writer import Writer


@dataclass(frozen=True)
class Restored:
    """`status` and `detail` say what was wrong, and `source` is where the bytes were found."""

    blob_id: BlobId
    status: Status
    detail: str
    recipe: Recipe
    media_type: str
    size: int
    origin: Origin
    source: str


@dataclass(frozen=True)
class Lost:
    """A blob of which no copy was found, and the sessions that refer to it."""

    blob_id: str
    status: Status
    detail: str
    sessions: list[str]


@dataclass
class RepairReport:
    """In a dry run, `restored` is what `apply` would restore."""

    target: str
    mode: str
    checked: int
    restored: list[Restored] = field(default_factory=list)
    unrecoverable: list[Lost] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """What could not be read in the target, or written to it."""
    skipped: list[str] = field(default_factory=list)
    """What could not be read in the search, so that it may hold more."""


def repair(
    target: Deployment | BlobStore,
    sources: Sequence[Source] = (),
    *,
    ids: Collection[BlobId] = (),
    apply: bool = False,
    plan: Plan | None = None,
) -> RepairReport:
    """Restore each damaged or missing blob from the target itself or a source, keeping its id and the damaged file.

    `ids` are blobs that should be there although no session refers to them.
    """
    deployment = Deployment.of(target)
    store, survey = deployment.store, verify(deployment, plan)
    named = verify(store, Plan(ids=ids)).problems if ids else []
    problems = {problem.blob_id: problem for problem in (*named, *survey.problems)}
    report = RepairReport(deployment.location, "apply" if apply else "dry_run", survey.ok + len(problems))
    report.errors += survey.errors
    if not problems:
        return report
    types, holders = _declared(deployment, problems)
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
    report.unrecoverable += (Lost(key, was.status, was.detail, sorted(holders[key])) for key, was in problems.items())
    report.skipped = list(dict.fromkeys(report.skipped))
    return report


def _declared(deployment: Deployment, problems: dict[str, Problem]) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """For each id, the media types that its references and its damaged object give, and the sessions that hold it."""
    types: dict[str, set[str]] = {blob_id: set() for blob_id in problems}
    holders: dict[str, set[str]] = {blob_id: set() for blob_id in problems}
    for found in deployment.sessions.references() if deployment.sessions else ():
        if isinstance(found, Reference) and found.blob_id in problems:
            types[found.blob_id].update(filter(None, [found.media_type]))
            holders[found.blob_id].update(filter(None, [found.session_id]))
    for blob_id in problems:
        with suppress(BlobStoreError), deployment.store.open_unverified(BlobId(blob_id)) as payload:
            types[blob_id].add(payload.media_type)
    return types, holders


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
    put_keeping_id(store, writer, match.blob_id, match.open, [match.recipe])
    if (verdict := judge(store, match.blob_id.digest)).status is not Status.OK:
        raise WriteFailed(f"read back, it is {verdict.status}: {verdict.detail}")
