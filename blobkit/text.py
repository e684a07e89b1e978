"""Users' text files, in bounded memory."""

from collections.abc import Iterator
from functools import partial
from typing import IO

lazy from webencodings import iter_decode

from blobkit.errors import BadInput


def whole_lines(file: IO[bytes], name: str, line_limit: int, size: int, *, errors: str = "strict") -> Iterator[str]:
    """UTF-8, or what a byte order mark names, in runs of whole lines of about `size` bytes.

    Raises BadInput for a line of more than `line_limit` characters.
    """
    texts, _ = iter_decode(iter(partial(file.read, min(size, line_limit)), b""), "utf-8", errors)
    unfinished: list[str] = []
    length, number = 0, 1
    for text in texts:
        if length + len(text.partition("\n")[0]) > line_limit:
            limit = f"{line_limit >> 20} MiB" if line_limit >> 20 else f"{line_limit} characters"
            raise BadInput(f"line {number} of {name} is over the limit of {limit}")
        if cut := text.rfind("\n") + 1:
            yield "".join([*unfinished, text[:cut]])
            unfinished, length, number = [], 0, number + text.count("\n")
        unfinished.append(text[cut:])
        length += len(text) - cut
    if length:
        yield "".join(unfinished)
