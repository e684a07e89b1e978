"""`migrate` on real deployments and files: the one writer of sessions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from blobkit.adapters.home.layout import deployment_kind
from blobkit.adapters.sessions.files import FileWriter
from blobkit.adapters.sessions.journal import FOLDER, new_run, run_named, runs_in
from blobkit.adapters.sessions.writer import DeploymentWriter
from blobkit.adapters.space import require_space
from blobkit.deployment import Deployment
from blobkit.errors import BadInput
from blobkit.hashing.files import StrPath
from blobkit.operations.migrate import MigrateReport, Settings, migrate
from blobkit.operations.migrate.rollback import RollbackReport, roll_back
from blobkit.scan.plan import Plan
from blobkit.sessions.writer import SessionWriter
from blobkit.store.base import BlobStore
from blobkit.transcript.document import read_document


@dataclass(frozen=True)
class Migration:
    """A dry run, unless `apply`. `writers_stopped` is the caller's word, where no lock can prove it."""

    apply: bool = False
    writers_stopped: bool = False
    fence_wait_secs: float = 10
    plan: Plan = field(default_factory=Plan)
    run: str = field(default_factory=new_run)
    """The name of the folder in `blobkit-backups/` that gets the backups and the journal."""

    @property
    def _settings(self) -> Settings:
        run = self.run if self.apply else None
        return Settings(run, self.writers_stopped, self.fence_wait_secs, self.plan, require_space)

    def migrate(self, target: Deployment | BlobStore, *, blobs_only: bool = False) -> MigrateReport:
        """Twin every legacy image and cure every session. With `blobs_only`, the runtime may go on running."""
        deployment = Deployment.of(target)
        sessions = None if blobs_only else _writer(deployment)
        return migrate(deployment.location, deployment.store, sessions, self._settings)

    def migrate_documents(self, paths: Iterable[StrPath], store: BlobStore) -> list[MigrateReport]:
        """Cure session files, and twin only their images. Raises BadInput, before any change, if one is no session."""
        writers = list(_file_writers(paths))
        return [migrate(writer.location, store, writer, self._settings, whole_store=False) for writer in writers]

    def roll_back(
        self, run: str, deployments: Sequence[Deployment] = (), documents: Iterable[StrPath] = ()
    ) -> list[RollbackReport]:
        """Undo a run wherever it cured sessions. Raises BadInput if none of these has such a run."""
        run, writers = run_named(run), [*filter(None, map(_writer, deployments)), *_file_writers(documents)]
        runs = {writer: runs_in(Path(writer.location)) for writer in writers}
        if not any(run in names for names in runs.values()):
            known = ", ".join(sorted({name for names in runs.values() for name in names})) or "none"
            raise BadInput(f"there is no run {run} in {FOLDER}/ of these targets. Their runs: {known}")
        return [roll_back(writer, run, self._settings) for writer in writers if run in runs[writer]]


def _writer(deployment: Deployment) -> SessionWriter | None:
    return DeploymentWriter(Path(deployment.location), deployment.kind) if deployment.sessions else None


def _file_writers(paths: Iterable[StrPath]) -> Iterator[SessionWriter]:
    folders = defaultdict[Path, list[Path]](list)
    for path in dict.fromkeys(Path(path).resolve() for path in paths):
        if path.parent.name == "sessions_jsonl" and deployment_kind(realm := path.parent.parent):
            raise BadInput(f"{path} belongs to a realm, whose runtime may read another copy: migrate {realm}")
        read_document(path)
        folders[path.parent].append(path)
    return (FileWriter(folder, files) for folder, files in folders.items())
