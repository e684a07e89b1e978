"""Printing what takes the space, and what `gc` did."""

from collections import defaultdict

from blobkit.cli.render.fleet import LISTED_BY, say_task
from blobkit.cli.render.output import capped, counted, say, say_passed_over, say_table, sized
from blobkit.operations.advice import in_general
from blobkit.operations.space.du import DuReport, SessionShare, TargetSpace
from blobkit.operations.space.gc import GcReport, Moved
from blobkit.reports import Mode

_SHOWN = 10


def render_du(report: DuReport, *, show_all: bool) -> None:
    say_passed_over(report.passed_over)
    limit, is_fleet = None if show_all else _SHOWN, len(report.targets) > 1
    if is_fleet:
        _say_fleet(report)
    if show_all or not is_fleet:
        for part in report.targets:
            _say_target(part, [each for each in report.sessions if each.target == part.target], limit)
    for error in capped(report.errors, limit, "  ", LISTED_BY):
        say(f"  not read: {error}", "yellow")


def _say_fleet(report: DuReport) -> None:
    parts = sorted(report.targets, key=lambda part: -part.bytes)
    rows = [[part.target, *map(sized, (part.bytes, *part.sizes.values()))] for part in parts]
    totals = [counted(len(parts), "deployment"), *map(sized, (report.bytes, *report.sizes.values()))]
    say_table(["deployment", "total", *report.classes], [*rows, totals])
    to_free = defaultdict(list)
    for part in parts:
        for name, share in part.classes.items():
            if share.free:
                line = f"{part.target}: {sized(share.bytes)} {name}"
                to_free[in_general(share.free, DEPLOYMENT=part.target)].append(line)
    for action, lines in to_free.items():
        say_task(f"To free space: {action}", lines, None)
    say()


def _say_target(part: TargetSpace, sessions: list[SessionShare], limit: int | None) -> None:
    say(f"{part.target}: {sized(part.bytes)}")
    say_table(
        ["class", "size", "count"], [[name, sized(s.bytes), f"{s.count:,}"] for name, s in part.classes.items()], "  "
    )
    if types := sorted(part.media_types.items(), key=lambda each: -each[1].bytes):
        say()
        say_table(
            ["media type", "size", "blobs"], [[name, sized(s.bytes), f"{s.count:,}"] for name, s in types[:limit]], "  "
        )
    if sessions:
        say()
        rows = [
            [f"{each.session_id} {each.member or ''}", sized(each.bytes), sized(each.shared_bytes), f"{each.blobs:,}"]
            for each in sessions[:limit]
        ]
        say_table(["session", "its own", "shared", "blobs"], rows, "  ")
        if len(sessions) > len(rows):
            say(f"  and {len(sessions) - len(rows):,} smaller ones, which --all and --json list")


def render_gc(report: GcReport) -> None:
    applied = report.mode is Mode.APPLY
    say(report.target + ("" if applied else "  (dry run)"))
    _say_moved(report.put_back, "put back, as something names them now" if applied else "to put back")
    _say_moved(report.deleted, "deleted for good" if applied else "to delete for good")
    _say_moved(report.collected, "set aside" if applied else "to set aside")
    if report.collected:
        say(f"    Their space comes back with a run in {counted(report.delete_after_days, 'day')} or later")
    for line in capped(report.unread, _SHOWN, "  "):
        say(f"  not read: {line}", "yellow")
    if report.stopped:
        say(f"  Stopped: {report.stopped}", "red")
    elif report.unread:
        say("  Nothing is collected or deleted while anything cannot be read", "yellow")
    else:
        young = f", {report.young:,} only for being under {counted(report.older_than_days, 'day')} old"
        say(f"  {counted(report.kept, 'blob')} kept{young if report.young else ''}", "green")
        if report.waiting:
            say(f"  {counted(report.waiting, 'blob')} still aside from earlier runs")


def _say_moved(blobs: list[Moved], what: str) -> None:
    if blobs:
        say(f"  {counted(len(blobs), 'blob')} ({sized(sum(each.size for each in blobs))}) {what}")
        for each in capped(blobs, _SHOWN, "    "):
            say(f"    {each.blob_id}")
