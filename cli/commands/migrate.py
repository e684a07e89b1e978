import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from blobkit.adapters.targets import Found
from blobkit.cli import options
from blobkit.cli.output import Exit, progress, say_json, say_next
from blobkit.deployment import Deployment
from blobkit.errors import BadInput, BadTarget
from blobkit.operations import advice
from blobkit.scan.plan import Plan

if TYPE_CHECKING:
    from blobkit.adapters.cure import Migration
    from blobkit.operations.migrate import MigrateReport
    from blobkit.operations.migrate.rollback import RollbackReport


def _session_files(command: options.Command) -> options.Command:
    """Takes the files out of the targets. With any, the one other target, or `--store`, only has their images."""

    @click.option("--store", type=options.Location(), metavar="TARGET", help="Where the session files' images are.")
    @wraps(command)
    def splitting(targets: tuple[str, ...], store: str | None, **others: Any) -> Any:
        files = list(filter(os.path.isfile, targets))
        folders = [target for target in targets if target not in files] + ([] if store is None else [store])
        return command(targets=folders, files=files, **others)

    return splitting


@click.command("migrate")
@_session_files
@options.deployments
@options.apply
@click.option("--writers-stopped", is_flag=True, help="The runtime is stopped. Needed where no lock can prove it.")
@click.option("--blobs-only", is_flag=True, help="Only write the twins. The runtime may go on running.")
@click.option(
    "--map", "id_map", type=options.Location(), metavar="FILE", help="Write old and new ids (.parquet, .csv)."
)
@click.option("--rollback", metavar="RUN", help="Undo what this run did to the sessions.")
@click.option("--adopt-root", type=options.Location(), help="Of a realm's copies, keep the one under this root.")
@click.option(
    "--fence-wait-secs", type=click.FloatRange(0), default=10, show_default=True, help="How long to wait for fences."
)
@options.workers
@options.as_json
def command(
    found: Found,
    files: list[str],
    apply: bool,
    writers_stopped: bool,
    blobs_only: bool,
    id_map: str | None,
    rollback: str | None,
    adopt_root: str | None,
    fence_wait_secs: float,
    workers: int | None,
    as_json: bool,
) -> Exit:
    """Replace legacy ids by content ids, so that sessions fork on any meerkat.

    Each legacy image gets a twin under its content id, and each session one audited rewrite that points to the twins.
    Nothing is deleted, and databases are backed up first. A TARGET may also be a session file, with --store.

    \b
    Example:
      blobkit migrate /var/lib/meta
      blobkit migrate /var/lib/meta --apply
    """
    from blobkit.adapters.cure import Migration
    from blobkit.adapters.split_brain import resolve_split_brain, surviving
    from blobkit.cli.migration import as_object, say_migration
    from blobkit.cli.split_brain import say_split_brain

    migration = Migration(apply, writers_stopped, fence_wait_secs, Plan(workers=workers))
    if rollback is not None:
        if blobs_only or id_map or adopt_root:
            raise BadInput("--rollback goes with none of --blobs-only, --map and --adopt-root")
        return _roll_back(migration, rollback, found, files, as_json)
    if files and (blobs_only or len(found.deployments) != 1):
        raise BadTarget("session files need the one store that has their images (--store), and no --blobs-only")
    save_map = _map_saver(id_map)
    twins = resolve_split_brain(found.deployments, apply=apply, adopt_root=adopt_root, fence_wait_secs=fence_wait_secs)
    is_split = not all(twin.resolved for twin in twins)
    if not as_json:
        say_split_brain(twins)
    reports = []
    for deployment in [] if is_split else surviving(found.deployments, twins):
        with progress("Migrating") as show:
            shown = replace(migration, plan=replace(migration.plan, progress=show))
            if files:
                done = shown.migrate_documents(files, deployment.store)
            else:
                done = [shown.migrate(deployment, blobs_only=blobs_only)]
        reports += done
        for report in [] if as_json else done:
            say_migration(report, migration.run if apply else None)
    if as_json:
        say_json(as_object(reports, migration.run if apply else None, twins, found.errors))
    elif not is_split:
        say_next(*_next(reports, migration, [] if files else found.deployments))
    if reports and not any(report.stopped for report in reports):
        save_map(reports)
    return Exit.of(failed=is_split or any(report.failed for report in reports), bad_target=found.errors)


def _map_saver(path: str | None) -> Callable[[list["MigrateReport"]], None]:
    """A name that cannot be written is refused before anything changes."""
    from blobkit.adapters.disk import replacing
    from blobkit.adapters.formats.id_map import map_format, write_id_map

    if path is None:
        return lambda _: None
    file_format = map_format(path)
    if os.path.isdir(path) or not os.access(os.path.dirname(os.path.realpath(path)), os.W_OK):
        raise BadInput(f"{path} cannot be written: it is a folder, or its folder is missing or read-only")

    def save(reports: list["MigrateReport"]) -> None:
        with replacing(path) as file:
            write_id_map(reports, file, file_format)

    return save


def _roll_back(migration: "Migration", run: str, found: Found, files: list[str], as_json: bool) -> Exit:
    from blobkit.cli.migration import rollback_as_object, say_rollback

    reports = migration.roll_back(run, [] if files else found.deployments, files)
    if as_json:
        say_json(rollback_as_object(reports, migration.apply, found.errors))
    else:
        for report in reports:
            say_rollback(report, migration.apply)
        if not migration.apply and any(report.restored for report in reports):
            say_next(_applying(reports))
    return Exit.of(failed=any(report.failed for report in reports), bad_target=found.errors)


def _next(reports: list["MigrateReport"], migration: "Migration", deployments: list[Deployment]) -> list[str]:
    if any(report.stopped for report in reports):
        return [_applying(reports)] if migration.apply else []
    done = [(each, report) for each in deployments for report in reports if report.target == each.location]
    repairs = [advice.command("repair", each) for each, report in done if report.refused]
    if not migration.apply and any(report.rehomed or report.cured for report in reports):
        return [*repairs, _applying(reports)]
    return repairs or [advice.command("doctor", each) for each, report in done if report.rehomed or report.failed]


def _applying(reports: Sequence["MigrateReport | RollbackReport"]) -> str:
    """This command as it was given, with the options that make it change things."""
    context = click.get_current_context()
    words = list(context.params["targets"])
    for parameter in context.command.params:
        if isinstance(parameter, click.Option) and parameter.name:
            if context.get_parameter_source(parameter.name) is not click.core.ParameterSource.COMMANDLINE:
                continue
            value = context.params[parameter.name]
            for each in value if parameter.multiple else [value]:
                words += [parameter.opts[0]] if parameter.is_flag else [parameter.opts[0], each]
    is_blind = any(report.needs_writers_stopped for report in reports)
    words += [flag for flag in ["--apply"] + ["--writers-stopped"] * is_blind if flag not in words]
    return advice.command("migrate", *words) + "   # stop the runtime first" * is_blind
