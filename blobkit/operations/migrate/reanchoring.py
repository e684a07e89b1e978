"""Re-anchoring one wedged session, under the locks, backup and journal of a migration."""

from blobkit.deployment import Deployment
from blobkit.errors import BlobkitError, Refused, describe
from blobkit.operations.migrate.report import BlockedSession, TargetMigration
from blobkit.operations.migrate.settings import Settings, needs_writers_stopped, require_sound
from blobkit.sessions.writer import Blocked, SessionPlace


def reanchor(
    deployment: Deployment, place: SessionPlace, settings: Settings, *, accept_shorter: bool
) -> TargetMigration:
    """Faults and refusals are reported, not raised."""
    report = TargetMigration(deployment.location)
    try:
        if not (deployment.sessions and (writer := deployment.session_writer)):
            raise Refused(f"{deployment.location} has no sessions that can be changed")
        with settings.exclusive(deployment):
            for fault in deployment.sessions.faults():
                require_sound(fault)
            writer.require_own_files([place])
            report.needs_writers_stopped = needs_writers_stopped(deployment)
            settings.require_writers_stopped(report.needs_writers_stopped)
            report.space_needed = writer.backup_size([place])
            if settings.apply:
                settings.require_space({writer.location: report.space_needed})
            report.reanchored = writer.reanchor(
                place, settings.run, apply=settings.apply, accept_shorter=accept_shorter
            )
            if settings.apply:
                writer.finish(settings.run)
            if refusal := report.reanchored.refusal:
                raise refusal
    except Blocked as error:
        report.blocked.append(BlockedSession.of(report.target, place, error))
    except (BlobkitError, OSError) as error:
        report.stopped = describe(error)
    return report
