"""What is printed of several deployments: one table, and then what to do."""

from collections.abc import Sequence

from blobkit.cli.render.output import capped, counted, say, say_table

LISTED_BY = "--all and --json list"
_LINES_SHOWN = 5


def say_fleet(header: list[str], rows: Sequence[tuple[str, str, Sequence[int]]], colours: dict[str, str]) -> None:
    """Each row has a deployment, its state and its counts. `colours` has every state, and the worst first."""
    rows = sorted(rows, key=lambda row: list(colours).index(row[1]))
    totals = [sum(column) for column in zip(*(counts for _, _, counts in rows), strict=True)]
    lines = [*rows, (counted(len(rows), "deployment"), "", totals)]
    cells = [[target, state, *(f"{count:,}" for count in counts)] for target, state, counts in lines]
    say_table(["deployment", "state", *header], cells, colours=[colours[state] for _, state, _ in rows])


def say_task(action: str, lines: Sequence[str], colour: str | None) -> None:
    """One thing to do, and where."""
    if lines:
        say()
        say(action, colour)
        for line in capped(lines, _LINES_SHOWN, "  ", LISTED_BY):
            say(f"  {line}")
