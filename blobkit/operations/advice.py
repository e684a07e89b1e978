"""The commands that reports tell an operator to run."""

import re
import shlex
from functools import lru_cache

from blobkit.deployment import Deployment, Targets
from blobkit.errors import without_passwords
from blobkit.hashing.media import canonical_media_type
from blobkit.ids import MIN_PREFIX, SCHEME


class Command(str):
    """A line that a shell reads as it is meant. Any other advice is a plain string."""

    __slots__ = ()

    @classmethod
    def of(cls, *words: object, note: str = "") -> Command:
        line = " ".join(_quoted(str(word)) for word in words)
        return cls(f"{line}   # {note}" if note else line)


@lru_cache(256)
def _quoted(word: str) -> str:
    return shlex.quote(without_passwords(word))


def in_general(advice: str, **particulars: str | None) -> str:
    """A command with a name, such as DEPLOYMENT, in the place of each given word. Other advice stays as it is."""
    if isinstance(advice, Command):
        for name, word in particulars.items():
            advice = f"{advice} ".replace(f" {_quoted(word or '')} ", f" {name} ")[:-1]
    return advice


def command(*arguments: object, note: str = "") -> Command:
    """A blobkit command. A deployment, or some targets, bring the options that reach them."""
    words: list[object] = []
    options: tuple[str, ...] = ()
    for argument in arguments:
        if isinstance(argument, Deployment | Targets):
            words += argument.named if isinstance(argument, Targets) else [argument.location]
            options = options or argument.options
        else:
            words.append(argument)
    return Command.of("blobkit", *words, *options, note=note)


def change_sessions(name: str, deployment: Deployment, *arguments: object, note: str = "") -> Command:
    """A command that changes sessions. It is never given a store that their runtime does not read."""
    return command(name, deployment.location if deployment.runtime_store else deployment, *arguments, note=note)


def placeholders(deployment: Deployment) -> Command:
    """The way out of a lost image that comes after `repair`."""
    return change_sessions("migrate", deployment, "--placeholders", note="if no copy turns up: the image becomes text")


def save_image(deployment: Deployment, blob_id: str, media_type: str) -> Command:
    """The command that writes an intact blob to a file, named after its id and type."""
    subtype = re.fullmatch(r"image/(?:x-)?([a-z0-9]{1,8})(?:\+xml)?", canonical_media_type(media_type))
    name = f"{blob_id.removeprefix(SCHEME)[:MIN_PREFIX]}.{subtype[1] if subtype else 'bin'}"
    return command("get", blob_id, "--store", deployment, "-o", name)


def flags(**options: object) -> list[object]:
    """The words for some options. One that is None or False has none, and a list repeats its option."""
    words: list[object] = []
    for name, value in options.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, list | tuple):
            words += (word for each in value for word in (flag, each))
        elif value is not None and value is not False:
            words += [flag, value]
    return words
