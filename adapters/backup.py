"""`backup`."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

from blobkit.adapters.backends import url_scheme
from blobkit.adapters.disk import status_of
from blobkit.adapters.home.keys import given_key_folder, key_folders
from blobkit.adapters.home.layout import HomeFolder, home_if_readable
from blobkit.adapters.repositories import open_repository
from blobkit.adapters.snapshots.encryption import checked_recipients
from blobkit.adapters.snapshots.taking import Run, Source
from blobkit.adapters.targets import Target, Where, folder_of, listed_targets, open_some, scope_of
from blobkit.deployment import Deployment, Targets
from blobkit.errors import BadInput, BadTarget, BlobkitError, ReadFailed, StorageFailed, describe, file_faults
from blobkit.hashing.files import StrPath
from blobkit.operations.advice import Command, command, flags
from blobkit.operations.backup.blobs import Holdings
from blobkit.operations.backup.report import BackupReport, DeploymentBackup
from blobkit.operations.backup.retention import superseded
from blobkit.operations.backup.soundness import KEYS
from blobkit.scan.plan import Plan
from blobkit.snapshots.index import Snapshot, State, name_in_fleet, new_run
from blobkit.snapshots.repository import Repository
lazy from blobkit.adapters.formats.metrics import Metrics


@file_faults()
def backup(
    target: Target,
    repository: StrPath,
    *,
    encrypt_to: str | Sequence[str] = (),
    keys: StrPath | None = None,
    no_keys: bool = False,
    include: StrPath | Sequence[StrPath] = (),
    keep: int | None = None,
    metrics: StrPath | None = None,
    plan: Plan | None = None,
    **where: Unpack[Where],
) -> BackupReport:
    """Take a snapshot of each deployment under the target, while its runtime goes on. Damage is reported, not raised.

    `encrypt_to` are age's public keys, `keys` the folder of the members' keys, and `include` more files and folders.
    `keep` drops each deployment's older snapshots. `metrics` is a file for Prometheus text.
    """
    take = partial(_backup, repository, encrypt_to, keys, no_keys, include, keep, plan or Plan(), where)
    if metrics is None:
        return take(open_some([target], where))
    labels = {"scope": scope_of([target], where), "repository": scope_of([repository], {})}
    with Metrics(metrics, "backup", **labels).written() as figures:
        figures.keep_out_of((found := open_some([target], where)).deployments)
        figures.add_backup(report := take(found))
    return report


def _backup(
    repository: StrPath,
    encrypt_to: str | Sequence[str],
    keys: StrPath | None,
    no_keys: bool,
    include: StrPath | Sequence[StrPath],
    keep: int | None,
    plan: Plan,
    where: Where,
    found: Targets,
) -> BackupReport:
    if keys is not None and no_keys:
        raise BadInput("give --keys or --no-keys, not both")
    if keep is not None and keep < 1:
        raise BadInput(f"--keep is at least 1, not {keep}")
    recipients = checked_recipients([encrypt_to] if isinstance(encrypt_to, str) else encrypt_to)
    if url_scheme(repository) and not recipients:
        raise BadInput(f"a snapshot holds private keys, so {repository} gets none without --encrypt-to")
    homes = list(map(_home, found.deployments))
    layout = "meerkat" if any(home.blob_layout == "meerkat" for home in homes) else "meta"  # Meta reads both.
    opened = open_repository(repository, where.get("endpoint_url"), new_layout=layout)
    included = [_real(path) for path in listed_targets(include) if isinstance(path, str | os.PathLike)]
    _require_apart(opened, homes, included)

    run, top, given_keys = new_run(), _top(found, where.get("realm")), given_key_folder(keys)
    sources = []
    for number, (deployment, home) in enumerate(zip(found.deployments, homes, strict=True), 1):
        place = "" if home.path == top else home.path.relative_to(top).as_posix()
        name = name_in_fleet(run, number, place) if place else run
        own = [path for path in included if _owner(path, homes) in (None, home)]
        folders = [] if no_keys else given_keys or key_folders(home.path)
        sources.append(Source(deployment, home, name, place, own, folders))

    report = BackupReport(repository=opened.location, encrypted=bool(recipients), passed_over=found.passed_over)
    report.errors += found.unsearched
    opened.create()
    opened.clear_abandoned()
    with opened.running(run) as require_alive:
        count = len(sources) + len(found.unsearched)
        taking = Run(opened, require_alive, Holdings(opened), str(top), count, recipients, plan)
        taken = list(_take_all(taking, sources))
    if keep:
        _drop_old(opened, taken, keep)
    for _, part in taken:
        report.add(part)
    report.snapshot = run if any(snapshot for snapshot, _ in taken) else None
    report.sound &= not report.errors
    report.next_steps += _next_steps(found, report, flags(endpoint_url=where.get("endpoint_url")))
    return report


def _home(deployment: Deployment) -> HomeFolder:
    if (home := folder_of(deployment)) is None:
        raise BadTarget(f"{deployment.location} has no sessions: name its deployment, or use `blobkit copy` for blobs")
    deployment.require_runtime_store()
    return home


def _top(found: Targets, realm: str | None) -> Path:
    """The folder that a restore of the whole run stands for: that of a fleet, or else the one deployment."""
    first, *others = (Path(each.location) for each in found.deployments)
    named = Path(os.path.abspath(found.named[0]))
    return named if others or (first.is_relative_to(named) and realm is None) else first


def _real(included: StrPath) -> Path:
    if not (os.fspath(included) and status_of(included)):
        raise BadInput(f"--include {os.fspath(included)}: no such file or folder")
    return Path(os.path.realpath(included))


def _owner(path: Path, homes: list[HomeFolder]) -> HomeFolder | None:
    return next((home for home in homes if path.is_relative_to(os.path.realpath(home.path))), None)


def _require_apart(repository: Repository, homes: list[HomeFolder], included: list[Path]) -> None:
    """No snapshot may hold its own repository, or blobs as plain files."""
    taken = [Path(os.path.realpath(path)) for home in homes for path in (home.path, home.blobs)]
    if not url_scheme(repository.location):
        real = Path(os.path.realpath(repository.location))
        if around := next((path for path in real.parents if path in taken or home_if_readable(path)), None):
            raise BadTarget(f"{repository.location} is inside {around}, and would be lost with it: name another folder")
        taken.append(real)
    for path in included:
        if inner := next((each for each in taken if each.is_relative_to(path)), None):
            raise BadInput(f"--include {path} holds {inner}: name the files beside that")


def _take_all(run: Run, sources: list[Source]) -> Iterator[tuple[Snapshot | None, DeploymentBackup]]:
    """It goes on after a deployment fails, but not after the repository has."""
    stopped = None
    for source in sources:
        error = stopped
        if not stopped:
            try:
                yield run.take(source)
                continue
            except StorageFailed as fault:
                error = stopped = f"{run.repository.location} failed: {fault.args[0]}"
            except (BlobkitError, OSError) as fault:
                error = describe(fault)
        yield None, DeploymentBackup(target=source.deployment.location, error=error)


def _drop_old(repository: Repository, taken: list[tuple[Snapshot | None, DeploymentBackup]], keep: int) -> None:
    """A snapshot whose index cannot be read stays."""
    new = [(snapshot, part) for snapshot, part in taken if snapshot]
    try:
        snapshots = [each for each in repository.snapshots().values() if isinstance(each, Snapshot)]
        archived = set(repository.archived())
        for snapshot, part in new:
            for old in superseded(snapshots, archived, snapshot, keep):
                repository.drop(old)
                part.dropped.append(old.name)
    except (StorageFailed, ReadFailed) as fault:
        for _, part in new:
            part.error = f"older snapshots could not be dropped: {fault.args[0]}"


def _next_steps(found: Targets, report: BackupReport, endpoint: list[object]) -> Iterator[Command]:
    for deployment, part in zip(found.deployments, report.targets, strict=True):
        if part.state is State.DAMAGED or any(problem.status != KEYS for problem in part.problems):
            yield command("doctor", deployment)
    if report.snapshot:
        yield command("verify", report.repository, *endpoint)
