"""A report's findings, grouped by what to do about them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from blobkit.operations.advice import in_general
from blobkit.operations.doctor.report import DoctorReport, Severity

_NO_FIX = "read the findings, which have no usual fix"


@dataclass
class Task:
    """`severity` is that of its worst finding. `places` counts the findings by deployment, and then by code."""

    action: str
    is_command: bool
    severity: Severity
    places: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))


def tasks(report: DoctorReport) -> list[Task]:
    """Worst first. It leaves out what is known, and the notes that keep nothing from being checked."""
    found: dict[str, Task] = {}
    for finding in report.findings:
        if not finding.known and (finding.severity is not Severity.INFO or finding.unchecked):
            action = in_general(finding.fix or _NO_FIX, DEPLOYMENT=finding.target, SESSION=finding.session_id)
            if action not in found:
                found[action] = Task(action, bool(finding.command), finding.severity)
            found[action].places[finding.target or finding.path or ""][finding.code] += 1
    return list(found.values())
