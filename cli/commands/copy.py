from typing import Any

import click

from blobkit.adapters.copy import copy_store
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.copy import render
from blobkit.cli.render.output import Exit, complain, emit


@click.command("copy")
@click.argument("source", type=options.Location())
@click.argument("destination", type=options.Location(), metavar="DEST")
@click.option("--session", "sessions", multiple=True, metavar="SESSION", help="Only this session's blobs. Repeatable.")
@click.option("--id", "ids", multiple=True, metavar="ID", help="Only this blob. Repeatable.")
@options.layout
@options.where
@click.option("--workers", type=click.IntRange(1, 1024), help="How many blobs to copy at once. Default: 16 on a disk.")
@options.as_json
def command(source: str, destination: str, where: Where, workers: int | None, as_json: bool, **settings: Any) -> Exit:
    """Copy every good blob to another store, keeping its id.

    Each blob is proven as it is read. One that DEST already has counts only if it is proven there, so running the
    command again finishes an interrupted copy and heals a damaged one. Sessions are not copied.

    \b
    Example:
      blobkit copy /var/lib/meta s3://backups/meta-blobs
    """
    with options.plan("Copying", workers) as plan:
        report = copy_store(source, destination, plan, **settings, **where)
    if report.stopped:
        complain(f"{report.stopped}. What was copied stays; run the command again for the rest")
    emit(report, as_json, render)
    return Exit.of(failed=report.problems or report.stopped)
