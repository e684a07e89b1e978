from collections import defaultdict

from blobkit.cli.render.evidence import say_holders
from blobkit.cli.render.output import counted, note, say, say_next
from blobkit.operations.explain import Cause, Diagnosis, Explanation

_SHOWN = 10
_DAMAGE = (Cause.CORRUPT, Cause.MISSING, Cause.UNREADABLE, Cause.WEDGED, Cause.SESSION_FAULT)
_COLOURS = {Cause.HEALTHY: "green"} | dict.fromkeys(_DAMAGE, "red")


def render(report: Explanation) -> None:
    for line in report.notes:
        note(line, "yellow")
    by_cause = defaultdict(list)
    for diagnosis in sorted(report.diagnoses, key=lambda each: each.cause not in _DAMAGE):
        by_cause[diagnosis.cause].append(diagnosis)
    for cause, group in by_cause.items():
        for diagnosis in group[:_SHOWN]:
            _print_one(diagnosis, report)
        if len(group) > _SHOWN:
            say(f"{cause}: {len(group) - _SHOWN:,} more, which --json lists")
            say()
    shown = [diagnosis for group in by_cause.values() for diagnosis in group[:_SHOWN]]
    say_next(*(each.fix for each in shown if each.fix), *(each.last_resort for each in shown if each.last_resort))


def _print_one(diagnosis: Diagnosis, report: Explanation) -> None:
    say(f"{diagnosis.cause}: {diagnosis.summary}", _COLOURS.get(diagnosis.cause, "yellow"))
    if report.logs and diagnosis.message:
        where = f"line {diagnosis.line:,}" + (f" of {diagnosis.log}" if len(report.logs) > 1 else "")
        say(f"  {counted(diagnosis.count, 'time')}, first on {where}: {diagnosis.message}")
    elif diagnosis.message:
        say(f"  For: {diagnosis.message}")
    if len(report.targets) > 1 and diagnosis.target:
        say(f"  In {diagnosis.target}")
    if not diagnosis.proven and diagnosis.cause is not Cause.UNKNOWN:
        say("  That is what the message says. It is not proven here.")
    for line in diagnosis.evidence:
        say(f"  {line}")
    say_holders(diagnosis.references, "  ")
    if diagnosis.save:
        say(f"  To save the image: {diagnosis.save}")
    if diagnosis.advice:
        say(f"  {diagnosis.advice}")
    say()
