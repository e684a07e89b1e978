from blobkit.cli.render.evidence import say_holders
from blobkit.cli.render.output import note, say
from blobkit.operations.compare import Comparison, Sameness

_MEANINGS = {
    Sameness.SAME: ("green", "Both name the same bytes."),
    Sameness.DIFFERENT: ("red", "Both were hashed, and their bytes differ."),
    Sameness.UNKNOWN: ("yellow", "One image has several ids, so only its payload can decide."),
}


def render(report: Comparison) -> None:
    for line in report.notes:
        note(line, "yellow")
    colour, meaning = _MEANINGS[report.verdict]
    say(f"{report.verdict}: {meaning}", colour)
    for name, side in (("A", report.a), ("B", report.b)):
        say(f"  {name}  {side.detail if side.recipe else f'{side.given}: {side.detail}'}")
        if side.source:
            say(f"     Hashed {side.source} ({side.size:,} bytes)")
        say_holders(side.references, "     ")
