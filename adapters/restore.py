"""`restore`."""

import os
from pathlib import Path

from blobkit.adapters.backends import url_scheme
from blobkit.adapters.disk import refuse_broken_link, require_space
from blobkit.adapters.home.keys import key_folder_at
from blobkit.adapters.repositories import open_repository
from blobkit.adapters.snapshots.encryption import read_identities
from blobkit.adapters.snapshots.new_folder import new_folder, require_empty
from blobkit.adapters.snapshots.restoring import Restoring
from blobkit.errors import BadInput, BadTarget, Incomplete, ReadFailed, file_faults
from blobkit.hashing.files import StrPath
from blobkit.operations import snapshots as listing
from blobkit.operations.advice import command, flags
from blobkit.operations.restore import RestoreReport, choose
from blobkit.operations.snapshots import SnapshotsReport
from blobkit.scan.plan import Plan
from blobkit.snapshots.index import Snapshot
from blobkit.snapshots.repository import Repository, SnapshotFault


@file_faults()
def list_snapshots(repository: StrPath, *, endpoint_url: str | None = None) -> SnapshotsReport:
    """What a repository holds, from its indexes alone. It needs no key."""
    opened = open_repository(repository, endpoint_url)
    report = listing.list_snapshots(opened.location, _snapshots(opened))
    if report.problems:
        report.next_steps.append(command("verify", report.repository, *flags(endpoint_url=endpoint_url)))
    return report


@file_faults()
def restore(
    repository: StrPath,
    folder: StrPath,
    *,
    snapshot: str | None = None,
    identity: StrPath | None = None,
    keys: StrPath | None = None,
    skip_damaged_blobs: bool = False,
    plan: Plan | None = None,
    endpoint_url: str | None = None,
) -> RestoreReport:
    """Bring a snapshot back, by default the newest, in a new or empty folder. If this raises, nothing has appeared.

    `identity` is the file of age's secret key, and `keys` the folder for the members' keys if it is not the usual one.
    """
    opened = open_repository(repository, endpoint_url)
    path = _destination(folder, opened)
    choice = choose(snapshots := _snapshots(opened), snapshot)
    identities = [] if identity is None else read_identities(identity)
    for each in choice.places.values():
        if each.archive.recipients and not identities:
            raise BadInput(
                f"{each.name} is encrypted: give --identity the key of {' or '.join(each.archive.recipients)}"
            )
    key_folder, plan = None if keys is None else key_folder_at(keys), plan or Plan()
    archives = [each.archive for each in choice.places.values()]
    require_space({str(path): sum(each.unpacked_size for each in archives) + max(each.size for each in archives)})

    report = RestoreReport(repository=opened.location, folder=str(path), snapshot=choice.name)
    if choice.lacking:
        report.errors.append(f"{choice.lacking:,} of the deployments of {choice.name} have no snapshot")
        report.complete = False
    with new_folder(path) as new:
        parts = {
            place: Restoring(each, new.scratch / str(number), path, place)
            for number, (place, each) in enumerate(choice.places.items())
        }
        for part in parts.values():
            part.unpack(opened, identities, plan, skip_damaged_blobs)
            part.erase_again(snapshots.values(), plan)
        for part in parts.values():  # Keys go outside the folder, so they wait until all else is proven.
            report.add(part.complete(key_folder, plan))
        new.add({place: part.home.path for place, part in parts.items()})
        new.publish()
    report.next_steps.append(command("doctor", path, *flags(keys=key_folder)))
    return report


def _snapshots(repository: Repository) -> dict[str, Snapshot | SnapshotFault]:
    try:
        return repository.snapshots()
    except ReadFailed as error:
        raise Incomplete(error.detail) from error


def _destination(folder: StrPath, repository: Repository) -> Path:
    if not os.fspath(folder) or url_scheme(folder):
        raise BadTarget(f"a deployment is restored to a local folder, which {os.fspath(folder)!r} is not")
    refuse_broken_link(folder)
    if (path := Path(os.path.realpath(folder))).is_relative_to(os.path.realpath(repository.location)):
        raise BadTarget(f"{path} is inside the repository: name another folder")
    require_empty(path)
    return path
