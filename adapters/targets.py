"""The one resolver: from what an operator has at hand to the deployments or the store that it names."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypedDict, Unpack

lazy import platformdirs

from blobkit.adapters.backends import checked_endpoint, open_url, url_scheme
from blobkit.adapters.backends.local import LocalBackend
from blobkit.adapters.disk import is_folder, names_in, status_of
from blobkit.adapters.home import DiskHome
from blobkit.adapters.home.fences import blob_fence
from blobkit.adapters.home.layout import (
    BLOBS,
    PROJECT_REALMS,
    SMALL_REALMS,
    HomeFolder,
    MetaFolder,
    erased_ids,
    home_at,
    home_if_readable,
)
from blobkit.adapters.repositories import repository_at
from blobkit.adapters.search import Search, is_store
from blobkit.adapters.sessions import HomeSessions, HomeSessionWriter
from blobkit.artifacts import is_artifact
from blobkit.deployment import Deployment, DeploymentKind, Omission, PassedOver, Targets
from blobkit.errors import BadInput, BadTarget, Incomplete, ReadFailed, WrongType, describe, without_passwords
from blobkit.hashing.files import StrPath
from blobkit.sessions.source import NoSuchSession, StoredSession, is_session_id
from blobkit.store.backend import PUBLIC
from blobkit.store.base import BlobStore
from blobkit.store.keyed import KeyedStore
from blobkit.store.layouts import is_new, layout_store
lazy from blobkit.snapshots.repository import Repository

STORE_VARIABLE = "BLOBKIT_STORE"
LOCAL_STORE = ".blobkit"

Target = StrPath | Deployment | BlobStore
"""A path, a URL or an open object."""
AnyTargets = Target | Sequence[Target] | Targets | None
"""One target or several. None, or none, stands for the default ones."""


class Where(TypedDict, total=False):
    """The options that every command on deployments takes."""

    realm: str | None
    """Keeps only the realms of this id or folder name."""
    context_root: StrPath | None
    """The project whose `.rkat/realms` is a default target."""
    blobs: str | None
    """Where the one deployment's blobs are, if they are not beside its sessions."""
    endpoint_url: str | None


def default_targets(context_root: StrPath | None = None) -> list[str]:
    """BLOBKIT_STORE, or else those that exist of rkat's two default roots and `./.blobkit`."""
    if (chosen := os.environ.get(STORE_VARIABLE)) and context_root is None:
        return [chosen]
    if context_root is not None and not os.path.isdir(context_root):
        raise BadTarget(f"{os.fspath(context_root)}: no such folder")
    roots = [Path(context_root or ".") / PROJECT_REALMS, platformdirs.user_data_path("meerkat") / "realms"]
    candidates = [*roots, Path(LOCAL_STORE)]
    if present := [str(path) for path in candidates if _may_hold_something(path)]:
        return present
    looked = ", ".join(map(str, candidates))
    raise BadTarget(f"no store was named, {STORE_VARIABLE} is not set, and there is none at {looked}")


def _may_hold_something(folder: Path) -> bool:
    with suppress(OSError):
        return bool(names_in(folder))
    return True


def open_deployments(targets: AnyTargets = None, *, roots_suffice: bool = False, **where: Unpack[Where]) -> Targets:
    """Every deployment under the targets, each once. Nothing is created.

    With `roots_suffice`, a folder that is empty or has only archives is no error.
    """
    if isinstance(targets, Targets):
        return targets
    if unknown := where.keys() - Where.__annotations__:
        raise WrongType(f"there is no option {min(unknown)}")
    realm, blobs, endpoint_url = where.get("realm"), where.get("blobs"), checked_endpoint(where.get("endpoint_url"))
    given = listed_targets(targets) or list[Target](default_targets(where.get("context_root")))
    found = Targets(named=tuple(map(_name_of, given)))
    found.options = _options(realm=realm, blobs=blobs, endpoint_url=endpoint_url)
    for target in given:
        try:
            _add(found, target, blobs, endpoint_url, roots_suffice)
        except BadInput as error:
            found.errors.append(str(error))
        except (OSError, ReadFailed, Incomplete) as error:
            name = without_passwords(_name_of(target))
            detail = error.strerror if isinstance(error, OSError) and error.strerror else describe(error)
            found.passed_over.append(PassedOver(name, Omission.UNSEARCHED, detail.removeprefix(f"{name}: ")))
    opened = _distinct(found.deployments)
    found.roots = list({os.path.realpath(root): root for root in found.roots}.values())
    found.passed_over = list(dict.fromkeys(found.passed_over))
    found.deployments = [each for each in opened if realm in (None, each.realm, Path(each.location).name)]
    if not (opened or found.errors or found.unsearched or roots_suffice):
        found.errors.append(f"there is no live realm in {', '.join(found.roots)}")
    if opened and not found.deployments:
        found.errors.append(
            f"there is no realm {realm} among {', '.join(each.realm or each.location for each in opened)}"
        )
    if blobs and len(found.deployments) > 1:
        raise BadTarget(f"one blob store cannot be given to {len(found.deployments)} deployments: name one of them")
    return found


