import click

from blobkit.adapters.targets import Found
from blobkit.cli import options
from blobkit.cli.output import Exit, complain, note, say, say_json_rows
from blobkit.errors import ReadFailed
from blobkit.operations.listing import list_blobs


@click.command("ls")
@options.deployments
@options.as_json
def command(found: Found, as_json: bool) -> Exit:
    """List each blob's id, size and stored type. Nothing is hashed: `verify` does that.

    \b
    Example:
      blobkit ls /var/lib/meta
    """
    failed = False
    with say_json_rows(as_json) as say_row:
        for deployment in found.deployments:
            note(deployment.location)
            try:
                for entry in list_blobs(deployment.store):
                    failed = failed or entry.detail is not None
                    if as_json:
                        say_row(vars(entry) | {"target": deployment.location})
                    elif entry.detail is None:
                        say(f"{entry.blob_id} {entry.size:>10}  {entry.media_type}")
                    else:
                        say(f"{entry.blob_id} {'?':>10}  ({entry.detail})")
            except ReadFailed as error:
                complain(f"{deployment.location} could not be listed in full: {error.detail}")
                failed = True
    return Exit.of(failed=failed, bad_target=found.errors)
