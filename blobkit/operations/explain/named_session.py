"""All that is wrong with one session, which is given by its id or its member's name."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from blobkit.errors import ReadFailed
from blobkit.ids import BlobId, is_blob_id
from blobkit.operations.advice import command
from blobkit.operations.doctor.examination import SessionFacts, examine
from blobkit.operations.evidence import DeploymentEvidence
from blobkit.operations.explain.blobs import Evidence, diagnose_blob
from blobkit.operations.explain.images import RefusedInline, live_images
from blobkit.operations.explain.pasted import why_no_id
from blobkit.operations.explain.report import Cause, Diagnosis
from blobkit.operations.explain.sessions import diagnose_wedge, named
from blobkit.scan.verdicts import verify_one
from blobkit.sessions.references import live
from blobkit.sessions.source import (
    IdRange,
    NoSuchSession,
    ReadFault,
    Reference,
    ReferenceKind,
    SessionSource,
    StoredSession,
    Unread,
    is_session_id,
)


def diagnose_session(known: Evidence, name: str) -> list[Diagnosis]:
    """Of each deployment that has it. Raises NoSuchSession if none has, and BadInput if one has several."""
    found: list[Diagnosis] = []
    searched = [(place, place.sessions) for place in known.searched if place.sessions]
    for place, sessions in searched:
        try:
            session = sessions.session(name)
        except NoSuchSession:
            continue
        except ReadFailed as error:
            found.append(_unread(place, name, error.detail))
        else:
            diagnoses = [*_of_itself(known, place, sessions, session)] or [_healthy(session)]
            for each in diagnoses:
                found.append(
                    replace(each, target=place.location, session_id=session.session_id, message=named(session))
                )
    if found:
        return found
    if searched:
        raise NoSuchSession(f"no session or member in {', '.join(place.location for place, _ in searched)}")
    if is_session_id(name.lower()) and "-" in name:
        summary, fix = "It has the shape of a session's id.", command("explain", name, "--store", "TARGET")
        advice = "Name the realm or state directory that has the session with --store."
        return [Diagnosis(cause=Cause.UNKNOWN, summary=summary, advice=advice, fix=fix, proven=False)]
    raise NoSuchSession("no realm or state directory was given to --store, in which it could name a session")


def _unread(place: DeploymentEvidence, name: str, detail: str) -> Diagnosis:
    return Diagnosis(
        cause=Cause.UNKNOWN,
        summary=f"Not all that bears on {name} could be read.",
        evidence=[detail],
        fix=command("doctor", place.deployment),
        proven=False,
        target=place.location,
    )


def _healthy(session: StoredSession) -> Diagnosis:
    count = sum(1 for _ in live_images(session))
    evidence = [f"Messages: {len(session.document['messages']):,}. Images, each hashed: {count:,}."]
    return Diagnosis(
        cause=Cause.HEALTHY, summary="The session loads, and passes the checks of a fork.", evidence=evidence
    )


def _of_itself(
    known: Evidence, place: DeploymentEvidence, sessions: SessionSource, session: StoredSession
) -> Iterator[Diagnosis]:
    """The doctor's examination, and then a diagnosis of each image."""
    holders = defaultdict[str, list[Reference]](list)
    fault = partial(Diagnosis, cause=Cause.SESSION_FAULT, fix=command("doctor", place.deployment))
    only = IdRange(session.session_id, f"{session.session_id} ")
    for each in sessions.each(partial(examine, place.store, False), only):
        if isinstance(each, SessionFacts):
            if each.closed:
                summary = f"The runtime does not open the session: {each.closed.refusal(each.session_id)}"
                yield Diagnosis(cause=Cause.CLOSED, summary=summary)
            if each.wedge:
                yield diagnose_wedge(place.deployment, session, each.wedge)
            yield from (fault(summary=f"The session {doubt.detail}.") for doubt in each.doubts)
            if each.broken_tool_call:
                fix = command("preflight", each.session_id, "--store", place.deployment)
                yield fault(summary=f"A fork of the whole session fails: {each.broken_tool_call}", fix=fix)
        elif not isinstance(each, Unread):
            if each.kind in (ReferenceKind.LIVE, ReferenceKind.QUEUED_INPUT):
                holders[each.blob_id].append(each)
        elif each.fault is ReadFault.UNDECODABLE:
            yield fault(summary="Part of the session cannot be decoded.", evidence=[str(each)])
        else:
            yield _unread(place, named(session), str(each))
    for blob_id, references in holders.items():
        yield from _of_image(known, place, blob_id, references)
    for reference, image in live_images(session):
        if image.is_inline and (refused := RefusedInline.of(reference, image)):
            yield refused.diagnosis(place)


def _of_image(
    known: Evidence, place: DeploymentEvidence, blob_id: str, references: list[Reference]
) -> Iterator[Diagnosis]:
    """An image that is only queued need not pass a fork's checks yet."""
    if not is_blob_id(blob_id):
        fix = command("doctor", place.deployment)
        yield Diagnosis(cause=Cause.NOT_AN_ID, summary=why_no_id(blob_id), references=references, fix=fix)
        return
    verdict = verify_one(place.store, BlobId(blob_id).digest)
    if live(references) or not verdict.proof:
        found = diagnose_blob(known, place, verdict, references)
        if found.cause is not Cause.HEALTHY:
            yield found
