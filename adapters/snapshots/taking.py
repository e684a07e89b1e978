"""Taking one snapshot: the cut, its checks, the blobs, the archive and last of all the index."""

import hashlib
import os
import re
import stat
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from blobkit.adapters.disk import names_in
from blobkit.adapters.home.artifacts import remove
from blobkit.adapters.home.keys import find_keys
from blobkit.adapters.home.layout import BLOBS, TOMBSTONES, HomeFolder
from blobkit.adapters.inspection import inspect_deployment
from blobkit.adapters.scratch import scratch_in, spacious_folder
from blobkit.adapters.snapshots import DEPLOYMENT
from blobkit.adapters.snapshots.archive import pack
from blobkit.adapters.snapshots.contents import Contents, Entry, Listing
from blobkit.adapters.snapshots.cut import Cut, cut
from blobkit.adapters.snapshots.encryption import encrypt
from blobkit.adapters.snapshots.keys import keys_to_take
from blobkit.adapters.targets import deployment_in
from blobkit.deployment import Deployment
from blobkit.errors import Incomplete
from blobkit.hashing.payload import read_chunks
from blobkit.operations.backup.blobs import Holdings, back_up_blobs
from blobkit.operations.backup.report import DeploymentBackup, LeftOut
from blobkit.operations.backup.soundness import Soundness, judge
from blobkit.scan.plan import Plan
from blobkit.scan.problems import Problem
from blobkit.scan.verdicts import Status
from blobkit.sessions.source import Loss
from blobkit.snapshots import index
from blobkit.snapshots.index import Archive, Snapshot, State
from blobkit.snapshots.repository import Repository
from blobkit.store.backend import PUBLIC
from blobkit.store.listing import Stray, StrayKind

_TOMBSTONE = re.compile(rf"{DEPLOYMENT}/{TOMBSTONES[Loss.ERASED]}/([0-9a-f]{{64}}\.json)")
_PROBLEMS_IN_AN_INDEX = 100


@dataclass(frozen=True)
class Source:
    """A deployment, and what its snapshot is to be. `keys` are the folders to look in: none for a snapshot without."""

    deployment: Deployment
    home: HomeFolder
    name: str
    place: str
    included: list[Path]
    keys: list[Path]


@dataclass
class Run:
    """One run of `backup`, within the repository's `running`."""

    repository: Repository
    require_alive: Callable[[], None]
    holdings: Holdings
    target: str
    deployments: int
    recipients: list[str]
    plan: Plan

    def take(self, source: Source) -> tuple[Snapshot, DeploymentBackup]:
        """Raises StorageFailed if the repository fails, and other errors if this deployment does."""
        deployment, contents = source.deployment, Contents(source.home, source.included)
        with scratch_in(spacious_folder()) as scratch:
            moment = cut(contents, scratch / "cut")
            soundness = _judge(source, moment)
            sent, faults, strays = back_up_blobs(
                deployment.store, self.repository.store, self.holdings, soundness.required, self.plan
            )
            moment.add(_beside_blobs(source, contents, strays))
            keys, key_folders = keys_to_take(source.keys, soundness.session_ids, source.home.path)
            moment.add(keys)
            faults += (Problem(None, Status.UNREADABLE, f"{path}: {why}") for path, why in moment.unread.items())
            soundness.add_faults(faults)
            path, archive = self._archive(moment, scratch)
            ids = index.id_lines(sent.held)
            snapshot = Snapshot(
                name=source.name,
                taken_at=moment.taken_at,
                host=os.uname().nodename,
                source=deployment.location,
                kind=deployment.kind,
                target=self.target,
                place=source.place,
                deployments=self.deployments,
                state=soundness.state,
                problems=soundness.problems[:_PROBLEMS_IN_AN_INDEX],
                sessions=len(soundness.session_ids),
                blobs=len(sent.held),
                blobs_sha256=index.sha256(ids),
                keys=key_folders,
                erased=sorted(found[1] for found in map(_TOMBSTONE.fullmatch, moment.entries) if found),
                archive=archive,
            )
            with open(path, "rb") as file:
                self.repository.add(snapshot, read_chunks(file.read), ids, self.require_alive)
        return snapshot, DeploymentBackup(
            target=deployment.location,
            snapshot=snapshot.name,
            state=snapshot.state,
            sound=snapshot.state is State.SOUND,
            sessions=snapshot.sessions,
            blobs=snapshot.blobs,
            copied=sent.copied,
            bytes=sent.copied_bytes + archive.size,
            keys=sum(folder.sessions for folder in key_folders),
            problems=soundness.problems,
            left_out=[LeftOut(*each) for each in moment.left_out.items()],
        )

    def _archive(self, moment: Cut, scratch: Path) -> tuple[Path, Archive]:
        """Each form is deleted once the next is made, so that twice the cut's size is room enough."""
        unpacked_size = pack(moment, path := scratch / "archive")
        remove(moment.folder)
        if self.recipients:
            encrypt(path, scratch / "encrypted", self.recipients)
            os.replace(scratch / "encrypted", path)
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return path, Archive(path.stat().st_size, digest, unpacked_size, self.recipients)


def _judge(source: Source, moment: Cut) -> Soundness:
    if not names_in(folder := moment.folder / DEPLOYMENT):
        raise Incomplete(next(iter(moment.unread.values()), "it is gone"))
    copy = deployment_in(replace(source.home, path=folder))
    facts = inspect_deployment(copy)
    if facts.find_keys:
        facts.find_keys = partial(find_keys, source.keys) if source.keys else None
    return judge(copy, facts, source.deployment, moment.unread)


def _beside_blobs(source: Source, contents: Contents, strays: list[Stray]) -> Listing:
    """The folder `blobs/`, no more open than its blobs are, and the files in it that are no blobs."""
    home, store, name = source.home, source.deployment.store, f"{DEPLOYMENT}/{BLOBS}"
    odd = [stray.key for stray in strays if stray.kind in (StrayKind.FOREIGN, StrayKind.MISPLACED)]
    listing = Listing()
    if store.location == str(home.blobs):
        listing = contents.below([(f"{name}/{key}", f"{home.blobs}/{key}") for key in odd])
    for link in [entry for entry in listing.entries.values() if stat.S_ISLNK(entry.status.st_mode)]:
        listing.left_out[listing.entries.pop(link.name).path] = "it is a link among blobs"
    status = os.stat(home.blobs if os.path.isdir(home.blobs) else home.path)
    mode = status.st_mode & (store.permissions() | ~PUBLIC)
    listing.entries[name] = Entry(name, str(home.blobs), os.stat_result((mode, *status[1:])))
    return listing
