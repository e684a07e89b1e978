import sys

import click

from blobkit.adapters.blobs import get_blob
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.output import Exit, note, say_json, sized
from blobkit.errors import BadInput


@click.command("get")
@click.argument("blob_id", metavar="ID")
@click.option("-o", "--output", type=options.Location(), metavar="FILE", help="Write the bytes to this file.")
@options.store
@options.where
@options.as_json
def command(blob_id: str, output: str | None, store: str | None, where: Where, as_json: bool) -> Exit:
    """Give a blob's bytes, once its id is proven. Nothing is written for a damaged blob.

    \b
    Example:
      blobkit get sha256:37ecc430 --store /var/lib/meta -o photo.png
    """
    if output not in (None, "-"):
        report = get_blob(store, blob_id, output, with_data=as_json, **where)
        note(f"{output}: {report.media_type}, {sized(report.size)}")
    elif as_json:
        report = get_blob(store, blob_id, **where)
    elif sys.stdout.isatty():
        raise BadInput("a blob's bytes are not written to a terminal: use -o FILE, --json or a pipe")
    else:
        report = get_blob(store, blob_id, sys.stdout.buffer, **where)
    if as_json:
        say_json(report)
    return Exit.OK
