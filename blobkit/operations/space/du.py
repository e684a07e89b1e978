"""Space on disk, by what it is kept for. A shared blob, or a file with several names, counts once."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import msgspec

from blobkit.contents import FileClass, may_hold_text
from blobkit.deployment import Deployment, PassedOver, Targets
from blobkit.errors import BlobkitError, describe
from blobkit.hashing.media import UNKNOWN, canonical_media_type
from blobkit.ids import SCHEME
from blobkit.operations.advice import command
from blobkit.operations.space.marking import LONGEST, Marks
from blobkit.operations.space.stock import stock
from blobkit.reports import NOT_JSON, Report
from blobkit.scan.plan import Plan
from blobkit.sessions.source import ReferenceKind, SessionSource, Unread
from blobkit.store.backend import Usage

_CLASSES = {ReferenceKind.LIVE: FileClass.LIVE, ReferenceKind.HISTORY: FileClass.HISTORY}
_WEIGHT = {kind: rank for rank, kind in enumerate(FileClass)}


@dataclass
class Share:
    """`count` is of blobs, or in the classes after `unreferenced`, of files. `free` is the command that frees it."""

    bytes: int = 0
    count: int = 0
    free: str | None = None

    def add(self, size: int, count: int = 1) -> None:
        self.bytes += size
        self.count += count


class SessionShare(msgspec.Struct, gc=False):
    """Of its live messages and history. `bytes` are the session's alone, and other sessions hold `shared_bytes` too."""

    target: str
    session_id: str
    member: str | None = None
    blobs: int = 0
    bytes: int = 0
    shared_bytes: int = 0


@dataclass(kw_only=True)
class _Space:
    bytes: int = 0
    classes: dict[str, Share] = field(default_factory=lambda: {each.value: Share() for each in FileClass})
    media_types: dict[str, Share] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    """What could not be read. While it has anything, no blob is called unreferenced."""

    @property
    def sizes(self) -> dict[str, int]:
        return {name: share.bytes for name, share in self.classes.items()}


@dataclass(kw_only=True)
class TargetSpace(_Space):
    target: str


@dataclass(kw_only=True)
class DuReport(_Space, Report):
    """The totals of all `targets`. `sessions` has the largest first."""

    sessions: list[SessionShare] = field(default_factory=list)
    targets: list[TargetSpace] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list, metadata=NOT_JSON)

    def add(self, part: TargetSpace) -> None:
        self.bytes += part.bytes
        for totals, shares in ((self.classes, part.classes), (self.media_types, part.media_types)):
            for name, share in shares.items():
                totals.setdefault(name, Share()).add(share.bytes, share.count)
        self.errors += part.errors
        self.next_steps += (share.free for share in part.classes.values() if share.free)
        self.targets.append(part)


def du(targets: Targets, plan: Plan) -> DuReport:
    report, counted = DuReport(errors=targets.errors + targets.unsearched, passed_over=targets.passed_over), _Counted()
    for deployment in targets.deployments:
        part = TargetSpace(target=deployment.location)
        try:
            report.sessions += _measure(deployment, plan, part, counted)
        except (BlobkitError, OSError) as error:
            part.errors.append(f"{deployment.location}: {describe(error)}")
        part.bytes = sum(share.bytes for share in part.classes.values())
        _advise(deployment, part.classes)
        report.add(part)
    if len(report.targets) == 1:
        report.classes = report.targets[0].classes
    report.sessions.sort(key=lambda each: (-each.bytes, -each.shared_bytes, each.session_id))
    return report


class _Counted:
    """The files with several names that have been counted."""

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()

    def new_bytes(self, files: Iterable[Usage]) -> int:
        total = 0
        for file in files:
            if file.identity not in self._seen:
                total += file.size
            if file.names > 1:
                self._seen.add(file.identity)
        return total


class _Holders:
    """The weightiest use of each blob that is referred to, and the blobs of each session."""

    def __init__(self, target: str, sessions: SessionSource | None, errors: list[str], workers: int | None) -> None:
        self.classes: dict[str, FileClass] = {}
        self.sessions: dict[str, tuple[SessionShare, list[str]]] = {}
        if sessions is None:
            return
        for found in sessions.references(workers):
            if isinstance(found, Unread):
                errors.append(str(found))
                continue
            digest, use = found.blob_id.removeprefix(SCHEME), _CLASSES.get(found.kind, FileClass.NAMED)
            if _WEIGHT[use] < _WEIGHT[self.classes.get(digest, FileClass.OTHER)]:
                self.classes[digest] = use
            if found.session_id and use is not FileClass.NAMED:
                if found.session_id not in self.sessions:
                    self.sessions[found.session_id] = SessionShare(target, found.session_id), []
                share, digests = self.sessions[found.session_id]
                share.member = share.member or found.member
                digests.append(digest)

    def shares(self, sizes: dict[str, int]) -> list[SessionShare]:
        holders = Counter(digest for _, digests in self.sessions.values() for digest in set(digests))
        for share, digests in self.sessions.values():
            for digest in sizes.keys() & digests:
                share.blobs += 1
                if holders[digest] > 1:
                    share.shared_bytes += sizes[digest]
                else:
                    share.bytes += sizes[digest]
        return [share for share, _ in self.sessions.values()]


def _measure(deployment: Deployment, plan: Plan, part: TargetSpace, counted: _Counted) -> list[SessionShare]:
    store, home = deployment.store, deployment.home
    holders = _Holders(deployment.location, deployment.sessions, part.errors, plan.workers)
    sizes, texts, later = {}, {}, []

    def count(digest: str, media_type: str | None, files: list[Usage], use: FileClass) -> None:
        sizes[digest] = size = counted.new_bytes(files)
        part.classes[use].add(size)
        part.media_types.setdefault(canonical_media_type(media_type or UNKNOWN), Share()).add(size)

    for blob in stock(store, plan):
        if may_hold_text(blob.media_type):
            texts[blob.digest] = store
        if holders.classes.get(blob.digest) is FileClass.LIVE:
            count(blob.digest, blob.media_type, blob.files, FileClass.LIVE)
        else:
            later.append(blob)
    marks = Marks.among(blob.digest for blob in later if blob.digest not in holders.classes)
    if home:
        marks.read(home.everything(LONGEST))
        marks.follow(texts)
        part.errors += marks.unread
    for blob in later:
        is_unreferenced = home and not (part.errors or marks.is_named(blob.digest))
        holders.classes.setdefault(blob.digest, FileClass.UNREFERENCED if is_unreferenced else FileClass.NAMED)
    for blob in sorted(later, key=lambda blob: _WEIGHT[holders.classes[blob.digest]]):
        count(blob.digest, blob.media_type, blob.files, holders.classes[blob.digest])
    if home:
        for use, file in home.files():
            part.classes[use].add(counted.new_bytes([file]))
    return holders.shares(sizes)


def _advise(deployment: Deployment, classes: dict[str, Share]) -> None:
    prune = command("prune", deployment, "--own")
    for use, free in {
        FileClass.UNREFERENCED: command("gc", deployment),
        FileClass.SET_ASIDE: command("gc", deployment),
        FileClass.BACKUPS: prune,
    }.items():
        if classes[use].count:
            classes[use].free = free
