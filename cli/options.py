"""Options that several commands share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import IO, Any

import click

from blobkit.cli.render.output import complain, progress
lazy from blobkit.adapters.targets import Where, open_deployments
lazy from blobkit.deployment import Targets
lazy from blobkit.scan.plan import Plan

Command = Callable[..., Any]


class Location(click.Path):
    """A path or URL. Shells complete it, and whatever opens it judges it."""

    def __init__(self) -> None:
        super().__init__(readable=False, allow_dash=True)


def or_standard_input(name: str) -> str | IO[bytes]:
    return sys.stdin.buffer if name == "-" else name


as_json = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
apply = click.option("--apply", is_flag=True, help="Make the changes. Without it, this is a dry run.")
show_all = click.option("--all", "show_all", is_flag=True, help="Print everything, and cut no list short.")
endpoint_url = click.option("--endpoint-url", metavar="URL", help="The S3 server, if it is not AWS.")
workers = click.option("--workers", type=click.IntRange(1, 1024), help="How many workers. Default: every usable CPU.")
layout = click.option("--layout", type=click.Choice(["meerkat", "meta"]), help="The layout of a new store.")
store = click.option("--store", type=Location(), metavar="TARGET", help="Default: BLOBKIT_STORE, else rkat's roots.")
session = click.argument("session", type=Location())
media_type = click.option("--type", "media_type", metavar="TYPE", help="The media type. Default: from the content.")
base64 = click.option("--base64", is_flag=True, help="The files hold base64 text, or a data: URL.")
image_file = click.option("--file", type=Location(), metavar="IMAGE", help="A copy of the image. It needs no store.")
keys = click.option("--keys", type=Location(), metavar="FOLDER", help="The members' keys, if not in a usual place.")
metrics = click.option("--metrics", type=Location(), metavar="FILE", help="Write Prometheus text, also if it fails.")
writers_stopped = click.option(
    "--writers-stopped", is_flag=True, help="The runtime is stopped. Needed where no lock can prove it."
)
fence_wait_secs = click.option(
    "--fence-wait-secs", type=click.FloatRange(0), default=10, show_default=True, help="How long to wait for fences."
)


def where(command: Command) -> Command:
    """Adds the options that reach a deployment. The command gets them as `where`."""

    @click.option("--realm", metavar="ID", help="Only the realm with this id or folder name.")
    @click.option("--blobs", type=Location(), metavar="URL", help="Where the blobs are, if not with the sessions.")
    @endpoint_url
    @wraps(command)
    def gathering(**options: Any) -> Any:
        names = [name for name in ("realm", "blobs", "endpoint_url", "context_root") if name in options]
        return command(where={name: options.pop(name) for name in names}, **options)

    return gathering


def targets(command: Command) -> Command:
    """Adds TARGETs and rkat's root options. The command gets `targets` and `where`."""

    @click.argument("targets", nargs=-1, type=Location(), metavar="[TARGET]...")
    @click.option("--root", "--state-root", "roots", multiple=True, type=Location(), help="A target, as rkat takes it.")
    @click.option("--context-root", type=Location(), help="The project whose .rkat/realms is a default target.")
    @where
    @wraps(command)
    def gathering(targets: tuple[str, ...], roots: tuple[str, ...], **options: Any) -> Any:
        return command(targets=[*targets, *roots], **options)

    return gathering


def opened(targets: list[str], where: Where) -> Targets:
    """The deployments under the targets. Each target that names none is an error, and is printed."""
    found = open_deployments(targets, **where)
    for error in found.errors + found.unsearched:
        complain(error)
    return found


@contextmanager
def plan(label: str, workers: int | None = None) -> Iterator[Plan]:
    """A plan that shows its progress on a terminal."""
    with progress(label) as show:
        yield Plan(workers=workers, progress=show)
