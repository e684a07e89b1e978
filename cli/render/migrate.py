"""Printing what `migrate` did, or would do."""

from collections import defaultdict
from collections.abc import Sequence

from blobkit.cli.render.output import capped, counted, say, say_passed_over, sized
from blobkit.cli.render.split_brain import say_split_brain
from blobkit.operations.migrate.converting import Converted
from blobkit.operations.migrate.report import BlockedSession, CuredSession, MigrateReport, TargetMigration
from blobkit.operations.migrate.rollback import RollbackReport, TargetRollback
from blobkit.reports import Mode
from blobkit.sessions.rewrite.reanchor import Reanchoring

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
        _say_some([f"{_name(each.session_id, each.member)}: {_changes(each)}" for each in report.cured])
    if report.given_up:
        say(f"  {counted(len(report.given_up), 'lost image')} {'given up' if applied else 'to give up'}", "yellow")
        _say_some(report.given_up)
    if report.converted:
        say(f"  {counted(len(report.converted), 'image')} {'converted' if applied else 'to convert'}")
        _say_some([f"{each.old}: {_conversion(each)}" for each in report.converted])
    if report.reanchored and not report.reanchored.refusal:
        _say_reanchoring(report.reanchored, applied)
    if run and report.changes_sessions:
        say(f"  Backups are in {report.target}/blobkit-backups/{run}. To undo: --rollback {run}")
    if report.refused:
        say(f"  {counted(len(report.refused), 'blob')} refused", "red")
        _say_some([f"{each.status} {each.blob_id}: {each.detail}" for each in report.refused])
    say_blocked(report.blocked)
    for error in report.errors:
        say(f"  Not read: {error}", "red")
    for note in report.notes:
        say(f"  Note: {note}", "yellow")
    if report.stopped:
        say(f"  Stopped: {report.stopped}", "red")
    elif not (report.has_changes or report.reanchored or report.failed):
        say("  Nothing to migrate", "green")


def _changes(cure: CuredSession) -> str:
    parts = [counted(len(cure.references), "reference")] if cure.references else []
    if cure.placeholders:
        parts.append(f"{counted(len(cure.placeholders), 'image')} to text")
    if cure.healed:
        parts.append("and its wedge")
    return ", ".join(parts)


def _conversion(image: Converted) -> str:
    if not image.reencoded:
        return f"the same bytes, as {image.media_type} in strict base64"
    losses = " and ".join(image.losses) or "nothing"
    return f"{image.old_media_type} to {image.media_type} ({sized(image.size)}), which loses {losses}"


def _say_reanchoring(report: Reanchoring, applied: bool) -> None:
    if report.divergence is None:
        say(f"  Session {report.session_id} is not wedged", "green")
        return
    say(f"  Session {report.session_id} {'re-anchored' if applied else 'to re-anchor'}", "green")
    dropped = counted(report.graph_edges_dropped, "rewrite")
    say(f"    It keeps its {counted(report.live_row_count, 'live message')}, and loses its history of {dropped}")
    if report.is_shorter:
        say(f"    That history has {report.divergence.endpoint_row_count:,} messages", "yellow")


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
    say_blocked(report.blocked)
    if report.stopped:
        say(f"  Stopped: {report.stopped}", "red")


def say_blocked(blocked: list[BlockedSession]) -> None:
    by_remedy = defaultdict(list)
    for each in blocked:
        by_remedy[each.remedy].append(f"{_name(each.session_id, each.member)}: {each.reason}")
    for remedy, lines in by_remedy.items():
        say(f"  {counted(len(lines), 'session')} left unchanged", "red")
        _say_some(lines)
        say(f"    What to do: {remedy}")


def _say_some(lines: Sequence[str]) -> None:
    for line in capped(lines, _SHOWN, "    "):
        say(f"    {line}")


def _name(session_id: str, member: str | None) -> str:
    return f"{session_id} ({member})" if member else session_id
