from collections import Counter

from blobkit.cli.render.fleet import LISTED_BY, say_fleet, say_task
from blobkit.cli.render.output import capped, counted, say, say_passed_over, sized
from blobkit.operations.verify import RepositoryVerification, Verification, VerifyReport

_SHOWN = 50
_COLUMNS = ["checked", "corrupt", "missing", "unreadable", "legacy"]
_STATES = {"damaged": "red", "incomplete": "yellow", "ok": "green"}


def render(report: VerifyReport, *, show_all: bool) -> None:
    say_passed_over(report.passed_over)
    if is_fleet := len(report.targets) > 1:
        _say_fleet(report)
    if show_all or not is_fleet:
        for part in report.targets:
            _say_target(part, None if show_all else _SHOWN)


def _state(report: Verification) -> str:
    return "damaged" if report.damaged else "ok" if report.complete else "incomplete"


def _say_fleet(report: VerifyReport) -> None:
    parts = report.targets
    rows = [(part.target, _state(part), [getattr(part, name) for name in _COLUMNS]) for part in parts]
    say_fleet(_COLUMNS, rows, _STATES)
    damaged = [f"{part.target}: {_faults(part)}" for part in parts if part.damaged]
    say_task("Restore from a copy: blobkit repair DEPLOYMENT", damaged, "red")
    unread = [f"{part.target}: {counted(part.unreadable, 'blob')}" for part in parts if part.unreadable]
    unread += (error for part in parts for error in part.errors)
    say_task("Not read, so it may be damaged: blobkit doctor DEPLOYMENT says why", unread, "yellow")
    legacy = [f"{part.target}: {counted(part.legacy, 'intact image')}" for part in parts if part.legacy]
    say_task("See whether a live message has a legacy id: blobkit doctor DEPLOYMENT", legacy, None)
    say()
    if report.partial:
        say("Partial run: it says nothing of the other blobs", "yellow")


def _faults(report: Verification) -> str:
    counts = Counter(problem.status for problem in report.problems)
    return ", ".join(f"{count:,} {status}" for status, count in counts.items())


def _say_target(report: Verification, limit: int | None) -> None:
    say(report.target)
    for problem in capped(report.problems, limit, "  ", LISTED_BY):
        say(f"  {problem.status:<10} {problem.blob_id or ''}", "red")
        say(f"             {problem.detail}")
    for error in report.errors:
        say(f"  not read   {error}", "yellow")
    counts = ", ".join(f"{getattr(report, name):,} {name}" for name in ("ok", "corrupt", "missing", "unreadable"))
    say(f"  {counted(report.checked, 'blob')} checked ({sized(report.bytes)}): {counts}", _STATES[_state(report)])
    if report.ok:
        say("  Proven by: " + ", ".join(f"{recipe} {count:,}" for recipe, count in report.recipes.items() if count))
    if isinstance(report, RepositoryVerification):
        _say_snapshots(report, limit)
    elif report.legacy:
        say(f"  {counted(report.legacy, 'intact image')} under a legacy id, harmless unless a live message has one")
    if report.foreign_files or report.leftover_files:
        say(f"  Not blobs, and left alone: {report.foreign_files:,} foreign, {report.leftover_files:,} leftover")
    if report.resumed_from:
        say(f"  Resumed from a run that began at {report.resumed_from:%Y-%m-%d %H:%M:%S} UTC")
    if report.partial:
        say("  Partial run: it says nothing of the other blobs", "yellow")
    if not report.complete:
        say("  Incomplete run: what could not be read may be damaged", "yellow")


def _say_snapshots(report: RepositoryVerification, limit: int | None) -> None:
    faulty = [each for each in report.snapshots if each.status != "ok"]
    whole = len(report.snapshots) - len(faulty)
    say(f"  {counted(len(report.snapshots), 'snapshot')} checked: {whole:,} whole", "red" if faulty else "green")
    for each in capped(faulty, limit, "    ", LISTED_BY):
        say(f"    {each.status:<10} {each.snapshot}", "red")
    if unsound := sum(each.state not in (None, "sound") for each in report.snapshots):
        say(f"  {unsound:,} of them had a source that was damaged or incomplete: see `restore --list`", "yellow")
