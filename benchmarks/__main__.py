"""Run with `make bench`, on a quiet Linux machine. docs/performance.md says what it needs."""

import sys
from pathlib import Path

import backups
import buckets
import click
import every_command
import msgspec
import report
import single
import stored_sessions
import verifying
import wide
from harness import Row
from setting import CHECKOUT, Setting, describe

CASES = {
    case.__name__: case
    for case in [
        *(single.ids, single.memory),
        *(verifying.large, verifying.large_meta, verifying.photos, verifying.small, verifying.million, verifying.cold),
        *(verifying.prefixes, buckets.near, buckets.far, wide.importing, wide.mix, wide.twins, wide.repairs),
        *(stored_sessions.references, stored_sessions.cures, stored_sessions.checks, stored_sessions.crowd),
        *(every_command.tiny, every_command.tenfold, backups.snapshots, backups.databases),
    ]
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--folder", type=Path, default=CHECKOUT / "build/bench", help="On disk: for writes and results.")
@click.option("--memory", type=Path, default="/dev/shm", help="In memory: for inputs that are to be warm.")
@click.option("--rounds", default=3, help="Runs of each contender.")
@click.option("--scale", default=1.0, help="Shrink the inputs, for a quick look.")
@click.option("--meerkat/--no-meerkat", default=True, help="Race the real meerkat too, which must be built.")
@click.option("--write", is_flag=True, help="Put each case's latest full-size results in docs/performance.md.")
def main(
    names: tuple[str, ...], folder: Path, memory: Path, rounds: int, scale: float, meerkat: bool, write: bool
) -> None:
    """Run the named cases, or all, and print interleaved medians and ratios."""
    sys.path.append(str(CHECKOUT / "tests"))
    setting = Setting(memory.absolute() / "blobkit-bench", folder.absolute() / "scratch", rounds, scale, meerkat)
    print(describe(meerkat), "", report.HEADER, sep="\n")
    for name in names or CASES:
        rows = []
        for row in CASES[name](setting):
            rows.append(row)
            print(report.line(row), flush=True)
        if scale == 1:
            (folder / f"{name}.json").write_bytes(msgspec.json.encode(rows))
    if write:
        kept = [msgspec.json.decode((folder / f"{name}.json").read_bytes(), type=list[Row]) for name in CASES]
        report.write_page(CHECKOUT / "docs/performance.md", describe(meerkat), [row for rows in kept for row in rows])


main()
