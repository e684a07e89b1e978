import click

from blobkit.adapters.restore import list_snapshots, restore
from blobkit.cli import options
from blobkit.cli.render.backup import render_list, render_restore
from blobkit.cli.render.output import Exit, complain, emit
from blobkit.errors import BadInput


@click.command("restore")
@click.argument("repository", type=options.Location(), metavar="REPO")
@click.argument("folder", type=options.Location(), required=False)
@click.option("--list", "only_list", is_flag=True, help="List the snapshots, and restore none.")
@click.option("--snapshot", metavar="NAME", help="A run, or one deployment's snapshot. Default: the newest run.")
@click.option("--identity", type=options.Location(), metavar="FILE", help="The secret key of an encrypted snapshot.")
@click.option("--keys", type=options.Location(), metavar="FOLDER", help="Put the members' keys here.")
@click.option("--skip-damaged-blobs", is_flag=True, help="Go on without the blobs that REPO cannot prove.")
@options.endpoint_url
@options.workers
@options.as_json
def command(
    repository: str,
    folder: str | None,
    only_list: bool,
    snapshot: str | None,
    identity: str | None,
    keys: str | None,
    skip_damaged_blobs: bool,
    endpoint_url: str | None,
    workers: int | None,
    as_json: bool,
) -> Exit:
    """Bring a snapshot back in a new or empty folder.

    All that is written is proven, and the folder appears whole or not at all. The members' keys go back to where the
    runtime looks for them, and no key is replaced.

    \b
    Example:
      blobkit restore /backup/meta /var/lib/meta
    """
    if only_list == (folder is not None):
        raise BadInput("give either a FOLDER to restore to, or --list")
    if folder is None:
        listed = list_snapshots(repository, endpoint_url=endpoint_url)
        emit(listed, as_json, render_list)
        return Exit.of(failed=any(each.status == "corrupt" for each in listed.problems), incomplete=listed.problems)
    with options.plan("Restoring", workers) as plan:
        report = restore(
            repository,
            folder,
            snapshot=snapshot,
            identity=identity,
            keys=keys,
            skip_damaged_blobs=skip_damaged_blobs,
            plan=plan,
            endpoint_url=endpoint_url,
        )
    for error in report.errors:
        complain(error)
    emit(report, as_json, render_restore)
    return Exit.of(failed=report.damaged, incomplete=not report.complete)
