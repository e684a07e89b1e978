"""A backend that lives and dies with the process."""

import io
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext

from blobkit.store.backend import Skimmed, skimmed


class _Reader(io.BytesIO):
    def __init__(self, data: bytes, modified: float) -> None:
        super().__init__(data)
        self.size, self.modified = len(data), modified


class _Staged(io.BytesIO):
    def __init__(self, backend: "MemoryBackend") -> None:
        self._backend = backend

    def commit(self, key: str) -> None:
        self._backend.objects[key] = self.getvalue(), time.time()


class MemoryBackend:
    location = "memory://"
    is_persistent = False
    concurrency = 1

    def __init__(self) -> None:
        self.objects: dict[str, tuple[bytes, float]] = {}

    def open(self, key: str) -> _Reader:
        if (found := self.objects.get(key)) is None:
            raise FileNotFoundError(key)
        return _Reader(*found)

    def skim(self, key: str) -> Skimmed:
        return skimmed(self.open(key))

    def names(self, folder: str, start: str = "", stop: str | None = None) -> Iterator[str]:
        prefix = f"{folder}/" if folder else ""
        names = {key[len(prefix) :].partition("/")[0] for key in list(self.objects) if key.startswith(prefix)}
        return (name for name in sorted(names) if start <= name and (stop is None or name < stop))

    def writing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def stage(self) -> _Staged:
        return _Staged(self)

    def sync(self, committed: Collection[str], found: Collection[str]) -> None:
        """Nothing here survives a power cut."""

    def preserve(self, key: str, copy: str) -> None:
        if found := self.objects.get(key):
            self.objects[copy] = found

    def delete(self, key: str) -> None:
        self.objects.pop(key, None)
