import sys

import click

from blobkit.adapters.forks import hydrate
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.forks import note_changes, render_hydration
from blobkit.cli.render.output import Exit, complain, emit, note
from blobkit.errors import BlobStoreError, ImageBlobIntegrityError
from blobkit.operations import advice
from blobkit.transcript.document import write_document


@click.command("hydrate")
@options.session
@options.store
@options.where
@click.option("--realtime", is_flag=True, help="As for a realtime connection: users' images only, within 40 MiB.")
@click.option("--placeholders", is_flag=True, help="Put text in the place of a missing image, instead of failing.")
@click.option("-o", "--output", type=options.Location(), default="-", metavar="FILE", help="Default: standard output.")
@options.as_json
def command(
    session: str, store: str | None, where: Where, realtime: bool, placeholders: bool, output: str, as_json: bool
) -> Exit:
    """Write a copy of a session with its images inline, each verified.

    SESSION is a session file, - for standard input, or a session id or member in --store. The source never changes.

    \b
    Example:
      blobkit hydrate 01a2d7b0-9ea9-7552-8200-9cb3d957d83b --store /var/lib/meta -o session.json
    """
    if output == "-" and sys.stdout.isatty():
        raise click.UsageError("images are not printed to a terminal: give -o FILE, or use a pipe")
    source, file = options.or_standard_input(session), None if output == "-" else output
    try:
        report = hydrate(store, source, realtime=realtime, placeholders=placeholders, output=file, **where)
    except (BlobStoreError, ImageBlobIntegrityError) as error:
        complain(str(error))
        note(f"Next: {advice.command('explain', error, *advice.flags(store=store, **where))}", "cyan")
        return Exit.FAILED
    if file is None:
        write_document(report.document, sys.stdout.buffer)
    else:
        emit(report, as_json, render_hydration)
    note_changes(report)
    return Exit.OK
