"""Undoing a run of `migrate`. Sessions go back to what they were; twins stay, as they harm nothing."""

from dataclasses import dataclass, field

from blobkit.errors import BlobkitError, describe
from blobkit.operations.migrate import BlockedSession, Settings
from blobkit.sessions.writer import Blocked, SessionWriter


@dataclass
class RollbackReport:
    """Session ids. `unchanged` ones are as they were before the run already."""

    target: str
    restored: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    blocked: list[BlockedSession] = field(default_factory=list)
    needs_writers_stopped: bool = False
    stopped: str | None = None

    @property
    def failed(self) -> bool:
        return bool(self.blocked or self.stopped)


def roll_back(sessions: SessionWriter, run: str, settings: Settings) -> RollbackReport:
    """Restore each session that `run` cured and that nothing has built on since. Faults are reported, not raised."""
    report = RollbackReport(sessions.location)
    try:
        with settings.exclusive(sessions):
            report.needs_writers_stopped = not sessions.locks_reveal_runtime()
            settings.require_word(report.needs_writers_stopped)
            for place, outcome in sessions.restore(run, apply=bool(settings.run)):
                if isinstance(outcome, Blocked):
                    report.blocked.append(BlockedSession.of(place, outcome))
                else:
                    (report.restored if outcome else report.unchanged).append(place.session_id)
    except (BlobkitError, OSError) as error:
        report.stopped = describe(error)
    return report
