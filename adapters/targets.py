"""From what an operator has at hand to the deployments that it names."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from blobkit.adapters.home.layout import REALM_MANIFEST, SMALL_REALMS, deployment_kind
from blobkit.adapters.stores import open_store, url_scheme
from blobkit.deployment import Deployment, DeploymentKind
from blobkit.errors import BadTarget, BlobkitError, describe
from blobkit.hashing.files import StrPath
from blobkit.operations.twins import is_archive
from blobkit.store.layouts import stored_layout
from blobkit.store.meerkat import MeerkatStore
from blobkit.store.meta import MetaStore

STORE_VARIABLE = "BLOBKIT_STORE"
LOCAL_STORE = ".blobkit"
_PROJECT_REALMS = Path(".rkat", "realms")


@dataclass(frozen=True)
class Found:
    """The deployments that some targets name, and one message for each target that names none."""

    deployments: list[Deployment]
    errors: list[str]
    roots: list[Path] = field(default_factory=list)
    """The folders of realms that were searched."""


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
    errors: list[str] = []
    roots: dict[Path, Path] = {}
    for target in targets or default_targets(context_root):
        with _noting(errors):
            folders, swept = _search(target, errors)
            roots |= {root.resolve(): root for root in swept}
            if not folders and not swept:
                store = _bare_store(target, blobs, endpoint_url)
                found.setdefault(store.location if url_scheme(target) else os.path.realpath(store.location), store)
            for folder, kind in folders:
                with _noting(errors):
                    found.setdefault(os.path.realpath(folder), _deployment(folder, kind, blobs, endpoint_url))
    if not found and not errors:
        errors.append(f"there is no live realm in {', '.join(map(str, roots.values()))}")
    chosen = [each for each in found.values() if realm is None or realm in (each.realm, Path(each.location).name)]
    if found and not chosen:
        errors.append(
            f"there is no realm {realm} among {', '.join(each.realm or each.location for each in found.values())}"
        )
    if blobs and len(chosen) > 1:
        raise BadTarget(f"one blob store cannot be given to {len(chosen)} deployments: name one of them")
    return Found(chosen, errors, list(roots.values()))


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


@contextmanager
def _noting(errors: list[str]) -> Iterator[None]:
    try:
        yield
    except (BlobkitError, OSError) as error:
        errors.append(describe(error))


def _search(target: StrPath, errors: list[str]) -> tuple[list[tuple[Path, DeploymentKind]], list[Path]]:
    """The realms and state directories that a target names, and the folders of realms that were searched."""
    if url_scheme(target):
        return [], []
    path = Path(os.path.abspath(target))
    if not os.fspath(target) or not path.is_dir():
        raise BadTarget(f"{os.fspath(target)}: {'not a folder' if path.is_file() else 'no such folder'}")
    kind = deployment_kind(path)
    if (
        kind is not DeploymentKind.META
        and path.name in SMALL_REALMS
        and _readable_kind(path.parent) is DeploymentKind.META
    ):
        return [(path.parent, DeploymentKind.META)], []
    if kind:
        return [(path, kind)], []
    folders, roots = [], []
    # Looking for realms in a large store would list all of it.
    is_store = any(all((path / name).is_dir() for name in names) for names in (("objects", "meta"), ("00", "01")))
    for parent in [path] * (not is_store) + [path / _PROJECT_REALMS, path / "realms"]:
        if parent.is_dir() and (parent == path or _is_realms_root(parent)):
            children, unread = sorted(parent.iterdir()), list[str]()
            inside = []
            for child in children:
                with _noting(unread):
                    if child.name != "lost+found" and (kind := deployment_kind(child)):
                        inside.append((child, kind))
            if inside or _is_realms_root(parent):
                folders += [(child, kind) for child, kind in inside if not is_archive(child.name)]
                roots.append(parent)
                errors += unread
    return folders, roots


def _readable_kind(folder: Path) -> DeploymentKind | None:
    """The folder around a target may be closed to a user who can read the target."""
    return deployment_kind(folder) if os.access(folder, os.R_OK) else None


def _is_realms_root(path: Path) -> bool:
    return path.name == "realms" and path.parent.name in (".rkat", "meerkat")


def _bare_store(target: StrPath, blobs: str | None, endpoint_url: str | None) -> Deployment:
    if blobs:
        raise BadTarget(f"{os.fspath(target)} has no sessions that a second blob store could belong to")
    store = open_store(target, endpoint_url=endpoint_url)
    in_deployment = not url_scheme(target) and _readable_kind(Path(store.location).parent)
    if isinstance(store, MeerkatStore) and not in_deployment and stored_layout(store.backend) is None:
        raise BadTarget(f"{store.location} is empty: it is no blob store, realm or state directory")
    return Deployment(store.location, DeploymentKind.STORE, store, options=_option("--endpoint-url", endpoint_url))


def _deployment(folder: Path, kind: DeploymentKind, blobs: str | None, endpoint_url: str | None) -> Deployment:
    from blobkit.adapters.sessions import open_sessions

    store = open_store(blobs or folder, endpoint_url=endpoint_url)
    realm = _realm_id(folder) if kind is DeploymentKind.REALM else None
    if blobs and isinstance(store, MetaStore) and stored_layout(store.backend) is None and realm:
        store = MeerkatStore(store.backend)
    options = (*_option("--blobs", blobs and store.location), *_option("--endpoint-url", endpoint_url))
    return Deployment(str(folder), kind, store, open_sessions(folder, kind), realm, options)


def _option(name: str, value: str | None) -> tuple[str, ...]:
    return (name, value) if value else ()


def _realm_id(folder: Path) -> str:
    """The manifest's id. A manifest that cannot be read is the doctor's finding, so here the folder's name serves."""
    import msgspec

    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        if (manifest := folder / REALM_MANIFEST).is_file():
            return str(msgspec.json.decode(manifest.read_bytes())["realm_id"])
    return folder.name
