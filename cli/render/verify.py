from blobkit.cli.render.output import capped, counted, say, say_passed_over, sized
from blobkit.operations.verify import RepositoryVerification, Verification, VerifyReport

_SHOWN = 50


def render(report: VerifyReport) -> None:
    say_passed_over(report.passed_over)
    for part in report.targets:
        _say_target(part)


def _say_target(report: Verification) -> None:
    say(report.target)
    for problem in capped(report.problems, _SHOWN, "  "):
        say(f"  {problem.status:<10} {problem.blob_id or ''}", "red")
        say(f"             {problem.detail}")
    for error in report.errors:
        say(f"  not read   {error}", "yellow")
    counts = ", ".join(f"{getattr(report, name):,} {name}" for name in ("ok", "corrupt", "missing", "unreadable"))
    colour = "red" if report.damaged else "green" if report.complete else "yellow"
    say(f"  {counted(report.checked, 'blob')} checked ({sized(report.bytes)}): {counts}", colour)
    if report.ok:
        say("  Proven by: " + ", ".join(f"{recipe} {count:,}" for recipe, count in report.recipes.items() if count))
    if isinstance(report, RepositoryVerification):
        _say_snapshots(report)
    elif report.legacy:
        say(f"  {counted(report.legacy, 'intact image')} under a legacy id, harmless unless a live message has one")
    if report.foreign_files or report.leftover_files:
        say(f"  Not blobs, and left alone: {report.foreign_files:,} foreign, {report.leftover_files:,} leftover")
    if report.resumed_from:
        say(f"  Resumed from a run that began at {report.resumed_from:%Y-%m-%d %H:%M:%S} UTC")
    if report.partial:
        say("  Partial run: it says nothing of the other blobs", "yellow")
    if not report.complete:
        say("  Incomplete run: what could not be read may be damaged", "yellow")


def _say_snapshots(report: RepositoryVerification) -> None:
    faulty = [each for each in report.snapshots if each.status != "ok"]
    whole = len(report.snapshots) - len(faulty)
    say(f"  {counted(len(report.snapshots), 'snapshot')} checked: {whole:,} whole", "red" if faulty else "green")
    for each in capped(faulty, _SHOWN, "    "):
        say(f"    {each.status:<10} {each.snapshot}", "red")
    if unsound := sum(each.state not in (None, "sound") for each in report.snapshots):
        say(f"  {unsound:,} of them had a source that was damaged or incomplete: see `restore --list`", "yellow")
