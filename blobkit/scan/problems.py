"""The one verdict on a blob that is not good. A read alone cannot give it: the listing and the references count too."""

from collections.abc import Iterable, Mapping

import msgspec

from blobkit.ids import BlobId, is_blob_id
from blobkit.scan.verdicts import Status, verify_one
from blobkit.store.base import BlobStore
from blobkit.store.listing import Stray, StrayKind

Faults = Mapping[str, tuple[Status, str]]
"""The status and detail that reading gave each digest that is not good."""


class Problem(msgspec.Struct, frozen=True, omit_defaults=True, order=True):
    """What is wrong with one blob, in every report. A folder that could not be listed has no `blob_id`."""

    blob_id: str | None
    status: str
    detail: str
    target: str | None = None
    """The deployment, in a report on several."""
    sessions: list[str] | None = None
    """Those that refer to the blob, where a report gives them."""

    def at(self, target: str) -> Problem:
        return msgspec.structs.replace(self, target=target)


def misplaced(strays: Iterable[Stray]) -> dict[BlobId, Stray]:
    return {BlobId.of(stray.detail): stray for stray in strays if stray.kind is StrayKind.MISPLACED}


def settle(store: BlobStore, faults: Faults, strays: list[Stray], required: Mapping[str, str]) -> dict[str, Problem]:
    """The problem of each blob that has one, in id order.

    `required` has the ids that must resolve, each with what refers to it, or with "" if it was only asked for.
    """
    found: dict[str, Problem] = {}
    unfinished = {stray.detail for stray in strays if stray.kind is StrayKind.LEFTOVER}
    for digest, (status, detail) in faults.items():
        blob_id = BlobId.of(digest)
        if status is Status.ABSENT and blob_id in required:
            holder = required[blob_id]
            found[blob_id] = Problem(
                blob_id, Status.MISSING, f"{detail}, but {holder} refers to it" if holder else detail
            )
        elif status is Status.MISSING and digest in unfinished and blob_id not in required:
            continue  # A killed write left this half, and nothing has come to depend on it.
        elif status is not Status.ABSENT:
            found[blob_id] = Problem(blob_id, status, detail)
    for blob_id, stray in misplaced(strays).items():
        if verify_one(store, blob_id.digest).status is Status.ABSENT:
            found[blob_id] = Problem(blob_id, Status.MISSING, f"its file is in {stray.wrong_place}: {stray.key}")
    for named, holder in required.items():
        if not is_blob_id(named):
            found[named] = Problem(named, Status.MISSING, f"it is no blob id, but {holder} has it as an image's")
    return dict(sorted(found.items()))
