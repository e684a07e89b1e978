import os
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import click

from blobkit.adapters.targets import Found
from blobkit.cli import options
from blobkit.cli.id_lists import read_id_list
from blobkit.cli.output import Exit, complain, counted, progress, say, say_json, say_next, sized
from blobkit.deployment import Deployment
from blobkit.errors import BadInput, NotFound, ReadFailed
from blobkit.ids import pasted_digest
from blobkit.operations import advice
from blobkit.operations.verify import VerifyReport, verify
from blobkit.scan.checkpoint import Checkpoint
from blobkit.scan.plan import Plan, nth_share
from blobkit.store.listing import SHARDS

_COUNTS = ("checked", "ok", "corrupt", "missing", "unreadable", "legacy", "bytes")
_PROBLEMS_SHOWN = 50


def _shards(text: str) -> range:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise BadInput(f"--shard takes I/N, such as 1/4, not {text}")
    return nth_share(int(index), int(count))


@click.command("verify")
@options.deployments
@click.option("--id", "ids", multiple=True, metavar="ID", help="Only this blob. Repeatable.")
@click.option("--ids-from", type=options.Location(), metavar="FILE", help="Only the blobs in this list, one a line.")
@click.option("--shard", metavar="I/N", help="Only the Ith of N equal parts, counted from 1.")
@click.option("--sample", type=float, default=100, metavar="PERCENT", help="Only a random share of the blobs.")
@click.option("--checkpoint", type=options.Location(), metavar="DIR", help="Keep progress here, and resume from it.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@options.workers
@options.as_json
def command(
    found: Found,
    ids: tuple[str, ...],
    ids_from: str | None,
    shard: str | None,
    sample: float,
    checkpoint: str | None,
    scheduler: str | None,
    workers: int | None,
    as_json: bool,
) -> Exit:
    """Hash every blob, and name the recipe that proves it.

    On a deployment, a blob that a session refers to and the store lacks is missing.

    \b
    Example:
      blobkit verify /var/lib/meta
    """
    named = [*map(pasted_digest, ids), *([] if ids_from is None else read_id_list(ids_from))]
    plan = Plan(_shards(shard) if shard else SHARDS, sample=sample, seed=int.from_bytes(os.urandom(4)), workers=workers)
    reports, steps, errors = [], [], list(found.errors)
    with ExitStack() as stack:
        if scheduler:
            from blobkit.adapters.cluster import dask_executor

            plan = replace(plan, executor=stack.enter_context(dask_executor(scheduler)))
        for deployment in found.deployments:
            try:
                wanted = list(map(deployment.store.resolve, named)) or None
            except (BadInput, NotFound, ReadFailed) as error:
                errors.append(f"{deployment.location}: {error}")
                complain(errors[-1])
                continue
            with progress("Verifying") as show:
                reports.append(verify(deployment, replace(plan, ids=wanted, progress=show), _checkpoint(checkpoint)))
            steps += _next(deployment, reports[-1])
            if not as_json:
                _print(reports[-1])
    if as_json:
        say_json(_totals(reports, errors))
    else:
        say_next(*steps)
    damaged, incomplete = any(r.damaged for r in reports), not all(r.complete for r in reports)
    return Exit.of(failed=damaged, bad_target=errors, incomplete=incomplete)


def _checkpoint(folder: str | None) -> Checkpoint | None:
    if folder is None:
        return None
    from blobkit.adapters.formats.checkpoint import FolderCheckpoint

    return FolderCheckpoint(folder)


def _totals(reports: list[VerifyReport], errors: list[str]) -> dict[str, Any]:
    recipes = Counter[str]()
    for report in reports:
        recipes.update(report.recipes)
    return {name: sum(getattr(report, name) for report in reports) for name in _COUNTS} | {
        "recipes": dict(recipes),
        "problems": [vars(problem) | {"target": report.target} for report in reports for problem in report.problems],
        "errors": errors + [error for report in reports for error in report.errors],
        "complete": not errors and all(report.complete for report in reports),
        "partial": any(report.partial for report in reports),
        "targets": reports,
    }


def _print(report: VerifyReport) -> None:
    say(report.target)
    for problem in report.problems[:_PROBLEMS_SHOWN]:
        say(f"  {problem.status:<10} {problem.blob_id}", "red")
        say(f"             {problem.detail}")
    if (more := len(report.problems) - _PROBLEMS_SHOWN) > 0:
        say(f"  and {more:,} more, which --json lists")
    for error in report.errors:
        say(f"  not read   {error}", "yellow")
    counts = ", ".join(f"{getattr(report, name):,} {name}" for name in ("ok", "corrupt", "missing", "unreadable"))
    colour = "red" if report.damaged else "green" if report.complete else "yellow"
    say(f"  {counted(report.checked, 'blob')} checked ({sized(report.bytes)}): {counts}", colour)
    if report.ok:
        say("  Proven by: " + ", ".join(f"{recipe} {count:,}" for recipe, count in report.recipes.items() if count))
    if report.legacy:
        say(f"  {counted(report.legacy, 'intact image')} under a legacy id. A fork fails where a session refers to one")
    if report.foreign_files or report.leftover_files:
        say(f"  Not blobs, and left alone: {report.foreign_files:,} foreign, {report.leftover_files:,} leftover")
    if report.resumed_from:
        say(f"  Resumed from a run that began at {report.resumed_from:%Y-%m-%d %H:%M:%S} UTC")
    if report.partial:
        say("  Partial run: it says nothing of the other blobs", "yellow")
    if not report.complete:
        say("  Incomplete run: what could not be read may be damaged", "yellow")


def _next(deployment: Deployment, report: VerifyReport) -> list[str]:
    if report.damaged:
        return [advice.command("repair", deployment)]
    if not report.complete:
        return [advice.command("verify", deployment) + "   # once it can be read"]
    return [advice.command("doctor" if deployment.sessions else "migrate", deployment)] if report.legacy else []
