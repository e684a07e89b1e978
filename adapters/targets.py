"""From what an operator has at hand to the deployments that it names."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from blobkit.adapters.folders import REALM_MANIFEST, deployment_kind
from blobkit.adapters.stores import open_store, url_scheme
from blobkit.deployment import Deployment, DeploymentKind
from blobkit.errors import BadTarget, BlobkitError, describe
from blobkit.hashing.files import StrPath
from blobkit.store.layouts import stored_layout
from blobkit.store.listing import SHARD_NAMES
from blobkit.store.meerkat import MeerkatStore

STORE_VARIABLE = "BLOBKIT_STORE"
LOCAL_STORE = ".blobkit"
_PROJECT_REALMS = Path(".rkat", "realms")


@dataclass(frozen=True)
class Found:
    """The deployments that some targets name, and one message for each target that names none."""

    deployments: list[Deployment]
    errors: list[str]


def default_targets(context_root: StrPath | None = None) -> list[str]:
    """BLOBKIT_STORE, or else those that exist of rkat's two default roots and `./.blobkit`."""
    import platformdirs

    if (chosen := os.environ.get(STORE_VARIABLE)) and context_root is None:
        return [chosen]
    if context_root is not None and not os.path.isdir(context_root):
        raise BadTarget(f"{os.fspath(context_root)}: no such folder")
    roots = [Path(context_root or ".") / _PROJECT_REALMS, platformdirs.user_data_path("meerkat") / "realms"]
    candidates = [*roots, Path(LOCAL_STORE)]
    if present := [str(path) for path in candidates if path.is_dir() and any(path.iterdir())]:
        return present
    looked = ", ".join(map(str, candidates))
    raise BadTarget(f"no store was named, {STORE_VARIABLE} is not set, and there is none at {looked}")


def open_deployments(
    targets: Sequence[StrPath] = (),
    *,
    realm: str | None = None,
    context_root: StrPath | None = None,
    blobs: str | None = None,
    endpoint_url: str | None = None,
) -> Found:
    """Every deployment under the targets, or under the default ones, each once. Nothing is created.

    `realm` keeps only the realms of that id or folder name. `blobs` is where the one deployment keeps its blobs, if
    that is not beside its sessions.
    """
    found: dict[str, Deployment] = {}
    errors = []
    for target in targets or default_targets(context_root):
        try:
            for deployment in _under(target, blobs, endpoint_url):
                is_url = url_scheme(deployment.location)
                found.setdefault(deployment.location if is_url else os.path.realpath(deployment.location), deployment)
        except (BlobkitError, OSError) as error:
            errors.append(describe(error))
    chosen = [each for each in found.values() if realm is None or realm in (each.realm, Path(each.location).name)]
    if found and not chosen:
        errors.append(
            f"there is no realm {realm} among {', '.join(each.realm or each.location for each in found.values())}"
        )
    if blobs and len(chosen) > 1:
        raise BadTarget(f"one blob store cannot be given to {len(chosen)} deployments: name one of them")
    return Found(chosen, errors)


def open_deployment(
    target: StrPath | None = None,
    *,
    realm: str | None = None,
    blobs: str | None = None,
    endpoint_url: str | None = None,
) -> Deployment:
    """The one deployment that a target names. Raises BadTarget if it names none or several."""
    found = open_deployments([] if target is None else [target], realm=realm, blobs=blobs, endpoint_url=endpoint_url)
    if found.errors:
        raise BadTarget(found.errors[0])
    if len(found.deployments) > 1:
        raise BadTarget(f"name one of these deployments: {', '.join(each.location for each in found.deployments)}")
    return found.deployments[0]


def _under(target: StrPath, blobs: str | None, endpoint_url: str | None) -> Iterator[Deployment]:
    if not url_scheme(target):
        path = Path(os.path.abspath(target))
        if not os.fspath(target) or not path.is_dir():
            raise BadTarget(f"{os.fspath(target)}: {'not a folder' if path.is_file() else 'no such folder'}")
        if folders := _deployment_folders(path):
            yield from (_deployment(folder, kind, blobs, endpoint_url) for folder, kind in folders)
            return
    if blobs:
        raise BadTarget(f"{os.fspath(target)} has no sessions that a second blob store could belong to")
    store = open_store(target, endpoint_url=endpoint_url)
    in_deployment = not url_scheme(target) and deployment_kind(Path(store.location).parent)
    if isinstance(store, MeerkatStore) and not in_deployment and stored_layout(store.backend) is None:
        raise BadTarget(f"{store.location} is empty: it is no blob store, realm or state directory")
    yield Deployment(store.location, DeploymentKind.STORE, store)


def _deployment_folders(path: Path) -> list[tuple[Path, DeploymentKind]]:
    if kind := deployment_kind(path):
        return [(path, kind)]
    if any((path / name).is_dir() for name in ("objects", "00")) and not (path / ".rkat").is_dir():
        return []
    parents = [path, path / _PROJECT_REALMS] + [path / "realms"] * (path.name in (".rkat", "meerkat"))
    children = [child for parent in parents if parent.is_dir() for child in sorted(parent.iterdir())]
    return [(child, kind) for child in children if _is_live(child.name) and (kind := deployment_kind(child))]


def _is_live(name: str) -> bool:
    """An archived realm keeps its manifest, and counts only when it is named itself. A shard is never a realm."""
    return ".pre-" not in name and name != "lost+found" and not (len(name) == 2 and name in SHARD_NAMES)


def _deployment(folder: Path, kind: DeploymentKind, blobs: str | None, endpoint_url: str | None) -> Deployment:
    from blobkit.adapters.sessions import open_sessions

    store = open_store(blobs or folder, endpoint_url=endpoint_url)
    realm = _realm_id(folder) if kind is DeploymentKind.REALM else None
    return Deployment(str(folder), kind, store, open_sessions(folder, kind), realm)


def _realm_id(folder: Path) -> str:
    """The manifest's id. A manifest that cannot be read is the doctor's finding, so here the folder's name serves."""
    import msgspec

    try:
        return str(msgspec.json.decode((folder / REALM_MANIFEST).read_bytes())["realm_id"])
    except (OSError, ValueError, KeyError, TypeError):
        return folder.name
