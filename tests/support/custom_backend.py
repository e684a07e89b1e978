"""The least that a user's own Backend needs."""

import io
from contextlib import contextmanager
from functools import cache

from blobkit import Backend


class DictBackend(Backend):
    is_persistent = False

    def __init__(self, location="shelf://"):
        self.location, self.objects = location, {}

    def open(self, key):
        if key not in self.objects:
            raise FileNotFoundError(key)
        file = io.BytesIO(data := self.objects[key])
        file.size, file.modified = len(data), 0.0
        return file

    def names(self, folder, start="", stop=None):
        prefix = f"{folder}/" if folder else ""
        names = {key.removeprefix(prefix).split("/")[0] for key in list(self.objects) if key.startswith(prefix)}
        return (name for name in sorted(names) if start <= name and (stop is None or name < stop))

    @contextmanager
    def stage(self, label=""):
        staged = io.BytesIO()
        staged.commit = lambda key: self.objects.update({key: staged.getvalue()})
        yield staged

    def delete(self, key):
        self.objects.pop(key, None)


open_url = cache(DictBackend)
