"""From legacy ids to content ids, in every deployment of a run."""

from collections.abc import Callable, Sequence

from blobkit.deployment import Deployment, Targets
from blobkit.duplicates import duplicate_realms
from blobkit.operations.advice import Command, command
from blobkit.operations.migrate.deployment import migrate_deployment
from blobkit.operations.migrate.report import MigrateReport, TargetMigration
from blobkit.operations.migrate.settings import Settings
from blobkit.operations.split_brain import SplitBrainReport
from blobkit.reports import Mode

__all__ = ["MigrateReport", "Settings", "TargetMigration", "migrate", "migrate_deployment"]


def migrate(
    targets: Targets,
    settings: Settings,
    migrate_one: Callable[[Deployment], list[TargetMigration]],
    resolve_copies: Callable[[list[Deployment]], list[SplitBrainReport]],
    given: Sequence[object],
) -> MigrateReport:
    """Nothing is migrated while a realm has several copies. `given` is the command's arguments, to repeat it with."""
    report = MigrateReport(
        Mode.of(settings.apply), errors=targets.errors + targets.unsearched, passed_over=targets.passed_over
    )
    report.tenants = [each.tenants_note for each in duplicate_realms(targets.deployments) if each.are_tenants]
    report.notes += report.tenants
    report.split_brain = resolve_copies(targets.deployments)
    if report.is_split:
        return report
    archived = {place for each in report.split_brain for place in each.locations if place != each.resolution.adopted}
    done: list[tuple[Deployment, TargetMigration]] = []
    for deployment in targets.deployments:
        if deployment.location not in archived:
            for part in migrate_one(deployment):
                report.add(part, settings.run)
                if part.target == deployment.location:
                    done.append((deployment, part))
    if report.reanchored and report.reanchored.is_shorter and "--accept-shorter" not in given:
        given = [*given, "--accept-shorter"]
    is_blind = any(part.needs_writers_stopped for part in report.targets)
    report.next_steps += _next_steps(report, targets, done, settings.applying("migrate", given, is_blind))
    return report


def _next_steps(
    report: MigrateReport, targets: Targets, done: list[tuple[Deployment, TargetMigration]], apply: Command
) -> list[Command]:
    if misled := [each for each, part in done if part.stopped and each.runtime_store]:
        return [command("migrate", each.location) for each in misled]
    if any(part.stopped for part in report.targets):
        return [apply] if report.mode is Mode.APPLY else []
    repairs = [command("repair", each) for each, part in done if part.refused]
    if report.mode is Mode.DRY_RUN and any(part.has_changes for part in report.targets):
        return [*repairs, apply]
    changed = [each for each, part in done if part.has_changes or part.failed]
    return repairs or [command("doctor", each) for each in ([targets] if len(changed) > 1 else changed)]
