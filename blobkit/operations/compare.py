"""Whether two ids or files are the same image. The strings alone never show that they differ."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from blobkit.deployment import Deployment
from blobkit.errors import BadInput, InvalidId, ReadFailed
from blobkit.hashing.addresses import Address, Addresses
from blobkit.hashing.files import StrPath
from blobkit.ids import SCHEME, is_blob_id, pasted_digest
from blobkit.operations.advice import command
from blobkit.operations.evidence import DeploymentEvidence
from blobkit.reports import Report, now
from blobkit.scan.verdicts import Status
from blobkit.sessions.source import Reference


class Sameness(StrEnum):
    SAME = "same-content"
    DIFFERENT = "different-content"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Side:
    """One of the two. `source` is the payload that it is proven to name; without one, `detail` says why."""

    given: str
    detail: str
    blob_id: str | None = None
    recipe: str | None = None
    media_type: str | None = None
    size: int | None = None
    content_id: str | None = None
    source: str | None = None
    references: list[Reference] = field(default_factory=list)


@dataclass
class Comparison(Report):
    verdict: Sameness
    a: Side
    b: Side
    fix: str | None
    notes: list[str]


def compare(
    a: StrPath, b: StrPath, deployments: Sequence[Deployment] = (), *, file: StrPath | None = None
) -> Comparison:
    """Each of `a` and `b` is a file, or an id in any pasted form. `file` is an image that the ids may name.

    They differ only if both payloads were hashed. The same bytes under two media types are the same content.
    """
    started_at = now()
    given = [os.fspath(a), os.fspath(b)]
    names = list(map(_id_of, given))
    searched = [DeploymentEvidence(deployment, filter(None, names)) for deployment in deployments]
    declared = [kind for place in searched for named in names if named for kind in place.declared(named)]
    files = {text: Addresses.of_file(text, declared) for text, named in zip(given, names, strict=True) if not named}
    payloads = [*files.values(), *([] if file is None else [Addresses.of_file(file, declared)])]
    faults, unlisted = {}, {}
    for place, named in ((place, named) for place in searched for named in names if named):
        try:
            verdict = place.verdict(named)
        except ReadFailed as error:
            unlisted[named] = f"{Status.UNREADABLE} in {place.location}: {error.detail}"
            continue
        if not verdict:
            continue
        if not verdict.proof:
            faults[named] = place, verdict
        elif stored := place.addresses(verdict, declared):
            payloads.append(stored)
    sides, proven = [], []
    for text, named in zip(given, names, strict=True):
        references = [each for place in searched for each in place.references(named)] if named else []
        if not named:
            proven.append(files[text])
            sides.append(_side(text, files[text], None, references))
        elif payload := next((each for each in payloads if each.find(named)), None):
            proven.append(payload)
            sides.append(_side(text, payload, payload.find(named), references))
        else:
            detail = unlisted.get(named, "no store or file at hand has a payload with this id")
            if named in faults:
                place, verdict = faults[named]
                status = Status.MISSING if verdict.status is Status.ABSENT else verdict.status
                detail = f"{status} in {place.location}: {verdict.detail}"
            sides.append(Side(text, detail, named, references=references))
    sameness = Sameness.SAME if names[0] == names[1] and is_blob_id(names[0]) else _sameness(proven)
    fix = next((command("explain", named, "--store", place.deployment) for named, (place, _) in faults.items()), None)
    if sameness is Sameness.UNKNOWN and not fix:
        fix = command("compare", *given, *(["--store", "TARGET"] if file or files else ["--file", "IMAGE"]))
    notes = [note for place in searched for note in place.unread]
    return Comparison(sameness, sides[0], sides[1], fix, notes, started_at=started_at, next_steps=[fix] if fix else [])


def _id_of(text: str) -> str:
    """The id or prefix that is meant, or "" for a file. The path of a blob's JSON file stands for its id."""
    is_file = os.path.lexists(text)
    try:
        named = SCHEME + pasted_digest(text)
    except InvalidId:
        if is_file:
            return ""
        raise BadInput(f"{text} is neither a file nor a blob id") from None
    return "" if is_file and not (text.endswith(".json") and is_blob_id(named)) else named


def _side(text: str, payload: Addresses, address: Address | None, references: list[Reference]) -> Side:
    own = payload.own
    blob_id, recipe, media_type = address or (None, None, own.media_type)
    detail = address.proof if address else f"a file, whose content id is {own.meerkat}"
    return Side(text, detail, blob_id, recipe, media_type, own.size, own.meerkat, payload.source, references)


def _sameness(proven: list[Addresses]) -> Sameness:
    if len(proven) < 2:
        return Sameness.UNKNOWN
    if proven[0].fingerprint == proven[1].fingerprint:
        return Sameness.SAME
    # Text that is not strict base64 may be another spelling of the same bytes.
    return Sameness.DIFFERENT if proven[0].own.is_base64 == proven[1].own.is_base64 is True else Sameness.UNKNOWN
