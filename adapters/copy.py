"""`copy`."""

from typing import Unpack

from blobkit.adapters.targets import Target, Where, open_deployment, open_store
from blobkit.deployment import Deployment
from blobkit.errors import file_faults
from blobkit.operations.advice import command, flags
from blobkit.operations.copy import CopyReport, copy_deployment
from blobkit.scan.plan import Plan
from blobkit.store.base import BlobStore


@file_faults()
def copy_store(
    source: Target, destination: Target, plan: Plan | None = None, *, layout: str | None = None, **where: Unpack[Where]
) -> CopyReport:
    """Give the destination every good blob of the source, under the same id. A new store takes the source's layout."""
    deployment, endpoint_url = open_deployment(source, **where), where.get("endpoint_url")
    report = copy_deployment(deployment, open_store(destination, layout, endpoint_url=endpoint_url), plan or Plan())
    origin, copy = (
        each.location if isinstance(each, Deployment | BlobStore) else each for each in (source, destination)
    )
    if report.source_is_damaged:
        report.next_steps.append(command("repair", origin, *flags(**where)))
    if report.problems or report.stopped:
        report.next_steps.append(command("copy", origin, copy, *flags(layout=layout, **where)))
    elif report.copied + report.present:
        report.next_steps.append(command("verify", copy, *flags(endpoint_url=endpoint_url)))
    return report
