import click

from blobkit.adapters.repair_sources import repair
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.output import Exit, emit
from blobkit.cli.render.repair import render


@click.command("repair")
@click.argument("target", type=options.Location())
@click.option(
    "--from",
    "sources",
    multiple=True,
    type=options.Location(),
    metavar="SOURCE",
    help="A store, deployment, tar or zip file, database, mirror, image, or a folder of any of these. Repeatable.",
)
@click.option("--id", "ids", multiple=True, metavar="ID", help="A lost blob that no session refers to. Repeatable.")
@options.where
@options.apply
@options.as_json
def command(
    target: str, sources: tuple[str, ...], ids: tuple[str, ...], where: Where, apply: bool, as_json: bool
) -> Exit:
    """Restore missing and corrupt blobs from other copies.

    It looks in TARGET itself (stray files, twins, inline copies in databases and logs, backups) and in each
    SOURCE. Only a hash decides what matches. A damaged file is kept beside the restored one.

    \b
    Example:
      blobkit repair /var/lib/meta --from /backup/meta --from ~/Pictures --apply
    """
    with options.plan("Verifying") as plan:
        report = repair(target, sources, ids=ids, apply=apply, plan=plan, **where)
    emit(report, as_json, render)
    return Exit.of(failed=report.unrecoverable or report.errors)
