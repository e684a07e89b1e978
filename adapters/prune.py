"""Finding old maintenance artifacts where rkat and Meta look for them, and deleting those that hold no only copy."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from blobkit.adapters.home.artifacts import remove, size_of
from blobkit.adapters.home.layout import UPGRADE_JOURNAL, deployment_kind
from blobkit.adapters.stores import open_store, url_scheme
from blobkit.adapters.targets import open_deployment
from blobkit.deployment import Deployment, DeploymentKind
from blobkit.errors import BadTarget, BlobkitError, describe
from blobkit.hashing.files import StrPath
from blobkit.operations import advice
from blobkit.operations.prune import (
    DEFAULT_AGE_DAYS,
    Action,
    Artifact,
    ArtifactKind,
    ArtifactName,
    Hold,
    PruneReport,
    blob_hold,
)

_INNER_FOLDERS = {
    DeploymentKind.REALM: ("memory", "sessions_jsonl", "mobs"),
    DeploymentKind.META: ("agent-memory", "agent-memory-sqlite"),
}
_FIRST_BOOT = "storage-migrate-native.first-boot.json"


@dataclass(frozen=True)
class _Found:
    """`owner` is the live deployment that the artifact lies in."""

    path: Path
    name: ArtifactName
    owner: Deployment | None


def swept_roots(target: StrPath) -> list[Path]:
    """The deployment or folders of deployments that a target names. Raises BadTarget for any other folder."""
    path = Path(os.path.abspath(target))
    if url_scheme(target) or not os.fspath(target) or not path.is_dir():
        raise BadTarget(f"{os.fspath(target)}: no such folder")
    if ArtifactName.parse(path.name):
        raise BadTarget(f"{path} is itself an archive: name the folder that holds it")
    if deployment_kind(path):
        return [path]
    folders = [path, path / ".rkat" / "realms", *[path / "realms"] * (path.name in (".rkat", "meerkat"))]
    if roots := [folder for folder in folders if folder.is_dir() and _is_root(folder)]:
        return roots
    raise BadTarget(f"{path} holds no realm or state directory, so nothing in it is pruned")


def _is_root(folder: Path) -> bool:
    """It holds a deployment, live or archived, or nothing but what deployments leave."""
    children = list(folder.iterdir())
    visible = [child.name for child in children if not child.name.startswith(".") or child.name == ".rkat"]
    return any(map(_kind, children)) or all(map(ArtifactName.parse, visible))


def _kind(folder: Path) -> DeploymentKind | None:
    with suppress(PermissionError):
        return deployment_kind(folder)
    return None


def prune(
    targets: Sequence[StrPath],
    *,
    older_than_days: int = DEFAULT_AGE_DAYS,
    realm: str | None = None,
    apply: bool = False,
) -> PruneReport:
    """List the artifacts under the targets, and with `apply` delete the old ones. Raises BadTarget before that.

    An archive stays while it holds a good blob that no live copy of its realm, among the targets, can prove.
    """
    roots = list({root.resolve(): root for target in targets for root in swept_roots(target)}.values())
    report = PruneReport("apply" if apply else "dry_run", list(map(str, roots)), older_than_days)
    folders = {folder.resolve(): folder for root in roots for folder in _live_folders(root)}
    live = list(map(open_deployment, folders.values()))
    chosen = [each for each in live if realm in (None, each.realm, Path(each.location).name)]
    found = [item for root in roots if not _kind(root) for item in _artifacts(root, None, report)]
    found = [item for item in found if realm in (None, item.name.original)]
    if realm and not (found or chosen):
        raise BadTarget(f"there is no realm {realm} in {', '.join(report.swept_roots)}")
    for owner in chosen:
        for inner in ("", *_INNER_FOLDERS[owner.kind]):
            found += _artifacts(Path(owner.location, inner), owner, report)
    for item in found:
        age, size = item.name.age_days(time.time()), size_of(item.path)
        action, hold = (Action.KEPT, None) if age < older_than_days else _settle(item, live, apply, report)
        reason, rescue = (hold.reason, hold.rescue) if hold else (None, None)
        report.artifacts.append(Artifact(str(item.path), item.name.kind, size, age, action, reason, rescue))
    return report


def _live_folders(root: Path) -> list[Path]:
    folders = [root] if _kind(root) else sorted(root.iterdir())
    return [folder for folder in folders if not ArtifactName.parse(folder.name) and _kind(folder)]


def _artifacts(folder: Path, owner: Deployment | None, report: PruneReport) -> Iterator[_Found]:
    """Folders count only in a root and at the top of a state directory. Only a regular file is a quarantine."""
    folders_too = owner is None or (owner.kind is DeploymentKind.META and folder == Path(owner.location))
    if not folder.is_dir() or (owner and folder.is_symlink() and folder != Path(owner.location)):
        return
    try:
        for path in sorted(folder.iterdir()):
            if name := ArtifactName.parse(path.name):
                is_file = path.is_file() and not path.is_symlink()
                if is_file or (name.kind is ArtifactKind.BACKUP and (folders_too or not path.is_dir())):
                    yield _Found(path, name, owner)
    except OSError as error:
        report.errors.append(describe(error))


def _settle(item: _Found, live: list[Deployment], apply: bool, report: PruneReport) -> tuple[Action, Hold | None]:
    with ExitStack() as fences:
        try:
            if apply and item.owner:
                fences.enter_context(item.owner.store.writer())
            if hold := _in_use(item, live) or _only_copy(item, live, fences if apply else None, report):
                return Action.KEPT, hold
        except (BlobkitError, OSError) as error:
            report.errors.append(f"{item.path} was kept: {describe(error)}")
            return Action.KEPT, Hold(describe(error))
        try:
            if apply:
                remove(item.path)
        except OSError as error:
            report.errors.append(f"{item.path} could not be deleted: {describe(error)}")
            return Action.DELETE_FAILED, None
    return Action.DELETED if apply else Action.WOULD_DELETE, None


def _in_use(item: _Found, live: list[Deployment]) -> Hold | None:
    if item.owner and Path(item.owner.location, UPGRADE_JOURNAL).exists():
        return Hold("Meta's upgrade of this state directory is unfinished")
    if item.name.original == _FIRST_BOOT and item.path.with_name(_FIRST_BOOT).exists():
        return Hold("Meta's first start after its upgrade is still to come")
    for each in live if item.path.is_dir() else ():
        places = [Path(each.location), *Path(each.location).glob("*"), *Path(each.store.location).glob("*")]
        real = item.path.resolve()
        if link := next((p for p in places if p != item.path and p.resolve().is_relative_to(real)), None):
            return Hold(f"{link} leads into it")
    return None


def _only_copy(item: _Found, live: list[Deployment], fences: ExitStack | None, report: PruneReport) -> Hold | None:
    """With `fences`, the live blobs that replace the archive's are made durable, and their fence is kept."""
    if not (archive := _archived(item.path)):
        return None
    heirs = [each for each in live if _succeeds(each, archive, item)]
    holds = []
    for heir in heirs:
        writer = fences.enter_context(heir.store.writer()) if fences else None
        if hold := blob_hold(archive, heir):
            holds.append(hold)
            continue
        if writer:
            writer.keep(archive.store.ids())
            writer.sync()
        return None
    if holds or not blob_hold(archive, Deployment.of(open_store("memory://"))):
        return next(iter(holds), None)
    reason = f"it holds good blobs, and no live copy of {archive.realm or item.name.original} is among the targets"
    return Hold(reason, advice.command("prune", *report.swept_roots, "LIVE_ROOT"))


def _archived(path: Path) -> Deployment | None:
    """The deployment or blob store that an artifact is, if it is one."""
    if path.is_symlink() or not path.is_dir():
        return None
    if deployment_kind(path):
        return open_deployment(path)
    try:
        return Deployment(str(path), DeploymentKind.STORE, open_store(path))
    except BadTarget as error:
        if error.__cause__:
            raise
        return None


def _succeeds(live: Deployment, archive: Deployment, item: _Found) -> bool:
    if archive.realm and archive.realm == live.realm:
        return True
    return live is item.owner or Path(live.location) == item.path.with_name(item.name.original)
