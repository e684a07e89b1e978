import os
import sys
from collections.abc import Iterator
from itertools import groupby

import click

from blobkit.adapters.stores import open_store
from blobkit.adapters.targets import LOCAL_STORE, STORE_VARIABLE
from blobkit.cli import files, options
from blobkit.cli.output import Exit, complain, counted, note, say, say_json_rows
from blobkit.errors import BadInput, InvalidBase64
from blobkit.hashing.files import stream_payload
from blobkit.hashing.recipes import Recipe
from blobkit.operations.put import NotPut, Put, put_files, put_payload


@click.command("put")
@click.argument("paths", nargs=-1, required=True, type=options.Location(), metavar="PATH...")
@click.option("--store", "target", type=options.Location(), help="Default: BLOBKIT_STORE, else ./.blobkit.")
@click.option("--recipe", type=click.Choice(["meerkat", "meta"]), default="meerkat", help="Default: meerkat.")
@files.media_type
@files.base64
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
    if target == "":
        raise BadInput("--store is empty")
    store = open_store(target or os.environ.get(STORE_VARIABLE) or LOCAL_STORE, layout, endpoint_url=endpoint_url)

    def results() -> Iterator[Put | NotPut]:
        for piped, group in groupby(paths, "-".__eq__):
            if not piped:
                yield from put_files(store, group, recipe=Recipe(recipe), media_type=media_type, base64=base64)
                continue
            result: Put | NotPut
            try:
                with store.writer() as writer:
                    payload = stream_payload(sys.stdin.buffer, media_type, base64=base64)
                    result = put_payload(writer, "-", payload, Recipe(recipe))
            except InvalidBase64 as error:
                result = NotPut("-", f"standard input is not base64: {error.detail}")
            yield result

    types, stored, new, failed = set(), 0, 0, False
    with say_json_rows(as_json) as say_row:
        for result in results():
            if isinstance(result, NotPut):
                complain(result.error)
                failed = True
                continue
            stored, new = stored + 1, new + result.written
            types.add(result.media_type)
            if as_json:
                say_row(vars(result))
            else:
                say(f"{result.blob_id}  {result.media_type}  {result.path}")
    files.note_unforkable(types)
    if not (stored or failed):
        raise BadInput(f"there are no files in {', '.join(paths)}")
    note(f"{counted(stored, 'file')} in {store.location}: {new:,} written, {stored - new:,} already there")
    return Exit.of(bad_target=failed)
