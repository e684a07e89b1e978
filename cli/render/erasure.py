"""Printing where an image is, and what `erase` did."""

from collections import defaultdict

from blobkit.cli.render.migrate import say_blocked
from blobkit.cli.render.output import capped, say, sized
from blobkit.operations.erasure.erase import EraseReport
from blobkit.operations.erasure.where import WhereReport
from blobkit.reports import Mode
from blobkit.sessions.source import Reference

_SHOWN = 20


def render_where(report: WhereReport) -> None:
    say(f"{report.media_type}, {sized(report.size)}" if report.size else "No copy of its bytes was found")
    _say_list("Ids", report.ids)
    _say_list("Files", report.files)
    _say_list("Held by", list(map(_holder, report.references)))
    _say_list("Inline copies", [each.location for each in report.inline_copies])
    _say_list("Not searched", report.unread, "yellow")
    if report.erased:
        say("  It has been erased here")
    elif not report.is_found:
        say(f"  No trace of it was found in {report.target}", "yellow")


def _holder(reference: Reference) -> str:
    member = f" ({reference.member})" if reference.member else ""
    owner = f"session {reference.session_id}{member}" if reference.session_id else reference.path
    return f"{reference.kind}: {owner}, {reference.location}"


def render_erase(report: EraseReport) -> None:
    applied = report.mode is Mode.APPLY
    say(report.target + ("" if applied else "  (dry run)"))
    _say_list("Ids", report.ids)
    _say_list(f"Sessions in which it {'became' if applied else 'becomes'} text", report.sessions_cured)
    _say_list(f"Inline copies {'removed' if applied else 'to remove'}", report.scrubbed)
    _say_list(f"Files {'deleted' if applied else 'to delete'}", report.deleted)
    say_blocked(report.sessions_blocked)
    by_reason = defaultdict(list)
    for each in report.remaining:
        by_reason[each.reason].append(each.location)
    for reason, locations in by_reason.items():
        _say_list(f"Remaining, as {reason}", locations, "red")
    if report.stopped:
        say(f"  Stopped: {report.stopped}", "red")
    elif report.sessions_blocked:
        say("  The image stays, as its loss would break those sessions", "red")
    elif not applied:
        say("  No backup of the bytes is kept, so this cannot be undone", "yellow")
    elif not report.remaining:
        say("  A second search of every file and table here found no copy", "green")
    if not (report.stopped or report.sessions_blocked):
        say("  Backups and copies in other places may still have it: --backup REPO looks in one")


def _say_list(title: str, lines: list[str], colour: str | None = None) -> None:
    if lines:
        say(f"  {title}: {len(lines):,}", colour)
        for line in capped(lines, _SHOWN, "    "):
            say(f"    {line}")