def open_some(targets: AnyTargets, where: Where) -> Targets:
    """For a command that goes on after a bad target. Raises BadTarget or Incomplete if no target is good."""
    found = open_deployments(targets, **where)
    if not (found.deployments or isinstance(targets, Targets)):
        found.whole()
    return found


def open_deployment(target: Target | None = None, **where: Unpack[Where]) -> Deployment:
    """The one deployment that a target names. Raises BadTarget if it names none or several."""
    return open_deployments(None if target is None else [target], **where).only()


def open_store(location: Target, layout: str | None = None, *, endpoint_url: str | None = None) -> BlobStore:
    """The store of a target with one deployment, or a new one at any other path or URL, such as `memory://`.

    Opening creates nothing: the first put makes a new store, in Meta's layout unless `layout` is "meerkat".
    """
    if isinstance(location, Deployment | BlobStore):
        return Deployment.of(location).store
    return _store_and_repository(_name_of(location), layout, endpoint_url)[0]


def _store_and_repository(
    name: str, layout: str | None, endpoint_url: str | None
) -> tuple[BlobStore, Repository | None]:
    """A backup repository stands for its store."""
    checked_endpoint(endpoint_url)
    try:
        if url_scheme(name):
            try:
                return open_url(name, layout, endpoint_url), None
            except BadTarget as error:
                if isinstance(error.__cause__, OSError) or not (repository := repository_at(name, endpoint_url)):
                    raise
        elif not (repository := repository_at(str(path := _absolute(name)))):
            return _store_at(path, layout), None
    except (OSError, ReadFailed) as error:
        raise Incomplete(error.detail if isinstance(error, ReadFailed) else describe(error)) from error
    if layout not in (None, repository.store.layout):
        raise BadTarget(f"{repository.location} is a backup repository, which has a layout of its own")
    return repository.store, repository


def listed_targets(targets: Target | Iterable[Target] | None) -> list[Target]:
    if isinstance(targets, str | os.PathLike | Deployment | BlobStore):
        return [targets]
    if isinstance(targets, Iterable) and not isinstance(targets, bytes):
        return list(targets)
    return [] if targets is None else [targets]


def _name_of(target: Target) -> str:
    if isinstance(target, Deployment | BlobStore):
        return target.location
    if not isinstance(target, str | os.PathLike):
        raise WrongType.of(target, "a target", "a path, a URL, a Deployment or a BlobStore")
    return os.fspath(target)


def _absolute(name: str) -> Path:
    if not name:
        raise BadTarget("an empty name is no folder")
    return Path(os.path.abspath(name))


def _options(**values: str | None) -> tuple[str, ...]:
    return tuple(word for name, value in values.items() if value for word in ("--" + name.replace("_", "-"), value))


def _distinct(deployments: list[Deployment]) -> list[Deployment]:
    found: dict[object, Deployment] = {}
    for each in deployments:
        is_local = os.path.isabs(each.location)
        name = each.location if each.store.is_persistent else id(each.store)
        found.setdefault(os.path.realpath(each.location) if is_local else name, each)
    return list(found.values())


def _add(found: Targets, target: Target, blobs: str | None, endpoint_url: str | None, roots_suffice: bool) -> None:
    if isinstance(target, Deployment | BlobStore):
        found.deployments.append(Deployment.of(target))
        return
    if not url_scheme(name := _name_of(target)):
        if not is_folder(path := _absolute(name)):
            raise BadTarget(f"{name}: {'not a folder' if status_of(path) else 'no such folder'}")
        search = _search(path)
        if roots_suffice and not (search.homes or search.roots) and all(map(is_artifact, names_in(path))):
            search.roots.append(path)
        unsearched = [each for each in search.passed_over if each.reason is Omission.UNSEARCHED]
        if search.homes or search.roots or unsearched:
            found.roots += map(str, search.roots)
            found.passed_over += search.passed_over
            found.deployments += (deployment_in(home, blobs, endpoint_url) for home in search.homes)
            return
    found.deployments.append(_bare_store(name, blobs, endpoint_url))


