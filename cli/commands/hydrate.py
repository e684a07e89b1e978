import sys

import click

from blobkit.cli import options, session as sessions
from blobkit.cli.output import Exit, complain, counted, note, say, say_json
from blobkit.errors import BlobStoreError, ImageBlobIntegrityError
from blobkit.operations import advice
from blobkit.operations.hydrate import hydrate
from blobkit.transcript.document import write_document


@click.command("hydrate")
@sessions.argument
@options.store
@click.option("--realtime", is_flag=True, help="As for a realtime connection: users' images only, within 40 MiB.")
@click.option("--placeholders", is_flag=True, help="Put text in the place of a missing image, instead of failing.")
@click.option("-o", "--output", type=options.Location(), default="-", metavar="FILE", help="Default: standard output.")
@options.as_json
def command(
    session: str, store: options.StoreChoice, realtime: bool, placeholders: bool, output: str, as_json: bool
) -> Exit:
    """Write a copy of a session with its images inline, each verified.

    SESSION is a session file, - for standard input, or the id of a session in --store. The source never changes.

    \b
    Example:
      blobkit hydrate 01a2d7b0-9ea9-7552-8200-9cb3d957d83b --store /var/lib/meta -o session.json
    """
    if output == "-" and sys.stdout.isatty():
        raise click.UsageError("images are not printed to a terminal: give -o FILE, or use a pipe")
    source = sessions.open_session(session, store)
    if output != "-":
        source.check_output(output)
    try:
        report = hydrate(source.deployment, source.document, realtime=realtime, placeholders=placeholders)
    except (BlobStoreError, ImageBlobIntegrityError) as error:
        complain(str(error))
        note(f"Next: {advice.command('explain', error, '--store', source.deployment)}", "cyan")
        return Exit.FAILED
    if output == "-":
        write_document(report.document, sys.stdout.buffer)
    else:
        sessions.save(report.document, output)
        if as_json:
            say_json({"path": output} | {key: value for key, value in vars(report).items() if key != "document"})
        else:
            left = f", and {counted(report.references_left, 'reference')} left" if report.references_left else ""
            say(f"Wrote {output}, with {counted(report.inlined, 'image')} inlined{left}")
    for blob_id in dict.fromkeys(report.placeholders):
        note(f"{blob_id} is missing, and a placeholder stands for it", "yellow")
    if report.dropped_metadata:
        note("The copy has no audit history: its transcript's digest changed, so meerkat would refuse that history")
    return Exit.OK
