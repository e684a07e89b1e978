"""The home port: the folder that holds a deployment's own files, and plain records of what is in it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Protocol

import msgspec

from blobkit.contents import Content, FileClass
from blobkit.copies import Find, Place
from blobkit.ids import BlobId
from blobkit.sessions.source import Unread
from blobkit.store.backend import Usage

LEASE_SECONDS = 30


class Generation(StrEnum):
    """The layout of a Meta state directory."""

    MOBKIT = "mobkit"
    """MobKit 0.8: WholeBlob sessions, and a second copy."""
    EARLY_META = "meta-0.9.3"
    """Meta 0.9.0 to 0.9.3: the same under Meta's names."""
    NATIVE = "meta-native"
    """Meta 0.9.4 and later: head-canonical sessions, and no second copy."""
    UPGRADING = "upgrading"
    """An upgrade was begun and not finished."""


class DefaultRoot(StrEnum):
    """The two folders of realms that meerkat searches together."""

    PROJECT = "project"
    USER = "user"


class Lease(NamedTuple):
    """A running meerkat's word that it uses a realm. One that cannot be read has a `fault`, and may be alive."""

    path: str
    holder: str = ""
    age: int = 0
    fault: str | None = None

    @property
    def is_active(self) -> bool:
        return self.fault is None and self.age <= LEASE_SECONDS


class MarkKind(StrEnum):
    FIRST_START = "first-start"
    MANIFEST_LOCK = "manifest-lock"
    HOSTING_LOCKS = "hosting"
    DELIVERY_LOCKS = "delivery"
    FENCE = "fence"
    MOB_CUSTODY = "mob-custody"
    BACKUP = "backup"
    QUARANTINE = "quarantine"


class Mark(NamedTuple):
    """A file or folder that matters by being there. `number` is its age in seconds, or how many files it has."""

    kind: MarkKind
    path: str
    number: int = 0


class Halt(NamedTuple):
    """The marker of a session whose event log has a hole."""

    path: str
    session_id: str
    reason: str


class RealmManifest(NamedTuple):
    path: str
    backend: str
    format: int
    provider: str | None


class DatabaseFacts(msgspec.Struct):
    """`versions` is its ledger, which a database from before meerkat 0.8.10 lacks."""

    path: str
    versions: dict[str, int] | None = None
    has_tables: bool = False
    absent_domains: list[str] = []
    unknown_domains: list[str] = []
    shadowed_bytes: int = 0
    """Of whole documents whose sessions have heads now."""
    frozen_bytes: int = 0
    """Of WholeBlob bodies that an upgrade froze."""
    unindexed_files: int = 0
    fileless_rows: int = 0


class KeySearch(msgspec.Struct):
    """The folders of `looked_in` that have each session's key, for the sessions that have one. None was opened."""

    looked_in: list[str]
    found: dict[str, list[str]] = {}
    closed: list[str] = []
    """Those that could not be looked into."""


class HomeFacts(msgspec.Struct):
    """What a deployment's own files show, and nothing of what that means."""

    manifest: RealmManifest | None = None
    manifest_fault: Unread | None = None
    generation: Generation | None = None
    unfinished_upgrade: str | None = None
    """The `meta_gateway` command that was begun."""
    databases: list[DatabaseFacts] = []
    halts: list[Halt] = []
    leases: list[Lease] = []
    marks: list[Mark] = []
    wrong_types: list[str] = []
    """The manifest and the databases that are no regular files."""
    unread: list[Unread] = []
    unlisted: list[Unread] = []
    around: str | None = None
    """For blobs alone, the deployment that they are part of."""
    find_keys: Callable[[Iterable[str]], KeySearch] | None = None
    """Looks for the keys of some sessions. None where members resume without them."""


class NamedDigests(NamedTuple):
    """Digests by name. An `unknown` name that is empty or ends in `/` stands for every name that starts with it."""

    known: dict[str, bytes]
    unknown: set[str]


@dataclass
class RealmDigests:
    """All that one copy of a realm holds, read at one time."""

    location: str
    sessions: NamedDigests = field(default_factory=lambda: NamedDigests({}, set()))
    files: NamedDigests = field(default_factory=lambda: NamedDigests({}, set()))
    errors: list[str] = field(default_factory=list)


class Home(Protocol):
    @property
    def default_root(self) -> DefaultRoot | None:
        """The one of meerkat's default roots that it lies in, if any."""

    def identity(self) -> str:
        """Equal for two names of one folder."""

    def permissions(self) -> int:
        """Who can reach its sessions, as the mode of a folder."""

    def exclusive(self, wait_seconds: float) -> AbstractContextManager[None]:
        """Keep every runtime out, or raise Refused."""

    def locks_reveal_runtime(self) -> bool:
        """Whether `exclusive` also proves that no idle runtime is there."""

    def generation(self) -> Generation | None:
        """None for a realm. Raises Refused if a database cannot be read."""

    def keeps_sessions(self) -> bool:
        """Whether its sessions are here, and not with a provider, in memory or nowhere."""

    def everything(self, longest: int) -> Iterator[Content]:
        """All outside its own blobs, with its archives. What is up to `longest` bytes long lies whole in one batch."""

    def files(self) -> Iterator[tuple[FileClass, Usage]]:
        """Each file and folder that is no blob of its own, with its archives. Raises OSError."""

    def conversions(self) -> list[tuple[BlobId, BlobId]]:
        """Each image that was encoded anew, and the one that it became."""

    def record_conversion(self, old: BlobId, new: BlobId) -> None: ...

    def why_fixed(self, place: Place) -> str | None:
        """None for a place that `scrub` can change."""

    def compaction_size(self) -> int:
        """The free space that `scrub` needs."""

    def scrub(self, places: Sequence[Place], change: Callable[[bytes], bytes]) -> None:
        """Change each record, delete each leftover file, and leave no old page in any database."""

    def with_remnants(self, samples: Sequence[bytes]) -> list[str]:
        """The databases that `scrub` never changes, and whose files have one of these."""

    def digests(self) -> RealmDigests:
        """It raises nothing: what cannot be read is `unknown`, with an error."""

    def contents(self) -> Iterator[Find]:
        """All in the folder that may be a blob's bytes, each with its place. It raises nothing, and writes nothing."""

    def archive(self, purpose: str) -> tuple[str, list[str]]:
        """Rename the folder in place and make it read-only. What fails after the rename is returned, not raised."""
