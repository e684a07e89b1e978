"""blobkit copy"""

import os
from collections import Counter

import click

from blobkit.adapters.stores import open_store
from blobkit.adapters.targets import open_deployment, open_deployments
from blobkit.cli import options
from blobkit.cli.output import Exit, complain, counted, progress, say, say_json, say_next, sized
from blobkit.operations import advice
from blobkit.operations.copy import CopyReport, Fault, Limit, copy_store
from blobkit.scan.plan import Plan

_SHOWN = 20
_LIMITS = {
    Limit.UNATTESTED: "{} kept a legacy id that this store cannot attest. Model calls work, but forks fail until "
    "`blobkit migrate` has run on the deployment that uses it.",
    Limit.NOT_BASE64: "{} kept text that is no base64, which Meta cannot read. meerkat can (--layout meerkat).",
}


@click.command("copy")
@click.argument("source", type=options.Location())
@click.argument("destination", type=options.Location(), metavar="DEST")
@options.layout
@options.endpoint_url
@click.option("--workers", type=click.IntRange(1, 1024), help="How many blobs to copy at once. Default: 16 on a disk.")
@options.as_json
def command(
    source: str, destination: str, layout: str | None, endpoint_url: str | None, workers: int | None, as_json: bool
) -> Exit:
    """Copy every good blob to another store, keeping its id.

    Each blob is proven as it is read. One that DEST already has counts only if it is proven there, so running the
    command again finishes an interrupted copy and heals a damaged one. Sessions are not copied.

    \b
    Example:
      blobkit copy /var/lib/meta s3://backups/meta-blobs
    """
    origin = open_deployment(source, endpoint_url=endpoint_url).store
    target = open_store(_one_place(destination), layout, endpoint_url=endpoint_url)
    with progress("Copying") as shown:
        report = copy_store(origin, target, Plan(workers=workers, progress=shown))
    if report.stopped:
        complain(f"{report.stopped}. What was copied stays; run the command again for the rest")
    if as_json:
        say_json(report)
    else:
        _say(report)
        endpoint = ["--endpoint-url", endpoint_url] if endpoint_url else []
        if any(problem.status in (Fault.CORRUPT, Fault.MISSING) for problem in report.problems):
            say_next(advice.command("repair", source, *endpoint))
        if report.problems or report.stopped:
            say_next(advice.command("copy", source, destination, *(["--layout", layout] if layout else []), *endpoint))
        elif report.copied + report.present:
            say_next(advice.command("verify", destination, *endpoint))
    return Exit.of(failed=report.problems or report.stopped)


def _one_place(destination: str) -> str:
    """The deployment that a project or a folder of realms holds. Any other location is a store, perhaps a new one."""
    if os.path.isdir(destination) and open_deployments([destination]).roots:
        return open_deployment(destination).location
    return destination


def _say(report: CopyReport) -> None:
    say(f"{report.source} -> {report.destination}")
    say(
        f"  copied {counted(report.copied, 'blob')} ({sized(report.copied_bytes)}), "
        f"{report.present:,} already there and proven"
    )
    for fault in Fault:
        if problems := [problem for problem in report.problems if problem.status is fault]:
            say(f"  not copied, {fault}: {len(problems):,}", "red")
            for problem in problems[:_SHOWN]:
                say(f"    {problem.blob_id}  {problem.detail}" if problem.blob_id else f"    {problem.detail}")
            if len(problems) > _SHOWN:
                say(f"    and {len(problems) - _SHOWN:,} more (--json lists all)")
    for reason, count in Counter(blob.reason for blob in report.unusable).items():
        say("  " + _LIMITS[reason].format(counted(count, "blob")), "yellow")
