"""What an operation works on: a blob store, and the sessions that refer to it."""

from dataclasses import dataclass
from enum import StrEnum

from blobkit.sessions.source import SessionSource
from blobkit.store.base import BlobStore


class DeploymentKind(StrEnum):
    STORE = "store"
    """Blobs alone."""
    REALM = "realm"
    META = "meta"
    """A Meta or MobKit state directory."""


@dataclass(frozen=True)
class Deployment:
    location: str
    kind: DeploymentKind
    store: BlobStore
    sessions: SessionSource | None = None
    realm: str | None = None
    options: tuple[str, ...] = ()
    """What a command line needs beside the location to reach this deployment, such as `--blobs URL`."""

    @classmethod
    def of(cls, target: "Deployment | BlobStore") -> "Deployment":
        return target if isinstance(target, Deployment) else cls(target.location, DeploymentKind.STORE, target)
