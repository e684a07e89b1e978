"""Giving each legacy image its twin: the same image under its content id. The legacy object stays."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from threading import Event

import msgspec

from blobkit.errors import BlobStoreError, Corrupt, NotFound, ReadFailed, WriteFailed
from blobkit.hashing.codec import encoded_size
from blobkit.hashing.digests import Digester
from blobkit.hashing.media import canonical_media_type
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId, is_blob_id
from blobkit.scan.engine import scan
from blobkit.scan.fast import check
from blobkit.scan.plan import Plan
from blobkit.scan.pools import WRITING_THREADS
from blobkit.scan.verdicts import Status, Verdict, judge
from blobkit.sessions.writer import Blocked
from blobkit.store.base import BlobStore
from blobkit.store.listing import unlisted
from blobkit.store.meta import MetaStore
from blobkit.store.values import BlobRef, Proof
from blobkit.store.writer import Writer

_DISK_BLOCK = 4096


@dataclass(frozen=True, slots=True)
class Twin:
    """A proven legacy image. `media_type` is the canonical one, and `present` whether its twin was there already."""

    old: BlobId
    new: BlobId
    recipe: Recipe
    media_type: str
    size: int
    present: bool

    @classmethod
    def of(cls, proof: Proof, *, present: bool) -> "Twin":
        media_type = canonical_media_type(proof.media_type)
        return cls(proof.blob_id, proof.digests.meerkat, proof.recipe, media_type, proof.size, present)


@dataclass(frozen=True)
class RefusedBlob:
    """A blob that gets no twin, because it is not proven or its twin could not be stored."""

    blob_id: str
    status: str
    detail: str


@dataclass
class Twinning:
    """What is known of a store's legacy images, and of the ids that live transcripts name."""

    store: BlobStore
    checked: int = 0
    has_written: bool = False
    """Until then, `twins` has planned ones too."""
    twins: dict[str, Twin] = field(default_factory=dict)
    refused: dict[str, RefusedBlob] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    _legacy: dict[str, Verdict] = field(default_factory=dict)
    _named: dict[str, Verdict] = field(default_factory=dict)

    def survey(self, named: Collection[str], plan: Plan, *, will_write: bool) -> None:
        """Find the legacy images and their twins. With `will_write`, twins that must be absent are left to `write`."""
        kinds = set()
        for part in scan(self.store, check, replace(plan, also=list(map(BlobId, filter(is_blob_id, named))))):
            self.errors += unlisted(part.strays)
            for verdict in part.result:
                self._note(verdict, named)
                if verdict.status is Status.OK:
                    kinds.add((verdict.size, verdict.recipe, verdict.media_type))
        # One image under two ids has one size, and two recipes or spellings of its type.
        spellings = Counter(size for size, _, _ in kinds)
        all_seen = will_write and not plan.is_partial and not self.errors
        if doubtful := [v.blob_id for v in self._legacy.values() if not all_seen or spellings[v.size] > 1]:
            for named_part in scan(self.store, _find_twins, replace(plan, ids=doubtful)):
                self._record(named_part.result)
        if not will_write:
            self._count_twins_as_sound()

    def _note(self, verdict: Verdict, named: Collection[str]) -> None:
        blob_id = verdict.blob_id
        self.checked += verdict.status is not Status.ABSENT
        if blob_id in named:
            self._named[blob_id] = verdict
        if verdict.is_legacy:
            self._legacy[blob_id] = msgspec.structs.replace(verdict, proof=None)
        elif verdict.status is not Status.OK and (verdict.status is not Status.ABSENT or blob_id in named):
            self._record([_refusal(verdict)])

    def _record(self, outcomes: Iterable[Twin | RefusedBlob]) -> None:
        for outcome in outcomes:
            if isinstance(outcome, Twin):
                self.twins[outcome.old] = outcome
            else:
                self.refused[outcome.blob_id] = outcome

    def _absent(self) -> list[Verdict]:
        """One legacy image for each twin that has to be written."""
        absent = {}
        for old, verdict in self._legacy.items():
            twin = self.twins.get(old)
            if old not in self.refused and not (twin and twin.present):
                absent[twin.new if twin else old] = verdict
        return list(absent.values())

    def space_needed(self) -> int:
        """The bytes on disk that `write` will take."""
        sizes = [verdict.size or 0 for verdict in self._absent()]
        if isinstance(self.store, MetaStore):
            return sum(_on_disk(size) + _DISK_BLOCK for size in sizes)
        return sum(_on_disk(encoded_size(size) + 64) for size in sizes)

    def write(self, plan: Plan) -> None:
        """Store the absent twins durably, and read them back. If the store fails, `twins` has those that are done."""
        absent, planned = {verdict.digest: verdict for verdict in self._absent()}, self.twins
        self.twins = {old: twin for old, twin in planned.items() if twin.present}
        self.has_written = True
        if not (absent or self.twins):
            return
        workers = plan.workers or max(WRITING_THREADS, self.store.concurrency)
        plan = replace(plan, ids=list(map(BlobId.of, absent)), threads=True, workers=workers)
        with self.store.writer() as writer:
            writer.keep(twin.new for old, twin in self.twins.items() if old in self._named)
            job = _TwinWriter(writer, absent)
            parts = scan(self.store, job.write, plan)
            with closing(parts), closing(job):
                for part in parts:
                    self._record(part.result)
        stored = {twin.new for twin in self.twins.values()}
        self._record(twin for old, twin in planned.items() if twin.new in stored and old not in self.twins)
        self._count_twins_as_sound()
        if job.fault:
            raise job.fault

    def _count_twins_as_sound(self) -> None:
        """A twin may be the very blob that was missing or damaged."""
        for twin in self.twins.values():
            if self.refused.pop(twin.new, None):
                self._named[twin.new] = Verdict(twin.new.digest, Status.OK, Recipe.MEERKAT, twin.media_type)

    def is_legacy(self, blob_id: str) -> bool:
        return blob_id in self._legacy

    def is_sound(self, blob_id: str) -> bool:
        """Whether a named id is a content id, with its blob intact."""
        return blob_id in self._named and self._named[blob_id].recipe is Recipe.MEERKAT

    def resolve(self, blob_id: str) -> BlobRef:
        """The content id for a named id. Raises Blocked unless it is proven."""
        if twin := self.twins.get(blob_id):
            return BlobRef(twin.new, twin.media_type)
        if self.is_sound(blob_id):
            return BlobRef(BlobId(blob_id), self._named[blob_id].media_type or "")
        if refusal := self.refused.get(blob_id):
            raise Blocked(
                f"its image {blob_id} is {refusal.status}", "restore it with `blobkit repair`, and migrate again"
            )
        if self.is_legacy(blob_id) or (is_blob_id(blob_id) and blob_id not in self._named):
            raise Blocked(f"its image {blob_id} has no twin yet", "migrate again")
        raise Blocked(f"its image {blob_id} names no stored image", "let a compaction or an edit remove that message")


