"""`migrate`, on deployments and on session files."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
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
from blobkit.adapters.targets import AnyTargets, Target, Where, listed_targets, open_some, open_store
from blobkit.deployment import Deployment, DeploymentKind, Targets
from blobkit.errors import BadInput, BadTarget, file_faults
from blobkit.hashing.files import StrPath
from blobkit.operations import migrate as operation
from blobkit.operations.advice import flags
from blobkit.operations.migrate import MigrateReport, Settings, TargetMigration, migrate_deployment
from blobkit.operations.migrate.rollback import RollbackReport, TargetRollback, roll_back as undo
from blobkit.operations.migrate.settings import FENCE_WAIT_SECONDS
from blobkit.reports import Mode
from blobkit.scan.plan import Plan
from blobkit.store.base import BlobStore
from blobkit.transcript.document import read_document


class Migration(Settings):
    """One run on real disks, a step at a time. `migrate` takes these steps for a command's targets."""

    def require_space(self, needs: Mapping[str, int]) -> None:
        disk.require_space(needs)

    def migrate(self, target: Deployment | BlobStore, *, blobs_only: bool = False) -> TargetMigration:
        """Twin every legacy image and cure every session. With `blobs_only`, the runtime may go on running."""
        return migrate_deployment(Deployment.of(target), self, blobs_only=blobs_only)

    def migrate_documents(self, paths: Iterable[StrPath], store: BlobStore) -> list[TargetMigration]:
        """Cure session files, and twin only their images. Raises BadInput, before any change, if one is no session."""
        return [migrate_deployment(each, self, whole_store=False) for each in _of_files(paths, store)]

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
    store: Target | Targets | None = None,
    id_map: StrPath | None = None,
    rollback: str | None = None,
    adopt_root: StrPath | None = None,
    fence_wait_secs: float = FENCE_WAIT_SECONDS,
    plan: Plan | None = None,
    **where: Unpack[Where],
) -> MigrateReport | RollbackReport:
    """Replace legacy ids by content ids, or with `rollback` undo a run. It is a dry run unless `apply`.

    A target may be a session file, whose images are in `store`. Faults of a deployment are reported, not raised.
    """
    migration = Migration(apply, writers_stopped, fence_wait_secs, plan or Plan())
    files, others = _split_session_files(targets, store)
    found = open_some(others, where)
    given = [*files, *flags(store=found.named[0]), *found.options] if files else [found]
    given += flags(blobs_only=blobs_only, map=id_map, rollback=rollback, adopt_root=adopt_root)
    if rollback is not None:
        if blobs_only or id_map or adopt_root:
            raise BadInput("--rollback goes with none of --blobs-only, --map and --adopt-root")
        return _roll_back(migration, rollback, found, files, given)
    if files and (blobs_only or len(found.deployments) != 1):
        raise BadTarget("session files need the one store that has their images (--store), and no --blobs-only")
    file_format = None if id_map is None else map_format(id_map)
    output = None if id_map is None else output_file(id_map, found.deployments, files)

    def migrate_one(deployment: Deployment) -> list[TargetMigration]:
        if files:
            return migration.migrate_documents(files, deployment.store)
        return [migration.migrate(deployment, blobs_only=blobs_only)]

    resolve = partial(resolve_split_brain, apply=apply, adopt_root=adopt_root, fence_wait_secs=fence_wait_secs)
    report = operation.migrate(found, migration, migrate_one, resolve, given)
    if output and file_format and report.targets and not any(part.stopped for part in report.targets):
        with output.open() as file:
            write_id_map(report.targets, file, file_format)
    return report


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
