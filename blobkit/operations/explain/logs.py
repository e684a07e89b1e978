"""Finding failures in a log, in one pass. Every repeat in a pattern is bounded, so time is linear in the text."""

import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, groupby
from operator import itemgetter
from typing import IO, NamedTuple

from blobkit.ids import SCHEME
from blobkit.operations.explain.messages import ID, PATTERNS, LogPattern, Rank
from blobkit.text import whole_lines

LINE_LIMIT = 64 << 20
"""In characters: room for two of the largest images, inline."""
_PIECE = 1 << 20
_REACH = 8192  # The longest message, with a log's prefixes on each of its lines.

_ESCAPE = r"\\{1,16}+"
_COLOUR = rf"(?:\x1b|{_ESCAPE}(?:u001[bB]|u\{{1b\}}|x1[bB]|033|e)|#033|\^\[)\[[0-9;]{{0,32}}[mK]"
_NOISE = re.compile(rf"{_COLOUR}|{_ESCAPE}(?=[\"'/])")
_ESCAPED_BREAK = re.compile(rf"{_ESCAPE}[nr]")
# The journal's JSON spells a field that has a control character as its bytes, and its pretty form has one on each line.
_JOURNAL_BYTES = re.compile(r'(?<=[A-Z0-9_]") ?: ?\[([\d,\s]++)\]', re.ASCII)
_OPEN_ARRAY = re.compile(r"\[[\d,\s]*+", re.ASCII)
_LINE_END = re.compile(r"\r\n?")

_DIGITS = r"(?i:sha256:)?(?P<%s>[0-9a-fA-F]{8,64}+)(?![\w/])(?:…|\.\.\.)?"
_TYPE = r"(?P<%s>[\w+/*-]{0,100}+(?:\.[\w+-]{1,100}+){0,8}+(?: ?; ?[\w-]{1,40}+=[\w-]{1,80}+){0,4}+)"
_FIELDS = {
    **{name: _DIGITS % name for name in ("id", "other", "returned")},
    **{name: _TYPE % name for name in ("type", "stored")},
    **{name: rf"(?P<{name}>[0-9]{{1,20}}+)" for name in ("limit", "size")},
    "session": r"(?:[\w-]{1,40}+:){0,3}(?P<session>[\w-]{1,80}+)",
    "text": r"(?P<text>[^\s\"]{1,200}+)",
    "path": r"(?P<path>[^\"\n\t]{1,1000}?/realm\b(?!/)|[^\s\"]{1,1000}+)",
    # A detail ends with its string or line, or where the log's own `key=value` fields start.
    "detail": r"(?P<detail>(?:(?! [\w.]{1,40}+=)[^\"\n\t]){0,300}+)",
    "fields": r"[^\n]{0,300}?",
    "equals": r"[\"=: ]{1,4}+",
}
# Between the words of a message: punctuation, and line ends with whatever the log puts before an indented line.
_PUNCTUATION = r"[ \t\",(){]{0,200}+"
_DEBUG_GAP = rf"{_PUNCTUATION}(?:\n(?>[^\n]{{0,200}}?    )?{_PUNCTUATION}){{0,2}}"
_ID_LINE = re.compile(r"\n[ \t\"']{0,16}+(?:blob:)?(?i:sha256:)?(?P<id>[0-9a-fA-F]{64})[ \t\"',]{0,16}+(?=\n|\Z)")


@dataclass(frozen=True)
class Failure:
    """A message and its values, the same however it was logged. An id may be cut to a prefix."""

    pattern: LogPattern
    values: tuple[tuple[str, str], ...]
    detail: str = field(default="", compare=False)

    @classmethod
    def of(cls, pattern: LogPattern, **values: str) -> Failure:
        values |= {name: SCHEME + values[name].lower() for name in ("id", "other", "returned") if name in values}
        detail = values.pop("detail", "").strip()
        if "{detail}" in pattern.display and "id" not in values:
            values["detail"] = detail
        return cls(pattern, tuple(sorted(values.items())), detail)

    def __getitem__(self, name: str) -> str:
        """A value, or "" if the message has none of that name."""
        return dict(self.values).get(name, "")

    @property
    def message(self) -> str:
        return self.pattern.display.format_map(dict(self.values, detail=self.detail))


class Log(NamedTuple):
    name: str | None
    file: IO[bytes]


@dataclass
class Sighting:
    line: int
    """The first line that has the failure, in the first `log` that has it."""
    count: int = 0
    log: str | None = None


