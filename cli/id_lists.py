"""Ids as people give them: in options, and in files with one a line."""

from collections.abc import Iterator
from functools import partial

import click

from blobkit.errors import BadInput, InvalidId
from blobkit.ids import pasted_digest

LINE_LIMIT = 8192


def read_id_list(path: str) -> list[str]:
    """The digests or prefixes in a file, or on `-`. A bad line, or a list without ids, raises BadInput."""
    name = "standard input" if path == "-" else path
    try:
        digests = list(_digests(path, name))
    except UnicodeDecodeError:
        raise BadInput(f"{name} is not UTF-8: save it as UTF-8") from None
    if not digests:
        raise BadInput(f"{name} holds no ids")
    return digests


def _digests(path: str, name: str) -> Iterator[str]:
    with click.open_file(path, encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(partial(file.readline, LINE_LIMIT + 1), ""), 1):
            if len(line) > LINE_LIMIT:
                raise BadInput(f"{name}, line {number}: over the limit of {LINE_LIMIT} characters")
            try:
                yield from [pasted_digest(line)] if line.strip() else []
            except (BadInput, InvalidId) as error:
                raise BadInput(f"{name}, line {number}: {error}") from None
