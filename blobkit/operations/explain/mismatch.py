"""Why two ids differ. Each id is tried in each role, and only a payload decides."""

from dataclasses import replace

from blobkit.hashing.addresses import Addresses
from blobkit.hashing.media import canonical_media_type
from blobkit.hashing.recipes import Recipe
from blobkit.operations.advice import change_sessions, command, save_image
from blobkit.operations.evidence import DeploymentEvidence
from blobkit.operations.explain.blobs import CONVERT, LEGACY, Evidence, as_legacy, diagnose_blob, to_convert
from blobkit.operations.explain.logs import Failure
from blobkit.operations.explain.report import Cause, Diagnosis
from blobkit.scan.verdicts import Status, Verdict
from blobkit.sessions.references import live

_UPGRADE = "MobKit up to 0.8.40 does that. Upgrade the gateway, and migrate the references that it has left."


def diagnose_mismatch(known: Evidence, failure: Failure) -> list[Diagnosis]:
    """One diagnosis for each deployment that knows the ids, or else the file's. Empty if nothing knows them."""
    expected, other = failure["id"], failure["other"]
    if failure["returned"] not in ("", expected):
        summary = f"The store was asked for {expected} and answered with {failure['returned']}."
        advice = "No store of meerkat's or Meta's does that. The evidence lacking is in the host's own store code."
        return [Diagnosis(cause=Cause.UNKNOWN, blob_id=expected, summary=summary, advice=advice, proven=False)]
    if expected == other and failure["type"] != failure["stored"]:
        summary = f"One blob was staged as {failure['type']} and verified as {failure['stored']}."
        return [Diagnosis(cause=Cause.MEDIA_TYPE, blob_id=expected, summary=summary, proven=False)]
    searched = [place for place in known.searched if place.verdict(expected) or _is_legacy(place.verdict(other))]
    found = [each for place in searched or known.searched if (each := _in_deployment(known, place, expected, other))]
    if known.file and all(each.cause is Cause.UNKNOWN for each in found):
        return _from_file(known.file, expected, other) or found
    return found


def _is_legacy(verdict: Verdict | None) -> bool:
    return verdict is not None and verdict.is_legacy


def _relate(payload: Addresses | None, expected: str, other: str) -> Diagnosis | None:
    """The cause, if both ids are this one payload's."""
    if not payload or not (first := payload.find(expected)) or not (second := payload.find(other)) or first == second:
        return None
    if canonical_media_type(first.media_type) != canonical_media_type(second.media_type):
        cause, advice = Cause.MEDIA_TYPE, CONVERT
        summary = f"The image is intact. One id is for it as {first.media_type}, the other as {second.media_type}."
    elif first.recipe is Recipe.MEERKAT:
        cause, advice = Cause.LEGACY_STORE_WRITE, _UPGRADE
        summary = (
            "The image is intact. The store gave it a legacy id when meerkat wrote it, in place of its content id."
        )
    else:
        cause, summary, advice = Cause.LEGACY_REFERENCE, LEGACY, "migrate gives such references their content ids."
    return Diagnosis(
        cause=cause,
        blob_id=first.blob_id,
        summary=summary,
        evidence=[f"{payload.hashed}, which gives both ids:", f"  {first.proof}", f"  {second.proof}"],
        advice=advice,
        fix=command("doctor" if cause is Cause.MEDIA_TYPE else "migrate", "TARGET"),
        content_id=payload.own.meerkat,
    )


def _in_deployment(known: Evidence, place: DeploymentEvidence, expected: str, other: str) -> Diagnosis | None:
    first, second = place.verdict(expected), place.verdict(other)
    references = place.references(expected)
    if first and first.status is Status.CORRUPT:
        return _damaged(diagnose_blob(known, place, first, references), place.addresses(first, seeking=other), other)
    for verdict, seeking in [(first, other), (second, expected)]:
        payload = place.addresses(verdict, place.declared(seeking), seeking) if verdict and verdict.proof else None
        if related := _relate(payload, expected, other):
            return _for_deployment(known, place, replace(related, target=place.location), first, other)
    if first is None:
        return None
    found = diagnose_blob(known, place, first, references)
    if not first.proof:
        return found
    evidence = [*found.evidence, f"{other} is no id of these bytes, so this store cannot give that error now."]
    if second and second.proof:
        summary = "The two ids are those of two different blobs, and both are intact here."
        advice = "The runtime read one in the place of the other. The store as it was then is the evidence lacking."
        return replace(found, cause=Cause.UNKNOWN, summary=summary, evidence=evidence, advice=advice, fix=None)
    advice = f"The blob has been restored since, or the error is from another store. {found.advice}"
    return replace(found, evidence=evidence, advice=advice.strip())


def _for_deployment(
    known: Evidence, place: DeploymentEvidence, related: Diagnosis, first: Verdict | None, other: str
) -> Diagnosis:
    """What a proven relation between the ids means for this deployment."""
    references = place.references(related.blob_id or "")
    found = replace(related, references=references, fix=change_sessions("migrate", place.deployment))
    if intact := next((each.proof for each in (first, place.verdict(other)) if each and each.proof), None):
        found = replace(found, save=save_image(place.deployment, intact.blob_id, intact.media_type))
    if found.cause is Cause.LEGACY_STORE_WRITE:
        return replace(found, references=place.references(other) + references)
    if first and not first.proof:
        lost = diagnose_blob(known, place, first, references)
        advice = f"The object under the expected id is now {first.status}, so see to that first."
        return replace(found, evidence=found.evidence + lost.evidence, advice=advice, fix=lost.fix)
    if found.cause is Cause.MEDIA_TYPE:
        return to_convert(place, found)
    if first and first.proof:
        return as_legacy(place, first.proof, references, found)
    if place.sessions and not live(references):
        advice = "Nothing here holds the legacy id. The error may be from another deployment: give it to --store."
        return replace(found, advice=advice, fix=None)
    return found


def _damaged(found: Diagnosis, present: Addresses | None, other: str) -> Diagnosis:
    evidence = list(found.evidence)
    if present and (address := present.find(other)):
        evidence += ["The id that was found is that of the object as it is now:", f"  {address.proof}"]
    if present and (address := present.find(found.blob_id or "")) and address.media_type != present.own.media_type:
        evidence += [
            f"Its bytes are intact, but its type was changed to {present.own.media_type}:",
            f"  {address.proof}",
        ]
    return replace(found, evidence=evidence)


def _from_file(file: Addresses, expected: str, other: str) -> list[Diagnosis]:
    if related := _relate(file, expected, other):
        return [related]
    if original := file.find(expected):
        summary = "The store served other bytes than this image, which the expected id names."
        proof, stranger, source = original.proof, other, file.source
    elif (served := file.find(other)) and served.recipe is Recipe.MEERKAT:
        summary = "This file is what the store served, and it is not what the expected id names."
        proof, stranger, source = served.proof, expected, "BACKUP"
    else:
        return []
    blob_id = original.blob_id if original else expected
    evidence = [f"{file.hashed}:", f"  {proof}", f"  {stranger} is no id of it, under any recipe or usual type"]
    fix = command("repair", "TARGET", "--from", source, "--id", blob_id)
    return [Diagnosis(cause=Cause.CORRUPT, blob_id=blob_id, summary=summary, evidence=evidence, fix=fix)]
