"""blobkit prune"""

import click

from blobkit.adapters.prune import prune
from blobkit.adapters.targets import LOCAL_STORE, default_targets
from blobkit.cli import options
from blobkit.cli.output import Exit, complain, counted, say, say_json, say_next, sized
from blobkit.errors import BadTarget
from blobkit.operations import advice
from blobkit.operations.prune import DEFAULT_AGE_DAYS, Action, PruneReport


@click.command("prune")
@click.argument("targets", nargs=-1, type=options.Location(), metavar="[TARGET]...")
@click.option("--root", "--state-root", "roots", multiple=True, type=options.Location(), help="As rkat takes a target.")
@click.option("--context-root", type=options.Location(), help="The project whose .rkat/realms is a default target.")
@click.option("--realm", metavar="ID", help="Only the artifacts of the realm with this id or folder name.")
@click.option(
    "--older-than-days",
    type=click.IntRange(0),
    default=DEFAULT_AGE_DAYS,
    show_default=True,
    metavar="N",
    help="The least age, by the time in the name.",
)
@options.apply
@options.as_json
def command(
    targets: tuple[str, ...],
    roots: tuple[str, ...],
    context_root: str | None,
    realm: str | None,
    older_than_days: int,
    apply: bool,
    as_json: bool,
) -> Exit:
    """Delete old backups, archives and quarantined files.

    It takes the names that rkat and Meta take (*.pre-VERSION-TIME, *.corrupt-TIME), and never a blob of a live
    store. An archive is kept while it holds a good blob that the live store lacks.

    \b
    Example:
      blobkit prune ~/.local/share/meerkat/realms --older-than-days 7 --apply
    """
    named = [*targets, *roots] or [root for root in default_targets(context_root) if root != LOCAL_STORE]
    if not named:
        raise BadTarget(f"{LOCAL_STORE} is a bare blob store, and has nothing to prune: name a folder of realms")
    report = prune(named, older_than_days=older_than_days, realm=realm, apply=apply)
    for error in report.errors:
        complain(error)
    if as_json:
        say_json(report)
    else:
        _say(report)
        say_next(*filter(None, (artifact.rescue for artifact in report.artifacts)))
        if any(artifact.action is Action.WOULD_DELETE for artifact in report.artifacts):
            chosen = ["--older-than-days", older_than_days] * (older_than_days != DEFAULT_AGE_DAYS)
            say_next(advice.command("prune", *named, *chosen, *["--realm", realm] * bool(realm), "--apply"))
    return Exit.of(failed=report.errors)


def _say(report: PruneReport) -> None:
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
