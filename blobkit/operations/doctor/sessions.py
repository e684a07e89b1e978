"""Each session by itself: does it load, can it be forked, and how much history does it carry?"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from blobkit.deployment import Deployment
from blobkit.errors import BlobIdentityMismatch, MediaTypeMismatch
from blobkit.hashing.media import FORKABLE_SIGNATURES, canonical_media_type
from blobkit.operations.advice import change_sessions
from blobkit.operations.doctor.blobs import Census
from blobkit.operations.doctor.codes import INFO, MIGRATE, WARNING, Code, Finder, Remedy
from blobkit.operations.doctor.examination import SessionFacts, examine
from blobkit.operations.doctor.gate import Gate, GateResult, LiveImage
from blobkit.operations.doctor.home import RECLAIMABLE
from blobkit.operations.doctor.report import Finding, Forkable, SessionVerdict
from blobkit.scan.verdicts import Status
from blobkit.sessions.history import WEDGE_ERROR, Wedge
from blobkit.sessions.source import ReadFault, Reference, SessionForm, SessionRecord, Unread


class SessionChecks:
    def __init__(self, found: Finder, deployment: Deployment, census: Census, gate: Gate) -> None:
        self._found, self._deployment, self._census, self._gate = found, deployment, census, gate

    def examine(self, record: SessionRecord) -> Iterator[Reference | Unread | SessionFacts]:
        """It judges the session at once, unless an image must be read for that."""
        for found in examine(self._census.store, self._census.quick, record):
            if isinstance(found, SessionFacts) and not any(map(self._gate.must_read, found.images)):
                self.judge(found)
            yield found

    def judge(self, session: SessionFacts) -> tuple[SessionVerdict, list[Finding]]:
        if session.judged is None:
            findings: list[Finding] = []
            session.judged, session.images = (self._check(session, findings), findings), ()
        return session.judged

    def _check(self, session: SessionFacts, findings: list[Finding]) -> SessionVerdict:
        """The session's verdict. Its findings are added to `findings`."""
        results = list(self._gate.results(session.images))
        doubts = [self._about(session, doubt.code, doubt.detail) for doubt in session.doubts]
        findings += doubts
        refusals = [session.closed.refusal(session.session_id)] if session.closed else []
        if session.wedge:
            findings.append(self._wedged(session, session.wedge))
            refusals.append(WEDGE_ERROR)
        refusals += (f"session {doubt.detail}" for doubt in session.doubts if doubt.code is Code.COPY_DIVERGED)
        if session.broken_tool_call:
            refusals.append(session.broken_tool_call)
        for image, result in results:
            if result and result.attesting and (finding := self._unforkable(session, image, result)):
                findings.append(finding)
        if session.stored_bytes >= max(4 * session.live_bytes, session.live_bytes + RECLAIMABLE):
            sizes = f"stores {session.stored_bytes:,} bytes for a live transcript of {session.live_bytes:,}"
            findings.append(self._about(session, Code.OVERSIZED, sizes))

        strict = [*refusals, *(result.strict for _, result in results if result and result.strict), None][0]
        attesting = [*refusals, *(result.attesting for _, result in results if result and result.attesting), None][0]
        if attesting:
            fork = Forkable.NO
        elif any(doubt.unchecked for doubt in doubts) or any(result is None for _, result in results):
            fork = Forkable.UNKNOWN
        else:
            fork = Forkable.ATTESTING if strict else Forkable.AS_IS
        return SessionVerdict(self._deployment.location, session.session_id, session.member, fork, strict, attesting)

    def not_loaded(self, unread: Unread) -> SessionVerdict:
        fork = Forkable.UNKNOWN if unread.fault in (ReadFault.UNREADABLE, ReadFault.UNKNOWN_SCHEMA) else Forkable.NO
        return SessionVerdict(
            self._deployment.location, unread.session_id or "", None, fork, unread.detail, unread.detail
        )

    def _wedged(self, session: SessionFacts, wedge: Wedge) -> Finding:
        detail, where = f"does not load: {wedge.detail}", f"messages[{wedge.row}]"
        if wedge.legacy:
            cause = wedge.legacy[0]
            detail += ", which can be healed without loss"
            return self._about(session, Code.WEDGED, detail, MIGRATE, blob_id=cause.old, location=cause.location)
        fix = None
        if session.form is SessionForm.WHOLE_BLOB:
            detail += ". A backup would lose nothing. Re-anchoring keeps its live messages, and drops its audit history"
            fix = change_sessions("migrate", self._deployment, "--reanchor", session.session_id)
        return self._about(session, Code.WEDGED, detail, fix, location=where)

    def _unforkable(self, session: SessionFacts, image: LiveImage, result: GateResult) -> Finding | None:
        """A refusal that is not reported already, as damage or as a legacy id."""
        if result.refusal is BlobIdentityMismatch:
            return None
        if image.blob_id is not None and self._census.status_of(image.blob_id) is not Status.OK:
            return None
        fix: Remedy = change_sessions("migrate", self._deployment, "--convert")
        if result.refusal is MediaTypeMismatch and image.media_type in FORKABLE_SIGNATURES:
            stored = self._census.good[image.blob_id or ""]
            if stored.is_legacy and canonical_media_type(stored.media_type or "") == image.media_type:
                fix = MIGRATE
        detail = f"has an image that a fork refuses: {result.attesting}"
        save = image.blob_id and self._found.save(image.blob_id, image.media_type)
        place = {"blob_id": image.blob_id, "location": image.location, "created_at": image.created_at}
        return self._about(session, Code.UNFORKABLE, detail, fix, save=save, **place)

    def _about(self, session: SessionFacts, code: Code, detail: str, fix: Remedy = None, **details: Any) -> Finding:
        message = f"session {session.session_id} {detail}"
        details |= {"session_id": session.session_id, "member": session.member}
        return self._found(code, message, session.location, fix=fix, **details)


def footprints(found: Finder, sessions: Iterable[SessionFacts]) -> Iterator[Finding]:
    """Of the head-canonical sessions in each database, and of all that are whole documents."""
    pools: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for session in sessions:
        pool = pools[session.location if session.form is SessionForm.HEAD_CANONICAL else None]
        pool["sessions"] += 1
        pool["live"] += session.live_bytes
        pool["stored"] += session.stored_bytes
    for database, pool in pools.items():
        sizes = f"sessions: {pool['sessions']:,}, stored bytes: {pool['stored']:,}, live bytes: {pool['live']:,}"
        if database is None:
            yield found(Code.GRAPH_FOOTPRINT, sizes)
        else:
            is_large = pool["stored"] >= max(2 * pool["live"], pool["live"] + RECLAIMABLE)
            yield found(Code.STRAND_FOOTPRINT, sizes, database, severity=WARNING if is_large else INFO)
