import click

from blobkit.adapters.inspection import doctor
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.doctor import render
from blobkit.cli.render.output import Exit, say_json


@click.command("doctor")
@options.targets
@click.option("--quick", is_flag=True, help="Hash no blob: find missing ones, but not corrupt or legacy ones.")
@click.option(
    "--fail-on", type=click.Choice(["error", "warning"]), default="error", help="What makes the exit status 1."
)
@click.option("--all", "show_all", is_flag=True, help="Print every finding and session, notes included.")
@options.keys
@options.workers
@options.as_json
def command(
    targets: list[str],
    where: Where,
    quick: bool,
    fail_on: str,
    show_all: bool,
    keys: str | None,
    workers: int | None,
    as_json: bool,
) -> Exit:
    """Check sessions against blobs, and say which sessions can be forked.

    It changes nothing, and is safe beside a running gateway.

    \b
    Example:
      blobkit doctor /var/lib/meta
    """
    found = options.opened(targets, where)
    with options.plan("Checking", workers) as plan:
        report = doctor(found, quick=quick, fail_on=fail_on, keys=keys, plan=plan)
    if as_json:
        say_json(report)
    elif report.inventory or report.findings:
        render(report, show_all=show_all)
    return Exit.of(failed=report.failed, bad_target=report.errors, incomplete=not report.complete)
