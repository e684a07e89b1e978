"""The commands that reports tell an operator to run."""

import shlex

from blobkit.deployment import Deployment


def command(*arguments: object) -> str:
    """A blobkit command line that a shell reads as it is meant. A deployment brings the options that reach it."""
    words = [each.location if isinstance(each, Deployment) else str(each) for each in arguments]
    options = next((each.options for each in arguments if isinstance(each, Deployment)), ())
    return shlex.join(["blobkit", *words, *options])
