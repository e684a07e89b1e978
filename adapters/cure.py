"""`migrate`, on deployments and on session files."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from blobkit.adapters import disk
from blobkit.adapters.formats.id_map import map_format, write_id_map
from blobkit.adapters.home.layout import SESSION_FILES, home_at
from blobkit.adapters.outputs import output_file
from blobkit.adapters.sessions.files import SessionFiles
from blobkit.adapters.sessions.journal import run_named
from blobkit.adapters.split_brain import resolve_split_brain
from blobkit.adapters.targets import AnyTargets, Target, Where, find_session, listed_targets, open_some, open_store
from blobkit.deployment import Deployment, DeploymentKind, Targets
from blobkit.errors import BadInput, BadTarget, file_faults
from blobkit.hashing.files import StrPath
from blobkit.operations import migrate as operation
from blobkit.operations.advice import flags
from blobkit.operations.migrate import MigrateReport, Settings, TargetMigration, migrate_deployment, reanchoring
from blobkit.operations.migrate.rollback import RollbackReport, TargetRollback, roll_back as undo
from blobkit.operations.migrate.settings import FENCE_WAIT_SECONDS
from blobkit.reports import Mode
from blobkit.scan.plan import Plan
from blobkit.sessions.writer import SessionPlace
from blobkit.store.base import BlobStore
from blobkit.transcript.document import read_document
lazy from blobkit.adapters.formats import pictures


class Migration(Settings):
    """One run on real disks, a step at a time. `migrate` takes these steps for a command's targets."""

    def require_space(self, needs: Mapping[str, int]) -> None:
        disk.require_space(needs)

    def migrate(self, target: Deployment | BlobStore, *, blobs_only: bool = False) -> TargetMigration:
        """Twin every legacy image and cure every session. With `blobs_only`, the runtime may go on running."""
        return migrate_deployment(Deployment.of(target), self, blobs_only=blobs_only)

    def migrate_documents(self, paths: Iterable[StrPath], store: Deployment | BlobStore) -> list[TargetMigration]:
        """Cure session files, and twin only their images. Raises BadInput, before any change, if one is no session."""
        host = Deployment.of(store)
        return [migrate_deployment(each, self, images_in=host) for each in _of_files(paths, host.store)]

    def roll_back(
        self, run: str, deployments: Sequence[Deployment] = (), documents: Iterable[StrPath] = ()
    ) -> list[TargetRollback]:
        """Undo a run wherever it cured sessions. Raises BadInput if none of these has such a run."""
        return undo([*deployments, *_of_files(documents, open_store("memory://"))], run_named(run), self)


