"""`prune`: finding maintenance artifacts where rkat and Meta look for them, and what each one holds."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Unpack

from blobkit.adapters.backends import url_scheme
from blobkit.adapters.disk import is_file, is_folder, names_in, walk
from blobkit.adapters.home import artifacts
from blobkit.adapters.home.layout import (
    BACKUPS,
    FIRST_BOOT,
    SESSION_DATABASES,
    SQLITE_SIBLINGS,
    UPGRADE_JOURNAL,
    HomeFolder,
    MetaFolder,
    home_at,
)
from blobkit.adapters.search import Search, is_store
from blobkit.adapters.sessions import DatabaseSessions
from blobkit.adapters.targets import (
    LOCAL_STORE,
    AnyTargets,
    Where,
    default_targets,
    deployment_in,
    folder_of,
    open_deployments,
    open_store,
)
from blobkit.artifacts import ArtifactKind, ArtifactName, is_artifact
from blobkit.deployment import Deployment, DeploymentKind, Omission, Targets
from blobkit.errors import BadInput, BadTarget, BlobkitError, Incomplete, describe, file_faults
from blobkit.hashing.files import StrPath
from blobkit.hashing.media import UNKNOWN, sniff_media_type
from blobkit.ids import BlobId
from blobkit.operations import prune as operation
from blobkit.operations.advice import flags
from blobkit.operations.prune import DEFAULT_AGE_DAYS, PruneReport, Pruning
from blobkit.reports import Mode
from blobkit.scan.verdicts import Status, verify_one
from blobkit.sessions.source import Tombstone
from blobkit.sessions.writer import RUN_NAME, started
from blobkit.store.listing import StrayKind

_HEAD = 8192
_SQLITE = b"SQLite format 3\0"


@file_faults()
def prune(
    targets: AnyTargets = None,
    *,
    older_than_days: int = DEFAULT_AGE_DAYS,
    discard: Sequence[StrPath] = (),
    own: bool = False,
    apply: bool = False,
    **where: Unpack[Where],
) -> PruneReport:
    """List the artifacts under the targets, and with `apply` delete those that are old and hold no only copy.

    `discard` names artifacts whose sessions may be lost. With `own`, blobkit's old runs and the damaged files that it
    set aside count too. Raises BadTarget before anything is deleted.
    """
    realm = where.pop("realm", None)
    found = _open(targets, where)
    found.options += tuple(map(str, flags(realm=realm)))
    named = [each.location for each in found.deployments if os.path.dirname(each.location) not in found.roots]
    report = PruneReport(Mode.of(apply), [*found.roots, *named], older_than_days, errors=found.unsearched)
    links = cache(lambda: {k: v for live in found.deployments for k, v in artifacts.links_below(live.location).items()})
    in_roots = [each for root in found.roots for each in _artifacts(Path(root), None, links, report)]
    candidates = [each for each in in_roots if realm in (None, each.name.original)]
    owners = [each for each in found.deployments if realm in (None, each.realm, Path(each.location).name)]
    if realm and not (candidates or owners):
        raise BadTarget(f"there is no realm {realm} in {', '.join(report.swept_roots)}")
    for owner in owners:
        if home := folder_of(owner):
            candidates += (
                each for folder in home.database_folders() for each in _artifacts(folder, owner, links, report)
            )
            if own:
                candidates += _own_artifacts(home, owner, links, report)
    given_up = [_candidate_at(path, candidates) for path in ([discard] if isinstance(discard, str) else discard)]
    return operation.prune(candidates, Pruning(found, older_than_days, given_up, own, apply), report)


def _open(targets: AnyTargets, where: Where) -> Targets:
    if not targets:
        targets = [root for root in default_targets(where.get("context_root")) if root != LOCAL_STORE]
        if not targets:
            raise BadTarget(f"{LOCAL_STORE} is a bare blob store, and has nothing to prune: name a folder of realms")
    for name in targets if isinstance(targets, list | tuple) else [targets]:
        if isinstance(name, str) and url_scheme(name):
            raise BadTarget(f"{name}: no such folder")
    found = open_deployments(targets, roots_suffice=True, **where)
    if found.errors:
        raise BadTarget(found.errors[0])
    for path in [*found.roots, *(each.location for each in found.deployments)]:
        if is_artifact(os.path.basename(path)):
            raise BadTarget(f"{path} is itself an archive: name the folder that holds it")
    if store := next((each for each in found.deployments if each.home is None), None):
        raise BadTarget(f"{store.location} holds no realm or state directory, so nothing in it is pruned")
    return found


def _candidate_at(path: StrPath, candidates: list[_Artifact]) -> str:
    real = os.path.join(os.path.realpath(Path(path).absolute().parent), Path(path).name)
    for each in candidates:
        if real == os.path.join(os.path.realpath(each.file.parent), each.file.name):
            return each.path
    raise BadInput(f"--discard {os.fspath(path)} is none of the artifacts of these targets")


_Links = Callable[[], dict[str, list[Path]]]


def _artifacts(folder: Path, owner: Deployment | None, links: _Links, report: PruneReport) -> Iterator[_Artifact]:
    """Folders count only in a root and at the top of a state directory. Only a regular file is a quarantine."""
    is_top = owner is not None and folder == Path(owner.location)
    if owner and not is_top and os.path.islink(folder):
        return
    folders_too = owner is None or (is_top and isinstance(folder_of(owner), MetaFolder))
    try:
        for entry in (names := names_in(folder)):
            if (name := ArtifactName.parse(entry)) and not _is_sibling(entry, names):
                path = folder / entry
                is_link = os.path.islink(path)
                if (not is_link and is_file(path)) or (
                    name.kind is ArtifactKind.BACKUP and (folders_too or not os.path.isdir(path))
                ):
                    yield _Artifact(path, name, owner, links)
    except OSError as error:
        report.errors.append(describe(error))


def _is_sibling(name: str, names: list[str]) -> bool:
    """A backup's WAL is a part of it, and shares its fate."""
    return any(name.endswith(suffix) and name.removesuffix(suffix) in names for suffix in SQLITE_SIBLINGS)


