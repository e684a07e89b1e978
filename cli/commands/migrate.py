import os
from functools import partial
from typing import Any

import click

from blobkit.adapters.cure import migrate
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.migrate import render
from blobkit.cli.render.output import Exit, emit


@click.command("migrate")
@options.targets
@click.option("--store", type=options.Location(), metavar="TARGET", help="Where the session files' images are.")
@options.apply
@options.writers_stopped
@click.option("--blobs-only", is_flag=True, help="Only write the twins. The runtime may go on running.")
@click.option("--placeholders", is_flag=True, help="Put text in the place of a lost image of which no copy is here.")
@click.option("--convert", is_flag=True, help="Give each image that a fork refuses a PNG or JPEG in its place.")
@click.option("--reanchor", metavar="SESSION", help="Only drop this wedged session's audit history, as rkat would.")
@click.option("--accept-shorter", is_flag=True, help="With --reanchor: also where its history has more messages.")
@click.option(
    "--map", "id_map", type=options.Location(), metavar="FILE", help="Write old and new ids (.parquet, .csv)."
)
@click.option("--rollback", metavar="RUN", help="Undo what this run did to the sessions.")
@click.option("--adopt-root", type=options.Location(), help="Of a realm's copies, keep the one under this root.")
@options.fence_wait_secs
@options.show_all
@options.workers
@options.as_json
def command(
    targets: list[str],
    where: Where,
    store: str | None,
    show_all: bool,
    workers: int | None,
    as_json: bool,
    **settings: Any,
) -> Exit:
    """Replace legacy ids by content ids, so that sessions fork.

    Each legacy image gets a twin under its content id, and each session one audited rewrite that points to the twins.
    Nothing is deleted, and databases are backed up first. A TARGET may also be a session file, with --store.

    \b
    Example:
      blobkit migrate /var/lib/meta
      blobkit migrate /var/lib/meta --convert --placeholders --apply
    """
    files = [target for target in targets if os.path.isfile(target)]
    found = options.opened(
        [target for target in [*targets, store] if target is not None and target not in files], where
    )
    with options.plan("Migrating", workers) as plan:
        report = migrate(files, store=found, plan=plan, **settings) if files else migrate(found, plan=plan, **settings)
    emit(report, as_json, partial(render, show_all=show_all), show_all)
    return Exit.of(failed=report.failed, bad_target=found.errors, incomplete=found.unsearched)
