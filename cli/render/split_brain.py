"""Printing how the copies of a realm differ, and what became of them."""

from collections import Counter
from collections.abc import Sequence

from blobkit.cli.render.output import capped, counted, say
from blobkit.operations.split_brain import Divergence, SplitBrainReport, Standing

_SESSIONS_SHOWN = 20


def say_split_brain(reports: Sequence[SplitBrainReport]) -> None:
    """Each report. An unresolved one ends with the command for each copy that could be kept."""
    for report in reports:
        say(f"Realm {report.realm} has {len(report.locations)} copies", None if report.resolved else "red")
        for location in report.locations:
            say(f"  {location}")
        _say_differences(report)
        for line in report.errors:
            say(f"  not read: {line}", "red")
        for line in report.warnings:
            say(f"  warning: {line}", "yellow")
        _say_resolution(report)


def _say_differences(report: SplitBrainReport) -> None:
    say(f"  Sessions: {_summary([entry.status for entry in report.sessions], report.sessions_equal)}")
    for entry in capped(report.sessions, _SESSIONS_SHOWN, "    "):
        say(f"    {entry.session_id}  {_words(entry.status)}")
    for label, wanted in (("Blobs", True), ("Other files", False)):
        say(f"  {label}: {_summary([e.status for e in report.files if e.file.startswith('blobs/') is wanted])}")


def _summary(standings: list[Standing], equal: int = 0) -> str:
    counts = Counter({Standing(Divergence.EQUAL): equal}) + Counter(standings)
    return ", ".join(f"{count:,} {_words(standing)}" for standing, count in counts.items()) or "none"


def _words(standing: Standing) -> str:
    return f"only in {standing.location}" if standing.location else standing.kind


def _say_resolution(report: SplitBrainReport) -> None:
    resolution = report.resolution
    if resolution.adopted:
        say(f"  Kept {resolution.adopted}, and copied {counted(report.blobs_copied, 'blob')} into it", "green")
    for path in resolution.archived or ():
        say(f"  Archived {path}")
    if resolution.reason:
        say(f"  {'Archiving stopped' if resolution.adopted else 'Refused'}: {resolution.reason}", "red")
    if not resolution.adopted:
        say("  Sessions are never merged: those of the other copies stay in their archives. Run one of:")
        for choice in report.choices:
            say(f"    {choice}", "cyan")
