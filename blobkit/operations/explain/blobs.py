"""The diagnosis of one blob, from its payload and the references to it."""

from dataclasses import dataclass, replace

from blobkit.errors import BlobIdentityMismatch, BlobkitError, MediaTypeMismatch
from blobkit.hashing.addresses import Address, Addresses
from blobkit.hashing.media import canonical_media_type, is_image
from blobkit.operations.advice import change_sessions, command, flags, placeholders, save_image
from blobkit.operations.evidence import DeploymentEvidence
from blobkit.operations.explain.report import Cause, Diagnosis
from blobkit.scan.verdicts import Status, Verdict
from blobkit.sessions.references import live
from blobkit.sessions.source import Reference
from blobkit.store.values import Proof
from blobkit.transcript.gates import verify_stored_image_blob

_NO_COPY = "repair searches the deployment for a copy. Give it a backup or the original images with --from."
CONVERT = (
    "migrate --convert relabels it where that is enough, and else puts a PNG or JPEG in its place. "
    "The original stays, and the dry run says what would be lost."
)
LEGACY = "The image is intact. It is referred to by a legacy id, where meerkat expects its content id."


@dataclass(frozen=True)
class Evidence:
    """All that there is to go on: the deployments, and the operator's own copy of an image."""

    searched: list[DeploymentEvidence]
    file: Addresses | None

    def good_copy(self, blob_id: str) -> str | None:
        """A source that is proven to have the blob."""
        if self.file and self.file.find(blob_id):
            return self.file.source
        verdicts = ((place, place.verdict(blob_id)) for place in self.searched)
        return next((place.location for place, verdict in verdicts if verdict and verdict.status is Status.OK), None)


def diagnose_blob(
    known: Evidence, place: DeploymentEvidence, verdict: Verdict, references: list[Reference]
) -> Diagnosis:
    """What is wrong with a blob now, if anything is."""
    if verdict.proof:
        found = _intact(place, verdict.proof, references)
    elif verdict.status is Status.UNREADABLE:
        found = Diagnosis(
            cause=Cause.UNREADABLE,
            summary="The blob cannot be read, so it is neither proven intact nor known to be damaged.",
            evidence=[verdict.detail],
            advice="Check its permissions and its disk, as the user that runs the runtime. Then verify it.",
            fix=command("verify", place.deployment, "--id", verdict.blob_id),
        )
    else:
        found = _lost(known, place, verdict, references)
    return replace(found, blob_id=verdict.blob_id, target=place.location, references=references)


def _lost(known: Evidence, place: DeploymentEvidence, verdict: Verdict, references: list[Reference]) -> Diagnosis:
    blob_id = verdict.blob_id
    source = known.good_copy(blob_id)
    damaged = verdict.status is Status.CORRUPT
    advice = f"{source} has a copy that hashes to this id." if source else _NO_COPY
    if live(references):
        harm = "send the model damaged bytes, and cannot be forked" if damaged else "cannot take a turn or be forked"
        advice = f"Until it is restored, sessions that hold it {harm}. {advice}"
    options = flags(from_=source, id=None if live(references) else blob_id)
    return Diagnosis(
        cause=Cause.CORRUPT if damaged else Cause.MISSING,
        summary="The stored object is damaged: it is not what its id says." if damaged else "The blob is missing.",
        evidence=[f"{place.store.locate(blob_id)}: {verdict.detail}"],
        advice=advice,
        fix=command("repair", place.deployment, *options),
        last_resort=placeholders(place.deployment) if live(references) and not source else None,
    )


def _intact(place: DeploymentEvidence, proof: Proof, references: list[Reference]) -> Diagnosis:
    addresses = Addresses.of(place.store.locate(proof.blob_id), [proof.digests])
    evidence = [f"{addresses.hashed}:", *(f"  {each.proof}" for each in with_content_id(addresses, proof.blob_id))]
    declared = [reference.media_type or "" for reference in live(references)]
    if not declared and is_image(proof.media_type):
        declared = [proof.media_type]
    types = dict.fromkeys(map(canonical_media_type, declared))
    refusals = [error for media_type in types if (error := refusal(place, proof.blob_id, media_type))]
    found = Diagnosis(
        cause=Cause.HEALTHY,
        summary="The blob is intact" + (", and passes the checks of a fork." if types else "."),
        evidence=evidence,
        content_id=proof.digests.meerkat,
        save=save_image(place.deployment, proof.blob_id, proof.media_type),
    )
    if error := next((error for error in refusals if not isinstance(error, BlobIdentityMismatch)), None):
        return _refused(place, proof, references, error, replace(found, evidence=[*evidence, f"A fork says: {error}"]))
    return as_legacy(place, proof, references, found) if refusals else found


