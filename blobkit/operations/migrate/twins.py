"""Giving each legacy image its twin: the same image under its content id. The legacy object stays."""

from collections import Counter
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import msgspec

from blobkit.hashing.media import canonical_media_type
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId, is_blob_id
from blobkit.scan.engine import scan
from blobkit.scan.fast import verify_batch
from blobkit.scan.plan import Plan
from blobkit.scan.problems import Problem, settle
from blobkit.scan.verdicts import Status, Verdict, verify_one
from blobkit.store.base import BlobStore
from blobkit.store.listing import Stray, unlisted
from blobkit.store.values import Proof
from blobkit.store.writer import Writer
from blobkit.transfer import Transfer, transfer_to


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
    def of(cls, proof: Proof, *, present: bool) -> Twin:
        media_type = canonical_media_type(proof.media_type)
        return cls(proof.blob_id, proof.digests.meerkat, proof.recipe, media_type, proof.size, present)

    @classmethod
    def known(cls, old: str, legacy: Verdict, stored: Container[str]) -> Twin:
        """From a verdict that names the twin. `stored` has the digest of every twin that is there."""
        new, recipe = BlobId.of(legacy.twin or ""), legacy.recipe or Recipe.META
        return cls(BlobId(old), new, recipe, legacy.media_type or "", legacy.size or 0, legacy.twin in stored)


@dataclass
class Twinning:
    """What is known of a store's legacy images, and of the ids that live transcripts name."""

    store: BlobStore
    checked: int = 0
    has_written: bool = False
    """Until then, `twins` has planned ones too."""
    twins: dict[str, Twin] = field(default_factory=dict)
    refused: dict[str, Problem] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    _legacy: dict[str, Verdict] = field(default_factory=dict)
    _named: dict[str, Verdict] = field(default_factory=dict)

    def survey(self, named: Collection[str], plan: Plan, *, will_write: bool) -> None:
        """Find the legacy images and their twins. With `will_write`, twins that must be absent are left to `write`."""
        kinds, faults, strays, possible_twins = set(), {}, list[Stray](), set[str]()
        required = list(filter(is_blob_id, named))
        job = partial(verify_batch, with_twins=True)
        for part in scan(self.store, job, replace(plan, also=list(map(BlobId, required)))):
            strays += (stray for stray in part.strays if stray.detail)
            for verdict in part.result:
                self._note(verdict, named)
                if verdict.status is Status.OK:
                    kinds.add((verdict.size, verdict.recipe, verdict.media_type))
                    if _can_be_twin(verdict):
                        possible_twins.add(verdict.digest)
                else:
                    faults[verdict.digest] = verdict.status, verdict.detail
        self.errors += unlisted(strays)
        self.refused |= settle(self.store, faults, strays, dict.fromkeys(required, ""))
        all_listed = not (plan.is_partial or self.errors)
        if all_listed:
            self._record(Twin.known(old, each, possible_twins) for old, each in self._legacy.items() if each.twin)
        # One image under two ids has one size, and two recipes or spellings of its type.
        spellings = Counter(size for size, _, _ in kinds)
        can_wait = will_write and all_listed and not self.refused
        unknown = (verdict for old, verdict in self._legacy.items() if old not in self.twins)
        if doubtful := [each.blob_id for each in unknown if not can_wait or spellings[each.size] > 1]:
            for named_part in scan(self.store, _find_twins, replace(plan, ids=doubtful)):
                self._record(named_part.result)
        self._count_twins_as_sound()

    def _note(self, verdict: Verdict, named: Collection[str]) -> None:
        blob_id = verdict.blob_id
        if verdict.status is not Status.ABSENT:
            self.checked += 1
        if blob_id in named:
            self._named[blob_id] = verdict
        if verdict.is_legacy:
            self._legacy[blob_id] = msgspec.structs.replace(verdict, proof=None) if verdict.proof else verdict

    def _record(self, outcomes: Iterable[Twin | Problem]) -> None:
        for outcome in outcomes:
            if isinstance(outcome, Twin):
                self.twins[outcome.old] = outcome
            else:
                status = Status.MISSING if outcome.status == Status.ABSENT else outcome.status
                self.refused[outcome.blob_id or ""] = Problem(outcome.blob_id, status, outcome.detail)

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
        return sum(self.store.twin_size(each.size or 0, each.media_type or "") for each in self._absent())

    def write(self, plan: Plan) -> None:
        """Store the absent twins durably, and read them back. If the store fails, `twins` has those that are done."""
        absent, planned = {verdict.digest: verdict for verdict in self._absent()}, self.twins
        self.twins = {old: twin for old, twin in planned.items() if twin.present}
        self.has_written = True
        if not (absent or self.twins):
            return
        with transfer_to(self.store) as transfer:
            transfer.writer.keep(twin.new for old, twin in self.twins.items() if old in self._named)
            job = partial(_write_twins, transfer, absent)
            with transfer.scan(self.store, job, replace(plan, ids=list(map(BlobId.of, absent)))) as parts:
                for part in parts:
                    self._record(part.result)
        stored = {twin.new for twin in self.twins.values()}
        self._record(twin for old, twin in planned.items() if twin.new in stored and old not in self.twins)
        self._count_twins_as_sound()
        if transfer.fault:
            raise transfer.fault

    def _count_twins_as_sound(self) -> None:
        """A twin may be the very blob that was missing or damaged."""
        for twin in self.twins.values():
            if self.refused.pop(twin.new, None):
                self._named[twin.new] = self._legacy[twin.old]

    def is_legacy(self, blob_id: str) -> bool:
        return blob_id in self._legacy

    def is_sound(self, blob_id: str) -> bool:
        """Whether a named id is a content id, with its blob intact."""
        verdict = self.intact(blob_id)
        return verdict is not None and (verdict.recipe is Recipe.MEERKAT or verdict.blob_id != blob_id)

    def intact(self, blob_id: str) -> Verdict | None:
        """The verdict on a named image that is good. For one that only a twin restores, that on the legacy image."""
        verdict = self._named.get(blob_id)
        return verdict if verdict and verdict.status is Status.OK and blob_id not in self.refused else None


