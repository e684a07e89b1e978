"""`blobkit-garbage/`, in a deployment's folder or a backup repository: a store for each run of `gc`."""

import os
from contextlib import nullcontext, suppress
from dataclasses import dataclass

from blobkit.adapters.backends import open_backend, url_scheme
from blobkit.adapters.backends.local import LocalBackend
from blobkit.adapters.home.layout import GARBAGE
from blobkit.deployment import Deployment
from blobkit.errors import ReadFailed, Refused, faults_as
from blobkit.sessions.writer import RUN_NAME
from blobkit.store.backend import Backend
from blobkit.store.base import BlobStore
from blobkit.store.layouts import LAYOUTS
from blobkit.store.listing import StrayKind


@dataclass(frozen=True)
class GarbageFolder:
    deployment: Deployment
    endpoint_url: str | None = None

    def runs(self) -> dict[str, BlobStore]:
        if not (self.deployment.home or self.deployment.repository):
            return {}
        with faults_as(ReadFailed):
            return {
                name: self._store(name) for name in sorted(self._backend("").names(GARBAGE)) if RUN_NAME.fullmatch(name)
            }

    def new(self, run: str) -> BlobStore:
        if os.path.islink(folder := f"{self.deployment.location}/{GARBAGE}"):
            raise Refused(f"{folder} is a link, and nothing is deleted through one: remove it")
        return self._store(run)

    def tidy(self, run: str) -> None:
        store = self.new(run)
        if next(store.ids(), None) is None:
            for stray in store.strays():
                if stray.kind is StrayKind.LEFTOVER:
                    store.discard_stray(stray)
            for folder, _, _ in os.walk(store.location, topdown=False):
                with suppress(OSError):  # It stays if anything foreign is in it.
                    os.rmdir(folder)

    def _store(self, run: str) -> BlobStore:
        return LAYOUTS[self.deployment.store.layout or "meerkat"](self._backend(f"/{GARBAGE}/{run}"))

    def _backend(self, below: str) -> Backend:
        location = self.deployment.location + below
        remote = open_backend(location, self.endpoint_url) if url_scheme(location) else None
        return remote or LocalBackend(location, fence=nullcontext)
