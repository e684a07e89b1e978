"""What `migrate` did, or in a dry run would do."""

from dataclasses import dataclass, field

from blobkit.deployment import PassedOver
from blobkit.ids import BlobId
from blobkit.operations.migrate.converting import Converted
from blobkit.operations.migrate.twins import Twin
from blobkit.operations.split_brain import SplitBrainReport
from blobkit.reports import NOT_JSON, Mode, Report
from blobkit.scan.problems import Problem
from blobkit.sessions.rewrite.reanchor import Reanchoring
from blobkit.sessions.writer import Blocked, Cure, Placeholder, SessionPlace
from blobkit.transcript.fork import Rehome


@dataclass(frozen=True, slots=True)
class CuredSession:
    """`revision` is that of its audited rewrite, if it has one. `healed` says that it was wedged."""

    target: str
    session_id: str
    member: str | None
    location: str
    references: list[Rehome]
    placeholders: list[Placeholder]
    revision: str | None
    healed: bool

    @classmethod
    def of(cls, target: str, place: SessionPlace, cure: Cure) -> CuredSession:
        where = target, place.session_id, place.member, place.location
        return cls(*where, cure.rehomed, cure.placeholders, cure.revision, cure.healed)


@dataclass(frozen=True)
class BlockedSession:
    target: str
    session_id: str
    member: str | None
    location: str
    reason: str
    remedy: str

    @classmethod
    def of(cls, target: str, place: SessionPlace, error: Blocked) -> BlockedSession:
        return cls(target, place.session_id, place.member, place.location, error.reason, error.remedy)


@dataclass(frozen=True, slots=True)
class Rehomed:
    target: str
    old: str
    new: str


@dataclass
class TargetMigration:
    """Of one deployment. `twins` has every proven legacy image whose twin is, or would be, there.

    `stopped` is the refusal or fault that ended the run early. `errors` are the things that could not be read.
    """

    target: str
    checked: int = 0
    twins: list[Twin] = field(default_factory=list)
    refused: list[Problem] = field(default_factory=list)
    cured: list[CuredSession] = field(default_factory=list)
    blocked: list[BlockedSession] = field(default_factory=list)
    given_up: list[BlobId] = field(default_factory=list)
    converted: list[Converted] = field(default_factory=list)
    reanchored: Reanchoring | None = None
    space_needed: int = 0
    needs_writers_stopped: bool = False
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    stopped: str | None = None

    @property
    def rehomed(self) -> list[Twin]:
        """The twins that this run writes, or points a session to."""
        used = {(reference.old, reference.new) for session in self.cured for reference in session.references}
        return [twin for twin in self.twins if not twin.present or (twin.old, twin.new) in used]

    @property
    def new_twins(self) -> int:
        return len({twin.new for twin in self.twins if not twin.present})

    @property
    def has_changes(self) -> bool:
        return bool(self.rehomed or self.given_up or self.converted or self.changes_sessions)

    @property
    def changes_sessions(self) -> bool:
        return bool(self.cured or (self.reanchored and self.reanchored.action in ("would_reanchor", "reanchored")))

    @property
    def failed(self) -> bool:
        return bool(self.refused or self.blocked or self.errors or self.stopped)


@dataclass
class MigrateReport(Report):
    """The totals of all `targets`. `run` is the run's name, if it changed a session."""

    mode: Mode
    run: str | None = None
    checked: int = 0
    space_needed: int = 0
    rehomed: list[Rehomed] = field(default_factory=list)
    sessions_cured: list[str] = field(default_factory=list)
    cures: list[CuredSession] = field(default_factory=list)
    given_up: list[BlobId] = field(default_factory=list)
    converted: list[Converted] = field(default_factory=list)
    reanchored: Reanchoring | None = None
    sessions_blocked: list[BlockedSession] = field(default_factory=list)
    refused: list[Problem] = field(default_factory=list)
    split_brain: list[SplitBrainReport] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    targets: list[TargetMigration] = field(default_factory=list, metadata=NOT_JSON)
    tenants: list[str] = field(default_factory=list, metadata=NOT_JSON)
    """The notes on realms that only share an id."""
    passed_over: list[PassedOver] = field(default_factory=list, metadata=NOT_JSON)

    @property
    def is_split(self) -> bool:
        return not all(each.resolved for each in self.split_brain)

    @property
    def failed(self) -> bool:
        return self.is_split or any(part.failed for part in self.targets)

    def add(self, part: TargetMigration, run: str) -> None:
        self.targets.append(part)
        self.given_up += part.given_up
        self.converted += part.converted
        self.reanchored = self.reanchored or part.reanchored
        if part.changes_sessions and self.mode is Mode.APPLY:
            self.run = run
        self.checked += part.checked
        self.space_needed += part.space_needed
        self.rehomed += (Rehomed(part.target, twin.old, twin.new) for twin in part.rehomed)
        self.sessions_cured += (session.session_id for session in part.cured)
        self.cures += part.cured
        self.sessions_blocked += part.blocked
        self.refused += (problem.at(part.target) for problem in part.refused)
        self.notes += (note for note in part.notes if note not in self.notes)
        self.errors += (f"{part.target}: {error}" for error in (*part.errors, part.stopped) if error)