def with_content_id(addresses: Addresses, blob_id: str) -> list[Address]:
    """An id's address, and the content id if that is another."""
    return list(dict.fromkeys(filter(None, map(addresses.find, [blob_id, addresses.own.meerkat]))))


def refusal(place: DeploymentEvidence, blob_id: str, media_type: str) -> BlobkitError | None:
    """The error that the strict gate gives a reference."""
    try:
        verify_stored_image_blob(place.store, blob_id, media_type)
    except BlobkitError as error:
        return error.with_traceback(None)
    return None


def _refused(
    place: DeploymentEvidence, proof: Proof, references: list[Reference], error: BlobkitError, found: Diagnosis
) -> Diagnosis:
    if not isinstance(error, MediaTypeMismatch):
        summary = "The image is intact, but meerkat does not fork such an image."
        return to_convert(place, replace(found, cause=Cause.UNFORKABLE, summary=summary, references=references))
    summary = f"The image is intact, but it is stored as {proof.media_type} where a fork needs {error.args[0]}."
    found = replace(found, cause=Cause.MEDIA_TYPE, summary=summary, references=references)
    if canonical_media_type(proof.media_type) != error.expected_media_type:
        return to_convert(place, found)
    advice = "No runtime forks it, attesting or not. migrate stores it under the canonical type and its content id."
    return replace(found, advice=advice, fix=change_sessions("migrate", place.deployment))


def to_convert(place: DeploymentEvidence, found: Diagnosis) -> Diagnosis:
    """An intact image that is refused, with the way out for the sessions that hold it."""
    if live(found.references):
        return replace(found, advice=CONVERT, fix=change_sessions("migrate", place.deployment, "--convert"))
    if place.sessions is None:
        advice = "Sessions are not in this folder: migrate --convert cures them in their realm or state directory."
        return replace(found, advice=advice, fix=command("doctor", place.deployment))
    if place.unread:
        return replace(found, advice=CONVERT, fix=command("doctor", place.deployment))
    return replace(found, advice="No live transcript here holds it, so it stops no fork now.", fix=None)


def as_legacy(place: DeploymentEvidence, proof: Proof, references: list[Reference], found: Diagnosis) -> Diagnosis:
    """A proven legacy id, with what that means in this deployment."""
    fix: str | None = change_sessions("migrate", place.deployment)
    if place.sessions and not live(references) and not place.unread:
        advice, fix = "No live transcript here holds this id, so it stops no fork now.", None
    elif place.store.attests(proof.recipe):
        advice = "Only a runtime that asks the store to attest accepts it. After migrate, every runtime does."
    else:
        advice = "This store does not attest that id, so no runtime forks it until it is migrated."
    if place.sessions is None:
        advice += " Sessions are not in this folder: migrate cures them in their realm or state directory."
    return replace(found, cause=Cause.LEGACY_REFERENCE, summary=LEGACY, advice=advice, fix=fix)


def diagnose_file(file: Addresses, named: str) -> Diagnosis | None:
    """What an id is to the operator's own copy. None if it is not one of that file's."""
    if (address := file.find(named)) is None:
        return None
    legacy = address.recipe.is_legacy_for(address.media_type)
    return Diagnosis(
        cause=Cause.LEGACY_REFERENCE if legacy else Cause.HEALTHY,
        blob_id=address.blob_id,
        summary="It is a legacy id of this image." if legacy else "It is an id of this file. No store has checked it.",
        evidence=[f"{file.hashed}:", *(f"  {each.proof}" for each in with_content_id(file, named))],
        fix=command("migrate", "TARGET") if legacy else None,
        content_id=file.own.meerkat,
    )
