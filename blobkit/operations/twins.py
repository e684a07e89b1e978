"""Split brain: one realm id in several folders."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable

from blobkit.deployment import Deployment, DeploymentKind


def is_archive(name: str) -> bool:
    """Whether a folder's name is that of an archived copy, such as `home.pre-0.9.8-1790000000.split-brain`."""
    return bool(re.search(r"\.pre-\d", name))


def twins(deployments: Iterable[Deployment]) -> dict[str, list[Deployment]]:
    """The copies of each realm that has more than one. A link to a realm, or its archive, is no second copy."""
    copies: defaultdict[str, dict[str, Deployment]] = defaultdict(dict)
    for each in deployments:
        if each.kind is DeploymentKind.REALM and each.realm and not is_archive(os.path.basename(each.location)):
            copies[each.realm].setdefault(os.path.realpath(each.location), each)
    return {realm: list(found.values()) for realm, found in copies.items() if len(found) > 1}
