"""Recognising a deployment's folder by the names in it."""

import os
import re
from pathlib import Path

from blobkit.deployment import DeploymentKind

REALM_MANIFEST = "realm_manifest.json"
UPGRADE_JOURNAL = "storage-migrate-native.journal.json"
SMALL_REALMS = ("meta", "mobkit")
"""The names of the realm inside a Meta state directory."""

_META_FILE = re.compile(
    r"runtime\.sqlite|meta-runtime\.lock|meta-adoption\.json|(meta|mobkit)_(console|metadata)\.sqlite3?"
    r"|continuity\.sqlite3|identity_continuity\.sqlite"
)
_OLD_META_FILES = {"continuity.db", "sessions.db", "sessions.sqlite"}
_REALM_SESSIONS = {"sessions.sqlite3", "runtime.sqlite3", "sessions_jsonl"}


def deployment_kind(folder: Path) -> DeploymentKind | None:
    """Whether a folder is a Meta state directory or a realm. Meta comes first, as it holds a small realm.

    Other programs have a `sessions.db` too, so such a name counts only beside `blobs/`. So does a realm's, where the
    manifest is lost.
    """
    try:
        names = set(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return None
    if any(map(_META_FILE.fullmatch, names)):
        return DeploymentKind.META
    if REALM_MANIFEST in names:
        return DeploymentKind.REALM
    if "blobs" in names and names & (_OLD_META_FILES | _REALM_SESSIONS):
        is_meta = names & _OLD_META_FILES or (folder / "blobs" / "objects").is_dir()
        return DeploymentKind.META if is_meta else DeploymentKind.REALM
    return None
