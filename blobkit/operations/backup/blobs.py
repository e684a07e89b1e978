"""Blobs on their way into a repository, and out of it. Each is proven as it is written."""

from collections.abc import Collection, Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from blobkit.errors import ReadFailed
from blobkit.ids import BlobId, is_blob_id
from blobkit.scan.plan import Plan
from blobkit.scan.problems import Problem, settle
from blobkit.scan.verdicts import Status
from blobkit.snapshots.repository import SNAPSHOT_FAULTS, Repository
from blobkit.store.base import BlobStore
from blobkit.store.listing import Stray, unlisted
from blobkit.transfer import transfer_to


@dataclass
class Sent:
    """`held` are the digests that the destination now has, and `faults` those that it could not be given."""

    held: set[str] = field(default_factory=set)
    faults: dict[str, tuple[Status, str]] = field(default_factory=dict)
    copied: int = 0
    copied_bytes: int = 0


def send(
    source: BlobStore, destination: BlobStore, digests: Collection[str], present: Container[str], plan: Plan
) -> Sent:
    """Give the destination these blobs, durably. It has no other whole blob than those `present`.

    Raises StorageFailed if it fails as a whole.
    """
    sent = Sent()
    if not digests:
        return sent
    plan = replace(plan, ids=list(map(BlobId.of, digests)))
    with transfer_to(destination) as transfer:
        transfer.writer.is_new = lambda digest: digest not in present
        copy = partial(transfer.copy, source, as_hashed=True)
        with transfer.scan(source, lambda _, batch: list(transfer.each(batch, copy)), plan) as parts:
            for outcome in (outcome for part in parts for outcome in part.result):
                if isinstance(outcome, Problem):
                    sent.faults[BlobId(outcome.blob_id or "").digest] = Status(outcome.status), outcome.detail
                    continue
                sent.held.add(outcome.proof.blob_id.digest)
                if outcome.written:
                    sent.copied += 1
                    sent.copied_bytes += outcome.proof.size
    if transfer.fault:
        raise transfer.fault
    return sent


class Holdings:
    """The blobs of a repository that need no second look: a snapshot names them, and their files are there.

    Any other that is there was left by a run that did not end, and counts only once it is proven and synced.
    """

    def __init__(self, repository: Repository) -> None:
        self._repository, self._names = repository, repository.names()
        self._unnamed, self._named = set(repository.store.whole()), set[str]()

    def __contains__(self, digest: object) -> bool:
        """Whether its files are there, named or not."""
        return digest in self._named or digest in self._unnamed

    def among(self, digests: set[str]) -> set[str]:
        """It reads the indexes, newest first, only until none of these is in doubt."""
        while self._names and not self._unnamed.isdisjoint(digests):
            with suppress(*SNAPSHOT_FAULTS):
                self.add(self._unnamed.intersection(self._repository.blobs_of(self._names.pop())))
        return digests & self._named

    def add(self, digests: set[str]) -> None:
        self._named |= digests
        self._unnamed -= digests


def back_up_blobs(
    source: BlobStore, destination: BlobStore, holdings: Holdings, required: Mapping[str, str], plan: Plan
) -> tuple[Sent, list[Problem], list[Stray]]:
    """Send what is new of all that the source has or needs. Call it after the cut: a put precedes its reference.

    A blob that the source needs and has lost is a problem, and is held if an earlier snapshot has it.
    """
    listed, strays, unread = set[str](), list[Stray](), []
    try:
        for page in source.pages():
            listed.update(page.digests)
            strays += page.strays
    except ReadFailed as error:
        unread.append(f"the blobs cannot be listed: {error.detail}")
    wanted = listed | {BlobId(blob_id).digest for blob_id in required if is_blob_id(blob_id)}
    there = holdings.among(wanted)
    sent = send(source, destination, wanted - (there & listed), holdings, plan)
    sent.held |= there
    holdings.add(sent.held)
    problems = list(settle(source, sent.faults, strays, required).values())
    return sent, problems + [Problem(None, Status.UNREADABLE, each) for each in unread + unlisted(strays)], strays
