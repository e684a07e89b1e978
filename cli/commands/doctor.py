from collections import defaultdict
from collections.abc import Iterable

import click
import msgspec

from blobkit.adapters.inspection import inspect_deployment, inspect_roots
from blobkit.adapters.targets import Found
from blobkit.cli import options
from blobkit.cli.output import Exit, counted, progress, say, say_json, say_next
from blobkit.deployment import Deployment
from blobkit.operations import advice
from blobkit.operations.doctor import DoctorReport, Finding, Forkable, SessionVerdict, Severity, doctor
from blobkit.scan.plan import Plan

_SHOWN = 20
_NEXT_SHOWN = 5
_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow"}
_FORKS = {
    Forkable.NO: ("Cannot be forked", "red"),
    Forkable.ATTESTING: ("Can be forked only on an attesting runtime (Meta, or MobKit from 0.8.43)", "yellow"),
    Forkable.UNKNOWN: ("Not known to be forkable", "yellow"),
    Forkable.AS_IS: ("Can be forked as it is", "green"),
}


@click.command("doctor")
@options.deployments
@click.option("--quick", is_flag=True, help="Hash no blob: find missing ones, but not corrupt or legacy ones.")
@click.option(
    "--fail-on", type=click.Choice(["error", "warning"]), default="error", help="What makes the exit status 1."
)
@click.option("--all", "show_all", is_flag=True, help="Print every finding and session, notes included.")
@options.workers
@options.as_json
def command(found: Found, quick: bool, fail_on: str, show_all: bool, workers: int | None, as_json: bool) -> Exit:
    """Check sessions against blobs, and say which sessions can be forked.

    It changes nothing, and is safe beside a running gateway.

    \b
    Example:
      blobkit doctor /var/lib/meta
    """
    with progress("Checking") as show:
        plan = Plan(workers=workers, progress=show)
        report = doctor(found.deployments, inspect_deployment, quick=quick, plan=plan, known=inspect_roots(found.roots))
    if as_json:
        say_json(
            msgspec.structs.asdict(report) | {"errors": found.errors, "complete": report.complete and not found.errors}
        )
    elif report.inventory or report.findings:
        _print(report, found.deployments, None if show_all else _SHOWN)
    failed = report.count(Severity.ERROR) or (fail_on == "warning" and report.count(Severity.WARNING))
    return Exit.of(failed=failed, bad_target=found.errors, incomplete=not report.complete)


def _print(report: DoctorReport, deployments: list[Deployment], limit: int | None) -> None:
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
    commands = list(dict.fromkeys(finding.command for finding in report.findings if finding.command))
    commands += [advice.command("doctor", *deployments)] * report.quick
    say_next(*commands[: limit and _NEXT_SHOWN])


def _print_findings(findings: Iterable[Finding], limit: int | None) -> None:
    """Grouped by cause. Unless all is wanted, notes are only counted."""
    causes: defaultdict[tuple[Severity, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        causes[finding.severity, finding.code].append(finding)
    notes = []
    for (severity, code), group in causes.items():
        if limit and severity is Severity.INFO and not (group[0].unchecked or group[0].fix):
            notes.append(f"{code} {len(group):,}")
            continue
        say(f"  {severity} [{code}] {len(group):,}", _COLOURS.get(severity))
        for finding in group[:limit]:
            say(f"    {finding.message}")
            if place := _place(finding):
                say(f"      at {place}")
        _say_more(len(group), limit)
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
            for session in group[:limit]:
                name = " ".join(filter(None, [session.session_id, session.member]))
                say(f"    {name}: {session.attesting_error}" if session.attesting_error else f"    {name}")
            _say_more(len(group), limit)


def _say_more(count: int, limit: int | None) -> None:
    if limit and count > limit:
        say(f"    and {count - limit:,} more, which --all and --json list")