def _on_disk(size: int) -> int:
    return -(-size // _DISK_BLOCK) * _DISK_BLOCK


def _refusal(verdict: Verdict) -> RefusedBlob:
    status = Status.MISSING if verdict.status is Status.ABSENT else verdict.status
    return RefusedBlob(verdict.blob_id, status, verdict.detail)


def _is_twin(verdict: Verdict, twin: Twin) -> bool:
    """meerkat's gates want the stored type spelled canonically too."""
    return verdict.recipe is Recipe.MEERKAT and verdict.media_type == twin.media_type


def _find_twins(store: BlobStore, digests: list[str]) -> list[Twin | RefusedBlob]:
    """One read proves the old id and gives the new one, so that no other bytes can take the image's place."""
    verdicts = [judge(store, digest) for digest in digests]
    twins = [Twin.of(verdict.proof, present=False) for verdict in verdicts if verdict.proof]
    found = check(store, [twin.new.digest for twin in twins])
    return [
        *(replace(twin, present=_is_twin(verdict, twin)) for twin, verdict in zip(twins, found, strict=True)),
        *(_refusal(verdict) for verdict in verdicts if not verdict.proof),
    ]


class _TwinWriter:
    """The scan's job. After a fault of the store, such as a full disk, it writes no more."""

    def __init__(self, writer: Writer, legacy: dict[str, Verdict]) -> None:
        self._writer, self._legacy = writer, legacy
        self._closed = Event()
        self.fault: BlobStoreError | None = None

    def close(self) -> None:
        self._closed.set()

    def write(self, store: BlobStore, digests: list[str]) -> list[Twin | RefusedBlob]:
        outcomes = list(self._written(store, digests))
        twins = [outcome for outcome in outcomes if isinstance(outcome, Twin)]
        read_back = zip(twins, check(store, [twin.new.digest for twin in twins]), strict=True)
        return [outcome for outcome in outcomes if isinstance(outcome, RefusedBlob)] + [
            twin if _is_twin(found, twin) else RefusedBlob(twin.old, "unwritten", f"its twin: {found.detail}")
            for twin, found in read_back
        ]

    def _written(self, store: BlobStore, digests: list[str]) -> Iterator[Twin | RefusedBlob]:
        for digest in digests:
            if self._closed.is_set():
                return
            old = BlobId.of(digest)
            try:
                yield self._put(store, old, self._legacy[digest].recipe or Recipe.META)
            except Corrupt as error:
                yield RefusedBlob(old, Status.CORRUPT, error.detail)
            except NotFound as error:
                yield RefusedBlob(old, Status.MISSING, str(error))
            except ReadFailed as error:
                yield RefusedBlob(old, Status.UNREADABLE, error.detail)
            except BlobStoreError as error:
                if isinstance(error, WriteFailed) and isinstance(error.__cause__, OSError):
                    self.fault = error
                    self.close()
                else:
                    yield RefusedBlob(old, "unwritten", str(error))

    def _put(self, store: BlobStore, old: BlobId, recipe: Recipe) -> Twin:
        """The put is dropped unless the very bytes that it staged prove the old id."""
        with store.open_unverified(old) as payload:
            digester = Digester(payload.media_type, payload.is_text, [recipe])

            def proving() -> Iterator[bytes]:
                yield from payload.watched(digester.update).chunks
                Proof.of(old, digester.finish())

            stored = self._writer.put(replace(payload, chunks=proving()))
        return Twin(old, stored.ref.blob_id, recipe, stored.ref.media_type, stored.proof.size, not stored.written)
