from typing import Any

import click

from blobkit.adapters.erasure import erase
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.erasure import render_erase
from blobkit.cli.render.output import Exit, emit


@click.command("erase")
@click.argument("image", type=options.Location(), metavar="ID|FILE")
@click.option("--store", required=True, type=options.Location(), metavar="TARGET", help="The deployment.")
@click.option(
    "--backup", "backups", multiple=True, type=options.Location(), metavar="REPO", help="Say if this backup has it too."
)
@options.where
@options.apply
@options.writers_stopped
@options.fence_wait_secs
@options.as_json
def command(image: str, store: str, where: Where, as_json: bool, **settings: Any) -> Exit:
    """Destroy one image for good, and leave its sessions working.

    It becomes text in each session, and its files and inline copies go. No backup is kept, so it cannot be undone.
    The exit status is 1 if a copy remains out of reach.

    \b
    Example:
      blobkit erase photo.png --store /var/lib/meta --apply
    """
    with options.plan("Searching") as plan:
        report = erase(store, image, plan=plan, **settings, **where)
    emit(report, as_json, render_erase)
    return Exit.of(failed=report.failed)
