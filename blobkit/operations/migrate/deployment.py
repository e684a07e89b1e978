"""Migrating one deployment: twins first, durably, and only then the references that point to them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import starmap
from sys import intern
from typing import NamedTuple

from blobkit.deployment import Deployment
from blobkit.errors import BlobkitError, describe
from blobkit.hashing.media import FORKABLE_SIGNATURES
from blobkit.home import Generation
from blobkit.ids import BlobId, is_blob_id
from blobkit.operations.migrate.converting import Converter, is_refused_inline
from blobkit.operations.migrate.report import BlockedSession, CuredSession, TargetMigration
from blobkit.operations.migrate.resolving import Resolver, bury, images_on_record
from blobkit.operations.migrate.settings import Settings, needs_writers_stopped, require_sound
from blobkit.operations.migrate.twins import Twinning
from blobkit.sessions.source import ReadFault, SessionRecord, SessionSource, once_each
from blobkit.sessions.writer import Blocked, Cure, SessionPlace, SessionWriter, Unproven
from blobkit.transcript.images import session_images

_COPIES_IN_A_REWRITE = 3  # At most: the rows before it, its replacement, and the new strand's own rows.
_HEALED = (
    "A wedge cuts a turn short, which only the release that caused it can finish: "
    "start that release once before you upgrade"
)
_UNFORKABLE = "A fork takes only PNG and JPEG, so a session with any other image needs --convert too"
_OLD_MOBKIT = "MobKit up to 0.8.40 goes on minting raw-bytes ids, so the cure lasts only with 0.8.41 or later"


def migrate_deployment(
    deployment: Deployment, settings: Settings, *, blobs_only: bool = False, images_in: Deployment | None = None
) -> TargetMigration:
    """Twin the legacy images of a store, and cure the sessions. If those are guests of `images_in`, only their images.

    Faults and refusals are reported, not raised. Whatever stops it, all that was readable stays so.
    """
    report, twinning = TargetMigration(deployment.location), Twinning(deployment.store)
    resolver = Resolver(twinning)
    if settings.encode:
        resolver.converter = Converter(images_in or deployment, settings.encode, settings.apply)
        report.converted = resolver.converter.converted
    if blobs_only:
        deployment = Deployment.of(deployment.store)
    try:
        deployment.require_runtime_store()
        with settings.exclusive(deployment):
            _migrate(deployment, settings, resolver, report, images_in)
    except (BlobkitError, OSError) as error:
        report.stopped = describe(error)
    report.checked = twinning.checked
    report.errors += twinning.errors
    report.refused = [twinning.refused[blob_id] for blob_id in sorted(twinning.refused.keys() - set(report.given_up))]
    is_planned_only = settings.apply and not twinning.has_written
    twins = (twinning.twins[old] for old in sorted(twinning.twins))
    report.twins = [twin for twin in twins if twin.present or not is_planned_only]
    return report


def _migrate(
    deployment: Deployment,
    settings: Settings,
    resolver: Resolver,
    report: TargetMigration,
    images_in: Deployment | None,
) -> None:
    writer, twinning = deployment.session_writer, resolver.twinning
    holders = []
    if deployment.sessions and writer:
        holders = _holders(deployment.sessions, bool(resolver.converter), settings.plan.workers, report)
    named = {blob_id for holder in holders for blob_id, _ in holder.references}
    if settings.placeholders and deployment.sessions and not images_in:
        named |= images_on_record(deployment.sessions)
    twinning.survey(named, replace(settings.plan, ids=()) if images_in else settings.plan, will_write=settings.apply)
    if settings.placeholders:
        resolver.choose_lost(named, [deployment, images_in] if images_in else [deployment])

    curable = [
        each for each in holders if each.has_refused_inline or any(starmap(resolver.will_change, each.references))
    ]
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
    report.given_up = sorted(map(BlobId, filter(is_blob_id, resolver.given_up)))
    if settings.apply:
        bury(deployment, report.given_up)
    if writer:
        doubtful = {holder.place for holder in curable}
        doubtful.update(each.place for each in holders if not all(twinning.is_sound(id) for id, _ in each.references))
        _cure(writer, [holder.place for holder in holders if holder.place in doubtful], resolver, settings, report)
        report.notes += _notes(deployment, twinning, report.cured)
        if not settings.apply:
            report.space_needed += sum(deployment.store.disk_size(each.size) for each in report.converted)


class _Holder(NamedTuple):
    """A session that has images. `references` has the id and the declared type of each stored one."""

    place: SessionPlace
    references: tuple[tuple[str, str], ...]
    has_refused_inline: bool
    size: int


def _holder(converts: bool, record: SessionRecord) -> Iterator[_Holder]:
    session = record.load()
    found = list(session_images(session.document))
    references = tuple({(image.blob_id, intern(image.media_type)) for image in found if not image.is_inline})
    has_refused_inline = converts and any(map(is_refused_inline, found))
    if references or has_refused_inline:
        place = SessionPlace(session.session_id, session.location, session.member)
        yield _Holder(place, references, has_refused_inline, session.live_bytes)


def _holders(sessions: SessionSource, converts: bool, workers: int | None, report: TargetMigration) -> list[_Holder]:
    """What cannot be read goes into the report. Raises Refused if a database is lost or damaged."""
    holders = []
    for found in once_each(sessions.each_at_once(partial(_holder, converts), workers)):
        if isinstance(found, _Holder):
            holders.append(found)
            continue
        require_sound(found)
        if found.session_id is None or found.fault is ReadFault.UNREADABLE:
            report.errors.append(str(found))
        else:
            place = SessionPlace(found.session_id, found.location)
            report.blocked.append(BlockedSession.of(report.target, place, Unproven(found.detail)))
    return holders


def _cure(
    writer: SessionWriter, places: list[SessionPlace], resolver: Resolver, settings: Settings, report: TargetMigration
) -> None:
    workers = 1 if resolver.converter else settings.plan.workers  # A converter keeps what it has made.
    for place, outcome in writer.cure(places, resolver, settings.run, apply=settings.apply, workers=workers):
        if isinstance(outcome, Blocked):
            report.blocked.append(BlockedSession.of(report.target, place, outcome))
        elif isinstance(outcome, Cure):
            report.cured.append(CuredSession.of(report.target, place, outcome))
    if settings.apply:
        writer.finish(settings.run)


def _notes(deployment: Deployment, twinning: Twinning, cured: list[CuredSession]) -> Iterator[str]:
    if cured and deployment.home and deployment.home.generation() is Generation.MOBKIT:
        yield _OLD_MOBKIT
    if any(session.healed for session in cured):
        yield _HEALED
    used = {each.new for session in cured for each in session.references}
    if any(twin.new in used and twin.media_type not in FORKABLE_SIGNATURES for twin in twinning.twins.values()):
        yield _UNFORKABLE
