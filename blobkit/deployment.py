"""What an operation works on: a deployment with all its ports, and the targets that name some."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING

from blobkit.errors import BadTarget, Incomplete, Refused
from blobkit.home import Home
from blobkit.sessions.source import SessionSource
from blobkit.sessions.writer import SessionWriter
from blobkit.store.base import BlobStore

if TYPE_CHECKING:  # A dataclass would load a lazy import.
    from blobkit.snapshots.repository import Repository


class DeploymentKind(StrEnum):
    STORE = "store"
    """Blobs alone."""
    REALM = "realm"
    META = "meta"
    """A Meta or MobKit state directory."""


@dataclass(frozen=True, repr=False)
class Deployment:
    """A blob store, and unless it stands alone, the sessions that refer to it and the folder that holds them."""

    location: str
    kind: DeploymentKind
    store: BlobStore
    sessions: SessionSource | None = None
    realm: str | None = None
    options: tuple[str, ...] = ()
    """What a command line needs beside the location to reach this deployment, such as `--blobs URL`."""
    session_writer: SessionWriter | None = None
    home: Home | None = None
    runtime_store: BlobStore | None = None
    """The store that the runtime reads, if `store` is another one, such as a backup."""
    repository: Repository | None = None
    """The snapshots that refer to its blobs, if it is a backup repository."""

    @classmethod
    def of(cls, target: Deployment | BlobStore) -> Deployment:
        return target if isinstance(target, Deployment) else cls(target.location, DeploymentKind.STORE, target)

    def __repr__(self) -> str:
        return f"<Deployment ({self.kind}) at {self.location}>"

    def permissions(self) -> int:
        """Who can reach both its sessions and its blobs, as the mode of a folder."""
        return self.store.permissions() & self.home.permissions() if self.home else self.store.permissions()

    def require_runtime_store(self) -> None:
        """A session only ever points to a blob in the store that its runtime reads."""
        if self.runtime_store:
            raise Refused(
                f"the runtime reads {self.runtime_store.location}, and would not find a blob that is only in "
                f"{self.store.location}: leave out --blobs"
            )


class Omission(StrEnum):
    """Why something under a target is not among its deployments."""

    ARCHIVE = "archive"
    NO_DEPLOYMENT = "no-deployment"
    UNSEARCHED = "unsearched"
    """It could not be looked into, so it may hold one."""


@dataclass(frozen=True)
class PassedOver:
    path: str
    reason: Omission
    detail: str

    def __str__(self) -> str:
        return f"{self.path}: {self.detail}"


@dataclass
class Targets:
    """The deployments that some targets name, and one error for each target that names none."""

    deployments: list[Deployment] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)
    roots: list[str] = field(default_factory=list)
    """The folders in which deployments or their archives were found."""
    named: tuple[str, ...] = ()
    """The targets as they were given. With `options`, they name the same deployments on a command line."""
    options: tuple[str, ...] = ()

    @property
    def unsearched(self) -> list[str]:
        return [str(each) for each in self.passed_over if each.reason is Omission.UNSEARCHED]

    def whole(self) -> list[Deployment]:
        """The deployments. Raises BadTarget or Incomplete unless all targets were searched."""
        if self.errors:
            raise BadTarget(self.errors[0])
        if self.unsearched:
            raise Incomplete(self.unsearched[0])
        return self.deployments

    def only(self) -> Deployment:
        first, *others = self.whole()
        if others:
            raise BadTarget(f"name one of these deployments: {', '.join(each.location for each in self.deployments)}")
        return first
