"""Bringing one snapshot back in a folder that nobody sees yet."""

import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from blobkit.adapters.backends.local import LocalBackend
from blobkit.adapters.disk import make_inner_folder, names_in, opened, own_like, sync_folder
from blobkit.adapters.formats.tombstones import write_tombstones
from blobkit.adapters.garbage import GarbageFolder
from blobkit.adapters.home.keys import key_folders
from blobkit.adapters.home.layout import SQLITE_SIBLINGS, MetaFolder, RealmFolder, erased_ids
from blobkit.adapters.inspection import inspect_deployment
from blobkit.adapters.snapshots import DEPLOYMENT, INCLUDED, KEYS
from blobkit.adapters.snapshots.archive import unpack
from blobkit.adapters.snapshots.encryption import decrypt
from blobkit.adapters.snapshots.keys import place_of, put_back
from blobkit.adapters.snapshots.new_folder import sync_tree
from blobkit.adapters.targets import deployment_in
from blobkit.deployment import DeploymentKind
from blobkit.errors import describe
from blobkit.operations.backup.soundness import is_damage
from blobkit.operations.doctor import Severity, doctor
from blobkit.operations.erasure.erase import erase
from blobkit.operations.migrate.settings import Settings
from blobkit.operations.restore import Need, Restored, Waiting, erased_since, refusal, restore_blobs
from blobkit.scan.plan import Plan
from blobkit.scan.problems import Problem
from blobkit.sessions.source import Loss, Tombstone
from blobkit.snapshots.index import KeyFolder, Snapshot, State
from blobkit.snapshots.repository import SNAPSHOT_FAULTS, Repository
from blobkit.store.backend import PRIVATE
from blobkit.store.layouts import LAYOUTS


