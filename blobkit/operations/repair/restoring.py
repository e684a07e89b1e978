"""Writing the copies that were found, many at once. A blob counts as restored once it has been read back."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from blobkit.copies import OtherStore, Place
from blobkit.errors import BadInput, ReadFailed, describe
from blobkit.ids import BlobId
from blobkit.operations.repair.matching import Match
from blobkit.operations.repair.wanted import Wanted
from blobkit.scan.fast import verify_batch
from blobkit.scan.plan import Plan
from blobkit.scan.problems import Problem
from blobkit.scan.verdicts import Status
from blobkit.store.base import BlobStore
from blobkit.store.values import Proof
from blobkit.store.writer import Written
from blobkit.transfer import Transfer

_MOST_WAITING, _MOST_WAITING_BYTES = 4096, 64 << 20


class Restorer:
    """`restored` is called for each blob that is good again. `failed` has the cause for each that is not."""

    def __init__(self, transfer: Transfer, wanted: Wanted, plan: Plan, restored: Callable[[Match], None]) -> None:
        self._transfer, self._wanted, self._plan, self._restored = transfer, wanted, plan, restored
        self.failed: dict[BlobId, str] = {}

    def copy_from(self, other: OtherStore) -> None:
        """Copy the wanted blobs that a store has under their ids, reading each once. A fault is left to the search."""
        store, plan = other.store, replace(self._plan, ids=list(self._wanted.ids), executor=None)
        with self._transfer.scan(store, self._copy, plan) as parts:
            for proof in (outcome for part in parts for outcome in part.result if isinstance(outcome, Proof)):
                self._wanted.ids.remove(blob_id := proof.blob_id)
                where = other.origin, Place(store.locate(blob_id)), partial(store.open_unverified, blob_id)
                self._restored(Match(blob_id, proof.recipe, proof.media_type, proof.size, *where))

    def _copy(self, source: BlobStore, digests: list[str]) -> list[Proof | Problem]:
        writer = self._transfer.writer
        return self._write(lambda blob_id: writer.put_copy(blob_id, partial(source.open_unverified, blob_id)), digests)

    def restore(self, matches: Iterable[Match]) -> None:
        """A copy from an archive or a database waits in memory, so only so many wait."""
        waiting: dict[BlobId, Match] = {}
        size = 0
        for match in matches:
            waiting[match.blob_id] = match
            size += match.size
            if len(waiting) >= _MOST_WAITING or size >= _MOST_WAITING_BYTES:
                self._restore_all(waiting)
                waiting, size = {}, 0
        self._restore_all(waiting)

    def _restore_all(self, matches: dict[BlobId, Match]) -> None:
        job = partial(self._write, lambda blob_id: self._put(matches[blob_id]))
        digests, sizes = [blob_id.digest for blob_id in matches], [match.size for match in matches.values()]
        outcomes = {each.blob_id: each for batch in self._transfer.run(job, digests, sizes) for each in batch}
        for blob_id, match in matches.items():
            if isinstance(outcome := outcomes.get(blob_id), Proof):
                self._restored(match)
            else:
                self.failed[blob_id] = outcome.detail if outcome else str(self._transfer.fault)

    def _put(self, match: Match) -> Written:
        try:
            return self._transfer.writer.put_copy(match.blob_id, match.open, [match.recipe])
        except (BadInput, OSError) as error:  # The copy has changed or gone since it was found.
            raise ReadFailed(describe(error)) from error

    def _write(self, put: Callable[[BlobId], Written], digests: list[str]) -> list[Proof | Problem]:
        outcomes = list(self._transfer.each(digests, put))
        proofs = {each.proof.blob_id.digest: each.proof for each in outcomes if isinstance(each, Written)}
        results: list[Proof | Problem] = [each for each in outcomes if isinstance(each, Problem)]
        for verdict in verify_batch(self._transfer.destination, list(proofs)):
            if verdict.status is Status.OK:
                results.append(proofs[verdict.digest])
            else:
                detail = f"read back, it is {verdict.status}: {verdict.detail}"
                results.append(Problem(verdict.blob_id, Status.UNWRITTEN, detail))
        return results
