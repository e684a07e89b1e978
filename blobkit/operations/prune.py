"""Deleting old maintenance artifacts: each only once it is proven redundant, or superseded by something sound."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from typing import NamedTuple, Protocol

import msgspec

from blobkit.artifacts import ArtifactKind, ArtifactName
from blobkit.deployment import Deployment, Targets
from blobkit.errors import BlobkitError, Incomplete, describe
from blobkit.operations.advice import command, flags
from blobkit.operations.copy import only_copies
from blobkit.reports import Mode, Report
from blobkit.sessions.source import ReadFault, SessionRecord, SessionSource, Unread
from blobkit.transcript.document import compact

DEFAULT_AGE_DAYS = 30
_DAY = 86_400
_FIRST_REAL_TIME = 1_000_000_000  # An earlier number in a name is a date such as 20270104, and no Unix time.


class Action(StrEnum):
    WOULD_DELETE = "would-delete"
    DELETED = "deleted"
    KEPT = "kept"
    DELETE_FAILED = "delete-failed"


class Artifact(msgspec.Struct, frozen=True, omit_defaults=True):
    """`reason` says why one that is old enough was kept, and `rescue` is the command that frees it."""

    path: str
    kind: ArtifactKind
    bytes: int
    age_days: int
    action: Action
    reason: str | None = None
    rescue: str | None = None


@dataclass
class PruneReport(Report):
    mode: Mode
    swept_roots: list[str]
    older_than_days: int
    artifacts: list[Artifact] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


class Candidate(Protocol):
    """An artifact on a disk. What it cannot tell, it raises as an OSError or a BlobkitError."""

    @property
    def path(self) -> str: ...

    @property
    def name(self) -> ArtifactName: ...

    @property
    def owner(self) -> Deployment | None:
        """The live deployment that it lies in."""

    def measure(self) -> tuple[int, float, float]:
        """Its size, the last change to its contents, and the last change to its name or mode."""

    def needed_for(self) -> str | None:
        """Why the runtime still needs it as it is, such as a link that leads into it."""

    def contents(self) -> list[Deployment]:
        """Each deployment, store and session database that it is or holds, at any depth."""

    def is_orphan(self) -> bool:
        """Whether it holds other data, and nothing has taken its name since."""

    def remove(self) -> None: ...


class Hold(NamedTuple):
    """Why an artifact stays, however old it is."""

    reason: str
    rescue: str | None = None


@dataclass(frozen=True)
class Pruning:
    """`discard` has the artifacts whose sessions and other data the operator gives up. Good blobs still hold one."""

    targets: Targets
    older_than_days: int = DEFAULT_AGE_DAYS
    discard: Sequence[str] = ()
    own: bool = False
    apply: bool = False

    def again(self, *more: object) -> str:
        days = None if self.older_than_days == DEFAULT_AGE_DAYS else self.older_than_days
        return command(
            "prune", self.targets, *flags(older_than_days=days, discard=list(self.discard), own=self.own), *more
        )


def prune(candidates: Sequence[Candidate], pruning: Pruning, report: PruneReport) -> PruneReport:
    """Judge each artifact, and with `apply` delete it under the fences that keep its judgement true."""
    judge = _Judge(pruning)
    for candidate in candidates:
        size, modified, changed = candidate.measure()
        made = max(candidate.name.made, modified if candidate.name.made >= _FIRST_REAL_TIME else changed)
        age = max(int(time.time() - made), 0) // _DAY
        action, hold = (Action.KEPT, None) if age < pruning.older_than_days else _settle(candidate, judge, report)
        report.artifacts.append(Artifact(candidate.path, candidate.name.kind, size, age, action, *(hold or ())))
    report.next_steps += filter(None, (artifact.rescue for artifact in report.artifacts))
    if any(artifact.action is Action.WOULD_DELETE for artifact in report.artifacts):
        report.next_steps.append(pruning.again("--apply"))
    return report


def _settle(candidate: Candidate, judge: _Judge, report: PruneReport) -> tuple[Action, Hold | None]:
    apply = report.mode is Mode.APPLY
    with ExitStack() as fences:
        try:
            if hold := next(judge.holds(candidate, fences if apply else None), None):
                return Action.KEPT, hold
        except (BlobkitError, OSError) as error:
            report.errors.append(f"{candidate.path} was kept: {describe(error)}")
            return Action.KEPT, Hold(describe(error))
        try:
            if apply:
                candidate.remove()
        except OSError as error:
            report.errors.append(f"{candidate.path} could not be deleted: {describe(error)}")
            return Action.DELETE_FAILED, None
    return Action.DELETED if apply else Action.WOULD_DELETE, None


class _Trace(NamedTuple):
    """How far a session had got. A message is known by its role and time, which a migration leaves as they are."""

    session_id: str
    updated: tuple[int, ...]
    messages: list[int]


def _trace(record: SessionRecord) -> list[_Trace]:
    document = record.load().document
    stamp = document.get("updated_at")
    updated = tuple(each for each in stamp.values() if isinstance(each, int)) if isinstance(stamp, dict) else ()
    marks = [hash(compact([each["role"], each.get("created_at") or each])) for each in document["messages"]]
    return [_Trace(record.session_id, updated, marks)]


def _traces(sessions: SessionSource) -> tuple[dict[str, _Trace], Unread | None]:
    """The trace of each session, and the first damage. Raises Incomplete if something cannot be read."""
    found = [*sessions.faults(), *sessions.each(_trace)]
    fault = next((each for each in found if isinstance(each, Unread)), None)
    if fault and fault.fault is ReadFault.UNREADABLE:
        raise Incomplete(str(fault))
    return {each.session_id: each for each in found if isinstance(each, _Trace)}, fault


class _Judge:
    def __init__(self, pruning: Pruning) -> None:
        self._pruning, self._live = pruning, pruning.targets.deployments
        self._live_traces = cache(_traces)

    def holds(self, candidate: Candidate, fences: ExitStack | None) -> Iterator[Hold]:
        if fences and candidate.owner:
            fences.enter_context(candidate.owner.store.writer())
        if reason := candidate.needed_for():
            yield Hold(reason)
        is_given_up = candidate.path in self._pruning.discard
        give_up = self._pruning.again("--discard", candidate.path)
        for held in candidate.contents():
            heirs: Sequence[Deployment | None] = self._heirs(held, candidate)
            holds = [self._hold_by(heir, held, candidate, fences) for heir in heirs or [None]]
            if all(holds):
                yield from filter(None, holds)
        if not is_given_up:
            if (
                candidate.owner
                and candidate.owner.sessions
                and (fault := self._live_traces(candidate.owner.sessions)[1])
            ):
                yield Hold(f"the live deployment is not sound ({fault})", command("doctor", candidate.owner))
            if candidate.is_orphan():
                yield Hold(f"it holds data, and no {candidate.name.original} has taken its place", give_up)

    def _heirs(self, held: Deployment, candidate: Candidate) -> list[Deployment]:
        """The live deployments that may have taken the place of one in an artifact."""
        place = os.path.join(os.path.dirname(candidate.path), candidate.name.original)
        place += held.location.removeprefix(candidate.path)
        return [
            live
            for live in self._live
            if live is candidate.owner or live.location == place or (held.realm and held.realm == live.realm)
        ]

    def _hold_by(
        self, heir: Deployment | None, held: Deployment, candidate: Candidate, fences: ExitStack | None
    ) -> Hold | None:
        """None if the heir has all that `held` has. With `fences`, its blobs are made durable and kept fenced."""
        name = held.realm or candidate.name.original
        if heir is None and any(only_copies(held.store, None)):
            reason = f"it holds good blobs, and no live copy of {name} is among the targets"
            return Hold(reason, command("prune", self._pruning.targets, "LIVE_ROOT"))
        if heir:
            writer = fences.enter_context(heir.store.writer()) if fences else None
            if count := sum(1 for _ in only_copies(held.store, heir.store)):
                blobs = "1 good blob" if count == 1 else f"{count:,} good blobs"
                return Hold(
                    f"it holds {blobs} that {heir.location} lacks", command("copy", held.location, heir.location)
                )
            if writer:
                writer.keep(held.store.ids())
                writer.sync()
        if held.sessions is None or candidate.path in self._pruning.discard:
            return None
        lacking = self._sessions_lacking(
            heir, held.sessions, is_earlier_state=heir is not None and heir is candidate.owner
        )
        return Hold(lacking, self._pruning.again("--discard", candidate.path)) if lacking else None

    def _sessions_lacking(self, heir: Deployment | None, held: SessionSource, *, is_earlier_state: bool) -> str | None:
        """Any later state supersedes a deployment's own backup. Another copy's sessions must go on in the heir."""
        archived, fault = _traces(held)
        if fault:
            return f"its sessions cannot all be read ({fault})"
        if heir is None or heir.sessions is None:
            return "it holds sessions, and no live copy of them is among the targets" if archived else None
        live, fault = self._live_traces(heir.sessions)
        if fault:
            return f"the live deployment is not sound ({fault})"

        def goes_on(old: _Trace) -> bool:
            if (new := live.get(old.session_id)) is None:
                return False
            return new.messages[: len(old.messages)] == old.messages or (
                is_earlier_state and new.updated >= old.updated
            )

        if own := [each.session_id for each in archived.values() if not goes_on(each)]:
            sessions = "1 session" if len(own) == 1 else f"{len(own):,} sessions"
            return f"it holds {sessions}, or messages of them, that {heir.location} lacks, such as {own[0]}"
        return None
