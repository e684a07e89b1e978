"""Recognising a deployment's folder by the names in it."""

import os
import re
from pathlib import Path

from blobkit.deployment import DeploymentKind

REALM_MANIFEST = "realm_manifest.json"
_META_FILE = re.compile(
    r"runtime\.sqlite|meta-runtime\.lock|meta-adoption\.json|(meta|mobkit)_\w+\.sqlite3?"
    r"|continuity\.(sqlite3|db)|identity_continuity\.sqlite|sessions\.(db|sqlite)"
)


def deployment_kind(folder: Path) -> DeploymentKind | None:
    """Whether a folder is a Meta state directory or a realm. Meta comes first, as it holds a small realm."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if any(map(_META_FILE.fullmatch, names)):
        return DeploymentKind.META
    return DeploymentKind.REALM if REALM_MANIFEST in names else None