@dataclass(frozen=True)
class _Artifact:
    file: Path
    name: ArtifactName
    owner: Deployment | None
    links: _Links

    @property
    def path(self) -> str:
        return str(self.file)

    def measure(self) -> artifacts.Measure:
        return artifacts.measure(self.file)

    def needed_for(self) -> str | None:
        if self.owner and os.path.lexists(Path(self.owner.location, UPGRADE_JOURNAL)):
            return "Meta's upgrade of this state directory is unfinished"
        if self.name.original == FIRST_BOOT and os.path.lexists(self.file.with_name(FIRST_BOOT)):
            return "Meta's first start after its upgrade is still to come"
        link = artifacts.leading_into(self.file, self.links())
        return link and f"{link} leads into it"

    def contents(self) -> list[Deployment]:
        if os.path.islink(self.file):
            return []
        if not is_folder(self.file):
            has_sessions = self.name.original in SESSION_DATABASES and _head(self.file).startswith(_SQLITE)
            return [_database(self.file)] if has_sessions else []
        if home := home_at(self.file):
            search = Search(homes=[home])
        elif is_store(self.file):
            search = Search(stores=[self.file])
        else:
            (search := Search(enters_archives=True)).below(self.file)
        if unsearched := [each for each in search.passed_over if each.reason is Omission.UNSEARCHED]:
            raise Incomplete(str(unsearched[0]))
        found = [deployment_in(home) for home in search.homes] + [
            Deployment.of(open_store(each)) for each in search.stores
        ]
        found = [each for each in found if Path(each.location).resolve().is_relative_to(self.file.resolve())]
        own = {str(path) for home in search.homes for path in home.session_files()}
        others = (each for each in self._files() if each not in own and _may_hold_sessions(each))
        return found + [_database(Path(each)) for each in others]

    def is_orphan(self) -> bool:
        if os.path.islink(self.file) or os.path.exists(self.file.with_name(self.name.original)):
            return False
        if self.name.kind is ArtifactKind.QUARANTINE and self.name.original == "session_index.sqlite3":
            return False  # The runtime makes the index anew.
        known = tuple(each.location for each in self.contents())
        return any(_is_data(_head(path)) for path in self._files() if not path.startswith(known))

    def _files(self) -> Iterator[str]:
        if not is_folder(self.file):
            return iter([self.path])
        return (entry.path for entry in walk(self.file) if entry.is_file(follow_symlinks=False))

    def remove(self) -> None:
        artifacts.remove(self.file)
        for suffix in SQLITE_SIBLINGS:
            Path(self.path + suffix).unlink(missing_ok=True)


class _Run(_Artifact):
    """The backups and the journal of one run of `migrate`."""

    def is_orphan(self) -> bool:
        return False


class _Leftover(_Artifact):
    """A damaged file that was set aside in a store, or a write that never ended."""

    def needed_for(self) -> str | None:
        assert self.owner, "it lies in a deployment's store"
        if not (named := re.match("[0-9a-f]{64}", self.file.name)):
            return None
        sessions, blob_id = self.owner.sessions, BlobId.of(named[0])
        if verify_one(self.owner.store, named[0]).status is Status.OK:
            return None
        if sessions and any(isinstance(each, Tombstone) and each.blob_id == blob_id for each in sessions.tombstones()):
            return None
        return f"it may be all that is left of {blob_id}"

    def contents(self) -> list[Deployment]:
        return []

    def is_orphan(self) -> bool:
        return False


def _own_artifacts(home: HomeFolder, owner: Deployment, links: _Links, report: PruneReport) -> Iterator[_Artifact]:
    """Nothing is deleted through a link."""
    try:
        if not os.path.islink(home.path / BACKUPS):
            for run in filter(RUN_NAME.fullmatch, names_in(home.path / BACKUPS)):
                name = ArtifactName(ArtifactKind.BACKUP, run, int(started(run)))
                yield _Run(home.path / BACKUPS / run, name, owner, links)
        for stray in owner.store.strays():
            path = Path(owner.store.location, stray.key)
            is_plain = path.is_absolute() and not any(map(os.path.islink, (path, *path.parents[:2]))) and is_file(path)
            if stray.kind is StrayKind.LEFTOVER and is_plain:
                made = ArtifactName.parse(path.name)  # blobkit counts that time in nanoseconds.
                name = ArtifactName(ArtifactKind.QUARANTINE, path.name, made.made // 10**9 if made else 0)
                yield _Leftover(path, name, owner, links)
    except (BlobkitError, OSError) as error:
        report.errors.append(describe(error))


def _database(path: Path) -> Deployment:
    return Deployment(str(path), DeploymentKind.STORE, open_store("memory://"), DatabaseSessions(path))


def _may_hold_sessions(path: str) -> bool:
    return os.path.basename(path).startswith(SESSION_DATABASES) and _head(path).startswith(_SQLITE)


def _head(path: StrPath) -> bytes:
    if not is_file(path):
        return b""
    with open(path, "rb") as file:
        return file.read(_HEAD)


def _is_data(head: bytes) -> bool:
    """A database, an archive, an image or a session, and not a marker that an upgrade left."""
    return sniff_media_type(head) != UNKNOWN or b'"messages"' in head or b'"media_type"' in head
