"""Printing what `migrate` did, or would do."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from blobkit.cli.render.fleet import say_fleet, say_task
from blobkit.cli.render.output import capped, counted, say, say_passed_over, sized
from blobkit.cli.render.split_brain import say_split_brain
from blobkit.operations.advice import in_general
from blobkit.operations.migrate.converting import Converted
from blobkit.operations.migrate.report import BlockedSession, CuredSession, MigrateReport, TargetMigration
from blobkit.operations.migrate.rollback import RollbackReport, TargetRollback
from blobkit.reports import Mode
from blobkit.sessions.rewrite.reanchor import Reanchoring

_SHOWN = 20
_STATES = {"stopped": "red", "in part": "red", "to migrate": "yellow", "migrated": "green", "nothing to do": "green"}


def render(report: MigrateReport | RollbackReport, *, show_all: bool) -> None:
    applied, limit = report.mode is Mode.APPLY, None if show_all else _SHOWN
    if isinstance(report, RollbackReport):
        for undone in report.targets:
            _say_rollback(undone, applied, limit)
        return
    say_passed_over(report.passed_over)
    if is_fleet := len(report.targets) > 1:
        _say_fleet(report, applied)
    for line in capped(report.tenants, limit, ""):
        say(line, "yellow")
    say_split_brain(report.split_brain)
    if show_all or not is_fleet:
        for part in report.targets:
            _say_migration(part, applied, report.run, limit)


def _state(part: TargetMigration, applied: bool) -> str:
    if part.failed:
        return "stopped" if part.stopped else "in part"
    if part.has_changes:
        return "migrated" if applied else "to migrate"
    return "nothing to do"


def _say_fleet(report: MigrateReport, applied: bool) -> None:
    parts, rows = report.targets, []
    for part in parts:
        changed = [len(part.cured), part.new_twins, len(part.converted), len(part.given_up)]
        rows.append((part.target, _state(part, applied), [*changed, len(part.blocked), len(part.refused)]))
    say_fleet(["sessions", "twins", "converted", "given up", "sessions left", "blobs refused"], rows, _STATES)
    stopped = [f"{part.target}: {part.stopped}" for part in parts if part.stopped]
    say_task("Stopped: remove the cause, and run this again", stopped, "red")
    unread = [f"{part.target}: {error}" for part in parts for error in part.errors]
    say_task("Not read: blobkit doctor DEPLOYMENT says why", unread, "red")
    refused = [f"{part.target}: {counted(len(part.refused), 'blob')}" for part in parts if part.refused]
    say_task("Restore the refused blobs: blobkit repair DEPLOYMENT", refused, "red")
    by_remedy = defaultdict(list)
    for each in report.sessions_blocked:
        remedy = in_general(each.remedy, DEPLOYMENT=each.target, SESSION=each.session_id)
        by_remedy[remedy].append(f"{each.target}: {_name(each.session_id, each.member)}: {each.reason}")
    for remedy, lines in by_remedy.items():
        say_task(f"Left unchanged: {remedy}", lines, "red")
    losses = Counter(loss for image in report.converted for loss in image.losses)
    say_task("What converted images lose", [f"{loss}: {count:,}" for loss, count in losses.most_common()], "yellow")
    say()
    for note in dict.fromkeys(note for part in parts for note in part.notes):
        say(f"Note: {note}", "yellow")
    if report.run:
        say(f"Backups are in each deployment's blobkit-backups/{report.run}. To undo: --rollback {report.run}")
    if not applied:
        say(f"Dry run. Space needed: {sized(report.space_needed)}")


def _say_migration(report: TargetMigration, applied: bool, run: str | None, limit: int | None) -> None:
    say(report.target + ("" if applied else "  (dry run)"))
    new = report.new_twins
    if report.twins:
        blobs = f"{counted(report.checked, 'blob')} checked, {len(report.twins):,} under a legacy id"
        say(f"  {blobs}: {counted(new, 'twin')} {'written' if applied else 'to write'}")
    if report.space_needed and not applied:
        say(f"  Space needed: {sized(report.space_needed)}")
    if report.cured:
        say(f"  {counted(len(report.cured), 'session')} {'cured' if applied else 'to cure'}", "green")
        _say_some([f"{_name(each.session_id, each.member)}: {_changes(each)}" for each in report.cured], limit)
    if report.given_up:
        say(f"  {counted(len(report.given_up), 'lost image')} {'given up' if applied else 'to give up'}", "yellow")
        _say_some(report.given_up, limit)
    if report.converted:
        say(f"  {counted(len(report.converted), 'image')} {'converted' if applied else 'to convert'}")
        _say_some([f"{each.old}: {_conversion(each)}" for each in report.converted], limit)
    if report.reanchored and not report.reanchored.refusal:
        _say_reanchoring(report.reanchored, applied)
    if run and report.changes_sessions:
        say(f"  Backups are in {report.target}/blobkit-backups/{run}. To undo: --rollback {run}")
    if report.refused:
        say(f"  {counted(len(report.refused), 'blob')} refused", "red")
        _say_some([f"{each.status} {each.blob_id}: {each.detail}" for each in report.refused], limit)
    say_blocked(report.blocked, limit)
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


def _say_rollback(report: TargetRollback, apply: bool, limit: int | None) -> None:
    say(report.target + ("" if apply else "  (dry run)"))
    say(f"  {counted(len(report.restored), 'session')} {'restored' if apply else 'to restore'}")
    _say_some(report.restored, limit)
    if report.unchanged:
        say(f"  {counted(len(report.unchanged), 'session')} already as before that run")
    if interrupted := report.runs[1:]:
        say(f"  That includes what the interrupted {', '.join(interrupted)} had done")
    if report.other_runs:
        say(f"  Other runs, which this does not undo: {', '.join(report.other_runs)}", "yellow")
    say_blocked(report.blocked, limit)
    if report.stopped:
        say(f"  Stopped: {report.stopped}", "red")


def say_blocked(blocked: list[BlockedSession], limit: int | None = _SHOWN) -> None:
    by_remedy = defaultdict(list)
    for each in blocked:
        by_remedy[each.remedy].append(f"{_name(each.session_id, each.member)}: {each.reason}")
    for remedy, lines in by_remedy.items():
        say(f"  {counted(len(lines), 'session')} left unchanged", "red")
        _say_some(lines, limit)
        say(f"    What to do: {remedy}")


def _say_some(lines: Sequence[str], limit: int | None) -> None:
    for line in capped(lines, limit, "    "):
        say(f"    {line}")


def _name(session_id: str, member: str | None) -> str:
    return f"{session_id} ({member})" if member else session_id
