"""What `explain` and `compare` share: where they look, and how they name the holders of an id."""

from collections import Counter

import click

from blobkit.adapters.targets import default_targets
from blobkit.cli.options import Location, StoreChoice
from blobkit.cli.output import say
from blobkit.deployment import Deployment
from blobkit.errors import BadTarget
from blobkit.operations.evidence import live
from blobkit.sessions.source import Reference

image_file = click.option("--file", type=Location(), metavar="IMAGE", help="A copy of the image. It needs no store.")
_HOLDERS_SHOWN = 5


def searched(store: StoreChoice) -> list[Deployment]:
    """Every deployment of `--store` or its default. None, if no store is named and there is no default."""
    if store.target is None:
        try:
            default_targets()
        except BadTarget:
            return []
    return store.open_all()


def say_holders(references: list[Reference], indent: str) -> None:
    """The live messages that hold an id, and a count of its other mentions."""
    held = live(references)
    for each in held[:_HOLDERS_SHOWN]:
        say(f"{indent}Held by session {each.session_id}, {each.location}, as {each.media_type}")
    if len(held) > _HOLDERS_SHOWN:
        say(f"{indent}and by {len(held) - _HOLDERS_SHOWN:,} more, which --json lists")
    if others := Counter(each.kind for each in references) - Counter(each.kind for each in held):
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in others.items())
        say(f"{indent}{'Also named' if held else 'Named'} in: {kinds}")
