"""`repair`, and opening the sources that it is given."""

import glob
import os
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Unpack

from blobkit.adapters.backends import url_scheme
from blobkit.adapters.disk import is_file, is_folder, status_of
from blobkit.adapters.targets import Target, Where, listed_targets, open_deployment
from blobkit.copies import Find, Source
from blobkit.deployment import Deployment
from blobkit.errors import BadInput, BadTarget, file_faults
from blobkit.ids import BlobId, pasted_digest
from blobkit.operations import repair as operation
from blobkit.operations.advice import command, flags, placeholders
from blobkit.operations.repair import RepairReport
from blobkit.operations.repair.sources import all_of
from blobkit.scan.plan import Plan
from blobkit.store.base import BlobStore
lazy from blobkit.adapters.formats.image_files import files_under


@file_faults()
def repair(
    target: Target,
    sources: Target | Iterable[Target | Source] = (),
    *,
    ids: Collection[str] = (),
    apply: bool = False,
    plan: Plan | None = None,
    **where: Unpack[Where],
) -> RepairReport:
    """Restore missing and corrupt blobs from the target itself and from `sources`. It is a dry run unless `apply`.

    `ids` are blobs that should be there although no session refers to them.
    """
    deployment = open_deployment(target, **where)
    given: list[Target | Source] = [*listed_targets(sources)]  # type: ignore[arg-type]
    opened = [each if callable(each) else open_source(each, endpoint_url=where.get("endpoint_url")) for each in given]
    if deployment.home is None and deployment.store.is_persistent and os.path.isabs(deployment.store.location):
        opened.append(partial(_files_under, Path(deployment.store.location)))  # A lone store's folder may hold more.
    report = operation.repair(deployment, opened, list(map(_whole_id, ids)), plan or Plan(), apply=apply)
    again = [
        "repair",
        deployment,
        *flags(from_=[each for each in given if isinstance(each, str | os.PathLike)], id=list(ids)),
    ]
    if report.unrecoverable:
        archives = [] if given else sorted(glob.glob(f"{glob.escape(report.target)}.pre-*"))
        report.next_steps.append(command(*again, *flags(from_=archives or "BACKUP_OR_IMAGE_FOLDER")))
    if report.errors if apply else report.restored:
        report.next_steps.append(command(*again, "--apply"))
    elif report.restored and not report.unrecoverable:
        report.next_steps.append(command("doctor" if deployment.sessions else "verify", deployment))
    if report.breaks_sessions and deployment.session_writer:
        report.next_steps.append(placeholders(deployment))
    return report


def _whole_id(text: str) -> BlobId:
    if len(digest := pasted_digest(text)) < 64:
        raise BadInput(f"--id needs all 64 digits, as only they can prove a blob: {text}")
    return BlobId.of(digest)


@file_faults()
def open_source(location: Target, *, endpoint_url: str | None = None) -> Source:
    """A source for `repair`. Raises BadTarget if there is nothing at the location. It is only ever read."""
    if isinstance(location, Deployment | BlobStore) or url_scheme(location):
        return partial(all_of, open_deployment(location, endpoint_url=endpoint_url))
    path = Path(os.path.abspath(location))
    if not os.fspath(location) or not status_of(path):
        raise BadTarget(f"{os.fspath(location)}: no such file or folder")
    if not (is_folder(path) or is_file(path)):
        raise BadTarget(f"{os.fspath(location)} is no regular file or folder: save it to a file first")
    return partial(_files_under, path)


def _files_under(path: Path) -> Iterator[Find]:
    """A sound store needs no reader of archives or databases."""
    return files_under(path)
