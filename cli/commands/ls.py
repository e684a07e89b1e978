import click

from blobkit.adapters.blobs import list_blobs
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.output import (
    Exit,
    complain,
    note,
    say,
    say_json_rows,
    say_passed_over,
)
from blobkit.errors import ReadFailed


@click.command("ls")
@options.targets
@options.as_json
def command(targets: list[str], where: Where, as_json: bool) -> Exit:
    """List each blob's id, size and stored type. Nothing is hashed: `verify` does that.

    \b
    Example:
      blobkit ls /var/lib/meta
    """
    found, failed = options.opened(targets, where), False
    say_passed_over(found.passed_over)
    with say_json_rows(as_json) as say_row:
        for deployment in found.deployments:
            note(deployment.location)
            try:
                for entry in list_blobs(deployment):
                    failed = failed or entry.detail is not None
                    if as_json:
                        say_row(vars(entry))
                    elif entry.detail is None:
                        say(f"{entry.blob_id} {entry.size:>10}  {entry.media_type}")
                    else:
                        say(f"{entry.blob_id} {'?':>10}  ({entry.detail})")
            except ReadFailed as error:
                complain(f"{deployment.location} could not be listed in full: {error.detail}")
                failed = True
    return Exit.of(failed=failed, bad_target=found.errors, incomplete=found.unsearched)
