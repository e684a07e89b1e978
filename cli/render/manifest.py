from collections.abc import Sequence

from blobkit.cli.render.output import counted, say, sized
from blobkit.operations.manifest import CheckReport, DiffReport, InventoryReport
from blobkit.scan.problems import Problem


def render_inventory(report: InventoryReport) -> None:
    say(report.store)
    _say_findings(report.problems, report.truncated)
    for error in report.errors:
        say(f"  not read   {error}", "yellow")
    counts = _counts(report, "ok", "corrupt", "missing", "unreadable")
    say(f"  {counted(report.blobs, 'blob')} ({sized(report.bytes)}): {counts}")
    say(f"  Wrote {report.manifest}" + (f" and {report.signature}" if report.signature else ", unsigned"))


def render_check(report: CheckReport) -> None:
    say(f"{report.store} against {report.manifest} of {report.created_at}")
    _say_signature(report.signature_verified)
    _say_findings(report.problems, report.truncated)
    for error in report.errors:
        say(f"  not read   {error}", "yellow")
    counts = _counts(report, "ok", "added", "changed", "corrupt", "missing", "unreadable")
    say(f"  {counted(report.checked, 'blob')} checked: {counts}")
    if not report.complete:
        say("  Incomplete run: what could not be read may be damaged", "yellow")


def render_diff(report: DiffReport) -> None:
    say(f"{report.old} of {report.old_created_at} -> {report.new} of {report.new_created_at}")
    _say_signature(report.signatures_verified)
    _say_findings(report.differences, report.truncated)
    say("  " + _counts(report, "same", "added", "removed", "changed"))


def _counts(report: object, *names: str) -> str:
    return ", ".join(f"{getattr(report, name):,} {name}" for name in names)


def _say_signature(verified: bool) -> None:
    say(*(("  The signature is good", "green") if verified else ("  No signature was checked", "yellow")))


def _say_findings(findings: Sequence[Problem], truncated: bool) -> None:
    for finding in sorted(findings, key=lambda finding: finding.status):
        say(f"  {finding.status:<10} {finding.blob_id}", None if finding.status == "added" else "red")
        say(f"             {finding.detail}")
    if truncated:
        say("  and more, which a higher --limit lists")
