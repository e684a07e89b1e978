"""Blob ids: the one spelling that the library takes, and the many that people paste."""

import re
from typing import Self

from blobkit.errors import BadInput, InvalidId

SCHEME = "sha256:"
MIN_PREFIX = 8

BLOB_FILE = re.compile(r"[0-9a-f]{64}\.(bin|json)")
"""The name of a store's own file, in either layout."""
_ID = re.compile(r"sha256:[0-9a-f]{64}")
_PASTED = re.compile(
    r"""(?: (?:blob:)? sha256: | .* /blobs/ sha256 (?: : | %3a) | .* [/\\] )?
        ([0-9a-f]{8,64}) (?: \.json | \.bin | \.\.\. | … | [?#].* )?""",
    re.VERBOSE,
)
_LOOK_ALIKES = {
    "row-sha256:": "the digest of a whole session document",
    "head-sha256:": "a session head's token",
    "head-v5-sha256:": "a session head's token",
    "head-metadata-": "a digest of session metadata",
    "row-lineage-v1-sha256:": "a transcript's row lineage",
    "receipt-row-sha256:": "a receipt's row token",
    "hmac-sha256": "an HMAC proof",
    "rewrite:": "a transcript strand, named after its revision",
    "rewrite-parent:": "a transcript strand, named after its revision",
    "rebase:": "a transcript strand, named after its revision",
}
_WRAPPING = " \t\r\n\ufeff\u00a0\"'`\u2018\u2019\u201c\u201d<>[],;\\"


class BlobId(str):
    """`sha256:` and 64 lowercase hex digits. Any other string raises InvalidId, so an id is safe in a path."""

    __slots__ = ()

    def __new__(cls, text: str) -> Self:
        if type(text) is cls:
            return text
        if not isinstance(text, str) or not _ID.fullmatch(text):
            raise InvalidId(text)
        return str.__new__(cls, text)

    @classmethod
    def of(cls, digest: str) -> Self:
        """The id with these 64 hex digits."""
        return cls(SCHEME + digest)

    @property
    def digest(self) -> str:
        """The 64 hex digits."""
        return self[len(SCHEME) :]


def is_blob_id(text: str) -> bool:
    """Whether BlobId takes this string."""
    return _ID.fullmatch(text) is not None


def look_alike(text: str) -> str | None:
    """What a digest string of meerkat's is, if its prefix shows that it names no blob."""
    bare = text.strip(_WRAPPING).lower()
    return next((what for prefix, what in _LOOK_ALIKES.items() if bare.startswith(prefix)), None)


def pasted_digest(text: str) -> str:
    """The hex digits of an id, or of a prefix of one, as people paste it: bare, quoted, in a URL or in a path."""
    if what := look_alike(text):
        raise BadInput(f"{text.strip()} is {what}, not a blob id")
    bare = text.strip(_WRAPPING).lower()
    found = _PASTED.fullmatch(bare)
    if not found or bare.startswith(SCHEME + "."):
        raise InvalidId(text.strip())
    return found[1]
