import click

from blobkit.adapters.explain import compare
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.compare import render
from blobkit.cli.render.output import Exit, emit
from blobkit.operations.compare import Sameness


@click.command("compare")
@click.argument("a", type=options.Location())
@click.argument("b", type=options.Location())
@options.store
@options.where
@options.image_file
@options.as_json
def command(a: str, b: str, store: str | None, where: Where, file: str | None, as_json: bool) -> Exit:
    """Say whether two ids or files are the same image.

    The exit status is 0 if they are, 1 if they are not, and 3 if no payload at hand decides.

    \b
    Example:
      blobkit compare sha256:528c2441 sha256:6d6832ae --store /var/lib/meta
      blobkit compare sha256:528c2441 photo.png
    """
    emit(report := compare(a, b, store, file=file, **where), as_json, render)
    return Exit.of(failed=report.verdict is Sameness.DIFFERENT, incomplete=report.verdict is Sameness.UNKNOWN)
