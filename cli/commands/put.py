import click

from blobkit.adapters.blobs import put_files, store_for_put
from blobkit.cli import options
from blobkit.cli.render.files import note_unforkable
from blobkit.cli.render.output import Exit, complain, counted, note, say, say_json_rows
from blobkit.errors import BadInput
from blobkit.hashing.recipes import Recipe
from blobkit.operations.identify import NotRead


@click.command("put")
@click.argument("paths", nargs=-1, required=True, type=options.Location(), metavar="PATH...")
@click.option("--store", "target", type=options.Location(), help="Default: BLOBKIT_STORE, else ./.blobkit.")
@click.option("--recipe", type=click.Choice(["meerkat", "meta"]), default="meerkat", help="Default: meerkat.")
@options.media_type
@options.base64
@options.layout
@options.endpoint_url
@options.as_json
def command(
    paths: tuple[str, ...],
    target: str | None,
    recipe: str,
    media_type: str | None,
    base64: bool,
    layout: str | None,
    endpoint_url: str | None,
    as_json: bool,
) -> Exit:
    """Store files, or all files in folders, under their content ids. `-` is standard input.

    A blob is durable once its id is printed. A damaged copy is set aside and replaced.

    \b
    Example:
      blobkit put photos/ --store /var/lib/meta
    """
    store = store_for_put(target, layout, endpoint_url)
    files = map(options.or_standard_input, paths)
    types, stored, new, failed = set(), 0, 0, False
    with say_json_rows(as_json) as say_row:
        for result in put_files(store, files, recipe=Recipe(recipe), media_type=media_type, base64=base64):
            if isinstance(result, NotRead):
                complain(result.error)
                failed = True
                continue
            stored += 1
            if result.written:
                new += 1
            types.add(result.media_type)
            if as_json:
                say_row(vars(result))
            else:
                say(f"{result.blob_id}  {result.media_type}  {result.path}")
    note_unforkable(types)
    if not (stored or failed):
        raise BadInput(f"there are no files in {', '.join(paths)}")
    note(f"{counted(stored, 'file')} in {store.location}: {new:,} written, {stored - new:,} already there")
    return Exit.of(bad_target=failed)
