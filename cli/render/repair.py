from blobkit.cli.render.output import capped, counted, say
from blobkit.operations.repair import RepairReport

_SHOWN = 50


def render(report: RepairReport) -> None:
    verb = "restored" if report.mode == "apply" else "would restore"
    say(report.target)
    for blob in capped(report.restored, _SHOWN, "  "):
        say(f"  {verb} {blob.blob_id} ({blob.media_type})", "green")
        say(f"    {blob.status}: {blob.detail}")
        say(f"    from {blob.source} ({blob.origin})")
    for lost in capped(report.unrecoverable, _SHOWN, "  "):
        say(f"  no copy of {lost.blob_id}", "red")
        say(f"    {lost.status}: {lost.detail}")
        if lost.sessions:
            say(f"    used by {counted(len(lost.sessions), 'session')}: {', '.join(lost.sessions[:3])}")
    for line in capped(report.errors, _SHOWN, "  "):
        say(f"  error: {line}", "red")
    for line in capped(report.searched, _SHOWN, "  "):
        say(f"  searched {line}")
    for line in capped(report.skipped, _SHOWN, "  "):
        say(f"  not searched: {line}", "yellow")
    for folder in capped(report.hidden, _SHOWN, "  "):
        say(f"  not searched: {folder}: it is hidden, so name it with --from")
    found = f"{verb} {len(report.restored):,}, no copy of {len(report.unrecoverable):,}"
    damaged = report.restored or report.unrecoverable or report.errors
    say(f"  {counted(report.checked, 'blob')} checked: {found if damaged else 'nothing to repair'}")
