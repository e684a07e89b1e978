from typing import Any

import click

from blobkit.adapters.prune import prune
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.output import Exit, complain, emit
from blobkit.cli.render.prune import render
from blobkit.operations.prune import DEFAULT_AGE_DAYS


@click.command("prune")
@options.targets
@click.option(
    "--older-than-days",
    type=click.IntRange(0),
    default=DEFAULT_AGE_DAYS,
    show_default=True,
    metavar="N",
    help="The least age, by its name and by its own times.",
)
@click.option(
    "--discard",
    multiple=True,
    type=options.Location(),
    metavar="ARTIFACT",
    help="Give up the sessions that only this artifact has.",
)
@click.option("--own", is_flag=True, help="Also blobkit's old runs, and the damaged files that it set aside.")
@options.apply
@options.as_json
def command(targets: list[str], where: Where, as_json: bool, **settings: Any) -> Exit:
    """Delete old backups, archives and quarantined files.

    It takes the names that rkat and Meta take (*.pre-VERSION-TIME, *.corrupt-TIME), and never a blob of a live
    store. An artifact is kept while it holds a good blob or a session that no sound, live deployment has.

    \b
    Example:
      blobkit prune ~/.local/share/meerkat/realms --older-than-days 7 --apply
    """
    report = prune(targets, **settings, **where)
    for error in report.errors:
        complain(error)
    emit(report, as_json, render)
    return Exit.of(failed=report.errors)
