"""One realm id in several folders: copies that drift apart (a split brain), or tenants that only share a name."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from blobkit.artifacts import is_artifact
from blobkit.deployment import Deployment, DeploymentKind


@dataclass(frozen=True)
class Duplicate:
    realm: str
    copies: list[Deployment]
    are_tenants: bool = False
    share_sessions: bool = True

    @property
    def tenants_note(self) -> str:
        places = ", ".join(copy.location for copy in self.copies)
        return f"{places} all have the realm id {self.realm}, but share nothing: treat and migrate them separately"


def duplicate_realms(deployments: Iterable[Deployment]) -> Iterator[Duplicate]:
    """Each group of copies of a realm, and then its tenants. A link to a realm, or its archive, is neither."""
    by_id: defaultdict[str, dict[str, Deployment]] = defaultdict(dict)
    for each in deployments:
        if (
            each.kind is DeploymentKind.REALM
            and each.realm
            and each.home
            and not is_artifact(os.path.basename(each.location))
        ):
            by_id[each.realm].setdefault(each.home.identity(), each)
    for realm, found in by_id.items():
        if len(found) > 1:
            groups = _grouped([_Candidate.of(each) for each in found.values()])
            for group in groups:
                if len(group) > 1:
                    shares = any(a.may_share_with(b) for a in group for b in group if a is not b)
                    yield Duplicate(realm, [each.deployment for each in group], share_sessions=shares)
            if len(groups) > 1:
                yield Duplicate(
                    realm, [group[0].deployment for group in groups], are_tenants=True, share_sessions=False
                )


@dataclass(frozen=True, eq=False)
class _Candidate:
    """`sessions` is None where they cannot all be listed."""

    deployment: Deployment
    sessions: frozenset[str] | None

    @classmethod
    def of(cls, deployment: Deployment) -> _Candidate:
        found = list(deployment.sessions.ids()) if deployment.sessions else []
        ids = frozenset(each for each in found if isinstance(each, str))
        return cls(deployment, ids if len(ids) == len(found) else None)

    def may_share_with(self, other: _Candidate) -> bool:
        """Without a session on either side, nothing tells them apart."""
        if self.sessions is None or other.sessions is None or not (self.sessions or other.sessions):
            return True
        return not self.sessions.isdisjoint(other.sessions)

    def is_searched_with(self, other: _Candidate) -> bool:
        """A runtime looks in its project's folder of realms and in its user's."""
        roots = {each.deployment.home.default_root for each in (self, other) if each.deployment.home}
        return len(roots) == 2 and None not in roots


def _grouped(candidates: list[_Candidate]) -> list[list[_Candidate]]:
    groups: list[list[_Candidate]] = []
    for new in candidates:
        joined = [g for g in groups if any(new.may_share_with(each) or new.is_searched_with(each) for each in g)]
        groups = [group for group in groups if group not in joined]
        groups.append([*(each for group in joined for each in group), new])
    return groups
