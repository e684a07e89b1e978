import os
import re
from collections import defaultdict
from contextlib import nullcontext

import click

from blobkit.cli import evidence, options
from blobkit.cli.output import Exit, counted, note, say, say_json, say_next
from blobkit.operations.explain import Cause, Diagnosis, Explanation, explain

_SHOWN = 10
_BLOB_FILE = re.compile(r"[0-9a-f]{64}\.(json|bin)\Z")
_DAMAGE = (Cause.CORRUPT, Cause.MISSING, Cause.UNREADABLE, Cause.WEDGED)
_COLOURS = {Cause.HEALTHY: "green"} | dict.fromkeys(_DAMAGE, "red")


@click.command("explain")
@click.argument("text", nargs=-1, required=True)
@options.store
@evidence.image_file
@options.as_json
def command(text: tuple[str, ...], store: options.StoreChoice, file: str | None, as_json: bool) -> Exit:
    """Give the cause of an error, the proof and the next command.

    TEXT is an error of meerkat's or Meta's, a blob id, a log file, or - for a log on standard input.

    \b
    Example:
      blobkit explain 'blob identity mismatch: expected sha256:528c2441, found sha256:6d6832ae' --store /var/lib/meta
      journalctl -u meta | blobkit explain - --store /var/lib/meta
    """
    deployments = evidence.searched(store)
    given = " ".join(text)
    is_log = given == "-" or (os.path.isfile(given) and not _BLOB_FILE.search(given))
    with click.open_file(given, "rb") if is_log else nullcontext(given) as source:
        report = explain(source, deployments, file=file)
    if as_json:
        say_json(report)
    else:
        _print(report, is_log)
    return Exit.of(incomplete=not report.found_cause)


def _print(report: Explanation, is_log: bool) -> None:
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
    evidence.say_holders(diagnosis.references, "  ")
    if diagnosis.advice:
        say(f"  {diagnosis.advice}")
    say()
