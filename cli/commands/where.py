import click

from blobkit.adapters import erasure
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.erasure import render_where
from blobkit.cli.render.output import Exit, emit


@click.command("where")
@click.argument("image", type=options.Location(), metavar="ID|FILE")
@options.store
@options.where
@options.as_json
def command(image: str, store: str | None, where: Where, as_json: bool) -> Exit:
    """Find one image: its ids, its holders and each copy of it.

    The exit status is 1 if the deployment has no trace of it.

    \b
    Example:
      blobkit where sha256:528c2441 --store /var/lib/meta
      blobkit where photo.png --store /var/lib/meta
    """
    with options.plan("Searching") as plan:
        report = erasure.where(store, image, plan=plan, **where)
    emit(report, as_json, render_where)
    return Exit.of(failed=not (report.is_found or report.unread), incomplete=report.unread)
