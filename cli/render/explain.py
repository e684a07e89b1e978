from collections import defaultdict

from blobkit.cli.render.evidence import say_holders
from blobkit.cli.render.output import counted, note, say, say_next
from blobkit.operations.explain import Cause, Diagnosis, Explanation

_SHOWN = 10
_DAMAGE = (Cause.CORRUPT, Cause.MISSING, Cause.UNREADABLE, Cause.WEDGED)
_COLOURS = {Cause.HEALTHY: "green"} | dict.fromkeys(_DAMAGE, "red")


def render(report: Explanation, *, is_log: bool) -> None:
    for line in report.notes:
        note(line, "yellow")
    by_cause = defaultdict(list)
    for diagnosis in sorted(report.diagnoses, key=lambda each: each.cause not in _DAMAGE):
        by_cause[diagnosis.cause].append(diagnosis)
    for cause, group in by_cause.items():
        for diagnosis in group[:_SHOWN]:
            _print_one(diagnosis, is_log, several=len(report.targets) > 1)
        if len(group) > _SHOWN:
            say(f"{cause}: {len(group) - _SHOWN:,} more, which --json lists")
            say()
    say_next(*(diagnosis.fix for group in by_cause.values() for diagnosis in group[:_SHOWN] if diagnosis.fix))


def _print_one(diagnosis: Diagnosis, is_log: bool, several: bool) -> None:
    say(f"{diagnosis.cause}: {diagnosis.summary}", _COLOURS.get(diagnosis.cause, "yellow"))
    if is_log and diagnosis.message:
        say(f"  {counted(diagnosis.count, 'time')}, first on line {diagnosis.line:,}: {diagnosis.message}")
    elif diagnosis.message:
        say(f"  For: {diagnosis.message}")
    if several and diagnosis.target:
        say(f"  In {diagnosis.target}")
    if not diagnosis.proven and diagnosis.cause is not Cause.UNKNOWN:
        say("  That is what the message says. It is not proven here.")
    for line in diagnosis.evidence:
        say(f"  {line}")
    say_holders(diagnosis.references, "  ")
    if diagnosis.advice:
        say(f"  {diagnosis.advice}")
    say()