def _search(folder: Path) -> Search:
    search = Search()
    if is_store(folder) and not os.path.lexists(folder / BLOBS):
        return search
    home = home_at(folder)
    around = home_if_readable(folder.parent) if folder.name in SMALL_REALMS else None
    if isinstance(around, MetaFolder) and not isinstance(home, MetaFolder):
        search.homes.append(around)
    elif home:
        search.homes.append(home)
    elif not _home_of_blobs(folder):
        search.below(folder)
    return search


def _home_of_blobs(folder: Path) -> HomeFolder | None:
    homes = (home_if_readable(path.parent) for path in (folder, folder.resolve()) if path.name == BLOBS)
    return next(filter(None, homes), None)


def _store_at(path: Path, layout: str | None) -> BlobStore:
    if home := _home_of_blobs(path):
        return _own_store(home, layout, path)
    if not status_of(path):
        return layout_store(LocalBackend(str(path)), layout)
    if not is_folder(path):
        raise BadTarget(f"{path}: not a folder")
    if len(homes := _search(path).homes) > 1:
        raise BadTarget(f"name one of these deployments: {', '.join(str(home.path) for home in homes)}")
    if homes:
        return _own_store(homes[0], layout)
    return layout_store(LocalBackend(str(path / BLOBS if is_folder(path / BLOBS) else path)), layout)


def _own_store(home: HomeFolder, layout: str | None = None, path: Path | None = None) -> KeyedStore:
    backend = LocalBackend(str(path or home.blobs), fence=partial(blob_fence, home))
    store = layout_store(backend, layout, home.blob_layout)
    store.read_erased = partial(erased_ids, home.path)
    return store


def _bare_store(name: str, blobs: str | None, endpoint_url: str | None) -> Deployment:
    if blobs:
        raise BadTarget(f"{name} has no sessions that a second blob store could belong to")
    store, repository = _store_and_repository(name, None, endpoint_url)
    is_a_deployments = not url_scheme(name) and _home_of_blobs(Path(store.location))
    if isinstance(store, KeyedStore) and store.layout_is_default and not is_a_deployments:
        raise BadTarget(f"{store.location} is empty: it is no blob store, realm or state directory")
    location, options = (repository or store).location, _options(endpoint_url=endpoint_url)
    return Deployment(location, DeploymentKind.STORE, store, options=options, repository=repository)


def deployment_in(home: HomeFolder, blobs: str | None = None, endpoint_url: str | None = None) -> Deployment:
    own = _own_store(home)
    if blobs and not url_scheme(blobs) and not status_of(blobs):
        raise BadTarget(f"{blobs}: No such file or directory")
    store = open_store(blobs, endpoint_url=endpoint_url).modelled_on(home.blob_layout, PUBLIC) if blobs else own
    if isinstance(store, KeyedStore):
        store.read_erased = own.read_erased
    return Deployment(
        location=str(home.path),
        kind=home.kind,
        store=store,
        sessions=HomeSessions(home),
        realm=home.realm_id(),
        options=_options(blobs=blobs and store.location, endpoint_url=endpoint_url),
        session_writer=HomeSessionWriter(home),
        home=DiskHome(home),
        runtime_store=own if blobs and not own.is_same(store) and _is_in_use(own) else None,
    )


def _is_in_use(store: KeyedStore) -> bool:
    """A store that cannot be listed may be."""
    with suppress(ReadFailed, BadTarget):
        return not is_new(store.backend)
    return True


def folder_of(deployment: Deployment) -> HomeFolder | None:
    """The files of a deployment on a disk."""
    return deployment.home.folder if isinstance(deployment.home, DiskHome) else None


def find_session(deployments: list[Deployment], name: str) -> tuple[Deployment, StoredSession]:
    """The one session with this id, id prefix or member."""
    name, holders, faults = name.strip(" \"'"), [], []
    for deployment in deployments:
        try:
            if deployment.sessions is None:
                raise BadInput(f"{deployment.location} holds blobs alone: give --store the realm or state directory")
            holders.append((deployment, deployment.sessions.session(name)))
        except BadInput as error:
            faults.append(str(error))
    if len(holders) > 1:
        places = ", ".join(deployment.location for deployment, _ in holders)
        raise BadTarget(f"session {name} is in several deployments, so give --store one of them: {places}")
    if not holders:
        unknown = "" if is_session_id(name.lower()) else f"{name}: no such file, and not a session id; "
        raise NoSuchSession(unknown + "; ".join(dict.fromkeys(faults)))
    return holders[0]


def scope_of(targets: AnyTargets, where: Where) -> str:
    """One name for all that a run was asked to look at, which is the same whether or not it is there."""
    names = targets.named if isinstance(targets, Targets) else map(_name_of, listed_targets(targets))
    places = [name if url_scheme(name) else os.path.abspath(name) for name in names]
    return " ".join([*(places or ["default"]), *_options(realm=where.get("realm"))])
