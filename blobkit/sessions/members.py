"""The mob member that a session belongs to, under the name that its operator knows."""

import re
from collections.abc import Mapping

import msgspec

from blobkit.transcript.document import Document, parse

MEMBER_KEY = "session_metadata"
"""The entry of a session's metadata that names its member."""

_ESCAPED = "mk--"
_ESCAPE = re.compile(r"_(?:(_)|(c)|x([0-9a-f]{1,5})_)")


def member_of(document: Document) -> str | None:
    """Meta stores `agent:alice` as `mk--agent_calice`, since meerkat's member names have a smaller alphabet."""
    match document.get("metadata"):
        case {"session_metadata": {"mob_member_binding": {"member": str(name)}}}:
            return _ESCAPE.sub(_character, name.removeprefix(_ESCAPED)) if name.startswith(_ESCAPED) else name
    return None


def member_in(metadata: Mapping[str, msgspec.Raw]) -> str | None:
    """As `member_of`, from metadata that is still text."""
    if b'"mob_member_binding"' not in (text := bytes(metadata.get(MEMBER_KEY, b""))):
        return None
    return member_of({"metadata": {MEMBER_KEY: parse(text)}})


def _character(escape: re.Match[str]) -> str:
    return escape[1] or (":" if escape[2] else chr(int(escape[3], 16)))
