"""Text that a person gives on the command line: messages, or ids in any usual form."""

import io
import re
from contextlib import suppress

from blobkit.errors import BadInput, InvalidId
from blobkit.ids import SCHEME, look_alike, pasted_digest
from blobkit.operations.explain.logs import Failure, Log, Sighting, read_logs
from blobkit.operations.explain.messages import ID, NO_ID, Rank

_LONGEST_ID = 4096  # As a path or URL.
_DIGEST = re.compile(
    r"(?<![\w:-])((?:[\w-]{1,60}+[\"']?[=: ]{1,3}+[\"']?){0,2}?)((?:[\w:-]{0,60}?)sha256:[0-9a-f]{64})\b"
)
_DIGEST_FIELD = re.compile(r"(\w{0,60}(?:revision|_digest|_sha256|_fingerprint))\W{1,5}\Z")
_SESSION = re.compile(r"""\s*(?:[Ss]ession )?["'`]?(?:rt:session:)?([\w:@.+-]{1,200})["'`]?,?\s*""")


def read_pasted(text: str) -> dict[Failure, Sighting]:
    """Its failures, or else the ids in it. A terminal may have broken its lines anywhere."""
    joined = re.sub(r"[\r\n]", "", text)
    logs = [Log(None, io.BytesIO(each.encode(errors="replace"))) for each in dict.fromkeys([text, joined])]
    found = min((read_logs([log]) for log in logs), key=_worth)
    if has_message(found):
        return found
    if len(text) < _LONGEST_ID and not _DIGEST_FIELD.search(text.partition(SCHEME)[0]):
        with suppress(BadInput, InvalidId):
            return {Failure.of(ID, id=pasted_digest(text)): Sighting(1, 1)}
    named = [_digest(before, digest) for before, digest in _DIGEST.findall(text)]
    if not named and not found and len(words := text.split()) == 1 and (SCHEME in text.lower() or look_alike(text)):
        named = [Failure.of(NO_ID, text=words[0])]
    return {failure: Sighting(1, 1) for failure in named} or found


def has_message(found: dict[Failure, Sighting]) -> bool:
    """Whether there is more than ids and hints."""
    return _worth(found)[0] < Rank.HINT


def session_name(text: str) -> str | None:
    """The session id or member's name that some text may be."""
    return found[1] if (found := _SESSION.fullmatch(text)) else None


def _worth(found: dict[Failure, Sighting]) -> tuple[int, int]:
    """Less is better: the rank of the best message, and then how much its ids lack."""
    ids = [failure[name] for failure in found for name in ("id", "other") if failure[name]]
    return min((failure.pattern.rank for failure in found), default=Rank.HINT), sum(
        len(SCHEME) + 64 - len(id) for id in ids
    )


def _digest(before: str, digest: str) -> Failure:
    if field := _DIGEST_FIELD.search(before):
        return Failure.of(NO_ID, text=digest, field=field[1])
    return Failure.of(NO_ID, text=digest) if look_alike(digest) else Failure.of(ID, id=digest[-64:])


def why_no_id(text: str, field: str = "") -> str:
    """What a string is, if it is no blob id, or what keeps it from being one."""
    if what := look_alike(text):
        return f"It is {what}, and names no blob."
    if field:
        return f"It is the value of {field}: a digest of session data that has the shape of a blob id, and names none."
    digits = text.removeprefix(SCHEME)
    if not re.fullmatch("[0-9a-f]*", digits):
        fault = "capital letters" if re.fullmatch("(?i)(sha256:)?[0-9a-f]*", text) else "other characters"
    else:
        fault = f"{len(digits)} digits" if digits != text else f"no {SCHEME} before it"
    return f"A blob id is {SCHEME} and 64 lowercase hex digits, and this has {fault}."
