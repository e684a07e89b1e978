"""Opening a backup repository in a folder or under a URL. Other targets pay for no import here."""

import os
from contextlib import nullcontext, suppress

from blobkit.adapters.backends import checked_endpoint, open_backend, url_scheme
from blobkit.adapters.backends.local import LocalBackend
from blobkit.adapters.disk import status_of
from blobkit.adapters.home.layout import BLOBS
from blobkit.errors import BadTarget, Incomplete, ReadFailed, WrongType, describe
from blobkit.hashing.files import StrPath
from blobkit.snapshots import MARKER, SNAPSHOTS
from blobkit.store.backend import PRIVATE, Backend
from blobkit.store.layouts import is_new
from blobkit.store.listing import SHARD_NAMES
from blobkit.store.sidecar import OBJECTS, SIDECARS
lazy from blobkit.snapshots.index import NAME
lazy from blobkit.snapshots.repository import Repository
lazy from blobkit.snapshots.stores import LAYOUTS


def repository_at(name: str, endpoint_url: str | None = None) -> Repository | None:
    """None if the location is anything else. Raises OSError where that cannot be told."""
    backend = open_backend(name, endpoint_url) if url_scheme(name) else LocalBackend(name)
    return _opened(backend, endpoint_url) if backend and _is_repository(backend) else None


def open_repository(location: StrPath, endpoint_url: str | None = None, *, new_layout: str | None = None) -> Repository:
    """Raises BadTarget if there is none, and Incomplete if that cannot be told. Nothing is created.

    With `new_layout`, a location that is absent or empty will do. A store that has no blob yet takes that layout.
    """
    if not isinstance(location, str | os.PathLike):
        raise WrongType.of(location, "a repository", "a path or a URL")
    if not (name := os.fspath(location)):
        raise BadTarget("an empty name is no folder")
    try:
        backend = open_backend(name, checked_endpoint(endpoint_url)) if url_scheme(name) else LocalBackend(name)
        if not (backend and backend.is_persistent):
            raise BadTarget(f"{name} cannot hold a repository: name a folder, or s3://BUCKET/PREFIX")
        # A run that starts at the same time writes the marker before anything else.
        if not ((new_layout and is_new(backend)) or _is_repository(backend)):
            advice = ", and is not empty: name a new folder" if new_layout else ""
            raise BadTarget(f"{backend.location} is no backup repository{advice}")
        return _opened(backend, endpoint_url, new_layout)
    except (OSError, ReadFailed) as error:
        raise Incomplete(error.detail if isinstance(error, ReadFailed) else describe(error)) from error


def _is_repository(backend: Backend) -> bool:
    """Some tools copy no empty file, so an index is a sign too."""
    if isinstance(backend, LocalBackend) and not any(status_of(f"{backend.location}/{n}") for n in (MARKER, SNAPSHOTS)):
        return False
    with suppress(FileNotFoundError):
        backend.open(MARKER).close()
        return True
    with suppress(NotADirectoryError):
        return any(map(NAME.match, backend.names(SNAPSHOTS)))
    return False


def _opened(backend: Backend, endpoint_url: str | None, new_layout: str | None = None) -> Repository:
    backend.restrict(PRIVATE)
    location = f"{backend.location}/{BLOBS}"
    remote = open_backend(location, endpoint_url) if url_scheme(location) else None
    blobs = remote or LocalBackend(location, fence=nullcontext)  # Like a deployment's, it is empty when absent.
    names = set(blobs.names(""))
    if names & {OBJECTS, SIDECARS}:
        layout = "meta"
    elif names.intersection(SHARD_NAMES):
        layout = "meerkat"
    else:
        layout = new_layout or "meta"
    return Repository(backend, LAYOUTS[layout](blobs))
