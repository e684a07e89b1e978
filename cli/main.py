"""The `blobkit` command. Each module of `commands` has a `command`, and is imported only when that is used."""

import gc
import os
import sys
from importlib import import_module
from typing import Any
lazy from pkgutil import iter_modules

import click

from blobkit.cli import commands
from blobkit.cli.render.output import Exit, complain
from blobkit.errors import BadInput, BlobkitError, Incomplete, InvalidId, describe
lazy from blobkit.hashing.streams import fastest_engine
lazy from blobkit.version import __version__

_BAD_USAGE = (BadInput, InvalidId, FileNotFoundError, IsADirectoryError, NotADirectoryError)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if not cmd_name.isalpha() or not os.path.exists(f"{commands.__path__[0]}/{cmd_name}.py"):
            return None
        found: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return found

    def invoke(self, ctx: click.Context) -> Any:
        """A command returns its exit status, or raises an error whose text names the cause."""
        try:
            status = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            status = Exit.CLOSED_PIPE
            _drop_output()
        except KeyboardInterrupt:
            status = Exit.INTERRUPTED
            complain("interrupted. What was finished stays; run the command again for the rest")
        except (BlobkitError, OSError, MemoryError) as error:
            status = (
                Exit.of(bad_target=isinstance(error, _BAD_USAGE), incomplete=isinstance(error, Incomplete))
                or Exit.FAILED
            )
            complain(describe(error))
            try:
                sys.stdout.flush()
            except OSError:
                _drop_output()
        ctx.exit(status or Exit.OK)


def _drop_output() -> None:
    """Python flushes stdout once more as it exits, and would print that failure as a traceback."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _show_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        click.echo(f"blobkit {__version__}, hashing with {fastest_engine().name}")
        ctx.exit()


@click.group(
    "blobkit", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120}
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and the hashing engine.",
)
def main() -> None:
    """Verify, explain, migrate and repair the blob stores of meerkat and Meta.

    A TARGET is a blob folder, a realm, a folder of realms, a project with .rkat/, a Meta state directory or
    s3://bucket/prefix.

    \b
    Example:
      blobkit doctor /var/lib/meta
    """


def run() -> None:
    """The program. Little of what it allocates forms cycles, so it seldom looks for them, and not as it exits."""
    gc.set_threshold(50_000)
    try:
        main(prog_name="blobkit")
    finally:
        gc.freeze()
