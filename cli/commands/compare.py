import click

from blobkit.cli import evidence, options
from blobkit.cli.output import Exit, note, say, say_json, say_next
from blobkit.operations.compare import Comparison, Sameness, compare

_OUTCOMES = {
    Sameness.SAME: (Exit.OK, "green", "Both name the same bytes."),
    Sameness.DIFFERENT: (Exit.FAILED, "red", "Both were hashed, and their bytes differ."),
    Sameness.UNKNOWN: (Exit.INCOMPLETE, "yellow", "One image has several ids, so only its payload can decide."),
}


@click.command("compare")
@click.argument("a", type=options.Location())
@click.argument("b", type=options.Location())
@options.store
@evidence.image_file
@options.as_json
def command(a: str, b: str, store: options.StoreChoice, file: str | None, as_json: bool) -> Exit:
    """Say whether two ids or files are the same image.

    The exit status is 0 if they are, 1 if they are not, and 3 if no payload at hand decides.

    \b
    Example:
      blobkit compare sha256:528c2441 sha256:6d6832ae --store /var/lib/meta
      blobkit compare sha256:528c2441 photo.png
    """
    report = compare(a, b, evidence.searched(store), file=file)
    if as_json:
        say_json(report)
    else:
        _print(report)
    return _OUTCOMES[report.verdict][0]


def _print(report: Comparison) -> None:
    for line in report.notes:
        note(line, "yellow")
    _, colour, meaning = _OUTCOMES[report.verdict]
    say(f"{report.verdict}: {meaning}", colour)
    for name, side in (("A", report.a), ("B", report.b)):
        say(f"  {name}  {side.detail if side.recipe else f'{side.given}: {side.detail}'}")
        if side.source:
            say(f"     Hashed {side.source} ({side.size:,} bytes)")
        evidence.say_holders(side.references, "     ")
    say_next(*filter(None, [report.fix]))
