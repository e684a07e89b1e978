"""Realms that exist in several folders: from `--adopt-root` to the copy that it names."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from blobkit.adapters.home.artifacts import leading_into, links_below
from blobkit.adapters.home.layout import PROJECT_REALMS
from blobkit.deployment import Deployment
from blobkit.duplicates import duplicate_realms
from blobkit.errors import Refused
from blobkit.hashing.files import StrPath
from blobkit.operations.split_brain import SplitBrainReport, resolve


def resolve_split_brain(
    deployments: Iterable[Deployment],
    *,
    apply: bool = False,
    adopt_root: StrPath | None = None,
    fence_wait_secs: float = 10,
) -> list[SplitBrainReport]:
    """One report for each realm that has several copies, and so none where all is well.

    With `apply` and `adopt_root`, the copy under that root gets the others' good blobs, and they are archived.
    Otherwise nothing changes. Tenants that only share a realm id are no copies, and are never archived.
    """
    adopt = None if adopt_root is None else partial(_adopted, adopt_root)
    splits = [each for each in duplicate_realms(deployments) if not each.are_tenants]
    return [resolve(each, adopt, apply=apply, wait_seconds=fence_wait_secs) for each in splits]


def _adopted(root: StrPath, copies: list[Deployment]) -> Deployment:
    """The copy in that root. The realm's own folder, or its project, names it too."""
    real = Path(root).resolve()
    for place in (Path(), PROJECT_REALMS, Path(PROJECT_REALMS.name)):
        named = [copy for copy in copies if Path(copy.location).parent.resolve() == (real / place).resolve()]
        if len(named := named or [copy for copy in copies if Path(copy.location).resolve() == real]) == 1:
            _require_independent(named[0], [copy for copy in copies if copy is not named[0]])
            return named[0]
    choices = " or ".join(copy.location for copy in copies)
    raise Refused(f"--adopt-root {os.fspath(root)} does not name one copy of the realm: name {choices}")


def _require_independent(kept: Deployment, others: list[Deployment]) -> None:
    for other in (Path(other.location) for other in others):
        if other.resolve() in Path(kept.location).resolve().parents:
            raise Refused(f"{kept.location} lies inside another copy, and would be archived with it: move it out first")
        if link := leading_into(other, links_below(kept.location)):
            raise Refused(f"{link} leads into {other}, which would be archived: replace it by a copy first")
