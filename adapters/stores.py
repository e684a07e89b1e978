"""Opening a blob store by its path or URL."""

import os
import re
from contextlib import suppress
from pathlib import Path

from blobkit.adapters.backends.local import LocalBackend
from blobkit.adapters.backends.memory import MemoryBackend
from blobkit.adapters.home.layout import deployment_kind
from blobkit.deployment import DeploymentKind
from blobkit.errors import BadTarget, faults_as
from blobkit.hashing.files import StrPath
from blobkit.store.base import BlobStore
from blobkit.store.layouts import layout_store

ENTRY_POINTS = "blobkit.stores"


def url_scheme(location: StrPath) -> str | None:
    found = re.match(r"([A-Za-z][A-Za-z0-9+.-]*)://", location) if isinstance(location, str) else None
    return found[1].lower() if found else None


def open_store(location: StrPath, layout: str | None = None, *, endpoint_url: str | None = None) -> BlobStore:
    """The store at a blob folder, a realm, a Meta state directory, `s3://bucket/prefix` or `memory://`.

    Opening creates nothing: the first put makes a new store, in Meta's layout unless `layout` is "meerkat". Any other
    URL goes to the function that the entry point group `blobkit.stores` has under its scheme.
    """
    match url_scheme(location):
        case None:
            return _open_folder(Path(os.path.abspath(location)), layout)
        case "memory":
            return layout_store(MemoryBackend(), layout)
        case "s3":
            from blobkit.adapters.backends.s3 import S3Backend

            return layout_store(S3Backend.from_url(str(location), endpoint_url), layout)
        case scheme:
            return _open_registered(scheme, str(location))


def _open_folder(path: Path, layout: str | None) -> BlobStore:
    with faults_as(BadTarget):
        if deployment_kind(path) or (path / "blobs").is_dir():
            path /= "blobs"
    kind = None
    for folder in (path, path.resolve()):
        with suppress(PermissionError):
            if folder.name == "blobs" and (kind := deployment_kind(folder.parent)):
                break
    if kind is None:
        backend = LocalBackend(str(path))
        return layout_store(backend, layout, None if os.path.lexists(path) else layout or "meta")
    # Meta has no fence for its blobs, but its maintenance holds that of every database.
    fenced, native = ("realm", "meerkat") if kind is DeploymentKind.REALM else ("runtime.sqlite", "meta")
    return layout_store(LocalBackend(str(path), fence=str(folder.parent / fenced), optional=True), layout, native)


def _open_registered(scheme: str, url: str) -> BlobStore:
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS, name=scheme):
        store: BlobStore = entry.load()(url)
        return store
    raise BadTarget(f"no store is installed for {scheme}:// (entry point group {ENTRY_POINTS})")
