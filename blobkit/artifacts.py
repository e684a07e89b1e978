"""What maintenance leaves behind, under the names that meerkat and Meta give it: backups, archives and quarantines."""

import re
from enum import StrEnum

import msgspec


class ArtifactKind(StrEnum):
    BACKUP = "backup-artifact"
    QUARANTINE = "quarantined-index"


_NAMES = {
    ArtifactKind.BACKUP: (".pre-", re.compile(r"[0-9]+(?:\.[0-9]+)+-([0-9]+)(?:\.[A-Za-z0-9_-]+)?")),
    ArtifactKind.QUARANTINE: (".corrupt-", re.compile(r"([0-9]+)")),
}


class ArtifactName(msgspec.Struct, frozen=True):
    """`original` is the name that it had before, and `made` the Unix time in its name."""

    kind: ArtifactKind
    original: str
    made: int

    @classmethod
    def parse(cls, name: str) -> ArtifactName | None:
        """None for any name that rkat would not prune."""
        for kind, (marker, suffix) in _NAMES.items():
            original, _, rest = name.rpartition(marker)
            if original and (found := suffix.fullmatch(rest)) and not name.endswith(".incarnation-custody"):
                return cls(kind, original, int(found[1]))
        return None


def is_artifact(name: str) -> bool:
    return ArtifactName.parse(name) is not None


def looks_set_aside(file_name: str) -> ArtifactKind | None:
    """The looser rule by which rkat's doctor reports a file, and its runtime ignores one. Never for a folder."""
    return next((kind for kind, (marker, _) in _NAMES.items() if marker in file_name), None)


def backup_name(original: str, version: str, now: int, purpose: str) -> str:
    """A name that rkat's doctor and prune know."""
    release = re.findall(r"[0-9]+", version)[:3]
    return f"{original}.pre-{'.'.join(release)}-{now}.{purpose}"
