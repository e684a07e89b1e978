"""`du` and `gc`."""

import os
from typing import Unpack

from blobkit.adapters.garbage import GarbageFolder
from blobkit.adapters.targets import AnyTargets, Target, Where, open_deployment, open_some
from blobkit.errors import BadInput, Refused, file_faults
from blobkit.operations.advice import command, flags
from blobkit.operations.migrate.settings import FENCE_WAIT_SECONDS, Settings
from blobkit.operations.space import du as measuring, gc as collecting
from blobkit.operations.space.gc import DEFAULT_DAYS, GcReport
from blobkit.reports import Mode
from blobkit.scan.plan import Plan


@file_faults()
def du(targets: AnyTargets = None, *, plan: Plan | None = None, **where: Unpack[Where]) -> measuring.DuReport:
    """Bytes on disk by class, by session and by media type. It changes nothing, and hashes nothing."""
    return measuring.du(open_some(targets, where), plan or Plan())


@file_faults()
def gc(
    target: Target,
    *,
    older_than_days: int = DEFAULT_DAYS,
    delete_after_days: int = DEFAULT_DAYS,
    apply: bool = False,
    writers_stopped: bool = False,
    fence_wait_secs: float = FENCE_WAIT_SECONDS,
    plan: Plan | None = None,
    **where: Unpack[Where],
) -> GcReport:
    """Set aside old blobs that nothing names. Of those set aside earlier, put back the named and delete the old.

    The target is a deployment or a backup repository. It is a dry run unless `apply`.
    """
    if min(older_than_days, delete_after_days) < 0:
        raise BadInput("a number of days is 0 or more")
    deployment = open_deployment(target, **where)
    if deployment.home and os.path.islink(store := deployment.store.location):
        raise Refused(
            f"{store} is a link, so another deployment may use those blobs. "
            f"If none does, add --blobs {os.path.realpath(store)}"
        )
    settings = Settings(apply, writers_stopped, fence_wait_secs, plan or Plan())
    report = GcReport(deployment.location, Mode.of(apply), older_than_days, delete_after_days)
    collecting.gc(deployment, GarbageFolder(deployment, where.get("endpoint_url")), settings, report)
    if report.unread:
        report.next_steps.append(command("doctor" if deployment.sessions else "verify", deployment))
    elif report.has_changes and not apply:
        days = {"older_than_days": older_than_days, "delete_after_days": delete_after_days}
        given = flags(**{name: value for name, value in days.items() if value != DEFAULT_DAYS})
        report.next_steps.append(settings.applying("gc", [deployment, *given], report.needs_writers_stopped))
    return report
