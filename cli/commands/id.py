import sys
from contextlib import nullcontext

import click

from blobkit.cli import files, options
from blobkit.cli.output import Exit, complain, say, say_json
from blobkit.errors import BadInput, InvalidBase64, describe
from blobkit.hashing.digests import digest
from blobkit.hashing.files import open_file, stream_payload
from blobkit.hashing.recipes import Recipe


@click.command("id")
@click.argument("paths", nargs=-1, required=True, type=options.Location(), metavar="FILE...")
@files.media_type
@files.base64
@options.as_json
def command(paths: tuple[str, ...], media_type: str | None, base64: bool, as_json: bool) -> Exit:
    """Print both ids of each file. `-` is standard input.

    meerkat's content id hashes the base64 text, and Meta's raw-bytes id hashes the bytes.

    \b
    Example:
      blobkit id photo.png
    """
    rows = []
    for path in paths:
        try:
            with (
                nullcontext(stream_payload(sys.stdin.buffer, media_type, base64=base64))
                if path == "-"
                else open_file(path, media_type, base64=base64)
            ) as payload:
                ids = digest(payload, [Recipe.MEERKAT, Recipe.META])
        except InvalidBase64 as error:
            complain(f"{path} is not base64: {error.detail}")
        except (BadInput, OSError) as error:
            complain(describe(error))
        else:
            rows.append(dict(path=path, media_type=ids.media_type, size=ids.size, meerkat=ids.meerkat, meta=ids.meta))  # noqa: C408
            if not as_json:
                say(f"{path}  {ids.media_type}  {ids.size} bytes")
                say(f"  meerkat  {ids.meerkat}")
                say(f"  meta     {ids.meta}")
    if as_json:
        say_json(rows)
    files.note_unforkable({str(row["media_type"]) for row in rows})
    return Exit.of(bad_target=len(rows) < len(paths))
