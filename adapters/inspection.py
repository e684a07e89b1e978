"""The doctor's checks of a deployment's own files: manifest, ledgers, leases, locks, backups and markers."""

import os
import shlex
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

import msgspec

from blobkit.adapters.home.layout import REALM_MANIFEST, UPGRADE_JOURNAL, deployment_kind
from blobkit.adapters.home.leases import leases
from blobkit.adapters.sessions.census import check_database
from blobkit.adapters.sessions.database import FAULTS
from blobkit.adapters.sessions.homes import Generation, databases, entries, generation, read_file, read_object, realms
from blobkit.deployment import Deployment, DeploymentKind
from blobkit.errors import describe
from blobkit.operations import advice
from blobkit.operations.doctor.report import GET_ACCESS, Finding, Inventory, Severity
from blobkit.operations.twins import is_archive

ERROR, WARNING, INFO = Severity

_NEWEST_MANIFEST = 3
_MANIFEST_LOCK_SECONDS = 30
_FIRST_START_SECONDS = 600


class _Manifest(msgspec.Struct):
    realm_id: str
    backend: str
    manifest_format: int = 1
    provider: str | None = None


def inspect_deployment(deployment: Deployment) -> tuple[Inventory, list[Finding]]:
    """The doctor's Inspector for folders. It takes no lock, not even to probe one, which could turn a runtime away."""
    folder, kind = Path(deployment.location), deployment.kind
    name = deployment.realm or folder.name
    if kind is DeploymentKind.STORE:
        return Inventory(name, deployment.location, []), [_blobs_alone(deployment)]
    found, backend, layout, listed = list[Finding](), None, None, []
    if kind is DeploymentKind.REALM:
        backend = _check_manifest(folder / REALM_MANIFEST, found)
    else:
        layout = _check_generation(folder, found)
    try:
        listed = [check_database(path, deployment, found) for path in databases(folder, kind)]
    except OSError as error:
        found.append(_not_read("state-root-unreadable", error))
    for realm, check in product(realms(folder, kind), (_halts, _leases, _locks, _named_files)):
        try:
            found += check(realm)
        except OSError as error:
            found.append(_not_read("state-root-unreadable", error))
    return Inventory(name, deployment.location, listed, backend, layout), found


def inspect_roots(roots: Iterable[Path]) -> Iterator[Finding]:
    """What folders of realms hold besides realms."""
    for root in roots:
        for path in sorted(root.iterdir()):
            if path.name.startswith(".realm-first-start.") and (age := _age(path)) is not None:
                severity = WARNING if age > _FIRST_START_SECONDS else INFO
                yield Finding(severity, "first-start-marker", f"a realm's first start began {age} s ago", str(path))
            elif is_archive(path.name):
                yield Finding(INFO, "backup-artifact", f"{path.name} is an archive, and was not checked", str(path))


def _blobs_alone(deployment: Deployment) -> Finding:
    parent, fix = Path(deployment.location).parent, None
    with suppress(OSError):
        if parent.is_absolute() and deployment_kind(parent):
            fix = advice.command("doctor", parent)
    message = "this is a blob store alone, so no session was checked"
    return Finding(INFO, "sessions-not-checked", message, deployment.location, fix=fix)


def _check_manifest(path: Path, found: list[Finding]) -> str | None:
    """The realm's backend."""
    if os.path.lexists(path) and not path.is_file():
        found.append(Finding(ERROR, "storage-path-wrong-type", f"{path} is not a regular file", str(path)))
        return None
    try:
        manifest = msgspec.json.decode(read_file(path), type=_Manifest)
    except PermissionError as error:
        found.append(_not_read("realm-manifest-unreadable", error))
        return None
    except FAULTS as error:
        message, fix = f"the manifest cannot be read: {describe(error)}", "restore it from a backup"
        found.append(Finding(ERROR, "realm-manifest-unreadable", message, str(path), fix=fix))
        return None
    if manifest.manifest_format > _NEWEST_MANIFEST:
        message = f"the manifest is of format {manifest.manifest_format}, and blobkit knows up to {_NEWEST_MANIFEST}"
        found.append(Finding(ERROR, "manifest-from-the-future", message, str(path), unchecked=True))
    if manifest.provider or manifest.backend.startswith("external:"):
        message = f"{manifest.provider or manifest.backend} keeps this realm's sessions, where blobkit cannot read them"
        found.append(Finding(INFO, "external-provider-realm", message, str(path), unchecked=True))
    return manifest.backend


