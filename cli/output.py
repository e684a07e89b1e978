"""All that commands print. Results go to stdout, and notes and progress to stderr. Users' text stays text."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import TextIO

import click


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
    def of(cls, *, failed: object = False, bad_target: object = False, incomplete: object = False) -> "Exit":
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
    note(f"error: {message}", "red")


def say_next(*commands: str) -> None:
    """How text output ends: the commands to run next."""
    for command in dict.fromkeys(commands):
        say(f"Next: {command}", "cyan")


def say_json(value: object) -> None:
    """Dataclasses, enums, paths and plain values as ASCII JSON."""
    import json

    import msgspec

    sys.stdout.write(json.dumps(msgspec.to_builtins(value, enc_hook=str), indent=2) + "\n")


@contextmanager
def say_json_rows(wanted: bool) -> Iterator[Callable[[dict[str, object]], None]]:
    """A function that adds plain values to a JSON list, which is printed as it grows."""
    import json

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
    from rich import progress as bars
    from rich.console import Console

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
