from contextlib import suppress
from typing import Any

import click

from blobkit.adapters.doctor import doctor
from blobkit.adapters.targets import AnyTargets, Where
from blobkit.cli import options
from blobkit.cli.render.doctor import render
from blobkit.cli.render.output import Exit, note, say_json
from blobkit.errors import BadInput


@click.command("doctor")
@options.targets
@click.option("--quick", is_flag=True, help="Hash no blob: find missing ones, but not corrupt or legacy ones.")
@click.option(
    "--fail-on", type=click.Choice(["error", "warning"]), default="error", help="What makes the exit status 1."
)
@click.option(
    "--baseline", type=options.Location(), metavar="FILE", help="An earlier --json report. Only new findings fail."
)
@click.option("--html", type=options.Location(), metavar="FILE", help="Write the report as one self-contained page.")
@click.option("--no-images", is_flag=True, help="With --html: leave out the thumbnails.")
@options.metrics
@options.show_all
@options.keys
@options.workers
@options.as_json
def command(
    targets: list[str], where: Where, show_all: bool, workers: int | None, as_json: bool, **settings: Any
) -> Exit:
    """Check sessions against blobs, and say which can be forked.

    It changes nothing, and is safe beside a running gateway.

    \b
    Example:
      blobkit doctor /var/lib/meta
      blobkit doctor /srv/tenants --html report.html
    """
    found: AnyTargets = targets
    with suppress(BadInput):  # `doctor` raises it again, and records that in the metrics.
        found = options.opened(targets, where)
    with options.plan("Checking", workers) as plan:
        report = doctor(found, plan=plan, **settings, **where)
    if settings["html"]:
        note(f"Wrote {settings['html']}")
    if as_json:
        say_json(report)
    elif report.inventory or report.findings:
        render(report, show_all=show_all)
    return Exit.of(failed=report.failed, bad_target=report.errors, incomplete=not report.complete)
