from blobkit.cli.render.output import capped, counted, say, say_passed_over, sized
from blobkit.operations.backup.report import BackupReport, DeploymentBackup
from blobkit.scan.problems import Problem
from blobkit.snapshots.index import State
lazy from blobkit.operations.restore import Restored, RestoreReport
lazy from blobkit.operations.snapshots import SnapshotsReport

_SHOWN = 20
_COLOURS = {State.SOUND: "green", State.INCOMPLETE: "yellow", State.DAMAGED: "red"}


def render(report: BackupReport) -> None:
    say_passed_over(report.passed_over)
    for part in report.targets:
        say(f"{part.target} -> {report.repository}")
        if part.state:
            _say_snapshot(part, part.state)
        else:
            say("  No snapshot was taken", "red")
    if report.encrypted and report.snapshot:
        say("Archives are encrypted. Blobs are stored as they are")


def _say_snapshot(part: DeploymentBackup, state: State) -> None:
    _say_problems(part.problems)
    if any(problem.status == "member-keys-missing" for problem in part.problems):
        say("    Name their folder with --keys, or do without them by --no-keys")
    for each in capped(part.left_out, _SHOWN, "  "):
        say(f"  Left out {each.path}: {each.reason}")
    held = f"{counted(part.sessions, 'session')}, {counted(part.keys, 'key')}, {counted(part.blobs, 'blob')}"
    say(f"  Snapshot {part.snapshot} is {state}: {held}", _COLOURS[state])
    say(f"  Sent {counted(part.copied, 'new blob')} and the archive ({sized(part.bytes)})")
    if part.dropped:
        say(f"  Dropped {counted(len(part.dropped), 'older snapshot')}")


def _say_problems(problems: list[Problem]) -> None:
    for problem in capped(problems, _SHOWN, "  "):
        is_named = not problem.blob_id or problem.blob_id in problem.detail
        say(f"  [{problem.status}] {problem.detail if is_named else f'{problem.blob_id}: {problem.detail}'}", "yellow")


def render_list(report: SnapshotsReport) -> None:
    say(f"{report.repository}: {counted(len(report.snapshots), 'snapshot')}")
    width = max((len(each.snapshot) for each in report.snapshots), default=0)
    for each in report.snapshots:
        held = f"{counted(each.sessions, 'session')}, {counted(each.keys, 'key')}, {counted(each.blobs, 'blob')}"
        lock = ", encrypted" if each.encrypted else ""
        say(
            f"  {each.snapshot:<{width}}  {each.state:<10}  {each.host}:{each.source}  {held}{lock}",
            _COLOURS[each.state],
        )
    _say_problems(report.problems)


def render_restore(report: RestoreReport) -> None:
    for part in report.targets:
        say(f"{report.repository} -> {part.target}")
        _say_restored(part)


def _say_restored(part: Restored) -> None:
    if part.state is not State.SOUND:
        say(f"  Its source was {part.state} when it was taken. `restore --list` shows the sound snapshots", "yellow")
        _say_problems(part.source_problems)
    if part.problems:
        say("  In what was restored:")
        _say_problems(part.problems)
    colour = "red" if part.damaged else "green" if part.complete else "yellow"
    say(f"  Restored {part.snapshot}: {counted(part.sessions, 'session')}, {counted(part.blobs, 'blob')}", colour)
    if part.erased:
        say(f"  {counted(len(part.erased), 'blob')} erased since, and so erased here too")
    if part.keys and part.key_folders:
        say(f"  {counted(part.keys, 'key')} in {', '.join(part.key_folders)}")
    for each in part.waiting:
        when = "" if each.need == "included" else ", before the runtime starts"
        say(f"  What is in {each.path} belongs in {each.belongs_in}{when}: {each.detail}", "yellow")
