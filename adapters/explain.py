"""`explain` and `compare`."""

import os
import re
from contextlib import suppress
from typing import IO, Unpack

from blobkit.adapters.targets import AnyTargets, Where, default_targets, open_deployments
from blobkit.deployment import Deployment
from blobkit.errors import BadTarget, file_faults
from blobkit.hashing.files import StrPath
from blobkit.operations import compare as comparing, explain as explaining

_BLOB_FILE = re.compile(r"[0-9a-f]{64}\.(json|bin)\Z")


@file_faults()
def explain(
    text: StrPath | IO[bytes], targets: AnyTargets = None, *, file: StrPath | None = None, **where: Unpack[Where]
) -> explaining.Explanation:
    """The cause of each distinct failure in an error, an id or a log, with the proof. `file` is a copy of the image."""
    deployments = _searched(targets, where)
    if isinstance(text, str | os.PathLike) and is_log_file(text):
        with open(text, "rb") as log:
            return explaining.explain(log, deployments, file=file)
    return explaining.explain(os.fspath(text) if isinstance(text, os.PathLike) else text, deployments, file=file)


def is_log_file(text: StrPath) -> bool:
    return os.path.isfile(text) and not _BLOB_FILE.search(os.fspath(text))


@file_faults()
def compare(
    a: StrPath, b: StrPath, targets: AnyTargets = None, *, file: StrPath | None = None, **where: Unpack[Where]
) -> comparing.Comparison:
    """Whether two ids or files are the same image. They differ only if both payloads were hashed."""
    return comparing.compare(a, b, _searched(targets, where), file=file)


def _searched(targets: AnyTargets, where: Where) -> list[Deployment]:
    """Neither command needs a store, so there may be no default one, and an empty list of targets names none."""
    if targets is None:
        with suppress(BadTarget):
            targets = default_targets(where.get("context_root"))
    return [] if targets in (None, [], ()) else open_deployments(targets, **where).whole()
