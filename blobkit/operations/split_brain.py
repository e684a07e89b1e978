"""How the copies of one realm differ, in the shape of rkat's report, and the blobs that the adopted one needs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

from blobkit.errors import Refused
from blobkit.operations.copy import Fault, copy_store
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


class Outcome(StrEnum):
    REFUSED = "refused"
    """No copy was moved."""
    ARCHIVED = "archived"
    ARCHIVE_FAILED = "archive_failed"
    """Only the copies in `archived` were moved."""


class Resolution(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Outcome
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
        return self.resolution.kind is Outcome.ARCHIVED

    def refuse(self, reason: str) -> None:
        self.resolution = Resolution(Outcome.REFUSED, reason=reason)


@dataclass
class Contents:
    """Digests by name. An `unknown` name that is empty or ends in `/` stands for every name that starts with it."""

    digests: dict[str, bytes] = field(default_factory=dict)
    unknown: set[str] = field(default_factory=set)


@dataclass
class Snapshot:
    """One copy of a realm, read at one time."""

    location: str
    sessions: Contents = field(default_factory=Contents)
    files: Contents = field(default_factory=Contents)
    errors: list[str] = field(default_factory=list)


def compare_copies(realm: str, copies: Sequence[Snapshot]) -> SplitBrainReport:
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
        resolution=Resolution(Outcome.REFUSED, reason=reason),
        errors=[error for copy in copies for error in copy.errors],
    )


def _standings(copies: Mapping[str, Contents]) -> dict[str, Standing]:
    unknown = {name for contents in copies.values() for name in contents.unknown}
    folders = tuple(name for name in unknown if name[-1:] in ("", "/"))

    def standing(name: str) -> Standing:
        held = {location: contents.digests[name] for location, contents in copies.items() if name in contents.digests}
        if name in unknown or name.startswith(folders):
            return Standing(Divergence.UNKNOWN)
        if len(held) == 1:
            return Standing(Divergence.ONLY_IN, *held)
        equal = len(held) == len(copies) and len(set(held.values())) == 1
        return Standing(Divergence.EQUAL if equal else Divergence.DIVERGENT)

    names = unknown.difference(folders).union(*(contents.digests for contents in copies.values()))
    return {name: standing(name) for name in sorted(names)}


def rescue_blobs(others: Iterable[BlobStore], adopted: BlobStore, report: SplitBrainReport) -> None:
    """Give the adopted store every good blob of the others, durably. Raises Refused if one may have been left."""
    for other in others:
        copy = copy_store(other, adopted)
        report.blobs_copied += copy.copied
        for problem in copy.problems:
            if problem.status is not Fault.CORRUPT:
                raise Refused(f"a blob of {other.location} could not be copied: {problem.detail}")
            report.warnings.append(f"{problem.blob_id} is corrupt in {other.location}, so it was not copied")
        if copy.stopped:
            raise Refused(f"the blobs of {other.location} could not be copied: {copy.stopped}")
