"""Media types, as meerkat spells and checks them."""

import string

UNKNOWN = "application/octet-stream"
FORKABLE_SIGNATURES = {"image/png": b"\x89PNG\r\n\x1a\n", "image/jpeg": b"\xff\xd8\xff"}

# Unicode White_Space, which Rust's trim removes. str.strip() would also take U+001C to U+001F.
_WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def canonical_media_type(media_type: str) -> str:
    """Without parameters or outer white space, and with ASCII letters in lower case. There are no aliases."""
    return media_type.partition(";")[0].strip(_WHITE_SPACE).translate(_ASCII_LOWER)


def is_image(media_type: str) -> bool:
    return canonical_media_type(media_type).startswith("image/")


def sniff_media_type(head: bytes) -> str:
    """The type that a file's first bytes show. An animated PNG is `image/png`, as meerkat knows no other PNG."""
    import filetype

    found: str = filetype.guess_mime(head) or UNKNOWN
    return "image/png" if found == "image/apng" else found
