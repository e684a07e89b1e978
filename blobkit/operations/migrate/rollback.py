"""Undoing a run of `migrate`. Sessions go back to what they were; twins stay, as they harm nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from blobkit.deployment import Deployment
from blobkit.errors import BadInput, BlobkitError, describe
from blobkit.operations.migrate.report import BlockedSession
from blobkit.operations.migrate.settings import Settings, needs_writers_stopped
from blobkit.reports import NOT_JSON, Mode, Report
from blobkit.sessions.writer import Blocked, Run, SessionWriter


@dataclass
class TargetRollback:
    """Of one deployment. `unchanged` sessions are as they were before the run already."""

    target: str
    runs: list[str]
    """The run, and the interrupted ones that it finished."""
    other_runs: list[str]
    restored: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    blocked: list[BlockedSession] = field(default_factory=list)
    needs_writers_stopped: bool = False
    stopped: str | None = None

    @property
    def failed(self) -> bool:
        return bool(self.blocked or self.stopped)


@dataclass
class RollbackReport(Report):
    """`runs` are those that it undoes, and `other_runs` those that it leaves as they are."""

    mode: Mode
    sessions_restored: list[str] = field(default_factory=list)
    sessions_unchanged: list[str] = field(default_factory=list)
    sessions_blocked: list[BlockedSession] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    other_runs: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    targets: list[TargetRollback] = field(default_factory=list, metadata=NOT_JSON)

    @property
    def failed(self) -> bool:
        return any(part.failed for part in self.targets)

    def add(self, part: TargetRollback) -> None:
        self.targets.append(part)
        self.sessions_restored += part.restored
        self.sessions_unchanged += part.unchanged
        self.sessions_blocked += part.blocked
        self.runs = sorted({*self.runs, *part.runs})
        self.other_runs = sorted({*self.other_runs, *part.other_runs})
        if part.stopped:
            self.errors.append(f"{part.target}: {part.stopped}")


def roll_back(deployments: Sequence[Deployment], run: str, settings: Settings) -> list[TargetRollback]:
    """Undo a run wherever it cured sessions. Raises BadInput if none of these has such a run."""
    writers = [(each, each.session_writer, each.session_writer.runs()) for each in deployments if each.session_writer]
    if parts := [_roll_back(*each, run, settings) for each in writers if any(known.name == run for known in each[2])]:
        return parts
    names = ", ".join(sorted({known.name for _, _, runs in writers for known in runs})) or "none"
    raise BadInput(f"there is no run {run} in blobkit-backups/ of these targets. Their runs: {names}")


def _roll_back(
    deployment: Deployment, writer: SessionWriter, runs: list[Run], run: str, settings: Settings
) -> TargetRollback:
    """Restore each session that nothing has built on since. Faults are reported, not raised."""
    earlier = [each for each in reversed(runs) if each.name < run]
    undone = [run, *(each.name for each in takewhile(lambda each: not each.is_finished, earlier))]
    report = TargetRollback(writer.location, undone, [each.name for each in runs if each.name not in undone])
    try:
        with settings.exclusive(deployment):
            report.needs_writers_stopped = needs_writers_stopped(deployment)
            settings.require_writers_stopped(report.needs_writers_stopped)
            for name in undone:
                done = set(report.restored)  # A killed run may have journalled a cure that only the next one made.
                for place, outcome in writer.restore(name, apply=settings.apply):
                    if place.session_id in done:
                        continue
                    if isinstance(outcome, Blocked):
                        report.blocked.append(BlockedSession.of(report.target, place, outcome))
                    else:
                        (report.restored if outcome else report.unchanged).append(place.session_id)
    except (BlobkitError, OSError) as error:
        report.stopped = describe(error)
    return report
