"""The results as a table and a chart."""

import math
from collections.abc import Sequence
from pathlib import Path

from harness import Row, Timing

HEADER = "| Work | blobkit | Against | Theirs | Result | Target |\n|---|--:|---|--:|--:|--:|"
_PAGE_HEADER = "| Work | blobkit | Against | Theirs | Result |\n|---|--:|---|--:|--:|"


def _time(timing: Timing | None) -> str:
    if timing is None:
        return ""
    time = f"{timing.seconds:.2f} s" if timing.seconds >= 1 else f"{timing.seconds * 1000:.3g} ms"
    return f"{time} ({timing.busy_cores:.1f})"


def _result(row: Row) -> str:
    rounded = (math.ceil if row.at_most else math.floor)(100 * row.value) / 100  # Never in blobkit's favour.
    return f"{rounded:.{0 if 'MiB' in row.unit else 2}f}{row.unit}"


def _cells(work: str, row: Row) -> str:
    return f"| {work} | {_time(row.ours)} | {row.against} | {_time(row.theirs)} | {_result(row)} |"


def line(row: Row) -> str:
    target = "" if row.target is None else f"{'≤ ' if row.at_most else ''}{row.target:g}"
    return f"{_cells(row.work, row)} {target}{'' if row.met else ', **missed**'} |"


def write_page(page: Path, setting: str, rows: Sequence[Row]) -> None:
    """Replace what stands between each of the page's markers and its end, and draw the chart beside it."""
    headlines = [row for row in rows if row.headline]
    parts = {
        "headlines": [_PAGE_HEADER, *(_cells(row.headline or "", row) for row in headlines), "", setting],
        "results": [_PAGE_HEADER, *(_cells(row.work, row) for row in rows if not row.headline)],
    }
    text = page.read_text()
    for name, lines in parts.items():
        before, marker, rest = text.partition(f"<!-- {name} -->\n")
        text = "".join([before, marker, *(f"{each}\n" for each in lines), rest[rest.index("<!-- end -->") :]])
    page.write_text(text)
    _chart(page.with_suffix(".png"), headlines)


def _chart(path: Path, rows: Sequence[Row]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    labels = [f"{row.headline} ({row.against.partition(',')[0]})".replace("`", "") for row in rows]
    axes.bar_label(axes.barh(labels, [row.value for row in rows], color="#3b6ea5"), list(map(_result, rows)), padding=3)
    axes.axvline(1, color="silver", linewidth=0.8, zorder=0)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("blobkit's speed, where that of the tool in brackets is 1")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110, metadata={"Software": None})
