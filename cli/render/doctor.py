from collections import defaultdict
from collections.abc import Iterable

from blobkit.cli.render.evidence import in_a_message_of
from blobkit.cli.render.fleet import LISTED_BY, say_fleet, say_task
from blobkit.cli.render.output import capped, counted, say, say_next
from blobkit.operations.doctor import DoctorReport, Finding, Forkable, SessionVerdict, Severity
from blobkit.operations.doctor.report import Health
from blobkit.operations.doctor.tasks import tasks

_SHOWN = 20
_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow"}
_HEALTHS: dict[str, str] = {
    Health.ERROR: "red",
    Health.INCOMPLETE: "yellow",
    Health.WARNING: "yellow",
    Health.CLEAN: "green",
}
_FORKS = {Forkable.NO: "red", Forkable.ATTESTING: "yellow", Forkable.UNKNOWN: "yellow", Forkable.AS_IS: "green"}


def render(report: DoctorReport, *, show_all: bool) -> None:
    if is_fleet := len(report.targets) > 1:
        _print_fleet(report)
    if show_all or not is_fleet:
        _print_each(report, None if show_all else _SHOWN)
    errors, warnings = report.count(Severity.ERROR), report.count(Severity.WARNING)
    scope = f"{counted(len(report.sessions), 'session')}, {counted(report.blobs, 'blob')}"
    colour = "red" if errors else "yellow" if warnings or not report.complete else "green"
    say(f"{scope}: {counted(errors, 'error')}, {counted(warnings, 'warning')}", colour)
    if report.baseline:
        known = sum(finding.known for finding in report.findings)
        say(f"{errors + warnings - known:,} new, and {known:,} known from {report.baseline}")
    if report.quick:
        say("Quick run: no blob was hashed, so corrupt blobs and legacy ids went unseen", "yellow")
    if not report.complete:
        say("Incomplete run: what could not be checked may be damaged", "yellow")
    say_next(*report.next_steps, show_all=show_all)


def _print_fleet(report: DoctorReport) -> None:
    rows = [
        (each.target, each.health, [each.errors, each.warnings, each.sessions, each.forks[Forkable.NO], each.blobs])
        for each in report.targets
    ]
    say_fleet(["errors", "warnings", "sessions", "cannot fork", "blobs"], rows, _HEALTHS)
    for task in tasks(report):
        lines = [
            f"{place}: {', '.join(f'{count:,} {code}' for code, count in codes.items())}"
            for place, codes in task.places.items()
        ]
        say_task(f"{task.severity}: {task.action}", lines, _COLOURS.get(task.severity))
    say()


def _print_each(report: DoctorReport, limit: int | None) -> None:
    """Unless all is wanted, it leaves out what is known."""
    findings: defaultdict[str | None, list[Finding]] = defaultdict(list)
    sessions: defaultdict[str, list[SessionVerdict]] = defaultdict(list)
    for finding in report.findings:
        if not (limit and finding.known):
            findings[finding.target].append(finding)
    for session in report.sessions:
        sessions[session.target].append(session)
    for entry in report.inventory:
        kind = f"realm {entry.realm}, {entry.backend}" if entry.backend else entry.generation
        say(f"{entry.root} ({kind})" if kind else entry.root)
        _print_findings(findings[entry.root], limit)
        _print_forks(sessions[entry.root], limit)
        say()
    if findings[None]:
        say("Across realms")
        _print_findings(findings[None], limit)
        say()


def _print_findings(findings: Iterable[Finding], limit: int | None) -> None:
    """Grouped by cause. Unless all is wanted, notes are only counted."""
    causes: defaultdict[tuple[Severity, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        causes[finding.severity, finding.code].append(finding)
    notes = []
    for (severity, code), group in causes.items():
        if limit and severity is Severity.INFO and not (group[0].unchecked or group[0].fix or group[0].target is None):
            notes.append(f"{code} {len(group):,}")
            continue
        say(f"  {severity} [{code}] {len(group):,}", _COLOURS.get(severity))
        for finding in capped(group, limit, "    ", LISTED_BY):
            say(f"    {finding.message}{' (known)' if finding.known else ''}")
            if place := _place(finding):
                say(f"      at {place}")
            if whose := _whose(finding):
                say(f"      {whose}")
            if finding.save and severity is not Severity.INFO:
                say(f"      to see it: {finding.save}")
        for fix in dict.fromkeys(finding.fix for finding in group[:limit] if finding.fix):
            say(f"    Fix: {fix}")
    if notes:
        say(f"  Notes (--all prints them): {', '.join(notes)}")


def _place(finding: Finding) -> str | None:
    if finding.location:
        others = len(finding.references) - 1
        return finding.location + (f", and in {counted(others, 'other place')}" if others > 0 else "")
    return finding.path if finding.path and finding.path not in finding.message else None


def _whose(finding: Finding) -> str:
    member, time = finding.member and f"of {finding.member}", finding.created_at
    return ", ".join(filter(None, [member, time and in_a_message_of(time)]))


def _print_forks(sessions: list[SessionVerdict], limit: int | None) -> None:
    for fork, colour in _FORKS.items():
        if group := [session for session in sessions if session.fork is fork]:
            say(f"  {fork.meaning}: {counted(len(group), 'session')}", colour)
            for session in capped(group, limit, "    ", LISTED_BY):
                name = " ".join(filter(None, [session.session_id, session.member]))
                say(f"    {name}: {session.attesting_error}" if session.attesting_error else f"    {name}")
