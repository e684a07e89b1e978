import click

from blobkit.cli import options
from blobkit.cli.render.files import note_unforkable
from blobkit.cli.render.output import Exit, complain, say, say_json_rows
from blobkit.operations.identify import NotRead, identify


@click.command("id")
@click.argument("paths", nargs=-1, required=True, type=options.Location(), metavar="FILE...")
@options.media_type
@options.base64
@options.as_json
def command(paths: tuple[str, ...], media_type: str | None, base64: bool, as_json: bool) -> Exit:
    """Print both ids of each file. `-` is standard input.

    meerkat's content id hashes the base64 text, and Meta's raw-bytes id hashes the bytes.

    \b
    Example:
      blobkit id photo.png
    """
    types, failed = set(), False
    with say_json_rows(as_json) as say_row:
        for ids in identify(map(options.or_standard_input, paths), media_type=media_type, base64=base64):
            if isinstance(ids, NotRead):
                complain(ids.error)
                failed = True
                continue
            types.add(ids.media_type)
            if as_json:
                say_row(vars(ids))
            else:
                say(f"{ids.path}  {ids.media_type}  {ids.size} bytes")
                say(f"  meerkat  {ids.meerkat}")
                say(f"  meta     {ids.meta}")
    note_unforkable(types)
    return Exit.of(bad_target=failed)
