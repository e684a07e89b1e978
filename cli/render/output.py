"""All that commands print. Results go to stdout, and notes and progress to stderr. Users' text stays text."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from itertools import zip_longest
from typing import TextIO
lazy import json

import click
lazy from rich import progress as bars
lazy from rich.console import Console

from blobkit.errors import without_passwords
lazy from blobkit.deployment import Omission, PassedOver
lazy from blobkit.reports import Report, as_plain

_JSON_ITEMS_AT_ONCE = 1000
_NEXT_SHOWN = 5


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    """Damage, an error finding, a blocker or a refusal."""
    BAD_USAGE = 2
    INCOMPLETE = 3
    """Nothing is known to be wrong, but something could not be read or decided."""
    INTERRUPTED = 130
    CLOSED_PIPE = 141

    @classmethod
    def of(cls, *, failed: object = False, bad_target: object = False, incomplete: object = False) -> Exit:
        """The status of a run over several targets. Damage comes first, so that a typo never hides it."""
        return cls.FAILED if failed else cls.BAD_USAGE if bad_target else cls.INCOMPLETE if incomplete else cls.OK


def printable(text: str) -> str:
    """One line, with newlines, terminal escapes and other invisible characters written as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _write(stream: TextIO, line: str, colour: str | None) -> None:
    line = printable(line).encode(stream.encoding, "backslashreplace").decode(stream.encoding)
    if colour and stream.isatty() and not os.environ.get("NO_COLOR"):
        line = click.style(line, fg=colour)
    stream.write(line + "\n")


def say(line: str = "", colour: str | None = None) -> None:
    """One line of the result."""
    _write(sys.stdout, line, colour)


def note(line: str, colour: str | None = None) -> None:
    """One line beside the result."""
    _write(sys.stderr, line, colour)


def complain(message: str) -> None:
    note(f"error: {without_passwords(message)}", "red")


def say_table(header: list[str], rows: list[list[str]], indent: str = "", colours: Sequence[str | None] = ()) -> None:
    """The first column is aligned left, and the others right. `colours` are those of the rows."""
    lines = [list(map(printable, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for (name, *values), colour in zip_longest(lines, (None, *colours)):
        cells = (value.rjust(width) for value, width in zip(values, widths[1:], strict=True))
        say(indent + "  ".join([name.ljust(widths[0]), *cells]), colour)


def say_next(*commands: str, show_all: bool = True) -> None:
    """How text output ends: the commands to run next. The last is never left out, as it may be for all targets."""
    steps = list(dict.fromkeys(commands))
    if not show_all and len(steps) > _NEXT_SHOWN:
        say(f"{_NEXT_SHOWN} of {len(steps):,} next steps. --all lists them all")
        steps = [*steps[: _NEXT_SHOWN - 1], steps[-1]]
    for command in steps:
        say(f"Next: {command}", "cyan")


def emit[AnyReport: Report](
    report: AnyReport, as_json: bool, render: Callable[[AnyReport], None], show_all: bool = True
) -> None:
    """A report as JSON, or as text that ends with the commands to run next."""
    if as_json:
        say_json(report)
    else:
        render(report)
        say_next(*report.next_steps, show_all=show_all)


def say_json(report: Report) -> None:
    """ASCII JSON, with one line for each item of a list. It is printed as it is made."""
    write, before = sys.stdout.write, "{"
    for key, value in report.json_fields().items():
        write(f"{before}\n  {json.dumps(key)}: ")
        if isinstance(value, list) and value:
            for start in range(0, len(value), _JSON_ITEMS_AT_ONCE):
                items = map(json.dumps, as_plain(value[start : start + _JSON_ITEMS_AT_ONCE]))
                write((",\n    " if start else "[\n    ") + ",\n    ".join(items))
            write("\n  ]")
        else:
            write(json.dumps(as_plain(value)))
        before = ","
    write("\n}\n")


def capped[Item](
    items: Sequence[Item], limit: int | None, indent: str, listed_by: str = "--json lists"
) -> Iterator[Item]:
    """The first items, to print. After them, it says how many more there are."""
    yield from items[:limit]
    if limit is not None and len(items) > limit:
        say(f"{indent}and {len(items) - limit:,} more, which {listed_by}")


def say_passed_over(passed_over: Sequence[PassedOver]) -> None:
    """The folders under the targets in which nothing was checked."""
    for each in passed_over:
        if each.reason is not Omission.UNSEARCHED:  # That one has been printed as an error.
            note(f"Passed over {each}", "yellow")


@contextmanager
def say_json_rows(wanted: bool) -> Iterator[Callable[[dict[str, object]], None]]:
    """A function that adds plain values to a JSON list, which is printed as it grows."""
    before = "["

    def say_row(row: dict[str, object]) -> None:
        nonlocal before
        sys.stdout.write(f"{before}\n  {json.dumps(row)}")
        before = ","

    try:
        yield say_row
    finally:
        if wanted:
            sys.stdout.write("[]\n" if before == "[" else "\n]\n")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sized(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.1f} {' KMGT'[power]}iB" if power else f"{size} B"


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """On a terminal, a function that takes the count done and the total, and shows the rate and the time left."""
    if not sys.stderr.isatty():
        yield None
        return
    columns = [bars.TextColumn(printable(label), markup=False), bars.BarColumn(), bars.MofNCompleteColumn()]
    columns += [bars.TextColumn("{task.fields[rate]:,.0f}/s"), bars.TimeRemainingColumn()]
    # A refresh thread would keep the scan from forking its workers.
    with bars.Progress(
        *columns, console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
    ) as bar:
        task, shown = bar.add_task(label, total=None, rate=0), 0.0

        def show(done: int, total: int) -> None:
            nonlocal shown
            if (elapsed := bar.tasks[0].elapsed or 0) > shown + 0.1:
                bar.update(task, completed=done, total=total, rate=done / elapsed, refresh=True)
                shown = elapsed

        yield show
