"""Media types, as meerkat spells and checks them."""

import re
import string
from functools import cache, lru_cache

lazy from pure_magic_rs import MagicDb

UNKNOWN = "application/octet-stream"
FORKABLE_SIGNATURES = {"image/png": b"\x89PNG\r\n\x1a\n", "image/jpeg": b"\xff\xd8\xff"}

# Unicode White_Space, which Rust's trim removes. str.strip() would also take U+001C to U+001F.
_WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)

_XML_PROLOG = re.compile(rb"\A(?:\xef\xbb\xbf)?(?:\s|<!--.*?-->|<\?.*?\?>)*+(?=<)", re.DOTALL)
_GUESSED = re.compile(r"text/.*|application/(json|x-ndjson|javascript|x-dosexec)")
"""Types that no signature shows. An id covers its type, so it must not rest on a guess."""
_AS_UPLOADED = {"image/vnd.microsoft.icon": "image/x-icon", "image/x-jp2-codestream": "image/j2c"}


@lru_cache(256)
def canonical_media_type(media_type: str) -> str:
    """Without parameters or outer white space, and with ASCII letters in lower case. There are no aliases."""
    return media_type.partition(";")[0].strip(_WHITE_SPACE).translate(_ASCII_LOWER)


def is_image(media_type: str) -> bool:
    return canonical_media_type(media_type).startswith("image/")


def sniff_media_type(head: bytes) -> str:
    """The type that a file's first bytes show. What the gates take for a PNG or JPEG is one, an animated PNG too."""
    for media_type, signature in FORKABLE_SIGNATURES.items():
        if head.startswith(signature):
            return media_type
    found = _magic().first_magic_buffer(_XML_PROLOG.sub(b"", head), None).mime_type
    return UNKNOWN if _GUESSED.fullmatch(found) else _AS_UPLOADED.get(found, found)


@cache
def _magic() -> MagicDb:
    return MagicDb()
