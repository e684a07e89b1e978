from functools import partial

import click

from blobkit.adapters.space import du
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.output import Exit, emit
from blobkit.cli.render.space import render_du


@click.command("du")
@options.targets
@options.show_all
@options.workers
@options.as_json
def command(targets: list[str], where: Where, show_all: bool, workers: int | None, as_json: bool) -> Exit:
    """Show what takes the space: by class, media type and session.

    Shared blobs and hard links count once. It changes nothing, and is safe beside a running gateway.

    \b
    Example:
      blobkit du /var/lib/meta
    """
    found = options.opened(targets, where)
    with options.plan("Measuring", workers) as plan:
        report = du(found, plan=plan)
    emit(report, as_json, partial(render_du, show_all=show_all), show_all)
    return Exit.of(bad_target=found.errors, incomplete=report.errors)
