"""What a deployment's own files mean: its manifest, ledgers, leases, locks, backups and markers."""

import os
from collections.abc import Iterator, Mapping

from blobkit.deployment import Deployment, DeploymentKind, Omission, PassedOver
from blobkit.home import DatabaseFacts, HomeFacts, Lease, Mark, MarkKind
from blobkit.operations.advice import Command, command
from blobkit.operations.doctor.codes import INFO, WARNING, Code, Finder
from blobkit.operations.doctor.report import Database, Finding, Inventory
from blobkit.sessions.source import ReadFault

RECLAIMABLE = 1 << 20
_NEWEST_MANIFEST = 3
_MEMBERS_SHOWN = 10
_MANIFEST_LOCK_SECONDS, _FIRST_START_SECONDS = 30, 600


def inventory(deployment: Deployment, facts: HomeFacts) -> Inventory:
    databases = [
        Database(each.path, [*(each.versions or {}).items(), *((domain, None) for domain in each.absent_domains)])
        for each in facts.databases
    ]
    name, backend = deployment.realm or os.path.basename(deployment.location), facts.manifest and facts.manifest.backend
    return Inventory(name, deployment.location, databases, backend or None, facts.generation)


def home_findings(found: Finder, deployment: Deployment, facts: HomeFacts) -> Iterator[Finding]:
    """Less `facts.unread`, which other readers meet too."""
    if deployment.kind is DeploymentKind.STORE:
        fix = command("doctor", facts.around) if facts.around else None
        yield found(
            Code.BLOBS_ALONE, "this is a blob store alone, so no session was checked", deployment.location, fix=fix
        )
    for path in facts.wrong_types:
        yield found(Code.WRONG_TYPE, f"{path} is not a regular file", path)
    yield from _on_manifest(found, facts)
    if verb := facts.unfinished_upgrade:
        fix = Command.of("meta_gateway", verb, "--state-dir", deployment.location, "--apply")
        yield found(Code.UPGRADE_UNFINISHED, f"{verb} was begun and not finished", deployment.location, fix=fix)
    for database in facts.databases:
        yield from _on_database(found, deployment, database)
    for unlisted in facts.unlisted:
        yield found(Code.ROOT_UNREADABLE, str(unlisted), unlisted.location)
    for halt in facts.halts:
        message = f"session {halt.session_id} cannot resume, as its event log has a hole: {halt.reason}"
        yield found(Code.HALTED, message, halt.path, session_id=halt.session_id)
    yield from (_on_lease(found, lease) for lease in facts.leases)
    yield from filter(None, (on_mark(found, mark) for mark in facts.marks))


def _on_manifest(found: Finder, facts: HomeFacts) -> Iterator[Finding]:
    if (fault := facts.manifest_fault) and fault.fault is ReadFault.UNREADABLE:
        yield found(Code.MANIFEST_UNREADABLE, str(fault), fault.location)
    elif fault:
        yield found(Code.MANIFEST_DAMAGED, f"the manifest cannot be read: {fault.detail}", fault.location)
    if (manifest := facts.manifest) is None:
        return
    if manifest.format > _NEWEST_MANIFEST:
        message = f"the manifest is of format {manifest.format}, and blobkit knows up to {_NEWEST_MANIFEST}"
        yield found(Code.FUTURE_MANIFEST, message, manifest.path)
    if manifest.provider or manifest.backend.startswith("external:"):
        message = f"{manifest.provider or manifest.backend} keeps this realm's sessions, where blobkit cannot read them"
        yield found(Code.EXTERNAL, message, manifest.path)


def _on_database(found: Finder, deployment: Deployment, facts: DatabaseFacts) -> Iterator[Finding]:
    path, name = facts.path, os.path.basename(facts.path)
    if facts.versions is None and facts.has_tables:
        yield _no_ledger(found, deployment, path)
    for domain in facts.unknown_domains:
        version = (facts.versions or {})[domain]
        message = f"{name} has the ledger domain {domain} (version {version}), which blobkit does not know"
        yield found(Code.UNKNOWN_DOMAIN, message, path)
    if size := facts.shadowed_bytes:
        message = f"{size:,} bytes of whole documents are never read again, as their sessions now have heads"
        yield found(Code.FROZEN, message, path, severity=WARNING if size >= RECLAIMABLE else INFO)
    if size := facts.frozen_bytes:
        yield found(
            Code.FROZEN, f"{size:,} bytes of WholeBlob bodies were frozen by an upgrade, and are never read again", path
        )
    if facts.unindexed_files or facts.fileless_rows:
        message = f"session files not in the index: {facts.unindexed_files}; rows without one: {facts.fileless_rows}"
        yield found(Code.INDEX_DIVERGED, message, path)


