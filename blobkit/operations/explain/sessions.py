"""Finding the sessions behind a message that is about no single blob."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

from blobkit.deployment import Deployment
from blobkit.errors import BadInput, BlobkitError, CumulativeBudgetExceeded
from blobkit.operations.advice import change_sessions, command, flags
from blobkit.operations.evidence import DeploymentEvidence
from blobkit.operations.explain.messages import BODY_DIGEST, BUDGET
from blobkit.operations.explain.report import Cause, Diagnosis
from blobkit.sessions.history import Wedge, find_wedge
from blobkit.sessions.revision import revision
from blobkit.sessions.source import ReadFault, StoredSession, Unread
from blobkit.transcript.document import HISTORY_GRAPH
from blobkit.transcript.hydration import hydrate_user_images_for_realtime_projection
from blobkit.transcript.images import objects


class SessionSearch:
    """Each kind of question reads a deployment's sessions once, however many failures ask it."""

    def __init__(self, place: DeploymentEvidence) -> None:
        self._place = place
        self.over_budget = cache(lambda limit: list(self._over_budget(limit)))
        """The sessions whose realtime hydration runs out of this many bytes."""

    def _over_budget(self, limit: int) -> Iterator[Diagnosis]:
        for session in self._place.documents():
            try:
                hydrate_user_images_for_realtime_projection(self._place.store, session.document["messages"], limit)
            except CumulativeBudgetExceeded as error:
                yield Diagnosis(
                    cause=Cause.UNFORKABLE,
                    summary=BUDGET.meaning,
                    evidence=[f"Hydrating {named(session)} gives: {error}"],
                    advice="No blob is harmed. Compact the session, or connect a fork that keeps fewer images.",
                    target=self._place.location,
                    session_id=session.session_id,
                )
            except BlobkitError:
                continue

    def wedged(self, session_id: str) -> list[Diagnosis]:
        """The sessions that are proven to be wedged: the one with this id, or all for none."""
        return [found for wedged_id, found in self._wedged.items() if session_id in ("", wedged_id)]

    @cached_property
    def _wedged(self) -> dict[str, Diagnosis]:
        found = {}
        for session in self._place.documents():
            try:
                if wedge := find_wedge(session.document):
                    found[session.session_id] = diagnose_wedge(self._place.deployment, session, wedge)
            except BadInput as error:
                self._place.unread[f"{named(session)} could not be judged: {error}"] = None
        return found

    def altered_bodies(self) -> Iterator[Diagnosis]:
        if self._place.sessions is None:
            return
        for each in self._place.sessions.documents():
            if isinstance(each, Unread) and each.fault is ReadFault.BODY_DIGEST:
                yield Diagnosis(
                    cause=Cause.WEDGED,
                    summary=BODY_DIGEST.meaning,
                    evidence=[f"Session {each.session_id} in {each.location}: {each.detail}"],
                    fix=command("doctor", self._place.deployment),
                    target=self._place.location,
                    session_id=each.session_id,
                )

    def as_revision(self, digest: str) -> Iterator[Diagnosis]:
        """The session, if any, that has this digest as the revision of its transcript, now or earlier."""
        if session := self._revisions.get(digest):
            summary = f"It is a transcript revision of {session}. It has the shape of a blob id, and names none."
            yield Diagnosis(cause=Cause.NOT_AN_ID, summary=summary, target=self._place.location)

    @cached_property
    def _revisions(self) -> dict[str, str]:
        return {each: named(session) for session in self._place.documents() for each in _revisions(session)}


def _revisions(session: StoredSession) -> Iterator[str]:
    graph = session.document.get("metadata", {}).get(HISTORY_GRAPH)
    for _, edge in objects(graph if isinstance(graph, dict) else {}, "edges"):
        if isinstance(commit := edge.get("commit"), dict):
            yield from (str(commit.get(key)) for key in ("revision", "parent_revision"))
    with suppress(BadInput):
        yield session.head_revision or revision(session.document["messages"])


def diagnose_wedge(target: Deployment, session: StoredSession, wedge: Wedge) -> Diagnosis:
    advice = (
        "No legacy id is the cause, so only a backup from before the fault loses nothing. "
        "migrate --reanchor keeps the live messages and drops the audit history."
    )
    if wedge.is_shorter:
        advice += " The messages that only that history has go with it, so it needs --accept-shorter."
    options = flags(reanchor=session.session_id, accept_shorter=wedge.is_shorter)
    found = Diagnosis(
        cause=Cause.WEDGED,
        summary="meerkat refuses to load the session: its live transcript disagrees with its audit history.",
        evidence=[f"Replayed the history of {named(session)}: {wedge.detail}"],
        advice=advice,
        fix=change_sessions("migrate", target, *options),
        target=target.location,
        session_id=session.session_id,
    )
    if not wedge.legacy:
        return found
    swaps = [f"  {each.location} holds {each.old}, where the history has {each.new}" for each in wedge.legacy]
    return replace(
        found,
        blob_id=wedge.legacy[0].old,
        content_id=wedge.legacy[0].new,
        evidence=found.evidence + swaps,
        advice="migrate heals it and loses nothing. Re-anchoring would drop its audit history.",
        fix=change_sessions("migrate", target),
    )


def named(session: StoredSession) -> str:
    return f"session {session.session_id}" + (f" ({session.member})" if session.member else "")
