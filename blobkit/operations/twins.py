"""Split brain: one realm id in several folders."""

import os
from collections import defaultdict
from collections.abc import Iterable

from blobkit.deployment import Deployment, DeploymentKind


def twins(deployments: Iterable[Deployment]) -> dict[str, list[Deployment]]:
    """The copies of each realm that has more than one. A link to a realm, or its archive, is no second copy."""
    copies: defaultdict[str, dict[str, Deployment]] = defaultdict(dict)
    for each in deployments:
        if each.kind is DeploymentKind.REALM and each.realm and ".pre-" not in os.path.basename(each.location):
            copies[each.realm].setdefault(os.path.realpath(each.location), each)
    return {realm: list(found.values()) for realm, found in copies.items() if len(found) > 1}
