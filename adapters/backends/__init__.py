"""Backends move bytes under keys. A URL's scheme says which one."""

import re
from collections.abc import Callable
from typing import Any
lazy from importlib.metadata import entry_points

from blobkit.errors import BadTarget
from blobkit.hashing.files import StrPath
from blobkit.store.backend import Backend
from blobkit.store.base import BlobStore
from blobkit.store.layouts import layout_store
lazy from blobkit.adapters.backends.memory import MemoryBackend
lazy from blobkit.adapters.backends.s3 import S3Backend

BACKENDS, STORES = "blobkit.backends", "blobkit.stores"
"""Entry point groups. Under a scheme, each has a function that takes the URL and gives a Backend, or a BlobStore."""

_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?(/[^\s@?#]*)?")


def url_scheme(location: StrPath) -> str | None:
    found = re.match(r"([A-Za-z][A-Za-z0-9+.-]*)://", location) if isinstance(location, str) else None
    return found[1].lower() if found else None


def checked_endpoint(endpoint: str | None) -> str | None:
    """Raises BadTarget, which never quotes the text: it may hold a password."""
    if endpoint is not None and not _ENDPOINT.fullmatch(endpoint):
        raise BadTarget("an S3 endpoint is http://HOST[:PORT] or https://HOST[:PORT], without credentials or a query")
    return endpoint


def open_backend(url: str, endpoint_url: str | None) -> Backend | None:
    """None if no backend is installed for the URL's scheme."""
    scheme = url_scheme(url) or ""
    if scheme == "memory":
        return MemoryBackend()
    if scheme == "s3":
        return S3Backend.from_url(url, endpoint_url)
    opener: Callable[[str], Backend] | None = _registered(BACKENDS, scheme)
    return opener(url) if opener else None


def open_url(url: str, layout: str | None, endpoint_url: str | None) -> BlobStore:
    if backend := open_backend(url, endpoint_url):
        return layout_store(backend, layout)
    scheme = url_scheme(url) or ""
    if open_custom := _registered(STORES, scheme):
        store: BlobStore = open_custom(url)
        if layout not in (None, store.layout):
            raise BadTarget(f"{url} is a store of its own kind, and takes no layout")
        return store
    raise BadTarget(f"no store is installed for {scheme}:// (entry point groups {BACKENDS} and {STORES})")


def _registered(group: str, scheme: str) -> Any:
    return next((entry.load() for entry in entry_points(group=group, name=scheme)), None)
