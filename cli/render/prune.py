from blobkit.cli.render.output import counted, say, sized
from blobkit.operations.prune import Action, PruneReport


def render(report: PruneReport) -> None:
    for root in report.swept_roots:
        say(root)
    for artifact in report.artifacts:
        facts = f"{sized(artifact.bytes)}, {counted(artifact.age_days, 'day')} old"
        say(f"  {artifact.action:<13} {artifact.path} ({facts})", "yellow" if artifact.reason else None)
        if artifact.reason:
            say(f"  {'':<13} {artifact.reason}")
    gone = [artifact.bytes for artifact in report.artifacts if artifact.action in (Action.DELETED, Action.WOULD_DELETE)]
    verb = "deleted" if report.mode == "apply" else "would be deleted"
    say(f"  {len(gone):,} of {counted(len(report.artifacts), 'artifact')} {verb} ({sized(sum(gone))})")
    if young := sum(each.action is Action.KEPT and each.age_days < report.older_than_days for each in report.artifacts):
        say(f"  {young:,} kept for being under {counted(report.older_than_days, 'day')} old: see --older-than-days")
