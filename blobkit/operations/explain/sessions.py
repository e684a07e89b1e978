"""Finding the sessions behind a message that is about no single blob."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

from blobkit.deployment import Deployment
from blobkit.errors import BadInput, BlobkitError, CumulativeBudgetExceeded
from blobkit.operations.advice import command
from blobkit.operations.evidence import Site
from blobkit.operations.explain.messages import BODY_DIGEST, BUDGET
from blobkit.operations.explain.report import Cause, Diagnosis
from blobkit.sessions.history import Wedge, find_wedge
from blobkit.sessions.revision import revision
from blobkit.sessions.source import Fault, StoredSession, Unread
from blobkit.transcript.document import HISTORY_GRAPH
from blobkit.transcript.hydration import hydrate_user_images_for_realtime_projection
from blobkit.transcript.images import objects


class SessionSearch:
    """Each kind of question reads a deployment's sessions once, however many failures ask it."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self.over_budget = cache(lambda limit: list(self._over_budget(limit)))
        """The sessions whose realtime hydration runs out of this many bytes."""

    def _over_budget(self, limit: int) -> Iterator[Diagnosis]:
        for session in self._site.documents():
            try:
                hydrate_user_images_for_realtime_projection(self._site.store, session.document["messages"], limit)
            except CumulativeBudgetExceeded as error:
                yield Diagnosis(
                    cause=Cause.UNFORKABLE,
                    summary=BUDGET.meaning,
                    evidence=[f"Hydrating {_named(session)} gives: {error}"],
                    advice="No blob is harmed. Compact the session, or connect a fork that keeps fewer images.",
                    target=self._site.location,
                )
            except BlobkitError:
                continue

    def wedged(self, session_id: str) -> list[Diagnosis]:
        """The sessions that are proven to be wedged: the one with this id, or all for none."""
        return [found for wedged_id, found in self._wedged.items() if session_id in ("", wedged_id)]

    @cached_property
    def _wedged(self) -> dict[str, Diagnosis]:
        found = {}
        for session in self._site.documents():
            try:
                if wedge := find_wedge(session.document):
                    found[session.session_id] = _diagnose_wedge(self._site.deployment, session, wedge)
            except BadInput as error:
                self._site.unread[f"{_named(session)} could not be judged: {error}"] = None
        return found

    def altered_bodies(self) -> Iterator[Diagnosis]:
        for each in self._site.sessions.documents() if self._site.sessions else ():
            if isinstance(each, Unread) and each.fault is Fault.BODY_DIGEST:
                yield Diagnosis(
                    cause=Cause.WEDGED,
                    summary=BODY_DIGEST.meaning,
                    evidence=[f"Session {each.session_id} in {each.location}: {each.detail}"],
                    fix=command("doctor", self._site.deployment),
                    target=self._site.location,
                )

    def as_revision(self, digest: str) -> Iterator[Diagnosis]:
        """The session, if any, that has this digest as the revision of its transcript, now or earlier."""
        if session := self._revisions.get(digest):
            summary = f"It is a transcript revision of {session}. It has the shape of a blob id, and names none."
            yield Diagnosis(cause=Cause.NOT_AN_ID, summary=summary, target=self._site.location)

    @cached_property
    def _revisions(self) -> dict[str, str]:
        return {each: _named(session) for session in self._site.documents() for each in _revisions(session)}


def _revisions(session: StoredSession) -> Iterator[str]:
    graph = session.document.get("metadata", {}).get(HISTORY_GRAPH)
    for _, edge in objects(graph, "edges") if isinstance(graph, dict) else ():
        if isinstance(commit := edge.get("commit"), dict):
            yield from (str(commit.get(key)) for key in ("revision", "parent_revision"))
    with suppress(BadInput):
        yield session.head_revision or revision(session.document["messages"])


def _diagnose_wedge(target: Deployment, session: StoredSession, wedge: Wedge) -> Diagnosis:
    found = Diagnosis(
        cause=Cause.WEDGED,
        summary="meerkat refuses to load the session: its live transcript disagrees with its audit history.",
        evidence=[f"Replayed the history of {_named(session)}: {wedge.detail}"],
        advice="No legacy id is the cause. doctor gives the rkat command, which drops the session's audit history.",
        fix=command("doctor", target),
        target=target.location,
    )
    if not wedge.legacy:
        return found
    swaps = [f"  {each.location} holds {each.old}, where the history has {each.new}" for each in wedge.legacy]
    return replace(
        found,
        blob_id=wedge.legacy[0].old,
        content_id=wedge.legacy[0].new,
        evidence=found.evidence + swaps,
        advice="migrate heals it and loses nothing. rkat's repair-wholeblob would drop its audit history.",
        fix=command("migrate", target),
    )


def _named(session: StoredSession) -> str:
    return f"session {session.session_id}" + (f" ({session.member})" if session.member else "")
