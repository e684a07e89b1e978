"""Each session by itself: does it load, can it be forked, and how much history does it carry?"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator

from blobkit.deployment import Deployment
from blobkit.errors import BadInput
from blobkit.hashing.media import FORKABLE_SIGNATURES, canonical_media_type
from blobkit.operations import advice
from blobkit.operations.doctor.forks import Gate, Outcome
from blobkit.operations.doctor.report import RESTORE, Finding, Forkable, SessionVerdict, Severity, not_read
from blobkit.sessions.history import WEDGE_ERROR, Wedge, audited_endpoint, find_wedge, is_current
from blobkit.sessions.revision import revision
from blobkit.sessions.source import Fault, Form, StoredSession, Unread
from blobkit.transcript.child import broken_tool_calls
from blobkit.transcript.document import HISTORY_GRAPH, WRITABLE_VERSIONS, unknown_roles
from blobkit.transcript.images import Image

_RECLAIMABLE = 1 << 20


def check_sessions(deployment: Deployment, gate: Gate) -> Iterator[Finding | SessionVerdict]:
    """The findings and the verdict of each session, and then the footprint of all."""
    pools: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for session in deployment.sessions.documents() if deployment.sessions else ():
        if isinstance(session, StoredSession):
            pool = pools[session.location if session.form is Form.HEAD_CANONICAL else ""]
            pool.update(sessions=1, live=session.live_bytes, stored=session.stored_bytes)
            try:
                yield from list(_check(deployment, session, gate))
                continue
            except BadInput as error:
                session = Unread(session.location, str(error), session.session_id, Fault.UNDECODABLE)
        yield not_read(session)
        if session.session_id:
            fork = Forkable.UNKNOWN if session.fault in (Fault.UNREADABLE, Fault.UNKNOWN_SCHEMA) else Forkable.NO
            yield SessionVerdict(deployment.location, session.session_id, None, fork, session.detail, session.detail)
    yield from (_footprint(path, pool) for path, pool in pools.items())


def _check(deployment: Deployment, session: StoredSession, gate: Gate) -> Iterator[Finding | SessionVerdict]:
    messages = session.document["messages"]
    outcomes = list(gate.outcomes(messages))
    doubts = list(_load_findings(deployment, session, gate.census.quick))
    yield from doubts
    for image, outcome in outcomes:
        if outcome and (finding := _unforkable(deployment, session, image, outcome, gate)):
            yield finding
    if session.stored_bytes >= max(4 * session.live_bytes, session.live_bytes + _RECLAIMABLE):
        sizes = f"stores {session.stored_bytes:,} bytes for a live transcript of {session.live_bytes:,}"
        fix = "lower compaction.history_retained_rewrites, if that is too much"
        yield _about(session, Severity.WARNING, "transcript-history-oversized", sizes, fix)

    refusals = [WEDGE_ERROR for doubt in doubts if doubt.code == "wedged-session"]
    refusals += [detail for _, detail in broken_tool_calls(messages)]
    strict = [*refusals, *(outcome.strict for _, outcome in outcomes if outcome and outcome.strict), None]
    attesting = [*refusals, *(outcome.attesting for _, outcome in outcomes if outcome and outcome.attesting), None]
    if attesting[0]:
        fork = Forkable.NO
    elif any(doubt.unchecked for doubt in doubts) or any(outcome is None for _, outcome in outcomes):
        fork = Forkable.UNKNOWN
    else:
        fork = Forkable.ATTESTING if strict[0] else Forkable.AS_IS
    yield SessionVerdict(deployment.location, session.session_id, session.member, fork, strict[0], attesting[0])


def _load_findings(deployment: Deployment, session: StoredSession, quick: bool) -> Iterator[Finding]:
    """Why the runtime would not load a session that decodes, or why that cannot be told. Raises BadInput."""
    document, version = session.document, session.document.get("version")
    if isinstance(version, int) and version > WRITABLE_VERSIONS[-1]:
        detail = f"its envelope is at version {version}, and blobkit knows up to {WRITABLE_VERSIONS[-1]}"
        yield not_read(Unread(session.location, detail, session.session_id, Fault.UNKNOWN_SCHEMA))
        return
    if version in WRITABLE_VERSIONS and (unknown := next(unknown_roles(document["messages"]), None)):
        raise BadInput(unknown[1])
    if (graph := document.get("metadata", {}).get(HISTORY_GRAPH)) and not is_current(graph):
        code = "released-transcript-graph-semantic-verification-deferred"
        yield _about(session, Severity.WARNING, code, "has a history graph of 0.8.10, which only meerkat can check")
    is_checkable = session.head_revision and version in WRITABLE_VERSIONS and not quick
    if is_checkable and revision(document["messages"]) != session.head_revision:
        detail = "has rows that do not give its head's revision, as after an edit in place"
        yield _unverified(session, "transcript-revision-unverified", detail)
    try:
        if wedge := find_wedge(document):
            yield _wedged(deployment, session, wedge)
    except BadInput as error:
        yield _unverified(session, "history-graph-unverified", f"may not load: {error}")


def _wedged(deployment: Deployment, session: StoredSession, wedge: Wedge) -> Finding:
    detail, fix = f"does not load: {wedge.detail}", RESTORE
    if wedge.legacy:
        detail, fix = f"{detail}, which can be healed without loss", advice.command("migrate", deployment)
    elif session.form is Form.WHOLE_BLOB:
        endpoint = audited_endpoint(session.document["metadata"][HISTORY_GRAPH])
        flags = "--apply" + " --accept-shorter" * (len(session.document["messages"]) < len(endpoint))
        detail += f". With the member stopped, rkat's repair and {flags} keep its messages and drop its audit history"
        arguments = ["session", "repair-wholeblob", session.session_id, "--runtime-store", session.location]
        fix = shlex.join(["rkat", *arguments])
    blob_id, location = (wedge.legacy[0].old, wedge.legacy[0].location) if wedge.legacy else (None, None)
    return _about(session, Severity.ERROR, "wedged-session", detail, fix, blob_id, location or f"messages[{wedge.row}]")


def _unforkable(
    deployment: Deployment, session: StoredSession, image: Image, outcome: Outcome, gate: Gate
) -> Finding | None:
    """A refusal that is not reported already, as damage or as a legacy id."""
    blob_id = None if image.is_inline else image.blob_id
    if not outcome.attesting or outcome.is_about_the_id or blob_id in gate.census.faults:
        return None
    media_type = canonical_media_type(image.media_type)
    is_misspelled = outcome.attesting.startswith("blob media type mismatch") and media_type in FORKABLE_SIGNATURES
    if is_misspelled and blob_id in gate.census.legacy:
        fix = advice.command("migrate", deployment)
    else:
        fix = advice.command("preflight", session.session_id, "--store", deployment)
    detail = f"has an image that a fork refuses: {outcome.attesting}"
    return _about(session, Severity.WARNING, "unforkable-image", detail, fix, blob_id, image.location)


def _footprint(database: str, pool: Counter[str]) -> Finding:
    """Of the head-canonical sessions in a database, or without one, of those that are whole documents."""
    sizes = f"sessions: {pool['sessions']:,}, stored bytes: {pool['stored']:,}, live bytes: {pool['live']:,}"
    if not database:
        return Finding(Severity.INFO, "inline-transcript-graph-footprint", sizes)
    is_large = pool["stored"] >= max(2 * pool["live"], pool["live"] + _RECLAIMABLE)
    return Finding(Severity.WARNING if is_large else Severity.INFO, "strand-duplication-reclaimable", sizes, database)


def _unverified(session: StoredSession, code: str, detail: str) -> Finding:
    fix = f"if the runtime refuses the session, {RESTORE}"
    message = f"session {session.session_id} {detail}"
    return Finding(
        Severity.WARNING, code, message, session.location, session_id=session.session_id, fix=fix, unchecked=True
    )


def _about(
    session: StoredSession,
    severity: Severity,
    code: str,
    detail: str,
    fix: str | None = None,
    blob_id: str | None = None,
    location: str | None = None,
) -> Finding:
    message, session_id = f"session {session.session_id} {detail}", session.session_id
    return Finding(
        severity, code, message, session.location, blob_id=blob_id, session_id=session_id, location=location, fix=fix
    )
