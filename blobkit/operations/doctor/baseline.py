"""An earlier report, and which of today's errors and warnings it has too."""

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path

import msgspec

from blobkit.deployment import Targets
from blobkit.operations.doctor.codes import Code, Finder
from blobkit.operations.doctor.report import Finding, Severity

_DRIFTING = (Code.OVERSIZED, Code.STRAND_FOOTPRINT, Code.FROZEN, Code.ORPHANED_LEASE, Code.STALE_LOCK, Code.FIRST_START)
"""Their messages give a size or an age, which changes while the cause stays."""
_DRIFTING_CODES = {each.value.code for each in _DRIFTING}
_NUMBER = re.compile(r"\d[\d,]*")


class Baseline:
    """`roots` are the deployments that the earlier run checked."""

    def __init__(self, name: str, findings: Iterable[Finding], roots: Iterable[str]) -> None:
        self.name, self._roots = name, list(roots)
        self._unmatched = Counter(map(_identity, filter(_may_be_known, findings)))

    def marked(self, finding: Finding) -> Finding:
        """As `known`, if it is. Each earlier finding answers for one."""
        if not (_may_be_known(finding) and self._unmatched[identity := _identity(finding)]):
            return finding
        self._unmatched[identity] -= 1
        return msgspec.structs.replace(finding, known=True)

    def on_gone(self, targets: Targets) -> Iterator[Finding]:
        """The earlier deployments that are below a target, and were not found there. `--realm` looks for only one."""
        present = {each.location for each in targets.deployments}
        searched = set() if "--realm" in targets.options else {Path(os.path.abspath(name)) for name in targets.named}
        for root in self._roots:
            if root not in present and searched.intersection(Path(root).parents):
                yield Finder()(Code.GONE, f"the baseline has a deployment at {root}, and there is none now", root)


def _may_be_known(finding: Finding) -> bool:
    """What keeps something else from being checked is never excused."""
    return finding.severity is not Severity.INFO and not finding.unchecked


def _identity(finding: Finding) -> Hashable:
    """An image's place is no part of it, since compaction moves messages."""
    whose = finding.severity, finding.code, finding.target, finding.session_id
    if finding.blob_id:
        return *whose, finding.blob_id
    message = _NUMBER.sub("", finding.message) if finding.code in _DRIFTING_CODES else finding.message
    return *whose, finding.path, message
