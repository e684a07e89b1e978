"""Options that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from blobkit.cli.output import complain
from blobkit.errors import BadTarget

if TYPE_CHECKING:
    from blobkit.deployment import Deployment

Command = Callable[..., Any]


class Location(click.Path):
    """A path or URL. Shells complete it, and whatever opens it judges it."""

    def __init__(self) -> None:
        super().__init__(readable=False, allow_dash=True)


as_json = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
apply = click.option("--apply", is_flag=True, help="Make the changes. Without it, this is a dry run.")
endpoint_url = click.option("--endpoint-url", metavar="URL", help="The S3 server, if it is not AWS.")
workers = click.option("--workers", type=click.IntRange(1, 1024), help="How many workers. Default: every usable CPU.")
layout = click.option(
    "--layout", type=click.Choice(["meerkat", "meta"]), help="The layout of a new store. Default: meta."
)
_realm = click.option("--realm", metavar="ID", help="Only the realm with this id or folder name.")
_blobs = click.option("--blobs", type=Location(), metavar="URL", help="Where the blobs are, if not with the sessions.")


def deployments(command: Command) -> Command:
    """Adds TARGETs and rkat's root options. The command gets `found`, whose errors have been printed."""

    @click.argument("targets", nargs=-1, type=Location(), metavar="[TARGET]...")
    @click.option("--root", "roots", multiple=True, type=Location(), help="A target, as rkat takes it.")
    @click.option("--state-root", type=Location(), help="A target, as rkat takes it.")
    @click.option("--context-root", type=Location(), help="The project whose .rkat/realms is a default target.")
    @_realm
    @_blobs
    @endpoint_url
    @wraps(command)
    def opening(targets: tuple[str, ...], roots: tuple[str, ...], state_root: str | None, **options: Any) -> Any:
        from blobkit.adapters.targets import open_deployments

        named = [*targets, *([] if state_root is None else [state_root]), *roots]
        where = {name: options.pop(name) for name in ("context_root", "realm", "blobs", "endpoint_url")}
        found = open_deployments(named, **where)
        for error in found.errors:
            complain(error)
        return command(found=found, **options)

    return opening


@dataclass(frozen=True)
class StoreChoice:
    """What `--store` and its companions say. `target` is None where the default applies."""

    target: str | None
    realm: str | None
    blobs: str | None
    endpoint_url: str | None

    def open(self) -> "Deployment":
        from blobkit.adapters.targets import open_deployment

        return open_deployment(self.target, realm=self.realm, blobs=self.blobs, endpoint_url=self.endpoint_url)

    def open_all(self) -> list["Deployment"]:
        """Every deployment under the target. Raises BadTarget for one that cannot be opened."""
        from blobkit.adapters.targets import open_deployments

        targets = [] if self.target is None else [self.target]
        found = open_deployments(targets, realm=self.realm, blobs=self.blobs, endpoint_url=self.endpoint_url)
        if found.errors:
            raise BadTarget(found.errors[0])
        return found.deployments


def store(command: Command) -> Command:
    """Adds `--store`. The command gets `store`, a StoreChoice."""

    @click.option("--store", type=Location(), metavar="TARGET", help="Default: BLOBKIT_STORE, else rkat's roots.")
    @_realm
    @_blobs
    @endpoint_url
    @wraps(command)
    def choosing(**options: Any) -> Any:
        choice = StoreChoice(*(options.pop(name) for name in ("store", "realm", "blobs", "endpoint_url")))
        return command(store=choice, **options)

    return choosing
