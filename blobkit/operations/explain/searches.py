"""Finding the images and sessions behind a message that names no blob."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from blobkit.errors import (
    BadInput,
    BlobkitError,
    CumulativeBudgetExceeded,
    MediaTypeMismatch,
    ReadFailed,
)
from blobkit.hashing.media import canonical_media_type, is_image
from blobkit.ids import BlobId, is_blob_id
from blobkit.operations.advice import command
from blobkit.operations.explain.blobs import FORK_EARLIER, Case, diagnose_blob, fork_earlier, refusal
from blobkit.operations.explain.evidence import Site
from blobkit.operations.explain.logs import Failure
from blobkit.operations.explain.report import Cause, Diagnosis
from blobkit.scan.engine import scan
from blobkit.scan.fast import check
from blobkit.scan.verdicts import Status, judge
from blobkit.sessions.history import find_wedge
from blobkit.sessions.revision import revision
from blobkit.sessions.source import Fault, Reference, ReferenceKind, StoredSession, Unread
from blobkit.transcript.document import HISTORY_GRAPH
from blobkit.transcript.gates import validate_image_blob_payload
from blobkit.transcript.hydration import hydrate_user_images_for_realtime_projection
from blobkit.transcript.images import images, objects

_Use = tuple[str, str]
"""A blob's id, and a canonical type that it is declared to have."""


class ImageSearch:
    """Puts a deployment's live images through the gates, each once, and only if a failure could be theirs."""

    def __init__(self, case: Case, site: Site) -> None:
        self._case, self._site = case, site
        self._refusals: dict[_Use, BlobkitError | None] = {}
        self._bad_inline: list[tuple[Reference, BlobkitError]] = []

    @cached_property
    def _uses(self) -> dict[_Use, list[Reference]]:
        """Where there are no sessions, every image counts, under its own type."""
        uses: dict[_Use, list[Reference]] = defaultdict(list)
        if self._site.sessions is None:
            for verdict in (verdict for part in scan(self._site.store, check) for verdict in part.result):
                if verdict.status is not Status.OK or is_image(verdict.media_type or ""):
                    uses[verdict.blob_id, canonical_media_type(verdict.media_type or "image/png")] = []
        for session in self._site.documents():
            for image in images(session.document["messages"]):
                declared, blob_id = (str(image.fields.get(key, "")) for key in ("media_type", "blob_id"))
                place = Reference(
                    blob_id, declared, ReferenceKind.LIVE, session.session_id, image.location, session.location
                )
                if not image.is_inline:
                    uses[blob_id, canonical_media_type(declared)].append(place)
                    continue
                try:
                    validate_image_blob_payload(declared, image.data)
                except BlobkitError as error:
                    self._bad_inline.append((place, error.with_traceback(None)))
        return uses

    def culprits(self, failure: Failure) -> Iterator[Diagnosis]:
        for use, references in self._uses.items():
            if not is_blob_id(use[0]) or (failure["type"] and use[1] != failure["type"]):
                continue
            if use not in self._refusals:
                self._refusals[use] = refusal(self._site, *use)
            if _is_same(self._refusals[use], failure):
                verdict = judge(self._site.store, BlobId(use[0]).digest)
                yield diagnose_blob(self._case, self._site, verdict, references)
        for place, error in self._bad_inline:
            if _is_same(error, failure):
                yield Diagnosis(
                    cause=Cause.UNFORKABLE,
                    summary="meerkat does not fork this image, which is inline in its session.",
                    evidence=[f"A fork says: {error}"],
                    advice=FORK_EARLIER,
                    fix=fork_earlier(self._site, [place]),
                    target=self._site.location,
                    references=[place],
                )


def _is_same(error: BlobkitError | None, failure: Failure) -> bool:
    """Details come from a parser or the operating system, so they are not compared."""
    if error is None or type(error) is not failure.form.raised_as:
        return False
    if isinstance(error, MediaTypeMismatch):
        return [each.strip() for each in error.args] == [failure["type"], failure["stored"]]
    return isinstance(error, ReadFailed) or "{detail}" in failure.form.display or str(error) == failure.message


def over_budget(site: Site, failure: Failure) -> Iterator[Diagnosis]:
    """The sessions whose realtime hydration runs out of budget."""
    for session in site.documents():
        try:
            hydrate_user_images_for_realtime_projection(site.store, session.document["messages"], int(failure["limit"]))
        except CumulativeBudgetExceeded as error:
            yield Diagnosis(
                cause=Cause.UNFORKABLE,
                summary=failure.form.meaning,
                evidence=[f"Hydrating {_named(session)} gives: {error}"],
                advice="No blob is harmed. Compact the session, or connect a fork that keeps fewer images.",
                target=site.location,
            )
        except BlobkitError:
            continue


def wedged(site: Site, session_id: str) -> Iterator[Diagnosis]:
    """The sessions that are proven to be wedged: all of them, or the one with this id."""
    for session in site.documents():
        try:
            wedge = find_wedge(session.document) if session_id in ("", session.session_id) else None
        except BadInput as error:
            site.unread[f"{_named(session)} could not be judged: {error}"] = None
            continue
        if wedge is None:
            continue
        found = Diagnosis(
            cause=Cause.WEDGED,
            summary="meerkat refuses to load the session: its live transcript disagrees with its audit history.",
            evidence=[f"Replayed the history of {_named(session)}: {wedge.detail}"],
            advice="No legacy id is the cause. doctor gives the rkat command, which drops the session's audit history.",
            fix=command("doctor", site.location),
            target=site.location,
        )
        if wedge.legacy:
            swaps = [f"  {each.location} holds {each.old}, where the history has {each.new}" for each in wedge.legacy]
            found = replace(
                found,
                blob_id=wedge.legacy[0].old,
                content_id=wedge.legacy[0].new,
                evidence=found.evidence + swaps,
                advice="migrate heals it and loses nothing. rkat's repair-wholeblob would drop its audit history.",
                fix=command("migrate", site.location),
            )
        yield found


def altered_bodies(site: Site, failure: Failure) -> Iterator[Diagnosis]:
    for each in site.sessions.documents() if site.sessions else ():
        if isinstance(each, Unread) and each.fault is Fault.BODY_DIGEST:
            yield Diagnosis(
                cause=Cause.WEDGED,
                summary=failure.form.meaning,
                evidence=[f"Session {each.session_id} in {each.location}: {each.detail}"],
                fix=command("doctor", site.location),
                target=site.location,
            )


def as_revision(site: Site, named: str) -> Iterator[Diagnosis]:
    """The session, if any, that has this digest as the revision of its transcript, now or earlier."""
    for session in site.documents():
        graph = session.document.get("metadata", {}).get(HISTORY_GRAPH)
        edges = objects(graph, "edges") if isinstance(graph, dict) else ()
        commits = [commit for _, edge in edges if isinstance(commit := edge.get("commit"), dict)]
        revisions = [commit.get(key) for commit in commits for key in ("revision", "parent_revision")]
        try:
            revisions.append(session.head_revision or revision(session.document["messages"]))
        except BadInput:
            continue
        if any(str(each).startswith(named) for each in revisions):
            summary = (
                f"It is a transcript revision of {_named(session)}. It has the shape of a blob id, and names none."
            )
            yield Diagnosis(cause=Cause.NOT_AN_ID, summary=summary, target=site.location)


def _named(session: StoredSession) -> str:
    return f"session {session.session_id}" + (f" ({session.member})" if session.member else "")
