"""Realms that exist in several folders: comparing the copies, and keeping one. Sessions are never merged."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from blobkit.adapters.home.artifacts import archive
from blobkit.adapters.home.digests import snapshot
from blobkit.adapters.home.locks import runtimes_excluded
from blobkit.deployment import Deployment, DeploymentKind
from blobkit.errors import BlobkitError, Refused, describe
from blobkit.hashing.files import StrPath
from blobkit.operations.split_brain import Outcome, Resolution, SplitBrainReport, compare_copies, rescue_blobs
from blobkit.operations.twins import twins


def resolve_split_brain(
    deployments: Iterable[Deployment],
    *,
    apply: bool = False,
    adopt_root: StrPath | None = None,
    fence_wait_secs: float = 10,
) -> list[SplitBrainReport]:
    """One report for each realm that has several copies, and so none where all is well.

    With `apply` and `adopt_root`, the copy under that root gets the others' good blobs, and they are archived.
    Otherwise nothing changes. Go on only if every report is `resolved`, and then with `surviving`.
    """
    return [_resolve(realm, copies, apply, adopt_root, fence_wait_secs) for realm, copies in twins(deployments).items()]


def surviving(deployments: Iterable[Deployment], reports: Sequence[SplitBrainReport]) -> list[Deployment]:
    """The deployments, less the copies that these reports archived."""
    gone = {
        location
        for report in reports
        for location in report.locations
        if report.resolution.archived and not os.path.lexists(location)
    }
    return [deployment for deployment in deployments if deployment.location not in gone]


def _resolve(
    realm: str, copies: list[Deployment], apply: bool, adopt_root: StrPath | None, wait_seconds: float
) -> SplitBrainReport:
    def compare() -> SplitBrainReport:
        return compare_copies(realm, [snapshot(Path(copy.location)) for copy in copies])

    if adopt_root is None:
        return compare()
    report = None
    try:
        adopted = _adopted(copies, adopt_root)
        if not apply:
            raise Refused(f"this is a dry run. With --apply, {adopted.location} is kept and the others are archived")
        with ExitStack() as locks:
            for folder in sorted(Path(copy.location).resolve() for copy in copies):
                locks.enter_context(runtimes_excluded(folder, DeploymentKind.REALM, wait_seconds))
            report = compare()
            if report.errors:
                raise Refused("the copies could not be compared in full, so one may hold what the report does not show")
            others = [copy for copy in copies if copy is not adopted]
            rescue_blobs((other.store for other in others), adopted.store, report)
            _archive(others, adopted, report)
    except (BlobkitError, OSError) as error:
        report = report or compare()
        if not report.resolution.adopted:
            report.refuse(describe(error))
    return report


def _adopted(copies: list[Deployment], root: StrPath) -> Deployment:
    """The copy in that root. The realm's own folder, or its project, names it too."""
    real = Path(root).resolve()
    for place in (Path(), Path(".rkat", "realms"), Path("realms")):
        named = [copy for copy in copies if Path(copy.location).parent.resolve() == (real / place).resolve()]
        if len(named := named or [copy for copy in copies if Path(copy.location).resolve() == real]) == 1:
            kept = Path(named[0].location).resolve()
            if any(Path(copy.location).resolve() in kept.parents for copy in copies):
                raise Refused(f"{kept} lies inside another copy, and would be archived with it: move it out first")
            return named[0]
    choices = " or ".join(copy.location for copy in copies)
    raise Refused(f"--adopt-root {os.fspath(root)} does not name one copy of the realm: name {choices}")


def _archive(others: list[Deployment], adopted: Deployment, report: SplitBrainReport) -> None:
    archived: list[str] = []
    try:
        for other in others:
            path, warnings = archive(Path(other.location), "split-brain")
            archived.append(str(path))
            report.warnings += warnings
    except OSError as error:
        report.resolution = Resolution(Outcome.ARCHIVE_FAILED, adopted.location, archived, describe(error))
    else:
        report.resolution = Resolution(Outcome.ARCHIVED, adopted.location, archived)
