"""Whether two ids or files are the same image. The strings alone never show that they differ."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from blobkit.deployment import Deployment
from blobkit.errors import BadInput, InvalidId
from blobkit.hashing.addresses import Address, Addresses
from blobkit.hashing.files import StrPath
from blobkit.ids import SCHEME, is_blob_id, pasted_digest
from blobkit.operations.advice import command
from blobkit.operations.evidence import Site
from blobkit.sessions.source import Reference
from blobkit.store.base import BlobStore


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


@dataclass(frozen=True)
class Comparison:
    verdict: Sameness
    a: Side
    b: Side
    fix: str | None
    notes: list[str]


def compare(
    a: StrPath, b: StrPath, targets: Sequence[Deployment | BlobStore] = (), *, file: StrPath | None = None
) -> Comparison:
    """Each of `a` and `b` is a file, or an id in any pasted form. `file` is an image that the ids may name.

    They differ only if both payloads were hashed. The same bytes under two media types are the same content.
    """
    given = [os.fspath(a), os.fspath(b)]
    names = list(map(_id_of, given))
    sites = [Site(Deployment.of(target), filter(None, names)) for target in targets]
    declared = [kind for site in sites for named in names if named for kind in site.declared(named)]
    files = {text: Addresses.of_file(text, declared) for text, named in zip(given, names, strict=True) if not named}
    payloads = [*files.values(), *([] if file is None else [Addresses.of_file(file, declared)])]
    faults = {}
    for site, named in ((site, named) for site in sites for named in names if named):
        if not (verdict := site.verdict(named)):
            continue
        if not verdict.proof:
            faults[named] = site, verdict
        elif stored := site.addresses(verdict, declared):
            payloads.append(stored)
    sides, proven = [], []
    for text, named in zip(given, names, strict=True):
        references = [each for site in sites for each in site.references(named)] if named else []
        if not named:
            proven.append(files[text])
            sides.append(_side(text, files[text], None, references))
        elif payload := next((each for each in payloads if each.find(named)), None):
            proven.append(payload)
            sides.append(_side(text, payload, payload.find(named), references))
        else:
            detail = "no store or file at hand has a payload with this id"
            if named in faults:
                detail = f"{faults[named][1].status} in {faults[named][0].location}: {faults[named][1].detail}"
            sides.append(Side(text, detail, named, references=references))
    sameness = Sameness.SAME if names[0] == names[1] and is_blob_id(names[0]) else _sameness(proven)
    fix = next((command("explain", named, "--store", site.deployment) for named, (site, _) in faults.items()), None)
    if sameness is Sameness.UNKNOWN and not fix:
        fix = command("compare", *given, *(["--store", "TARGET"] if file or files else ["--file", "IMAGE"]))
    return Comparison(sameness, sides[0], sides[1], fix, [note for site in sites for note in site.unread])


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
