"""The commands that reports tell an operator to run."""

import shlex


def command(*arguments: object) -> str:
    """A blobkit command line that a shell reads as it is meant."""
    return shlex.join(["blobkit", *map(str, arguments)])
