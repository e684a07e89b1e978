"""`copy`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from blobkit.adapters.targets import Target, Where, find_session, open_deployment, open_store
from blobkit.deployment import Deployment
from blobkit.errors import file_faults
from blobkit.ids import BlobId
from blobkit.operations.advice import command, flags
from blobkit.operations.copy import CopyReport, blobs_of_sessions, copy_deployment
from blobkit.scan.plan import Plan
from blobkit.store.base import BlobStore


@file_faults()
def copy_store(
    source: Target,
    destination: Target,
    plan: Plan | None = None,
    *,
    layout: str | None = None,
    sessions: Sequence[str] = (),
    ids: Sequence[str] = (),
    **where: Unpack[Where],
) -> CopyReport:
    """Give the destination every good blob of the source, under the same id. A new store takes the source's layout.

    With `sessions` or `ids`, only those blobs are copied.
    """
    sessions, ids = ([each] if isinstance(each, str) else list(each) for each in (sessions, ids))
    deployment, endpoint_url = open_deployment(source, **where), where.get("endpoint_url")
    plan = plan or Plan()
    if sessions or ids:
        plan = replace(plan, ids={*deployment.store.resolve_all(ids), *_held_by(deployment, sessions)})
    report = copy_deployment(deployment, open_store(destination, layout, endpoint_url=endpoint_url), plan)
    origin, copy = (
        each.location if isinstance(each, Deployment | BlobStore) else each for each in (source, destination)
    )
    if report.source_is_damaged:
        report.next_steps.append(command("repair", origin, *flags(**where)))
    if report.problems or report.stopped:
        report.next_steps.append(
            command("copy", origin, copy, *flags(layout=layout, session=sessions, id=ids, **where))
        )
    elif report.copied + report.present:
        report.next_steps.append(command("verify", copy, *flags(endpoint_url=endpoint_url)))
    return report


def _held_by(deployment: Deployment, names: Sequence[str]) -> set[BlobId]:
    session_ids = {find_session([deployment], name)[1].session_id for name in names}
    if not (session_ids and deployment.sessions):
        return set()
    required, optional = blobs_of_sessions(deployment.sessions, session_ids)
    return required | set(filter(deployment.store.exists, optional))
