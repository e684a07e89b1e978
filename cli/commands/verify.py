from dataclasses import replace
from functools import partial

import click

from blobkit.adapters.targets import Where
from blobkit.adapters.verify import verify
from blobkit.cli import options
from blobkit.cli.id_lists import read_id_list
from blobkit.cli.render.output import Exit, complain, emit
from blobkit.cli.render.verify import render
from blobkit.errors import BadInput
from blobkit.ids import pasted_digest
from blobkit.scan.plan import nth_share
from blobkit.store.listing import SHARDS


@click.command("verify")
@options.targets
@click.option("--id", "ids", multiple=True, metavar="ID", help="Only this blob. Repeatable.")
@click.option(
    "--ids-from", type=options.Location(), metavar="FILE", help="Only the blobs in this list, ls output or id map."
)
@click.option("--shard", metavar="I/N", help="Only the Ith of N equal parts, counted from 1.")
@click.option("--sample", type=float, default=100, metavar="PERCENT", help="Only a random share of the blobs.")
@click.option("--checkpoint", type=options.Location(), metavar="DIR", help="Keep progress here, and resume from it.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@options.show_all
@options.workers
@options.as_json
def command(
    targets: list[str],
    where: Where,
    ids: tuple[str, ...],
    ids_from: str | None,
    shard: str | None,
    sample: float,
    checkpoint: str | None,
    scheduler: str | None,
    show_all: bool,
    workers: int | None,
    as_json: bool,
) -> Exit:
    """Hash every blob, and name the recipe that proves it.

    On a deployment, a blob that a session refers to and the store lacks is missing.

    \b
    Example:
      blobkit verify /var/lib/meta
    """
    found = options.opened(targets, where)
    named = [*map(pasted_digest, ids), *([] if ids_from is None else read_id_list(ids_from))]
    with options.plan("Verifying", workers) as plan:
        part = replace(plan, shards=_shards(shard) if shard else SHARDS, sample=sample)
        report = verify(found, part, checkpoint, ids=named, scheduler=scheduler or None)
    for error in report.unresolved:
        complain(error)
    emit(report, as_json, partial(render, show_all=show_all), show_all)
    return Exit.of(failed=report.damaged, bad_target=report.bad_targets, incomplete=not report.complete)


def _shards(text: str) -> range:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise BadInput(f"--shard takes I/N, such as 1/4, not {text}")
    return nth_share(int(index), int(count))
