"""Each finding's code, with its usual severity and remedy."""

from collections.abc import Callable
from enum import Enum
from functools import cache, partial
from typing import Any, NamedTuple

from blobkit.deployment import Deployment
from blobkit.operations.advice import change_sessions, command, save_image
from blobkit.operations.doctor.report import Finding, Severity
from blobkit.sessions.source import ReadFault, Unread

ERROR, WARNING, INFO = Severity
RESTORE = "stop the runtime, and bring back a sound snapshot with `blobkit restore REPO FOLDER`"
GET_ACCESS = "run this as a user who can read it"
REPAIR, MIGRATE, PRUNE = partial(command, "repair"), partial(change_sessions, "migrate"), partial(command, "prune")
_IF_REFUSED = f"if the runtime refuses the session, {RESTORE}"

Remedy = str | Callable[[Deployment], str] | None


class Rule(NamedTuple):
    """With `unchecked`, such a finding keeps something else from being checked."""

    code: str
    severity: Severity
    remedy: Remedy = None
    unchecked: bool = False


class Code(Enum):
    # Blobs
    DANGLING = Rule("dangling-blob-reference", ERROR, REPAIR)
    CORRUPT = Rule("corrupt-blob", ERROR, REPAIR)
    MISSING = Rule("missing-blob", ERROR, REPAIR)
    MISPLACED = Rule("misplaced-blob", ERROR, REPAIR)
    BLOB_UNREADABLE = Rule("blob-unreadable", WARNING, GET_ACCESS, unchecked=True)
    STORE_UNREADABLE = Rule("blob-store-unreadable", WARNING, GET_ACCESS, unchecked=True)
    LEGACY = Rule("legacy-blob-reference", WARNING, MIGRATE)
    UNFORKABLE = Rule("unforkable-image", WARNING)
    LEGACY_RETAINED = Rule("legacy-blob-retained", INFO)
    UNREFERENCED = Rule("unreferenced-blob", INFO)
    LEFTOVER = Rule("leftover-file", INFO)
    FOREIGN = Rule("foreign-file", INFO)
    # Sessions
    WEDGED = Rule("wedged-session", ERROR, RESTORE)
    UNDECODABLE = Rule("session-document-undecodable", ERROR, RESTORE, unchecked=True)
    BODY_DIGEST = Rule(
        "session-body-digest-mismatch", ERROR, f"no rkat command repairs this: {RESTORE}", unchecked=True
    )
    COPY_DIVERGED = Rule("second-copy-diverged", ERROR, RESTORE)
    COPY_AHEAD = Rule(
        "second-copy-ahead", WARNING, "start the gateway and use this member once, which compares the two"
    )
    REVISION_UNVERIFIED = Rule("transcript-revision-unverified", WARNING, _IF_REFUSED, unchecked=True)
    GRAPH_UNVERIFIED = Rule("history-graph-unverified", WARNING, _IF_REFUSED, unchecked=True)
    OLD_GRAPH = Rule("released-transcript-graph-semantic-verification-deferred", WARNING)
    OVERSIZED = Rule(
        "transcript-history-oversized", WARNING, "lower compaction.history_retained_rewrites, if that is too much"
    )
    GRAPH_FOOTPRINT = Rule("inline-transcript-graph-footprint", INFO)
    STRAND_FOOTPRINT = Rule("strand-duplication-reclaimable", INFO)
    HALTED = Rule("projection-halted", ERROR, f"{RESTORE}. Deleting the marker would only hide the hole")
    KEYS = Rule(
        "member-keys-missing",
        WARNING,
        "name the keys' folder with --keys. If they are lost, `blobkit restore` puts them back: do that before a start",
    )
    # Databases
    DATABASE_LOST = Rule("database-missing", ERROR, RESTORE, unchecked=True)
    RECORDS_LOST = Rule("database-missing", WARNING, f"if nobody deleted it on purpose, {RESTORE}", unchecked=True)
    DATABASE_DAMAGED = Rule("database-unreadable", ERROR, RESTORE, unchecked=True)
    DATABASE_UNREADABLE = Rule("database-unreadable", WARNING, GET_ACCESS, unchecked=True)
    FUTURE_SCHEMA = Rule("schema-from-the-future", ERROR, "use a blobkit that knows this release", unchecked=True)
    NO_LEDGER = Rule("no-schema-ledger", WARNING)
    UNKNOWN_DOMAIN = Rule("unknown-ledger-domain", WARNING)
    FROZEN = Rule("frozen-blob-archive-reclaimable", INFO)
    INDEX_DIVERGED = Rule("jsonl-session-index-diverged", WARNING)
    # The deployment's folder, and the folders around it
    SPLIT_BRAIN = Rule("split-brain-realm", ERROR)
    WRONG_TYPE = Rule("storage-path-wrong-type", ERROR)
    MANIFEST_DAMAGED = Rule("realm-manifest-unreadable", ERROR, "restore it from a backup")
    MANIFEST_UNREADABLE = Rule("realm-manifest-unreadable", WARNING, GET_ACCESS, unchecked=True)
    FUTURE_MANIFEST = Rule("manifest-from-the-future", ERROR, unchecked=True)
    ROOT_UNREADABLE = Rule("state-root-unreadable", WARNING, GET_ACCESS, unchecked=True)
    GONE = Rule(
        "deployment-gone", WARNING, "mount or restore it. If it was retired, save a new baseline", unchecked=True
    )
    UPGRADE_UNFINISHED = Rule("upgrade-unfinished", WARNING)
    UNPARSEABLE_LEASE = Rule("unparseable-lease", WARNING)
    ORPHANED_LEASE = Rule("orphaned-lease", WARNING)
    STALE_LOCK = Rule("stale-manifest-lock", WARNING)
    QUARANTINED = Rule("quarantined-index", WARNING, PRUNE)
    EXTERNAL = Rule("external-provider-realm", INFO, unchecked=True)
    BLOBS_ALONE = Rule("sessions-not-checked", INFO)
    PASSED_OVER = Rule("folder-passed-over", INFO)
    SAME_ID = Rule("realm-id-shared", INFO)
    ACTIVE_LEASE = Rule("active-lease", INFO)
    FIRST_START = Rule("first-start-marker", INFO)
    BACKUP = Rule("backup-artifact", INFO)
    FENCE = Rule("maintenance-fence-lock", INFO)
    MOB_CUSTODY = Rule("mob-incarnation-custody-lock", INFO)
    HOSTING_LOCKS = Rule("session-hosting-locks", INFO)
    DELIVERY_LOCKS = Rule("delivery-coordination-files", INFO)


