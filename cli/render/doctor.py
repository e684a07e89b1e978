from collections import defaultdict
from collections.abc import Iterable

from blobkit.cli.render.output import capped, counted, say, say_next
from blobkit.operations.doctor import DoctorReport, Finding, Forkable, SessionVerdict, Severity

_SHOWN = 20
_NEXT_SHOWN = 5
_LISTED_BY = "--all and --json list"
_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow"}
_FORKS = {
    Forkable.NO: ("Cannot be forked", "red"),
    Forkable.ATTESTING: ("Can be forked only on an attesting runtime (Meta, or MobKit from 0.8.43)", "yellow"),
    Forkable.UNKNOWN: ("Not known to be forkable", "yellow"),
    Forkable.AS_IS: ("Can be forked as it is", "green"),
}


def render(report: DoctorReport, *, show_all: bool) -> None:
    limit = None if show_all else _SHOWN
    findings: defaultdict[str | None, list[Finding]] = defaultdict(list)
    sessions: defaultdict[str, list[SessionVerdict]] = defaultdict(list)
    for finding in report.findings:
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
    errors, warnings = report.count(Severity.ERROR), report.count(Severity.WARNING)
    scope = f"{counted(len(report.sessions), 'session')}, {counted(report.blobs, 'blob')}"
    colour = "red" if errors else "yellow" if warnings or not report.complete else "green"
    say(f"{scope}: {counted(errors, 'error')}, {counted(warnings, 'warning')}", colour)
    if report.quick:
        say("Quick run: no blob was hashed, so corrupt blobs and legacy ids went unseen", "yellow")
    if not report.complete:
        say("Incomplete run: what could not be checked may be damaged", "yellow")
    say_next(*report.next_steps[: None if show_all else _NEXT_SHOWN])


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
        for finding in capped(group, limit, "    ", _LISTED_BY):
            say(f"    {finding.message}")
            if place := _place(finding):
                say(f"      at {place}")
        for fix in dict.fromkeys(finding.fix for finding in group[:limit] if finding.fix):
            say(f"    Fix: {fix}")
    if notes:
        say(f"  Notes (--all prints them): {', '.join(notes)}")


def _place(finding: Finding) -> str | None:
    if finding.location:
        others = len(finding.references) - 1
        return finding.location + (f", and in {counted(others, 'other place')}" if others > 0 else "")
    return finding.path if finding.path and finding.path not in finding.message else None


def _print_forks(sessions: list[SessionVerdict], limit: int | None) -> None:
    for fork, (heading, colour) in _FORKS.items():
        if group := [session for session in sessions if session.fork is fork]:
            say(f"  {heading}: {counted(len(group), 'session')}", colour)
            for session in capped(group, limit, "    ", _LISTED_BY):
                name = " ".join(filter(None, [session.session_id, session.member]))
                say(f"    {name}: {session.attesting_error}" if session.attesting_error else f"    {name}")
