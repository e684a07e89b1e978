"""A backend that lives and dies with the process."""

import io
import time
from collections.abc import Iterator

from blobkit.store.backend import Backend


class _Reader(io.BytesIO):
    def __init__(self, data: bytes, modified: float) -> None:
        super().__init__(data)
        self.size, self.modified = len(data), modified


class _Staged(io.BytesIO):
    def __init__(self, backend: MemoryBackend) -> None:
        self._backend = backend

    def commit(self, key: str) -> None:
        self._backend.objects[key] = self.getvalue(), time.time()


class MemoryBackend(Backend):
    location = "memory://"
    is_persistent = False

    def __init__(self) -> None:
        self.objects: dict[str, tuple[bytes, float]] = {}

    def open(self, key: str) -> _Reader:
        if (found := self.objects.get(key)) is None:
            raise FileNotFoundError(key)
        return _Reader(*found)

    def names(self, folder: str, start: str = "", stop: str | None = None) -> Iterator[str]:
        prefix = f"{folder}/" if folder else ""
        names = {key[len(prefix) :].partition("/")[0] for key in list(self.objects) if key.startswith(prefix)}
        return (name for name in sorted(names) if start <= name and (stop is None or name < stop))

    def stage(self, label: str = "") -> _Staged:
        return _Staged(self)

    def delete(self, key: str) -> None:
        self.objects.pop(key, None)
