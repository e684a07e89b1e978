"""A look at the intact images that a report's errors and warnings are about."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from blobkit.deployment import Targets
from blobkit.errors import BadInput, BlobkitError
from blobkit.operations.doctor.report import DoctorReport, Severity
from blobkit.scan.pools import in_order, thread_pool

MOST_PREVIEWS = 1000
_LARGEST = 64 << 20
_AT_ONCE = 4


@dataclass
class Preview:
    """`ids` has the image's id under each recipe. `remark` says why it has no `thumbnail`."""

    target: str
    blob_id: str
    ids: dict[str, str] = field(default_factory=dict)
    media_type: str = ""
    size: int = 0
    thumbnail: bytes | None = None
    remark: str = ""


def previews(report: DoctorReport, targets: Targets, shrink: Callable[[bytes], bytes] | None) -> Iterator[Preview]:
    """Of the first images, new findings' before known ones'. `shrink` makes a thumbnail, or raises BadInput."""
    stores = {each.location: each.store for each in targets.deployments}
    intact = (each for each in report.findings if each.save and each.severity is not Severity.INFO)
    images = dict.fromkeys((each.target, each.blob_id) for each in sorted(intact, key=lambda each: each.known))

    def look(preview: Preview) -> Preview:
        store = stores[preview.target]
        with suppress(BlobkitError):  # It has gone since it was checked.
            proof = store.prove(preview.blob_id)
            preview.ids = {recipe.value: blob_id for recipe, blob_id in proof.digests.ids.items()}
            preview.media_type, preview.size = proof.media_type, proof.size
            if shrink and proof.size > _LARGEST:
                preview.remark = f"it is over {_LARGEST >> 20} MiB"
            elif shrink:
                try:
                    preview.thumbnail = shrink(store.get_bytes(preview.blob_id).data)
                except BadInput as error:
                    preview.remark = str(error)
        return preview

    wanted = (Preview(target or "", blob_id or "") for target, blob_id in islice(images, MOST_PREVIEWS))
    with thread_pool(_AT_ONCE) as threads:
        yield from in_order(threads, look, wanted, _AT_ONCE)
