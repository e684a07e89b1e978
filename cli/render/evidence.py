"""Naming the holders of an id."""

import re
from collections import Counter

from blobkit.cli.render.output import say
from blobkit.sessions.references import live
from blobkit.sessions.source import Reference

_HOLDERS_SHOWN = 5
_FRACTION = re.compile(r"\.\d+")


def in_a_message_of(created_at: str) -> str:
    return f"in a message of {_FRACTION.sub('', created_at)}"


def say_holders(references: list[Reference], indent: str) -> None:
    """The live messages that hold an id, and a count of its other mentions."""
    held = live(references)
    for each in held[:_HOLDERS_SHOWN]:
        member = f" ({each.member})" if each.member else ""
        time = f", {in_a_message_of(each.created_at)}" if each.created_at else ""
        say(f"{indent}Held by session {each.session_id}{member}, {each.location}, as {each.media_type}{time}")
    if len(held) > _HOLDERS_SHOWN:
        say(f"{indent}and by {len(held) - _HOLDERS_SHOWN:,} more, which --json lists")
    if others := Counter(each.kind for each in references) - Counter(each.kind for each in held):
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in others.items())
        say(f"{indent}{'Also named' if held else 'Named'} in: {kinds}")
