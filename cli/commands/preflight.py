import click

from blobkit.adapters.forks import preflight
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.forks import render_preflight
from blobkit.cli.render.output import Exit, emit


@click.command("preflight")
@options.session
@options.store
@options.where
@click.option("--at", type=click.IntRange(0), metavar="N", help="Keep the first N messages. Default: all.")
@click.option("--strict", is_flag=True, help="Act as a runtime that never asks the store to attest an id.")
@options.apply
@click.option("-o", "--output", type=options.Location(), metavar="CHILD", help="The file that --apply writes.")
@options.as_json
def command(
    session: str,
    store: str | None,
    where: Where,
    at: int | None,
    strict: bool,
    apply: bool,
    output: str | None,
    as_json: bool,
) -> Exit:
    """Say whether a session can be forked, and all that stops it.

    SESSION is a session file, - for standard input, or a session id or member in --store. With --apply, legacy and
    inline images are stored under their content ids, and the child is written. The source never changes.

    \b
    Example:
      blobkit preflight 01a2d7b0-9ea9-7552-8200-9cb3d957d83b --store /var/lib/meta
      blobkit preflight session.json --store /var/lib/meta --at 6 --apply -o child.json
    """
    if output == "-" or (apply and not output):
        raise click.UsageError("--apply needs a file for the child: -o CHILD")
    report = preflight(
        store, options.or_standard_input(session), at=at, strict=strict, apply=apply, output=output, **where
    )
    emit(report, as_json, render_preflight)
    return Exit.of(failed=not report.forkable)
