import click

from blobkit.adapters.explain import explain
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.explain import render
from blobkit.cli.render.output import Exit, say_json


@click.command("explain")
@click.argument("text", nargs=-1, required=True)
@options.store
@options.where
@options.image_file
@options.as_json
def command(text: tuple[str, ...], store: str | None, where: Where, file: str | None, as_json: bool) -> Exit:
    """Give the cause of an error, the proof and the next command.

    TEXT is an error of meerkat's or Meta's, a blob id, a session's id or member, some log files, which may be
    compressed, or - for a log on standard input.

    \b
    Example:
      blobkit explain 'blob identity mismatch: expected sha256:528c2441, found sha256:6d6832ae' --store /var/lib/meta
      blobkit explain agent:alice --store /var/lib/meta
      journalctl -u meta | blobkit explain - --store /var/lib/meta
    """
    report = explain(list(map(options.or_standard_input, text)), store, file=file, **where)
    if as_json:
        say_json(report)
    else:
        render(report)
    return Exit.of(incomplete=not (report.found_cause and report.complete))
