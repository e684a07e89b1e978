"""The results as a table and a chart."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from harness import Row, Timing

HEADER = "| Work | blobkit | Against | Theirs | Result | Target |\n|---|--:|---|--:|--:|--:|"


def _time(timing: Timing | None) -> str:
    if timing is None:
        return ""
    time = f"{timing.seconds:.2f} s" if timing.seconds >= 1 else f"{timing.seconds * 1000:.3g} ms"
    return f"{time} ({timing.busy_cores:.1f})"


def _result(row: Row) -> str:
    rounded = (math.ceil if row.at_most else math.floor)(100 * row.value) / 100  # Never in blobkit's favour.
    return f"{rounded:.{0 if 'MiB' in row.unit else 2}f}{row.unit}"


def line(row: Row) -> str:
    target = "" if row.target is None else f"{'≤ ' * row.at_most}{row.target:g}{'' if row.met else ', **missed**'}"
    return f"| {row.work} | {_time(row.ours)} | {row.against} | {_time(row.theirs)} | {_result(row)} | {target} |"


def write_page(page: Path, setting: str, rows: Sequence[Row]) -> None:
    """Replace what stands between the page's two markers, and draw the chart beside it."""
    results = "\n".join([setting, "", HEADER, *map(line, rows)])
    page.write_text(
        re.sub(r"(?s)(?<=<!-- results -->\n).*(?=<!-- end -->)", lambda _: f"{results}\n", page.read_text())
    )
    _chart(page.with_suffix(".png"), [row for row in rows if row.against.startswith("rclone")])


def _chart(path: Path, rows: Sequence[Row]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    labels = [row.work.replace("`", "").removeprefix("verify ") for row in rows]
    axes.bar_label(axes.barh(labels, [row.value for row in rows], color="#3b6ea5"), list(map(_result, rows)), padding=3)
    axes.axvline(1, color="silver", linewidth=0.8, zorder=0)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("blobkit verify's speed, where rclone hashsum's is 1")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110, metadata={"Software": None})