@file_faults()
def migrate(
    targets: AnyTargets = None,
    *,
    apply: bool = False,
    writers_stopped: bool = False,
    blobs_only: bool = False,
    placeholders: bool = False,
    convert: bool = False,
    reanchor: str | None = None,
    accept_shorter: bool = False,
    store: Target | Targets | None = None,
    id_map: StrPath | None = None,
    rollback: str | None = None,
    adopt_root: StrPath | None = None,
    fence_wait_secs: float = FENCE_WAIT_SECONDS,
    plan: Plan | None = None,
    **where: Unpack[Where],
) -> MigrateReport | RollbackReport:
    """Replace legacy ids by content ids, or with `rollback` undo a run. It is a dry run unless `apply`.

    With `placeholders` a lost image becomes text, and with `convert` one that forks refuse gets a PNG or JPEG.
    `reanchor` names a wedged session, and then only its history graph is dropped.
    A target may be a session file, whose images are in `store`. Faults of a deployment are reported, not raised.
    """
    changes = flags(placeholders=placeholders, convert=convert)
    _require_one_job(changes, blobs_only=blobs_only, rollback=rollback, reanchor=reanchor)
    if accept_shorter and reanchor is None:
        raise BadInput("--accept-shorter goes only with --reanchor")
    migration = Migration(apply, writers_stopped, fence_wait_secs, plan or Plan(), placeholders=placeholders)
    if convert:
        migration = replace(migration, encode=pictures.convert)
    files, others = _split_session_files(targets, store)
    found = open_some(others, where)
    given = [*files, *flags(store=found.named[0]), *found.options] if files else [found]
    given += flags(blobs_only=blobs_only, map=id_map, rollback=rollback, adopt_root=adopt_root)
    given += [*changes, *flags(reanchor=reanchor, accept_shorter=accept_shorter)]
    if rollback is not None:
        if id_map or adopt_root:
            raise BadInput("--rollback goes with neither --map nor --adopt-root")
        return _roll_back(migration, rollback, found, files, given)
    if reanchor is not None and (files or id_map):
        raise BadInput("--reanchor takes a stored session, and no session file or --map")
    wedged = None if reanchor is None else find_session(found.whole(), reanchor)
    if files and (blobs_only or len(found.deployments) != 1):
        raise BadTarget("session files need the one store that has their images (--store), and no --blobs-only")
    file_format = None if id_map is None else map_format(id_map)
    output = None if id_map is None else output_file(id_map, found.deployments, files)

    def migrate_one(deployment: Deployment) -> list[TargetMigration]:
        if files:
            return migration.migrate_documents(files, deployment)
        if wedged:
            holder, session = wedged
            place = SessionPlace(session.session_id, session.location, session.member)
            return (
                [reanchoring.reanchor(holder, place, migration, accept_shorter=accept_shorter)]
                if holder is deployment
                else []
            )
        return [migration.migrate(deployment, blobs_only=blobs_only)]

    resolve = partial(resolve_split_brain, apply=apply, adopt_root=adopt_root, fence_wait_secs=fence_wait_secs)
    report = operation.migrate(found, migration, migrate_one, resolve, given)
    if output and file_format and report.targets and not any(part.stopped for part in report.targets):
        with output.open() as file:
            write_id_map(report.targets, file, file_format)
    return report


def _require_one_job(changes: list[object], *, blobs_only: bool, rollback: str | None, reanchor: str | None) -> None:
    jobs = [*changes[:1], *flags(blobs_only=blobs_only, rollback=rollback is not None, reanchor=reanchor is not None)]
    if len(jobs) > 1:
        raise BadInput(f"{jobs[0]} and {jobs[1]} do not go together")


def _split_session_files(targets: AnyTargets, store: Target | Targets | None) -> tuple[list[StrPath], AnyTargets]:
    """The session files among the targets, and the rest, `store` included."""
    if isinstance(targets, Targets):
        return [], targets
    listed = listed_targets(targets)
    files: list[StrPath] = [each for each in listed if isinstance(each, str | os.PathLike) and os.path.isfile(each)]
    others = [each for each in listed if not isinstance(each, str | os.PathLike) or each not in files]
    if isinstance(store, Targets):
        return files, store
    return files, others if store is None else [*others, store]


def _roll_back(
    migration: Migration, run: str, found: Targets, files: list[StrPath], given: list[object]
) -> RollbackReport:
    report = RollbackReport(Mode.of(migration.apply), errors=found.errors + found.unsearched)
    for part in migration.roll_back(run, [] if files else found.deployments, files):
        report.add(part)
    if not migration.apply and report.sessions_restored:
        is_blind = any(part.needs_writers_stopped for part in report.targets)
        report.next_steps.append(migration.applying("migrate", given, is_blind))
    return report


def _of_files(paths: Iterable[StrPath], store: BlobStore) -> list[Deployment]:
    """The files of each folder, as the sessions of a deployment that has no runtime."""
    folders = defaultdict[Path, list[Path]](list)
    for path in dict.fromkeys(Path(path).resolve() for path in paths):
        if path.parent.name == SESSION_FILES and home_at(realm := path.parent.parent):
            raise BadInput(f"{path} belongs to a realm, whose runtime may read another copy: migrate {realm}")
        read_document(path)
        folders[path.parent].append(path)
    sources = (SessionFiles(folder, files) for folder, files in folders.items())
    return [Deployment(each.location, DeploymentKind.STORE, store, each, session_writer=each) for each in sources]
