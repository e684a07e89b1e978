"""What a deployment's files take, apart from its blobs."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from blobkit.adapters.disk import usage_of, walk
from blobkit.adapters.home.contents import beside
from blobkit.adapters.home.layout import BACKUPS, BLOBS, GARBAGE, SQLITE_SIBLINGS, HomeFolder
from blobkit.artifacts import ArtifactKind, is_artifact, looks_set_aside
from blobkit.contents import FileClass
from blobkit.store.backend import Usage

_BLOB = re.compile(rf"{BLOBS}/(objects/[0-9a-f]{{64}}\.bin|meta/[0-9a-f]{{64}}\.json|(..)/\2[0-9a-f]{{62}}\.json)")


def classified_files(home: HomeFolder) -> Iterator[tuple[FileClass, Usage]]:
    """No link is followed."""
    databases = {f"{path}{suffix}" for path in home.databases() for suffix in ("", *SQLITE_SIBLINGS)}
    yield FileClass.OTHER, usage_of(os.stat(home.path))
    top = len(str(home.path)) + 1
    for entry in walk(home.path):
        if not _BLOB.fullmatch(name := entry.path[top:]):
            with suppress(FileNotFoundError):
                use = FileClass.DATABASES if entry.path in databases else _class_of(Path(name).parts)
                yield use, usage_of(entry.stat(follow_symlinks=False))
    for archive in (path for path in beside(home) if is_artifact(path.name)):
        yield FileClass.BACKUPS, usage_of(archive.lstat())
        if not os.path.islink(archive) and os.path.isdir(archive):
            yield from ((FileClass.BACKUPS, usage_of(entry.stat(follow_symlinks=False))) for entry in walk(archive))


def _class_of(parts: tuple[str, ...]) -> FileClass:
    kinds = set(map(looks_set_aside, parts))
    if (len(parts) > 1 and parts[0] == BACKUPS) or ArtifactKind.BACKUP in kinds:
        return FileClass.BACKUPS
    if (len(parts) > 1 and parts[0] == GARBAGE) or ArtifactKind.QUARANTINE in kinds:
        return FileClass.SET_ASIDE
    return FileClass.OTHER