def read_logs(logs: Iterable[Log]) -> dict[Failure, Sighting]:
    """Each distinct failure, in order, with how many lines have it. Raises BadInput for a line past LINE_LIMIT."""
    found: dict[Failure, Sighting] = {}
    hints: dict[Failure, Sighting] = {}
    for log in logs:
        for line, numbered in groupby(_numbered(log), key=itemgetter(0)):
            failures = dict.fromkeys(failure for _, failure in numbered)
            best = min(failure.pattern.rank for failure in failures)
            if best is Rank.HINT and found:
                continue
            for failure in (failure for failure in failures if failure.pattern.rank is best):
                (hints if best is Rank.HINT else found).setdefault(failure, Sighting(line, log=log.name)).count += 1
    return found or hints


def _numbered(log: Log) -> Iterator[tuple[int, Failure]]:
    """Each failure with the line on which it starts. One inside another message counts on that one's line."""
    text, line, outer_line, outer_end = "", 1, 1, 0
    for piece in chain(_pieces(log), [None]):
        text += piece or ""
        cut = len(text) if piece is None else text.rfind("\n", 0, max(len(text) - _REACH, 0)) + 1
        position = 0
        for start, end, failure in sorted(_matches(text, cut), key=itemgetter(0)):
            line, position = line + text.count("\n", position, start), start
            outer_line, outer_end = line if start >= outer_end else outer_line, max(outer_end, end)
            yield outer_line, failure
        text, line, outer_end = text[cut:], line + text.count("\n", position, cut), outer_end - cut


def _matches(text: str, cut: int) -> Iterator[tuple[int, int, Failure]]:
    """The start and end of each message that starts before `cut`."""
    holds = cache(text.__contains__)
    for pattern, template, word in _SPELLINGS if cut else ():
        for match in _pattern(template, template != pattern.display).finditer(text) if holds(word) else ():
            if match.start() < cut:
                yield match.start(), match.end(), Failure.of(pattern, **match.groupdict())
    for match in _ID_LINE.finditer("\n" + text[:cut]):
        yield match.start(), match.start(), Failure.of(ID, id=match["id"])


def _pieces(log: Log) -> Iterator[str]:
    """Runs of whole lines, without colour codes or escapes. None ends inside an array of bytes."""
    held = ""
    for lines in whole_lines(log.file, log.name or "the log", LINE_LIMIT, _PIECE, errors="replace"):
        # A log that was rotated in place, or cut by a power failure, holds runs of zero bytes.
        piece, held = held + _LINE_END.sub("\n", lines.replace("\0", "")), ""
        if len(piece) < LINE_LIMIT and _OPEN_ARRAY.fullmatch(piece, opening := max(piece.rfind("["), 0)):
            cut = piece.rfind("\n", 0, opening) + 1
            piece, held = piece[:cut], piece[cut:]
        yield _plain(piece)
    yield _plain(held)


def _plain(text: str) -> str:
    return _ESCAPED_BREAK.sub("\t", _NOISE.sub("", _JOURNAL_BYTES.sub(_spelt_out, text)))


def _spelt_out(array: re.Match[str]) -> str:
    """The text of a journal's field, on as many lines as its bytes took."""
    try:
        text = bytes(map(int, array[1].split(","))).decode(errors="replace")
    except ValueError:
        return array[0]
    return ':"' + text.replace("\n", "\t") + '"' + "\n" * array[0].count("\n")


def _parts(template: str) -> Iterator[tuple[str, str]]:
    """A template's runs of text, each with the pattern of the field that follows it."""
    for text, name, _, _ in string.Formatter().parse(template.replace(" { ", " ")):
        yield text, _FIELDS[name] if name else ""


@cache
def _pattern(template: str, is_debug: bool) -> re.Pattern[str]:
    separator, gap = (r"[ ,()]+", _DEBUG_GAP) if is_debug else (" ", r"\s{1,40}")
    runs = (gap.join(map(re.escape, re.split(separator, text))) + pattern for text, pattern in _parts(template))
    return re.compile("".join(runs).removesuffix(gap))


def _longest_word(template: str) -> str:
    """A piece of log without it cannot hold the message, and testing that is far faster than the pattern."""
    return max((word for text, _ in _parts(template) for word in re.split("[ ,()]", text)), key=len)


_SPELLINGS = [
    (pattern, template, _longest_word(template))
    for pattern in PATTERNS
    for template in (pattern.display, *pattern.debug)
]
