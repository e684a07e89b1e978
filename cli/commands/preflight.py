import click

from blobkit.cli import options, session as sessions
from blobkit.cli.output import Exit, counted, say, say_json, say_next
from blobkit.deployment import Deployment
from blobkit.operations import advice
from blobkit.operations.preflight import WEDGED, PreflightReport, preflight


@click.command("preflight")
@sessions.argument
@options.store
@click.option("--at", type=click.IntRange(0), metavar="N", help="Keep the first N messages. Default: all.")
@click.option("--strict", is_flag=True, help="Act as a runtime that never asks the store to attest an id.")
@options.apply
@click.option("-o", "--output", type=options.Location(), metavar="CHILD", help="The file that --apply writes.")
@options.as_json
def command(
    session: str,
    store: options.StoreChoice,
    at: int | None,
    strict: bool,
    apply: bool,
    output: str | None,
    as_json: bool,
) -> Exit:
    """Say whether a session can be forked, and all that stops it.

    SESSION is a session file, - for standard input, or the id of a session in --store. With --apply, legacy and
    inline images are stored under their content ids, and the child is written. The source never changes.

    \b
    Example:
      blobkit preflight 01a2d7b0-9ea9-7552-8200-9cb3d957d83b --store /var/lib/meta
      blobkit preflight session.json --store /var/lib/meta --at 6 --apply -o child.json
    """
    if output == "-" or (apply and not output):
        raise click.UsageError("--apply needs a file for the child: -o CHILD")
    source = sessions.open_session(session, store)
    if output:
        source.check_output(output)
    report = preflight(source.deployment, source.document, at=at, strict=strict, apply=apply)
    written = None
    if report.child and output:
        sessions.save(report.child, output)
        written = {"session_id": report.child["id"], "path": output}
    if as_json:
        say_json(vars(report) | {"child": written})
    else:
        _print(report)
        if written:
            say(f"Wrote the child {written['session_id']} to {output}", "green")
        elif apply or output:
            say("No child was written." if apply else "This was a dry run: no child was written.")
        again = ["preflight", session, "--store", source.deployment, *["--strict"] * strict]
        say_next(*_next(report, source.deployment, again, output))
    return Exit.of(failed=not report.forkable)


def _print(report: PreflightReport) -> None:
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


def _next(report: PreflightReport, deployment: Deployment, again: list[object], output: str | None) -> list[str]:
    steps = []
    if stored := next((blocker for blocker in report.blockers if blocker.blob_id or blocker.kind == WEDGED), None):
        steps.append(advice.command("explain", stored.detail, "--store", deployment))
    if report.blockers:
        return [*steps, advice.command(*again, "--at", report.last_forkable_at)] if report.last_forkable_at else steps
    if report.rehomed and deployment.sessions:
        steps.append(advice.command("migrate", deployment))
    if report.child is None and (output or (report.rehomed and not steps)):
        cut = [] if report.at == report.messages else ["--at", report.at]
        steps.append(advice.command(*again, *cut, "--apply", "-o", output or "child.json"))
    return steps
