"""Printing what `migrate` did, or would do."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from blobkit.cli.output import counted, say, sized
from blobkit.operations.migrate import BlockedSession, MigrateReport
from blobkit.operations.migrate.rollback import RollbackReport

_SHOWN = 20


def say_migration(report: MigrateReport, run: str | None) -> None:
    """`run` is None for a dry run."""
    say(report.target + ("" if run else "  (dry run)"))
    new = len({twin.new for twin in report.twins if not twin.present})
    if report.twins:
        blobs = f"{counted(report.checked, 'blob')} checked, {len(report.twins):,} under a legacy id"
        say(f"  {blobs}: {counted(new, 'twin')} {'written' if run else 'to write'}")
    if report.space_needed and not run:
        say(f"  Space needed: {sized(report.space_needed)}")
    if report.cured:
        say(f"  {counted(len(report.cured), 'session')} {'cured' if run else 'to cure'}", "green")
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


def say_rollback(report: RollbackReport, apply: bool) -> None:
    say(report.target + ("" if apply else "  (dry run)"))
    say(f"  {counted(len(report.restored), 'session')} {'restored' if apply else 'to restore'}")
    _say_some(report.restored)
    if report.unchanged:
        say(f"  {counted(len(report.unchanged), 'session')} already as before that run")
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
    for line in lines[:_SHOWN]:
        say(f"    {line}")
    if len(lines) > _SHOWN:
        say(f"    and {len(lines) - _SHOWN:,} more, which --json lists")


def _name(session_id: str, member: str | None) -> str:
    return f"{session_id} ({member})" if member else session_id


def as_object(
    reports: list[MigrateReport], run: str | None, split_brain: Sequence[object], errors: list[str]
) -> dict[str, Any]:
    def gathered(name: str) -> list[dict[str, Any]]:
        return [{"target": report.target} | vars(each) for report in reports for each in getattr(report, name)]

    return {
        "mode": "apply" if run else "dry_run",
        "run": run if any(report.cured for report in reports) else None,
        "checked": sum(report.checked for report in reports),
        "space_needed": sum(report.space_needed for report in reports),
        "rehomed": [{"target": r.target, "old": twin.old, "new": twin.new} for r in reports for twin in r.rehomed],
        "sessions_cured": [session.session_id for report in reports for session in report.cured],
        "cures": gathered("cured"),
        "sessions_blocked": gathered("blocked"),
        "refused": gathered("refused"),
        "split_brain": split_brain,
        "notes": list(dict.fromkeys(note for report in reports for note in report.notes)),
        "errors": errors + [f"{r.target}: {error}" for r in reports for error in (*r.errors, r.stopped) if error],
    }


def rollback_as_object(reports: list[RollbackReport], apply: bool, errors: list[str]) -> dict[str, Any]:
    return {
        "mode": "apply" if apply else "dry_run",
        "sessions_restored": [session_id for report in reports for session_id in report.restored],
        "sessions_unchanged": [session_id for report in reports for session_id in report.unchanged],
        "sessions_blocked": [{"target": report.target} | vars(each) for report in reports for each in report.blocked],
        "errors": errors + [f"{report.target}: {report.stopped}" for report in reports if report.stopped],
    }
