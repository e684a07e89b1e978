"""Migrating one deployment: twins first, durably, and only then the references that point to them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from blobkit.deployment import Deployment
from blobkit.errors import BlobkitError, Refused, describe
from blobkit.hashing.media import FORKABLE_SIGNATURES
from blobkit.home import Generation
from blobkit.operations.migrate.report import BlockedSession, CuredSession, TargetMigration
from blobkit.operations.migrate.settings import Settings, needs_writers_stopped
from blobkit.operations.migrate.twins import Twinning
from blobkit.sessions.source import ReadFault, SessionRecord, SessionSource, once_each
from blobkit.sessions.writer import Blocked, Cure, SessionPlace, SessionWriter, Unproven
from blobkit.transcript.images import images

_COPIES_IN_A_REWRITE = 3  # At most: the rows before it, its replacement, and the new strand's own rows.
_HEALED = (
    "A wedge cuts a turn short, which only the release that caused it can finish: "
    "start that release once before you upgrade"
)
_UNFORKABLE = "A fork takes only PNG and JPEG, so a session with any other image still cannot be forked"
_OLD_MOBKIT = "MobKit up to 0.8.40 goes on minting raw-bytes ids, so the cure lasts only with 0.8.41 or later"


def migrate_deployment(
    deployment: Deployment, settings: Settings, *, blobs_only: bool = False, whole_store: bool = True
) -> TargetMigration:
    """Twin the legacy images of a store, or only those that the sessions name, and cure the sessions.

    Faults and refusals are reported, not raised. Whatever stops it, all that was readable stays so.
    """
    report, twinning = TargetMigration(deployment.location), Twinning(deployment.store)
    if blobs_only:
        deployment = Deployment.of(deployment.store)
    try:
        deployment.require_runtime_store()
        with settings.exclusive(deployment):
            _migrate(deployment, settings, twinning, report, whole_store)
    except (BlobkitError, OSError) as error:
        report.stopped = describe(error)
    report.checked = twinning.checked
    report.errors += twinning.errors
    report.refused = [twinning.refused[blob_id] for blob_id in sorted(twinning.refused)]
    is_planned_only = settings.apply and not twinning.has_written
    twins = (twinning.twins[old] for old in sorted(twinning.twins))
    report.twins = [twin for twin in twins if twin.present or not is_planned_only]
    return report


def _migrate(
    deployment: Deployment, settings: Settings, twinning: Twinning, report: TargetMigration, whole_store: bool
) -> None:
    writer = deployment.session_writer
    holders = _holders(deployment.sessions, report) if deployment.sessions and writer else []
    named = {blob_id for holder in holders for blob_id in holder.ids}
    twinning.survey(named, settings.plan if whole_store else replace(settings.plan, ids=()), will_write=settings.apply)
    curable = [holder for holder in holders if any(map(twinning.is_legacy, holder.ids))]
    needs = Counter({deployment.store.location: twinning.space_needed()})
    if writer and curable:
        places = [holder.place for holder in curable]
        writer.require_own_files(places)
        needs[writer.location] += writer.backup_size(places) + _COPIES_IN_A_REWRITE * sum(each.size for each in curable)
        report.needs_writers_stopped = needs_writers_stopped(deployment)
        settings.require_writers_stopped(report.needs_writers_stopped)
    report.space_needed = sum(needs.values())
    if settings.apply:
        settings.require_space(needs)
        twinning.write(settings.plan)
    if writer:
        unsound = [holder.place for holder in holders if not all(map(twinning.is_sound, holder.ids))]
        _cure(writer, unsound, twinning, settings, report)
        report.notes += _notes(deployment, twinning, report.cured)


class _Holder(NamedTuple):
    """A session whose live transcript has references."""

    place: SessionPlace
    ids: set[str]
    size: int


def _holder(record: SessionRecord) -> Iterator[_Holder]:
    session = record.load()
    if ids := {image.blob_id for image in images(session.document["messages"]) if not image.is_inline}:
        yield _Holder(SessionPlace(session.session_id, session.location, session.member), ids, session.live_bytes)


def _holders(sessions: SessionSource, report: TargetMigration) -> list[_Holder]:
    """What cannot be read goes into the report. Raises Refused if a database is lost or damaged."""
    holders = []
    for found in once_each(chain(sessions.faults(), sessions.each(_holder))):
        if isinstance(found, _Holder):
            holders.append(found)
        elif found.fault in (ReadFault.DAMAGED_DATABASE, ReadFault.MISSING_DATABASE):
            raise Refused(f"{found}. Nothing is written to a deployment with such a database: restore it first")
        elif found.session_id is None or found.fault is ReadFault.UNREADABLE:
            report.errors.append(str(found))
        else:
            place = SessionPlace(found.session_id, found.location)
            report.blocked.append(BlockedSession.of(report.target, place, Unproven(found.detail)))
    return holders


def _cure(
    writer: SessionWriter, places: list[SessionPlace], twinning: Twinning, settings: Settings, report: TargetMigration
) -> None:
    for place, outcome in writer.cure(places, twinning.resolve, settings.run if settings.apply else None):
        if isinstance(outcome, Blocked):
            report.blocked.append(BlockedSession.of(report.target, place, outcome))
        elif isinstance(outcome, Cure):
            where = report.target, place.session_id, place.member, place.location
            report.cured.append(CuredSession(*where, outcome.rehomed, outcome.revision, outcome.healed))
    if settings.apply:
        writer.finish(settings.run)


def _notes(deployment: Deployment, twinning: Twinning, cured: list[CuredSession]) -> Iterator[str]:
    if cured and deployment.home and deployment.home.generation() is Generation.MOBKIT:
        yield _OLD_MOBKIT
    if any(session.healed for session in cured):
        yield _HEALED
    if any(twinning.twins[each.old].media_type not in FORKABLE_SIGNATURES for one in cured for each in one.references):
        yield _UNFORKABLE
