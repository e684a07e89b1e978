"""From legacy ids to content ids: twins first, durably, and only then the references that point to them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from blobkit.errors import BadInput, BlobkitError, Refused, describe
from blobkit.hashing.media import FORKABLE_SIGNATURES
from blobkit.operations.migrate.twins import RefusedBlob, Twin, Twinning
from blobkit.scan.plan import Plan
from blobkit.sessions.source import Fault, Unread
from blobkit.sessions.writer import Blocked, Cure, Place, SessionWriter, Unproven
from blobkit.store.base import BlobStore
from blobkit.transcript.document import compact
from blobkit.transcript.fork import Rehome
from blobkit.transcript.images import images

_COPIES_IN_A_REWRITE = 3  # At most: the rows before it, its replacement, and the new strand's own rows.
_HEALED = (
    "A wedge cuts a turn short, which only the release that caused it can finish: "
    "start that release once before you upgrade"
)
_UNFORKABLE = "A fork takes only PNG and JPEG, so a session with any other image still cannot be forked"


@dataclass(frozen=True)
class Settings:
    """With the name of a `run`, changes are made and journalled under it. Without one, it is a dry run."""

    run: str | None = None
    writers_stopped: bool = False
    """The operator's word that no runtime uses the sessions, where no lock can prove it."""
    fence_wait_secs: float = 10
    plan: Plan = field(default_factory=Plan)
    require_space: Callable[[Mapping[str, int]], None] | None = None
    """Takes the bytes needed at each location, and raises Refused if they do not fit."""

    def exclusive(self, sessions: SessionWriter | None) -> AbstractContextManager[None]:
        """A dry run takes no lock."""
        return sessions.exclusive(self.fence_wait_secs) if sessions and self.run else nullcontext()

    def require_word(self, is_needed: bool) -> None:
        if is_needed and self.run and not self.writers_stopped:
            raise Refused("this release holds no lock that shows whether it runs: stop it, and add --writers-stopped")


@dataclass(frozen=True)
class CuredSession:
    """`revision` is that of its audited rewrite, if it has one. `healed` says that it was wedged."""

    session_id: str
    member: str | None
    location: str
    references: list[Rehome]
    revision: str | None
    healed: bool


@dataclass(frozen=True)
class BlockedSession:
    session_id: str
    member: str | None
    location: str
    reason: str
    remedy: str

    @classmethod
    def of(cls, place: Place, error: Blocked) -> "BlockedSession":
        return cls(place.session_id, place.member, place.location, error.reason, error.remedy)


@dataclass
class MigrateReport:
    """What was done, or in a dry run would be. `twins` has every proven legacy image whose twin is, or would be, there.

    `stopped` is the refusal or fault that ended the run early. `errors` are the things that could not be read.
    """

    target: str
    checked: int = 0
    twins: list[Twin] = field(default_factory=list)
    refused: list[RefusedBlob] = field(default_factory=list)
    cured: list[CuredSession] = field(default_factory=list)
    blocked: list[BlockedSession] = field(default_factory=list)
    space_needed: int = 0
    needs_writers_stopped: bool = False
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    stopped: str | None = None

    @property
    def rehomed(self) -> list[Twin]:
        """The twins that this run writes, or points a session to."""
        used = {reference.old for session in self.cured for reference in session.references}
        return [twin for twin in self.twins if not twin.present or twin.old in used]

    @property
    def failed(self) -> bool:
        return bool(self.refused or self.blocked or self.errors or self.stopped)


def migrate(
    target: str, store: BlobStore, sessions: SessionWriter | None, settings: Settings, *, whole_store: bool = True
) -> MigrateReport:
    """Twin the legacy images of a store, or only those that the sessions name, and cure the sessions.

    Faults and refusals are reported, not raised. Whatever stops it, all that was readable stays so.
    """
    report, twinning = MigrateReport(target), Twinning(store)
    try:
        with settings.exclusive(sessions):
            holders = dict(_live_ids(sessions, report)) if sessions else {}
            named = {blob_id for live in holders.values() for blob_id in live.ids}
            plan = settings.plan if whole_store else replace(settings.plan, ids=())
            twinning.survey(named, plan, will_write=bool(settings.run))
            curable = [place for place, live in holders.items() if any(map(twinning.is_legacy, live.ids))]
            needs = Counter({store.location: twinning.space_needed()})
            if sessions and curable:
                growth = _COPIES_IN_A_REWRITE * sum(holders[place].size for place in curable)
                needs[sessions.location] += sessions.backup_size(curable) + growth
                report.needs_writers_stopped = not sessions.locks_reveal_runtime()
                settings.require_word(report.needs_writers_stopped)
            report.space_needed = sum(needs.values())
            if settings.run:
                if settings.require_space:
                    settings.require_space(needs)
                twinning.write(settings.plan)
            if sessions:
                unsound = [place for place, live in holders.items() if not all(map(twinning.is_sound, live.ids))]
                _cure(sessions, unsound, twinning, settings.run, report)
    except (BlobkitError, OSError) as error:
        report.stopped = describe(error)
    report.checked = twinning.checked
    report.errors += twinning.errors
    report.refused = [twinning.refused[blob_id] for blob_id in sorted(twinning.refused)]
    is_planned_only = settings.run and not twinning.has_written
    twins = (twinning.twins[old] for old in sorted(twinning.twins))
    report.twins = [twin for twin in twins if twin.present or not is_planned_only]
    return report


class _Live(NamedTuple):
    ids: set[str]
    size: int


def _live_ids(sessions: SessionWriter, report: MigrateReport) -> Iterator[tuple[Place, _Live]]:
    """The ids in each live transcript that has any. What cannot be read goes into the report."""
    for found in sessions.documents():
        if not isinstance(found, Unread):
            place = Place(found.session_id, found.location, found.member)
            try:
                if ids := {image.blob_id for image in images(found.document["messages"]) if not image.is_inline}:
                    yield place, _Live(ids, len(compact(found.document["messages"])))
            except BadInput as error:
                report.blocked.append(BlockedSession.of(place, Unproven(str(error))))
        elif found.session_id is None or found.fault is Fault.UNREADABLE:
            report.errors.append(f"{found.location}: {found.detail}")
        else:
            report.blocked.append(BlockedSession.of(Place(found.session_id, found.location), Unproven(found.detail)))


def _cure(
    sessions: SessionWriter, places: list[Place], twinning: Twinning, run: str | None, report: MigrateReport
) -> None:
    for place, outcome in sessions.cure(places, twinning.resolve, run):
        if isinstance(outcome, Blocked):
            report.blocked.append(BlockedSession.of(place, outcome))
        elif isinstance(outcome, Cure):
            report.cured.append(
                CuredSession(
                    place.session_id, place.member, place.location, outcome.rehomed, outcome.revision, outcome.healed
                )
            )
    types = {twinning.twins[reference.old].media_type for each in report.cured for reference in each.references}
    report.notes += sessions.caveats() if report.cured else []
    report.notes += [_HEALED] * any(session.healed for session in report.cured)
    report.notes += [_UNFORKABLE] * bool(types - FORKABLE_SIGNATURES.keys())
