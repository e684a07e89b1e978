import os
import shutil
import sys

import click

from blobkit.adapters.disk import replacing
from blobkit.cli import options
from blobkit.cli.output import note, say_json, sized
from blobkit.errors import BadInput
from blobkit.ids import pasted_digest


@click.command("get")
@click.argument("blob_id", metavar="ID")
@click.option("-o", "--output", type=options.Location(), metavar="FILE", help="Write the bytes to this file.")
@options.store
@options.as_json
def command(blob_id: str, output: str | None, store: options.StoreChoice, as_json: bool) -> None:
    """Give a blob's bytes, once its id is proven. Nothing is written for a damaged blob.

    \b
    Example:
      blobkit get sha256:37ecc430 --store /var/lib/meta -o photo.png
    """
    digest = pasted_digest(blob_id)
    blobs = store.open().store
    found = blobs.resolve(digest)
    if output not in (None, "-"):
        if os.path.exists(output) and not os.path.isfile(output):  # Such as /dev/null, which must not be replaced.
            with blobs.open(found) as proven, open(output, "wb") as device:
                shutil.copyfileobj(proven, device)
        else:
            with replacing(output) as file:
                info = blobs.get_into(found, file)
            note(f"{output}: {info.media_type}, {sized(info.size)}")
    elif not as_json:
        if sys.stdout.isatty():
            raise BadInput("a blob's bytes are not written to a terminal: use -o FILE, --json or a pipe")
        with blobs.open(found) as proven:
            shutil.copyfileobj(proven, sys.stdout.buffer)
    if as_json:
        say_json(blobs.get(found))
