"""Printing what `migrate` did, or would do."""

from collections import defaultdict

from blobkit.cli.render.output import capped, counted, say, say_passed_over, sized
from blobkit.cli.render.split_brain import say_split_brain
from blobkit.operations.migrate.report import BlockedSession, MigrateReport, TargetMigration
from blobkit.operations.migrate.rollback import RollbackReport, TargetRollback
from blobkit.reports import Mode

_SHOWN = 20


def render(report: MigrateReport | RollbackReport) -> None:
    applied = report.mode is Mode.APPLY
    if isinstance(report, RollbackReport):
        for undone in report.targets:
            _say_rollback(undone, applied)
        return
    say_passed_over(report.passed_over)
    for line in report.tenants:
        say(line, "yellow")
    say_split_brain(report.split_brain)
    for part in report.targets:
        _say_migration(part, applied, report.run)


def _say_migration(report: TargetMigration, applied: bool, run: str | None) -> None:
    say(report.target + ("" if applied else "  (dry run)"))
    new = report.new_twins
    if report.twins:
        blobs = f"{counted(report.checked, 'blob')} checked, {len(report.twins):,} under a legacy id"
        say(f"  {blobs}: {counted(new, 'twin')} {'written' if applied else 'to write'}")
    if report.space_needed and not applied:
        say(f"  Space needed: {sized(report.space_needed)}")
    if report.cured:
        say(f"  {counted(len(report.cured), 'session')} {'cured' if applied else 'to cure'}", "green")
        _say_some(
            [
                f"{_name(each.session_id, each.member)}: {counted(len(each.references), 'reference')}"
                + (", and its wedge" if each.healed else "")
                for each in report.cured
            ]
        )
    if run and report.cured:
        say(f"  Backups are in {report.target}/blobkit-backups/{run}. To undo: --rollback {run}")
    if report.refused:
        say(f"  {counted(len(report.refused), 'blob')} refused", "red")
        _say_some([f"{each.status} {each.blob_id}: {each.detail}" for each in report.refused])
    _say_blocked(report.blocked)
    for error in report.errors:
        say(f"  Not read: {error}", "red")
    for note in report.notes:
        say(f"  Note: {note}", "yellow")
    if report.stopped:
        say(f"  Stopped: {report.stopped}", "red")
    elif not (new or report.cured or report.failed):
        say("  Nothing to migrate", "green")


def _say_rollback(report: TargetRollback, apply: bool) -> None:
    say(report.target + ("" if apply else "  (dry run)"))
    say(f"  {counted(len(report.restored), 'session')} {'restored' if apply else 'to restore'}")
    _say_some(report.restored)
    if report.unchanged:
        say(f"  {counted(len(report.unchanged), 'session')} already as before that run")
    if interrupted := report.runs[1:]:
        say(f"  That includes what the interrupted {', '.join(interrupted)} had done")
    if report.other_runs:
        say(f"  Other runs, which this does not undo: {', '.join(report.other_runs)}", "yellow")
    _say_blocked(report.blocked)
    if report.stopped:
        say(f"  Stopped: {report.stopped}", "red")


def _say_blocked(blocked: list[BlockedSession]) -> None:
    by_remedy = defaultdict(list)
    for each in blocked:
        by_remedy[each.remedy].append(f"{_name(each.session_id, each.member)}: {each.reason}")
    for remedy, lines in by_remedy.items():
        say(f"  {counted(len(lines), 'session')} left unchanged", "red")
        _say_some(lines)
        say(f"    What to do: {remedy}")


def _say_some(lines: list[str]) -> None:
    for line in capped(lines, _SHOWN, "    "):
        say(f"    {line}")


def _name(session_id: str, member: str | None) -> str:
    return f"{session_id} ({member})" if member else session_id
