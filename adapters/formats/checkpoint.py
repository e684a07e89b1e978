"""A folder of unfinished `verify` runs, one JSON file each."""

import hashlib
from pathlib import Path

import msgspec

from blobkit.adapters.disk import make_folder, replacing
from blobkit.errors import BadInput
from blobkit.hashing.files import StrPath
from blobkit.scan.checkpoint import Run
from blobkit.store.backend import PRIVATE

VERSION = 1


class _File(msgspec.Struct):
    version: int
    run: msgspec.Raw = msgspec.Raw(b"null")


class FolderCheckpoint:
    """Runs over different stores or shards may share one folder."""

    def __init__(self, folder: StrPath) -> None:
        self._folder = Path(folder)

    def _path(self, key: str) -> Path:
        return self._folder / f"verify-{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"

    def load(self, key: str) -> Run | None:
        path = self._path(key)
        try:
            file = msgspec.json.decode(path.read_bytes(), type=_File)
            if file.version != VERSION:
                raise BadInput(f"{path} is a checkpoint of version {file.version}, which needs a newer blobkit")
            return msgspec.json.decode(file.run, type=Run)
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise BadInput(f"{path} is a damaged checkpoint ({error}): delete it to start afresh") from None

    def save(self, key: str, run: Run) -> None:
        make_folder(self._folder)
        with replacing(self._path(key), PRIVATE) as file:
            file.write(msgspec.json.encode({"version": VERSION, "run": run}))

    def retire(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)
