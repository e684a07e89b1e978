"""Lists of ids as people give them: one a line, or as `ls`, `put` and `migrate --map` wrote them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import IO

import click
import msgspec

from blobkit.adapters.formats.compression import Decompressed
from blobkit.adapters.formats.id_map import ID_COLUMNS, ids_in_row, parquet_rows
from blobkit.errors import BadInput, InvalidId
from blobkit.ids import pasted_digest
from blobkit.text import whole_lines

LINE_LIMIT = 8192

_LISTED = re.compile(r"\s*(sha256:[0-9a-f]{64})\s+(?:[\d?]+\s|[\w.+-]+/)")
"""A line of `ls` goes on with a size, and one of `put` with a type."""
_MAP_HEADER = re.compile(rf"(?=.*\b{ID_COLUMNS[0]}\b)(?=.*\b{ID_COLUMNS[1]}\b).*?([,;\t|])", re.IGNORECASE)

_Written = Iterator[tuple[str, str]]
"""Where each id stands, and its text."""


class _Row(msgspec.Struct):
    blob_id: str


def read_id_list(path: str) -> list[str]:
    """The digests or prefixes in a file, or on `-`. A bad line, or a list without ids, raises BadInput."""
    name = "standard input" if path == "-" else path
    with click.open_file(path, "rb") as file:
        stream = io.BufferedReader(plain := Decompressed(file))
        read = _in_parquet if stream.peek().startswith(b"PAR1") else _in_text
        try:
            digests = [_digest(place, text) for place, text in read(stream)]
        except UnicodeDecodeError:
            raise BadInput(f"{name} is not UTF-8: save it as UTF-8") from None
        except BadInput as error:
            raise BadInput(f"{name}: {plain.fault or error}") from None
    if plain.fault:
        raise BadInput(f"{name}: {plain.fault}")
    if not digests:
        raise BadInput(f"{name} holds no ids")
    return digests


def _digest(place: str, text: str) -> str:
    try:
        return pasted_digest(text)
    except (BadInput, InvalidId) as error:
        raise BadInput(f"{place}: {error}") from None


def _in_parquet(file: IO[bytes]) -> _Written:
    for number, row in enumerate(parquet_rows(file.read()), 1):
        yield from _in_row(f"row {number}", row)


def _in_row(place: str, row: Mapping[str, object]) -> _Written:
    return ((place, text) for text in ids_in_row(row, place))


def _in_text(file: IO[bytes]) -> _Written:
    pieces = whole_lines(file, "the list", LINE_LIMIT, LINE_LIMIT)
    numbered = enumerate((line for piece in pieces for line in io.StringIO(piece, newline=None)), 1)
    lines = ((f"line {number}", line) for number, line in numbered if line.strip(" \t\n,;\xa0"))
    if (first := next(lines, None)) is None:
        return
    lines_again = chain([first], lines)
    if header := _MAP_HEADER.match(first[1]):
        yield from _in_map(first[1], lines, header[1])
    elif re.match(r"\s*\[\s*(\{|\]|$)", first[1]):
        yield from _in_json("".join(line for _, line in lines_again))
    else:
        for place, line in lines_again:
            yield place, listed[1] if (listed := _LISTED.match(line)) else line


def _in_map(header: str, lines: Iterable[tuple[str, str]], delimiter: str) -> _Written:
    columns = [
        column.strip().lower() for column in next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))
    ]
    for place, line in lines:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        yield from _in_row(place, dict(zip(columns, cells, strict=False)))


def _in_json(text: str) -> _Written:
    try:
        rows = msgspec.json.decode(text, type=list[_Row | str])
    except (ValueError, RecursionError) as error:
        raise BadInput(f"it is no JSON list of ids, or of rows with a blob_id: {error}") from None
    for number, row in enumerate(rows, 1):
        yield f"row {number}", row if isinstance(row, str) else row.blob_id
