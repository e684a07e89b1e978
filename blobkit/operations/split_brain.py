"""How the copies of one realm differ, in the shape of rkat's report, and keeping one. Sessions are never merged."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

from blobkit.deployment import Deployment
from blobkit.duplicates import Duplicate
from blobkit.errors import BlobkitError, Refused, describe
from blobkit.home import NamedDigests, RealmDigests
from blobkit.operations.advice import Command, command
from blobkit.operations.copy import copy_blobs
from blobkit.scan.plan import Plan
from blobkit.scan.verdicts import Status
from blobkit.store.base import BlobStore


class Divergence(StrEnum):
    EQUAL = "equal"
    DIVERGENT = "divergent"
    """It differs, or is in several copies but not in all."""
    ONLY_IN = "only_in"
    UNKNOWN = "unknown"


class Standing(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Divergence
    location: str | None = None


@dataclass(frozen=True)
class SessionEntry:
    session_id: str
    status: Standing


@dataclass(frozen=True)
class FileEntry:
    file: str
    status: Standing


class ResolutionKind(StrEnum):
    REFUSED = "refused"
    """No copy was moved."""
    ARCHIVED = "archived"
    ARCHIVE_FAILED = "archive_failed"
    """Only the copies in `archived` were moved."""


class Resolution(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: ResolutionKind
    adopted: str | None = None
    archived: list[str] | None = None
    reason: str | None = None


@dataclass
class SplitBrainReport:
    """Equal sessions are only counted. `errors` is what could not be compared, and it forbids archiving."""

    realm: str
    locations: list[str]
    sessions_equal: int
    sessions: list[SessionEntry]
    files: list[FileEntry]
    resolution: Resolution
    errors: list[str]
    blobs_copied: int = 0
    """Into the adopted copy, from the others."""
    warnings: list[str] = field(default_factory=list)

    @property
    def resolved(self) -> bool:
        return self.resolution.kind is ResolutionKind.ARCHIVED

    @property
    def choices(self) -> list[Command]:
        """For each copy, the command that keeps it."""
        roots = [os.path.dirname(location) for location in self.locations]
        named = roots if len(set(roots)) == len(roots) else self.locations
        return [command("migrate", *named, "--apply", "--adopt-root", choice) for choice in named]

    def refuse(self, reason: str) -> None:
        self.resolution = Resolution(ResolutionKind.REFUSED, reason=reason)


def resolve(
    duplicate: Duplicate, adopt: Callable[[list[Deployment]], Deployment] | None, *, apply: bool, wait_seconds: float
) -> SplitBrainReport:
    """With `apply`, the copy that `adopt` chooses gets the others' good blobs, and they are archived."""
    homes = [copy.home for copy in duplicate.copies if copy.home]

    def compare() -> SplitBrainReport:
        report = _compare_copies(duplicate.realm, [home.digests() for home in homes])
        if not duplicate.share_sessions:
            report.warnings.append("the copies share no session, but one runtime would search both of their roots")
        return report

    if adopt is None:
        return compare()
    report = None
    try:
        adopted = adopt(duplicate.copies)
        if not apply:
            raise Refused(f"this is a dry run. With --apply, {adopted.location} is kept and the others are archived")
        with ExitStack() as locks:
            for home in sorted(homes, key=lambda home: home.identity()):
                locks.enter_context(home.exclusive(wait_seconds))
            report = compare()
            if report.errors:
                raise Refused("the copies could not be compared in full, so one may hold what the report does not show")
            others = [copy for copy in duplicate.copies if copy is not adopted]
            _rescue_blobs((other.store for other in others), adopted.store, report)
            _archive(others, adopted, report)
    except (BlobkitError, OSError) as error:
        report = report or compare()
        if not report.resolution.adopted:
            report.refuse(describe(error))
    return report


def _archive(others: list[Deployment], adopted: Deployment, report: SplitBrainReport) -> None:
    archived: list[str] = []
    try:
        for home in filter(None, (other.home for other in others)):
            path, warnings = home.archive("split-brain")
            archived.append(path)
            report.warnings += warnings
    except OSError as error:
        report.resolution = Resolution(ResolutionKind.ARCHIVE_FAILED, adopted.location, archived, describe(error))
    else:
        report.resolution = Resolution(ResolutionKind.ARCHIVED, adopted.location, archived)


def _compare_copies(realm: str, copies: Sequence[RealmDigests]) -> SplitBrainReport:
    """An unresolved report. What one copy could not show is `unknown`, never equal or only in another."""
    sessions = _standings({copy.location: copy.sessions for copy in copies})
    differing = [SessionEntry(*entry) for entry in sessions.items() if entry[1].kind is not Divergence.EQUAL]
    reason = "choose the copy to keep with --apply --adopt-root ROOT. The others are then archived read-only"
    return SplitBrainReport(
        realm=realm,
        locations=[copy.location for copy in copies],
        sessions_equal=len(sessions) - len(differing),
        sessions=differing,
        files=[FileEntry(*entry) for entry in _standings({copy.location: copy.files for copy in copies}).items()],
        resolution=Resolution(ResolutionKind.REFUSED, reason=reason),
        errors=[error for copy in copies for error in copy.errors],
    )


def _standings(copies: Mapping[str, NamedDigests]) -> dict[str, Standing]:
    unknown = {name for contents in copies.values() for name in contents.unknown}
    folders = tuple(name for name in unknown if name[-1:] in ("", "/"))

    def standing(name: str) -> Standing:
        held = {location: contents.known[name] for location, contents in copies.items() if name in contents.known}
        if name in unknown or name.startswith(folders):
            return Standing(Divergence.UNKNOWN)
        if len(held) == 1:
            return Standing(Divergence.ONLY_IN, *held)
        equal = len(held) == len(copies) and len(set(held.values())) == 1
        return Standing(Divergence.EQUAL if equal else Divergence.DIVERGENT)

    names = unknown.difference(folders).union(*(contents.known for contents in copies.values()))
    return {name: standing(name) for name in sorted(names)}


def _rescue_blobs(others: Iterable[BlobStore], adopted: BlobStore, report: SplitBrainReport) -> None:
    """Give the adopted store every good blob of the others, durably. Raises Refused if one may have been left."""
    for other in others:
        copy = copy_blobs(other, adopted, Plan(), {})
        report.blobs_copied += copy.copied
        for problem in copy.problems:
            if problem.status != Status.CORRUPT:
                raise Refused(f"a blob of {other.location} could not be copied: {problem.detail}")
            report.warnings.append(f"{problem.blob_id} is corrupt in {other.location}, so it was not copied")
        if copy.stopped:
            raise Refused(f"the blobs of {other.location} could not be copied: {copy.stopped}")
