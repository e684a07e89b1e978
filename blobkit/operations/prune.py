"""meerkat's names for maintenance artifacts, its age rule and its report, and when an archive must stay."""

import re
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

from blobkit.deployment import Deployment
from blobkit.operations import advice
from blobkit.operations.copy import only_copies

DEFAULT_AGE_DAYS = 30


class ArtifactKind(StrEnum):
    BACKUP = "backup-artifact"
    QUARANTINE = "quarantined-index"


_NAMES = {
    ArtifactKind.BACKUP: (".pre-", re.compile(r"[0-9]+(?:\.[0-9]+)+-([0-9]+)(?:\.[A-Za-z0-9_-]+)?")),
    ArtifactKind.QUARANTINE: (".corrupt-", re.compile(r"([0-9]+)")),
}


@dataclass(frozen=True)
class ArtifactName:
    """`original` is the name that it had before, and `made` the Unix time in its name."""

    kind: ArtifactKind
    original: str
    made: int

    @classmethod
    def parse(cls, name: str) -> "ArtifactName | None":
        """None for any name that rkat would not prune."""
        for kind, (marker, suffix) in _NAMES.items():
            original, _, rest = name.rpartition(marker)
            if original and (found := suffix.fullmatch(rest)) and not name.endswith(".incarnation-custody"):
                return cls(kind, original, int(found[1]))
        return None

    def age_days(self, now: float) -> int:
        return max(int(now) - self.made, 0) // 86_400


def backup_name(original: str, version: str, now: int, purpose: str) -> str:
    """A name that rkat's doctor and prune know."""
    release = re.findall(r"[0-9]+", version)[:3]
    return f"{original}.pre-{'.'.join(release)}-{now}.{purpose}"


class Action(StrEnum):
    WOULD_DELETE = "would-delete"
    DELETED = "deleted"
    KEPT = "kept"
    DELETE_FAILED = "delete-failed"


class Artifact(msgspec.Struct, frozen=True, omit_defaults=True):
    """`reason` says why one that is old enough was kept, and `rescue` is the command that frees it."""

    path: str
    kind: ArtifactKind
    bytes: int
    age_days: int
    action: Action
    reason: str | None = None
    rescue: str | None = None


@dataclass
class PruneReport:
    mode: str
    swept_roots: list[str]
    older_than_days: int
    artifacts: list[Artifact] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Hold:
    """Why an artifact stays, however old it is."""

    reason: str
    rescue: str | None = None


def blob_hold(archive: Deployment, live: Deployment) -> Hold | None:
    """None if the live store proves every good blob of the archive. Raises ReadFailed if that cannot be told."""
    if not (count := sum(1 for _ in only_copies(archive.store, live.store))):
        return None
    blobs = "1 good blob" if count == 1 else f"{count:,} good blobs"
    return Hold(f"it holds {blobs} that {live.location} lacks", advice.command("copy", archive.location, live.location))