def _check_generation(folder: Path, found: list[Finding]) -> Generation | None:
    try:
        layout = generation(folder)
    except FAULTS:
        return None  # The check of that database says why.
    if layout is Generation.UPGRADING:
        is_native = (folder / UPGRADE_JOURNAL).exists()
        verb = "storage-migrate-native" if is_native else "storage-adopt-predecessor"
        fix = shlex.join(["meta_gateway", verb, "--state-dir", str(folder), "--apply"])
        found.append(Finding(WARNING, "upgrade-unfinished", f"{verb} was begun and not finished", str(folder), fix=fix))
    return layout


def _halts(realm: Path) -> Iterator[Finding]:
    for path in entries(realm / ".rkat" / "events" / ".projection-halts", ".json"):
        reason = "its marker gives no reason"
        with suppress(*FAULTS):
            reason = read_object(path).get("reason", reason)
        message = f"session {path.stem} cannot resume, as its event log has a hole: {reason}"
        fix = "stop the writers and restore a verified, complete copy. Deleting the marker would only hide the hole"
        yield Finding(ERROR, "projection-halted", message, str(path), session_id=path.stem, fix=fix)


def _leases(realm: Path) -> Iterator[Finding]:
    for path, lease in leases(realm):
        if isinstance(lease, str):
            message = f"a lease cannot be read, so its holder may be alive: {lease}"
            yield Finding(WARNING, "unparseable-lease", message, str(path))
        else:
            message = f"{lease.surface} (pid {lease.pid}) last renewed its lease {lease.age} s ago"
            severity, code = (INFO, "active-lease") if lease.is_active else (WARNING, "orphaned-lease")
            yield Finding(severity, code, message, str(path))


def _locks(realm: Path) -> Iterator[Finding]:
    lock = realm / ".realm_manifest.lock"
    if (age := _age(lock)) is not None and age > _MANIFEST_LOCK_SECONDS:
        yield Finding(WARNING, "stale-manifest-lock", f"the manifest has been locked for {age} s", str(lock))
    for name, code in (("hosting", "session-hosting-locks"), ("delivery", "delivery-coordination-files")):
        if files := entries(realm / name):
            yield Finding(INFO, code, f"lock files in {name}/, never to be deleted: {len(files)}", str(realm / name))


def _named_files(realm: Path) -> Iterator[Finding]:
    for path in (path for below in ("", "memory", "sessions_jsonl", "mobs") for path in entries(realm / below)):
        if path.name.endswith((".mfence", ".mpresence")):
            yield Finding(INFO, "maintenance-fence-lock", f"{path.name} is a lock file: never delete it", str(path))
        elif path.name.endswith(".incarnation-custody"):
            message = f"{path.name} is a lock file: never delete it"
            yield Finding(INFO, "mob-incarnation-custody-lock", message, str(path))
        elif ".pre-" in path.name:
            yield Finding(INFO, "backup-artifact", f"{path.name} is a backup", str(path))
        elif ".corrupt-" in path.name:
            message, fix = f"{path.name} was set aside as corrupt", advice.command("prune", realm)
            yield Finding(WARNING, "quarantined-index", message, str(path), fix=fix)


def _age(path: Path) -> int | None:
    try:
        return int(time.time() - path.lstat().st_mtime)
    except FileNotFoundError:
        return None


def _not_read(code: str, error: OSError) -> Finding:
    return Finding(
        WARNING, code, describe(error), error.filename and str(error.filename), fix=GET_ACCESS, unchecked=True
    )