_UNREAD = {
    ReadFault.UNREADABLE: Code.DATABASE_UNREADABLE,
    ReadFault.UNKNOWN_SCHEMA: Code.FUTURE_SCHEMA,
    ReadFault.DAMAGED_DATABASE: Code.DATABASE_DAMAGED,
    ReadFault.MISSING_DATABASE: Code.DATABASE_LOST,
    ReadFault.MISSING_RECORDS: Code.RECORDS_LOST,
    ReadFault.UNDECODABLE: Code.UNDECODABLE,
    ReadFault.BODY_DIGEST: Code.BODY_DIGEST,
}


class Finder:
    """Makes the findings of one deployment, or without one, those that are about several."""

    def __init__(self, deployment: Deployment | None = None, realm: str | None = None) -> None:
        self._realm, self._target = realm, deployment.location if deployment else None
        self._deployment = deployment
        self._fix = cache(lambda remedy: remedy(deployment) if callable(remedy) else remedy)

    def __call__(
        self,
        code: Code,
        message: str,
        path: str | None = None,
        *,
        severity: Severity | None = None,
        fix: Remedy = None,
        **details: Any,
    ) -> Finding:
        rule: Rule = code.value
        where = path, self._realm, self._target
        remedy = self._fix(fix or rule.remedy)
        return Finding(
            severity or rule.severity, rule.code, message, *where, fix=remedy, unchecked=rule.unchecked, **details
        )

    def save(self, blob_id: str, media_type: str | None) -> str | None:
        """The command that writes an intact blob to a file."""
        return save_image(self._deployment, blob_id, media_type or "") if self._deployment else None

    def not_read(self, unread: Unread) -> Finding:
        subject = f"session {unread.session_id}" if unread.session_id else unread.location
        return self(_UNREAD[unread.fault], f"{subject}: {unread.detail}", unread.location, session_id=unread.session_id)
