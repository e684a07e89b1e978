"""A report's findings, grouped by what to do about them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from blobkit.operations.advice import in_general
from blobkit.operations.doctor.codes import Code
from blobkit.operations.doctor.report import DoctorReport, Severity

_NO_FIX = "read the findings, which have no usual fix"
_AS_EXPECTED = "nothing to do, if you expect these"


@dataclass
class Task:
    """`severity` is that of its worst finding. `places` counts the findings by deployment, and then by code."""

    action: str
    is_command: bool
    severity: Severity
    places: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))


def tasks(report: DoctorReport) -> list[Task]:
    """Worst first. It leaves out what is known, and the notes on what is inside a deployment."""
    found: dict[str, Task] = {}
    for finding in report.findings:
        is_note = finding.severity is Severity.INFO and not finding.unchecked
        is_of_scope = finding.target is None or finding.code == Code.BLOBS_ALONE.value.code
        if not finding.known and (is_of_scope or not is_note):
            advice = finding.fix or (_AS_EXPECTED if is_note else _NO_FIX)
            action = in_general(advice, DEPLOYMENT=finding.target, SESSION=finding.session_id)
            if action not in found:
                found[action] = Task(action, bool(finding.command), finding.severity)
            found[action].places[finding.target or finding.path or ""][finding.code] += 1
    return list(found.values())