def _can_be_twin(verdict: Verdict) -> bool:
    """meerkat's gates want the stored type spelled canonically too."""
    return verdict.recipe is Recipe.MEERKAT and verdict.media_type == canonical_media_type(verdict.media_type or "")


def _find_twins(store: BlobStore, digests: list[str]) -> list[Twin | Problem]:
    """One read proves the old id and gives the new one, so that no other bytes can take the image's place."""
    verdicts = [verify_one(store, digest) for digest in digests]
    twins = [Twin.of(verdict.proof, present=False) for verdict in verdicts if verdict.proof]
    found = verify_batch(store, [twin.new.digest for twin in twins])
    return [
        *(replace(twin, present=_can_be_twin(verdict)) for twin, verdict in zip(twins, found, strict=True)),
        *(Problem(verdict.blob_id, verdict.status, verdict.detail) for verdict in verdicts if not verdict.proof),
    ]


def _write_twins(
    transfer: Transfer, legacy: dict[str, Verdict], store: BlobStore, digests: list[str]
) -> list[Twin | Problem]:
    """A scan's job. A twin counts only once it has been read back."""
    outcomes = list(transfer.each(digests, lambda old: _put_twin(transfer.writer, legacy[old.digest])))
    twins = [outcome for outcome in outcomes if isinstance(outcome, Twin)]
    read_back = zip(twins, verify_batch(transfer.destination, [twin.new.digest for twin in twins]), strict=True)
    return [outcome for outcome in outcomes if isinstance(outcome, Problem)] + [
        twin if _can_be_twin(found) else Problem(twin.old, Status.UNWRITTEN, f"its twin: {found.detail}")
        for twin, found in read_back
    ]


def _put_twin(writer: Writer, legacy: Verdict) -> Twin:
    recipe = legacy.recipe or Recipe.META
    stored = writer.put_twin(legacy.blob_id, recipe)
    return Twin(
        legacy.blob_id, stored.ref.blob_id, recipe, stored.ref.media_type, stored.proof.size, not stored.written
    )
