"""Destroying one image, and leaving its sessions working.

Order: tombstones, the sessions, the inline copies, and its own files last. So a run that is killed leaves no session
broken, and the next one still has the bytes to search for.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter

from blobkit.contents import IN_A_COPY, Garbage
from blobkit.deployment import Deployment
from blobkit.errors import BlobkitError, Refused, describe
from blobkit.home import Home
from blobkit.ids import BlobId, is_blob_id
from blobkit.operations.erasure.image import Picture, TracedImage
from blobkit.operations.erasure.scrub import scrubbed
from blobkit.operations.erasure.tracing import Stored, Traces, trace
from blobkit.operations.migrate.report import BlockedSession
from blobkit.operations.migrate.settings import Settings, needs_writers_stopped, require_sound
from blobkit.reports import NOT_JSON, Mode, Report
from blobkit.sessions.source import Loss, SessionRecord, SessionSource, Tombstone, Unread, once_each
from blobkit.sessions.writer import Blocked, SessionPlace, SessionWriter
from blobkit.store.base import BlobStore
from blobkit.transcript.images import Image, session_images, unavailable

_OTHER_NAME = "the file has another name, as a link or a snapshot of the disk gives it, which keeps the bytes"
_OTHER_BLOB = "another blob holds it among other bytes: erase that one too"


@dataclass(frozen=True)
class Remaining:
    """A place that still holds the image, or that could not be searched."""

    location: str
    reason: str


@dataclass
class EraseReport(Report):
    """In a dry run, the lists are what `apply` would do and leave. With a blocked session, nothing is changed."""

    target: str
    mode: Mode
    ids: list[str] = field(default_factory=list)
    sessions_cured: list[str] = field(default_factory=list)
    sessions_blocked: list[BlockedSession] = field(default_factory=list)
    scrubbed: list[str] = field(default_factory=list)
    """The records that had an inline copy."""
    deleted: list[str] = field(default_factory=list)
    remaining: list[Remaining] = field(default_factory=list)
    stopped: str | None = None
    needs_writers_stopped: bool = field(default=False, metadata=NOT_JSON)

    @property
    def has_changes(self) -> bool:
        return bool(self.sessions_cured or self.scrubbed or self.deleted)

    @property
    def failed(self) -> bool:
        return bool(self.remaining or self.sessions_blocked or self.stopped)


def erase(
    deployment: Deployment,
    garbage: Garbage,
    start: BlobId | Picture,
    settings: Settings,
    backups: Sequence[BlobStore] = (),
) -> EraseReport:
    """Faults and refusals are reported, not raised. `backups` are only searched."""
    report = EraseReport(deployment.location, Mode.of(settings.apply))
    try:
        home, sessions, writer = deployment.home, deployment.sessions, deployment.session_writer
        if not (home and sessions and writer and home.keeps_sessions()):
            raise Refused(
                f"{deployment.location} is a store without its sessions, which the loss of an image would break"
            )
        deployment.require_runtime_store()
        with settings.exclusive(deployment):
            for fault in sessions.faults():
                require_sound(fault)
            report.needs_writers_stopped = needs_writers_stopped(deployment)
            settings.require_writers_stopped(report.needs_writers_stopped)
            search = partial(trace, deployment, garbage, plan=settings.plan, others=backups)
            _Erasure(deployment, home, sessions, writer, garbage, settings, report).run(search(start), search)
    except (BlobkitError, OSError) as error:
        report.stopped = describe(error)
    return report


@dataclass
class _Erasure:
    deployment: Deployment
    home: Home
    sessions: SessionSource
    writer: SessionWriter
    garbage: Garbage
    settings: Settings
    report: EraseReport

    def run(self, traces: Traces, search: Callable[[TracedImage], Traces]) -> None:
        image, report = traces.image, self.report
        report.ids = sorted(image.ids)
        is_found = traces.stored or traces.strays or traces.inline or traces.index.holders or traces.unread
        if not is_found and image.ids.isdisjoint(self.deployment.store.erased()):
            raise Refused(f"{self.deployment.location} has no trace of {report.ids[0]}")
        places = self._holders(image)
        self._cure(places, image, apply=False)
        if report.sessions_blocked:
            report.sessions_cured = []
            return
        own = [each for each in traces.stored if self._is_own(each) and not each.contains]
        editable = [place for place in traces.inline if self.home.why_fixed(place) is None]
        linked = list(_with_other_names(own))
        if self.settings.apply:
            self.writer.require_own_files(places)
            self.settings.require_space({self.deployment.location: self.home.compaction_size()})
            self.writer.bury(Tombstone(BlobId(each), Loss.ERASED) for each in report.ids if is_blob_id(each))
            self._cure(places, image, apply=True)
            if report.sessions_blocked:
                return
            naming = [place for place in traces.naming if self.home.why_fixed(place) is None]
            self.home.scrub([*editable, *naming], partial(scrubbed, image, report.ids[0]))
            self._delete(own, traces)
        report.scrubbed = list(map(str, editable))
        report.deleted = [each.store.locate(each.blob_id) for each in own]
        report.deleted += (
            f"{store.location}/{stray.key}" for store, stray in traces.strays if self._is_own_store(store)
        )
        report.remaining = [*linked, *self._remaining(search(image) if self.settings.apply else traces)]

    def _holders(self, image: TracedImage) -> list[SessionPlace]:
        """Raises Refused if a session cannot be read, as it may hold the image."""
        places = []
        for found in once_each(self.sessions.each(partial(_place_if_holder, image))):
            if isinstance(found, Unread):
                raise Refused(f"{found}. That session may hold the image: run `blobkit doctor`")
            places.append(found)
        return places

    def _cure(self, places: list[SessionPlace], image: TracedImage, *, apply: bool) -> None:
        def resolve(found: Image) -> str | None:
            if not _is_it(image, found):
                return None
            return unavailable(self.report.ids[0] if found.is_inline else found.blob_id)

        self.report.sessions_cured = []
        for place, outcome in self.writer.cure(places, resolve, None, apply=apply):
            if isinstance(outcome, Blocked):
                self.report.sessions_blocked.append(BlockedSession.of(self.report.target, place, outcome))
            elif outcome:
                self.report.sessions_cured.append(place.session_id)

    def _delete(self, own: list[Stored], traces: Traces) -> None:
        for store, stray in traces.strays:
            if self._is_own_store(store):
                store.discard_stray(stray)
        for each in reversed(own):
            with each.store.writer() as writer:
                writer.remove(each.blob_id)

    def _is_own(self, stored: Stored) -> bool:
        return self._is_own_store(stored.store)

    def _is_own_store(self, store: BlobStore) -> bool:
        return any(store.is_same(each) for each in (self.deployment.store, *self.garbage.runs().values()))

    def _remaining(self, traces: Traces) -> Iterator[Remaining]:
        """After `apply`, all that a second search finds. In a dry run, only what is out of reach."""
        for each in traces.stored:
            location = each.store.locate(each.blob_id)
            if not self._is_own(each):
                yield Remaining(location, IN_A_COPY)
            elif each.contains or self.settings.apply:
                yield Remaining(location, _OTHER_BLOB if each.contains else "it is still there")
        for place in traces.inline:
            if (reason := self.home.why_fixed(place)) or self.settings.apply:
                yield Remaining(str(place), reason or "it is in a form that blobkit cannot take out")
        for path in self.home.with_remnants(traces.image.samples):
            yield Remaining(path, f"its unused pages hold a part of the image, and {IN_A_COPY}")
        yield from (Remaining(self.report.target, f"not searched: {unread}") for unread in traces.unread)


def _is_it(image: TracedImage, found: Image) -> bool:
    return image.is_spelled(found.data) if found.is_inline else found.blob_id in image.ids


def _place_if_holder(image: TracedImage, record: SessionRecord) -> Iterator[SessionPlace]:
    session = record.load()
    if any(_is_it(image, found) for found in session_images(session.document)):
        yield SessionPlace(session.session_id, session.location, session.member)


def _with_other_names(own: list[Stored]) -> Iterator[Remaining]:
    payloads = [(each, max(files, key=attrgetter("size"))) for each in own if (files := each.store.usage(each.blob_id))]
    ours = Counter(file.identity for _, file in payloads)
    for each, file in payloads:
        if file.names > ours[file.identity]:
            yield Remaining(each.store.locate(each.blob_id), _OTHER_NAME)
