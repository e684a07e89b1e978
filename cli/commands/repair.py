"""blobkit repair"""

import glob
from collections.abc import Iterator

import click

from blobkit.adapters.repair_sources import open_source
from blobkit.adapters.targets import open_deployment
from blobkit.cli import options
from blobkit.cli.output import Exit, counted, progress, say, say_json, say_next
from blobkit.errors import BadInput
from blobkit.ids import BlobId, pasted_digest
from blobkit.operations import advice
from blobkit.operations.repair import RepairReport, repair
from blobkit.scan.plan import Plan

_SHOWN = 50


@click.command("repair")
@click.argument("target", type=options.Location())
@click.option(
    "--from",
    "sources",
    multiple=True,
    type=options.Location(),
    metavar="SOURCE",
    help="A store, deployment, archive, mirror's blobs.jsonl, image file or folder of images. Repeatable.",
)
@click.option("--id", "ids", multiple=True, metavar="ID", help="A lost blob that no session refers to. Repeatable.")
@click.option("--realm", metavar="ID", help="The realm with this id or folder name, if TARGET holds several.")
@click.option("--blobs", type=options.Location(), metavar="URL", help="Where the blobs are, if not with the sessions.")
@options.endpoint_url
@options.apply
@options.as_json
def command(
    target: str,
    sources: tuple[str, ...],
    ids: tuple[str, ...],
    realm: str | None,
    blobs: str | None,
    endpoint_url: str | None,
    apply: bool,
    as_json: bool,
) -> Exit:
    """Restore missing and corrupt blobs from other copies of their bytes.

    It looks in TARGET itself (a twin, an inline copy, a misplaced file, an object that lost its sidecar) and in each
    SOURCE. Only a hash decides what matches. A damaged file is kept beside the restored one.

    \b
    Example:
      blobkit repair /var/lib/meta --from /backup/meta --from ~/Pictures --apply
    """
    deployment = open_deployment(target, realm=realm, blobs=blobs, endpoint_url=endpoint_url)
    opened = [open_source(source, endpoint_url=endpoint_url) for source in sources]
    with progress("Verifying") as show:
        report = repair(deployment, opened, ids=list(map(_whole_id, ids)), apply=apply, plan=Plan(progress=show))
    if as_json:
        say_json(report)
    else:
        _say(report)
        again = ["repair", deployment, *_flags("--from", *sources), *_flags("--id", *ids)]
        if report.unrecoverable:
            archives = [path for path in glob.glob(f"{glob.escape(report.target)}.pre-*") if not sources]
            say_next(advice.command(*again, *_flags("--from", *sorted(archives) or ["BACKUP_OR_IMAGE_FOLDER"])))
        if report.errors if apply else report.restored:
            say_next(advice.command(*again, "--apply"))
        elif report.restored and not report.unrecoverable:
            say_next(advice.command("doctor" if deployment.sessions else "verify", deployment))
    return Exit.of(failed=report.unrecoverable or report.errors)


def _whole_id(text: str) -> BlobId:
    if len(digest := pasted_digest(text)) < 64:
        raise BadInput(f"--id needs all 64 digits, as only they can prove a blob: {text}")
    return BlobId.of(digest)


def _flags(flag: str, *values: str | None) -> Iterator[str]:
    return (word for value in values if value for word in (flag, value))


def _say(report: RepairReport) -> None:
    verb = "restored" if report.mode == "apply" else "would restore"
    say(report.target)
    for blob in report.restored[:_SHOWN]:
        say(f"  {verb} {blob.blob_id} ({blob.media_type})", "green")
        say(f"    {blob.status}: {blob.detail}")
        say(f"    from {blob.source} ({blob.origin})")
    for lost in report.unrecoverable[:_SHOWN]:
        say(f"  no copy of {lost.blob_id}", "red")
        say(f"    {lost.status}: {lost.detail}")
        if lost.sessions:
            say(f"    used by {counted(len(lost.sessions), 'session')}: {', '.join(lost.sessions[:3])}")
    for line in report.errors[:_SHOWN]:
        say(f"  error: {line}", "red")
    for line in report.skipped[:_SHOWN]:
        say(f"  not searched: {line}", "yellow")
    if any(len(items) > _SHOWN for items in (report.restored, report.unrecoverable, report.errors, report.skipped)):
        say("  and more, which --json lists")
    found = f"{verb} {len(report.restored):,}, no copy of {len(report.unrecoverable):,}"
    damaged = report.restored or report.unrecoverable or report.errors
    say(f"  {counted(report.checked, 'blob')} checked: {found if damaged else 'nothing to repair'}")
