from typing import Any

import click

from blobkit.adapters.space import gc
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.output import Exit, emit
from blobkit.cli.render.space import render_gc
from blobkit.operations.space.gc import DEFAULT_DAYS

_DAYS: dict[str, Any] = {"type": click.IntRange(0), "default": DEFAULT_DAYS, "show_default": True, "metavar": "N"}


@click.command("gc")
@click.argument("target", type=options.Location())
@click.option("--older-than-days", help="The least age of a blob that is set aside.", **_DAYS)
@click.option("--delete-after-days", help="How long a blob stays aside before it is deleted.", **_DAYS)
@options.where
@options.apply
@options.writers_stopped
@options.fence_wait_secs
@options.workers
@options.as_json
def command(target: str, where: Where, workers: int | None, as_json: bool, **settings: Any) -> Exit:
    """Set aside old blobs that nothing names, and later delete them.

    A blob is garbage only if its digits are nowhere in the deployment or its archives. A later run puts back what has
    been named since. TARGET may also be a backup repository.

    \b
    Example:
      blobkit gc /var/lib/meta --apply
    """
    with options.plan("Listing", workers) as plan:
        report = gc(target, plan=plan, **settings, **where)
    emit(report, as_json, render_gc)
    return Exit.of(failed=report.stopped, incomplete=report.unread)
