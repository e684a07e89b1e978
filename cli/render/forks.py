from blobkit.cli.render.output import counted, note, say
from blobkit.operations.hydrate import HydrationReport
from blobkit.operations.preflight import PreflightReport


def render_preflight(report: PreflightReport) -> None:
    part = counted(report.messages, "message")
    part = part if report.at == report.messages else f"the first {report.at:,} of {part}"
    say(f"Session {report.session_id or 'without an id'}: {part}, {counted(report.images, 'image')}")
    for rehome in report.rehomed:
        say(f"  {'re-homed' if report.child else 'to re-home'}  {rehome.location}")
        say(f"    {rehome.old} -> {rehome.new}")
    for blocker in report.blockers:
        unnamed = f"  {blocker.blob_id}" if blocker.blob_id and blocker.blob_id not in blocker.detail else ""
        say(f"  blocker  {blocker.location}{unnamed}", "red")
        say(f"    {blocker.detail}")
    if report.inline_images:
        say(f"  {counted(report.inline_images, 'inline image')} {'stored' if report.child else 'to store'}")
    for line in report.notes:
        say(f"  note: {line}", "yellow")
    if report.blockers:
        last = report.last_forkable_at
        longest = "meerkat cannot load the session at all." if last is None else f"The last forkable --at is {last}."
        say(f"Not forkable: {counted(len(report.blockers), 'blocker')}. {longest}", "red")
    elif report.rehomed:
        legacy = counted(len(report.rehomed), "legacy reference")
        say(f"Forkable, but only on a runtime that asks the store to attest: {legacy}.", "yellow")
    else:
        say("Forkable.", "green")
    if report.child:
        say(f"Wrote the child {report.child['id']} to {report.child_path}", "green")
    elif report.mode == "apply":
        say("No child was written.")
    elif report.child_path:
        say("This was a dry run: no child was written.")


def render_hydration(report: HydrationReport) -> None:
    left = f", and {counted(report.references_left, 'reference')} left" if report.references_left else ""
    say(f"Wrote {report.path}, with {counted(report.inlined, 'image')} inlined{left}")


def note_changes(report: HydrationReport) -> None:
    for blob_id in dict.fromkeys(report.placeholders):
        note(f"{blob_id} is missing, and a placeholder stands for it", "yellow")
    if report.dropped_metadata:
        note("The copy has no audit history: its transcript's digest changed, so meerkat would refuse that history")
