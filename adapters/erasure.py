"""`where` and `erase`."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Unpack

from blobkit.adapters.cure import Migration
from blobkit.adapters.garbage import GarbageFolder
from blobkit.adapters.targets import Target, Where, listed_targets, open_deployment
from blobkit.deployment import Deployment
from blobkit.errors import BadInput, InvalidId, NoSuchFile, WrongType, file_faults
from blobkit.hashing.files import StrPath, open_file
from blobkit.ids import BLOB_FILE, SCHEME, BlobId, pasted_digest
from blobkit.operations.advice import command, flags
from blobkit.operations.erasure import erase as erasing, where as finding
from blobkit.operations.erasure.image import Picture
from blobkit.operations.erasure.tracing import picture_of, trace
from blobkit.operations.evidence import DeploymentEvidence
from blobkit.operations.migrate.settings import FENCE_WAIT_SECONDS
from blobkit.scan.plan import Plan


@file_faults()
def where(
    target: Target | None, image: StrPath, *, plan: Plan | None = None, **options: Unpack[Where]
) -> finding.WhereReport:
    """Every id, holder and copy of one image, given by an id, a unique prefix of one, or a file."""
    deployment = open_deployment(target, **options)
    if isinstance(start := _image_in(image), str):
        start = _resolved(deployment, start)
    return finding.where(deployment, trace(deployment, _garbage(deployment, options), start, plan or Plan()))


@file_faults()
def erase(
    target: Target,
    image: StrPath,
    *,
    backups: Sequence[Target] = (),
    apply: bool = False,
    writers_stopped: bool = False,
    fence_wait_secs: float = FENCE_WAIT_SECONDS,
    plan: Plan | None = None,
    **options: Unpack[Where],
) -> erasing.EraseReport:
    """Destroy one image, given by a whole id or a file, and put text in its place. It is a dry run unless `apply`.

    No backup of the bytes is kept. What could not be reached is in `remaining`, with any of the `backups` that has it.
    """
    deployment = open_deployment(target, **options)
    if isinstance(start := _image_in(image), str):
        if len(start) < 64:
            raise BadInput(f"erase needs all 64 digits of an id, which `blobkit where {start}` gives")
        start = BlobId.of(start)
    settings = Migration(apply, writers_stopped, fence_wait_secs, plan or Plan())
    copies = [open_deployment(each, endpoint_url=options.get("endpoint_url")) for each in listed_targets(backups)]
    report = erasing.erase(deployment, _garbage(deployment, options), start, settings, [each.store for each in copies])
    if report.has_changes and not apply:
        given = [os.fspath(image), "--store", deployment, *flags(backup=[each.location for each in copies])]
        report.next_steps.append(settings.applying("erase", given, report.needs_writers_stopped))
    elif report.has_changes:
        report.next_steps.append(command("doctor", deployment))
    return report


def _resolved(deployment: Deployment, digits: str) -> BlobId:
    if len(digits) == 64:
        return BlobId.of(digits)
    if verdict := DeploymentEvidence(deployment, [SCHEME + digits]).verdict(SCHEME + digits):
        return verdict.blob_id
    raise BadInput(f"no id in {deployment.location} starts with {digits}")


def _garbage(deployment: Deployment, options: Where) -> GarbageFolder:
    return GarbageFolder(deployment, options.get("endpoint_url"))


def _image_in(given: StrPath) -> Picture | str:
    """A file's bytes, or the digits of an id. A store's own file stands for its id."""
    if not isinstance(given, str | os.PathLike):
        raise WrongType.of(given, "an image", "an id or a path")
    if os.path.exists(name := os.fspath(given)) and not BLOB_FILE.fullmatch(os.path.basename(name)):
        if not (picture := picture_of(partial(open_file, name))).data:
            raise BadInput(f"{name} is empty")
        return picture
    try:
        return pasted_digest(name)
    except InvalidId:
        raise NoSuchFile(f"{name}: no such file, and not a blob id") from None