class Restoring:
    """`home` is built below the new folder `scratch`, and is to have `place` below `top`. Reports speak of that."""

    def __init__(self, snapshot: Snapshot, scratch: Path, top: Path, place: str) -> None:
        self._snapshot, self._scratch, self._top, self._path = snapshot, scratch, top, top / place
        self.home = (MetaFolder if snapshot.kind == DeploymentKind.META else RealmFolder)(scratch / DEPLOYMENT)
        self._report = Restored(
            target=str(self._path),
            snapshot=snapshot.name,
            taken_at=snapshot.taken_at,
            state=snapshot.state,
            source_problems=snapshot.problems,
            damaged=snapshot.state is State.DAMAGED,
            complete=snapshot.state is not State.INCOMPLETE,
        )

    def unpack(self, repository: Repository, identities: Sequence[Any], plan: Plan, skip_damaged: bool) -> None:
        """The archive and the blobs, proven and durable. It writes nothing outside `scratch`."""
        snapshot, report = self._snapshot, self._report
        self._scratch.mkdir(PRIVATE)
        try:
            archive = self._fetch(repository, identities)
            unpacked = unpack(archive, self._scratch, snapshot.archive.unpacked_size)
            archive.unlink()
            sync_tree(self._scratch)
            store = LAYOUTS[self.home.blob_layout](LocalBackend(str(self.home.blobs), fence=nullcontext))
            make_inner_folder(self.home.blobs)
            report.blobs, skipped = restore_blobs(repository, snapshot, store, plan, skip_damaged=skip_damaged)
            unpacked.finish()
        except SNAPSHOT_FAULTS as fault:
            raise refusal(snapshot.name, fault) from None
        report.problems += skipped
        report.damaged |= bool(skipped)

    def _fetch(self, repository: Repository, identities: Sequence[Any]) -> Path:
        with open(archive := self._scratch / "archive", "xb") as file:
            file.writelines(repository.read_archive(self._snapshot))
        if recipients := self._snapshot.archive.recipients:
            decrypt(archive, self._scratch / "plain", identities, recipients)
            os.replace(self._scratch / "plain", archive)
        return archive

    def erase_again(self, snapshots: Iterable[object], plan: Plan) -> None:
        """An image that was erased after the snapshot does not come back, even where a session cannot do without it."""
        at_source: set[str] = set()
        with suppress(OSError):  # The source may well be gone.
            at_source = erased_ids(Path(self._snapshot.source))
        erased, deployment = erased_since(self._snapshot, snapshots, at_source), deployment_in(self.home)
        held = list(filter(deployment.store.exists, erased))
        for blob_id in held:
            if deployment.store.exists(blob_id):  # It may have gone as another's twin.
                settings = Settings(apply=True, writers_stopped=True, plan=plan)
                if erase(deployment, GarbageFolder(deployment), blob_id, settings).failed:
                    detail = (
                        f"it was erased, and a trace may remain: run `blobkit erase {blob_id} --store {self._path}`"
                    )
                    self._report.problems.append(Problem(blob_id, "erased", detail))
                    self._report.damaged = True
                    with deployment.store.writer() as writer:
                        writer.remove(blob_id)
        write_tombstones(self.home.path, (Tombstone(blob_id, Loss.ERASED) for blob_id in erased))
        self._report.erased += held
        self._report.blobs -= len(held)

    def complete(self, key_folder: Path | None, plan: Plan) -> Restored:
        """Put the keys back, before any runtime can start without them and make new ones, and run the doctor."""
        owner = self.home.path.stat()
        for number, origin in enumerate(self._snapshot.keys, 1):
            if origin.is_inside:
                self._report.keys += origin.sessions
            else:
                self._put_keys(f"{KEYS}/{number}", origin, key_folder or place_of(origin, self._path, owner.st_uid))
        if names_in(self._scratch / INCLUDED):
            self._leave(INCLUDED, Need.INCLUDED, "/", "only keys are written outside the restored folder")
        folders = [key_folder] if key_folder else key_folders(self._path, owner.st_uid)
        self._examine(list(map(self._for_now, folders)), plan)
        sync_folder(self.home.path)
        return self._report

    def _for_now(self, path: Path) -> Path:
        return self.home.path / path.relative_to(self._path) if path.is_relative_to(self._path) else path

    def _put_keys(self, name: str, origin: KeyFolder, place: Path | None) -> None:
        if place is None:
            self._leave(name, Need.KEYS, origin.path, "that is no usual place for keys on this machine")
            return
        if Path(os.path.realpath(place)).is_relative_to(self._top):
            self._leave(name, Need.KEYS, str(place), "that is inside the restored folder")
            return
        try:
            others = put_back(self._scratch / name, place, self.home.path.stat())
        except OSError as error:
            self._leave(name, Need.KEYS, str(place), describe(error))
            return
        self._report.keys += origin.sessions - len(others)
        self._report.key_folders.append(str(place))
        if others:
            self._leave(name, Need.OTHER_KEYS, str(place), f"it has other keys, which stay, for {', '.join(others)}")

    def _leave(self, name: str, need: Need, belongs_in: str, detail: str) -> None:
        """Keep a folder of the archive in the deployment, for the operator to move."""
        waiting = Path(f"blobkit-restored-{self._snapshot.run}", name)
        if not self._report.waiting:
            (top := self.home.path / waiting.parts[0]).mkdir(PRIVATE)  # It fails for a link of that name.
            with opened(top) as descriptor:
                own_like(self.home.path, descriptor, folder=True, at_most=PRIVATE)
        make_inner_folder((self.home.path / waiting).parent, PRIVATE)
        os.rename(self._scratch / name, self.home.path / waiting)
        sync_folder((self.home.path / waiting).parent)
        self._report.waiting.append(Waiting(need, str(self._path / waiting), belongs_in, detail))
        self._report.complete &= need is not Need.KEYS
        self._report.damaged |= need is Need.OTHER_KEYS

    def _examine(self, keys: list[Path], plan: Plan) -> None:
        """Each blob was hashed as it was written, so the doctor hashes none. Reading leaves nothing behind."""
        siblings = (Path(f"{path}{suffix}") for path in self.home.databases() for suffix in SQLITE_SIBLINGS)
        absent = [path for path in siblings if not os.path.lexists(path)]
        found = doctor([deployment_in(self.home)], partial(inspect_deployment, keys=keys), quick=True, plan=plan)
        for path in absent:
            path.unlink(missing_ok=True)
        report = self._report
        report.sessions = len(found.sessions)
        report.damaged |= any(map(is_damage, found.findings))
        report.complete &= found.complete
        for finding in found.findings:
            if finding.severity is not Severity.INFO:
                message = finding.message.replace(str(self.home.path), str(self._path))
                report.problems.append(Problem(finding.blob_id, finding.code, message))
