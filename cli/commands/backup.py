import click

from blobkit.adapters.backup import backup
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.backup import render
from blobkit.cli.render.output import Exit, complain, emit


@click.command("backup")
@click.argument("target", type=options.Location())
@click.argument("repository", type=options.Location(), metavar="REPO")
@click.option("--encrypt-to", multiple=True, metavar="RECIPIENT", help="An age or SSH public key. Repeatable.")
@options.keys
@click.option("--no-keys", is_flag=True, help="Take no member's keys, and do not miss them.")
@click.option("--include", multiple=True, type=options.Location(), metavar="PATH", help="Take this too. Repeatable.")
@click.option("--keep", type=click.IntRange(1), metavar="N", help="Drop all but N snapshots, and the last sound one.")
@options.metrics
@options.where
@options.workers
@options.as_json
def command(
    target: str,
    repository: str,
    encrypt_to: tuple[str, ...],
    keys: str | None,
    no_keys: bool,
    include: tuple[str, ...],
    keep: int | None,
    metrics: str | None,
    where: Where,
    workers: int | None,
    as_json: bool,
) -> Exit:
    """Take a snapshot of a running deployment, or of each in a fleet.

    REPO is a folder or s3://bucket/prefix. A snapshot holds the databases, logs, files, members' keys and blobs of one
    moment. Only new blobs are sent. --encrypt-to covers all but the blobs, which are stored as they are.

    \b
    Example:
      blobkit backup /var/lib/meta /backup/meta --keep 14
    """
    with options.plan("Copying", workers) as plan:
        report = backup(
            target,
            repository,
            encrypt_to=encrypt_to,
            keys=keys,
            no_keys=no_keys,
            include=include,
            keep=keep,
            metrics=metrics,
            plan=plan,
            **where,
        )
    for error in [*report.errors, *(f"{part.target}: {part.error}" for part in report.targets if part.error)]:
        complain(error)
    emit(report, as_json, render)
    return Exit.of(failed=report.failed, incomplete=not report.sound)