def _no_ledger(found: Finder, deployment: Deployment, path: str) -> Finding:
    message, folder = f"{os.path.basename(path)} has no schema ledger", deployment.location
    fix = Command.of("meta_gateway", "storage-migrate", "--state-dir", folder)
    if deployment.kind is DeploymentKind.REALM:
        message += ": it is from before meerkat 0.8.10, and today's meerkat opens it only after a bridge"
        realm = "--state-root", os.path.dirname(folder), "--realm", deployment.realm
        fix = Command.of("rkat", *realm, "storage", "migrate", "--apply", "--bridge-pre-0-8-10")
    message += f". Before you change it, run `{command('backup', deployment, 'REPO')}`"
    return found(Code.NO_LEDGER, message, path, fix=fix)


def on_keys(found: Finder, facts: HomeFacts, members: Mapping[str, str]) -> Iterator[Finding]:
    """`members` has the member of each open session that has one."""
    if not (members and facts.find_keys):
        return
    search = facts.find_keys(members)
    if lacking := sorted({member for session_id, member in members.items() if session_id not in search.found}):
        names = lacking if len(lacking) <= _MEMBERS_SHOWN else [*lacking[:_MEMBERS_SHOWN], f"{len(lacking):,} in all"]
        places = (f"{path} (cannot be read)" if path in search.closed else path for path in search.looked_in)
        message = f"no key was found for {', '.join(names)}, and no member resumes without its own"
        yield found(Code.KEYS, f"{message}. Looked in {', '.join(places)}")


def _on_lease(found: Finder, lease: Lease) -> Finding:
    if lease.fault:
        return found(
            Code.UNPARSEABLE_LEASE, f"a lease cannot be read, so its holder may be alive: {lease.fault}", lease.path
        )
    code = Code.ACTIVE_LEASE if lease.is_active else Code.ORPHANED_LEASE
    return found(code, f"{lease.holder} last renewed its lease {lease.age} s ago", lease.path)


def on_mark(found: Finder, mark: Mark) -> Finding | None:
    kind, path, number = mark
    name = os.path.basename(path)
    match kind:
        case MarkKind.FIRST_START:
            severity = WARNING if number > _FIRST_START_SECONDS else INFO
            return found(Code.FIRST_START, f"a realm's first start began {number} s ago", path, severity=severity)
        case MarkKind.MANIFEST_LOCK if number > _MANIFEST_LOCK_SECONDS:
            return found(Code.STALE_LOCK, f"the manifest has been locked for {number} s", path)
        case MarkKind.HOSTING_LOCKS | MarkKind.DELIVERY_LOCKS:
            code = Code.HOSTING_LOCKS if kind is MarkKind.HOSTING_LOCKS else Code.DELIVERY_LOCKS
            return found(code, f"lock files in {name}/, never to be deleted: {number}", path)
        case MarkKind.FENCE | MarkKind.MOB_CUSTODY:
            code = Code.FENCE if kind is MarkKind.FENCE else Code.MOB_CUSTODY
            return found(code, f"{name} is a lock file: never delete it", path)
        case MarkKind.BACKUP:
            return found(Code.BACKUP, f"{name} is a backup", path)
        case MarkKind.QUARANTINE:
            return found(Code.QUARANTINED, f"{name} was set aside as corrupt", path)
    return None


def on_passed_over(found: Finder, passed: PassedOver) -> Finding:
    if passed.reason is Omission.ARCHIVE:
        return found(Code.BACKUP, f"{os.path.basename(passed.path)} is an archive, and was not checked", passed.path)
    if passed.reason is Omission.NO_DEPLOYMENT:
        return found(Code.PASSED_OVER, f"{passed.path} was passed over: {passed.detail}", passed.path)
    return found(Code.ROOT_UNREADABLE, f"{passed.path} was not searched: {passed.detail}", passed.path)
