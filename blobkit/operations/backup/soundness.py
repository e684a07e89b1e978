"""Whether a copy of a deployment would come back: the doctor's checks, less those of blobs, in little memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from blobkit.deployment import Deployment
from blobkit.home import HomeFacts
from blobkit.operations.doctor.codes import ERROR, Code, Finder
from blobkit.operations.doctor.examination import SessionFacts, examine
from blobkit.operations.doctor.home import home_findings, on_keys
from blobkit.operations.doctor.report import Finding
from blobkit.scan.problems import Problem
from blobkit.scan.verdicts import Status
from blobkit.sessions.references import ReferenceIndex
from blobkit.sessions.source import once_each
from blobkit.snapshots.index import State

KEYS = Code.KEYS.value.code
_NOT_DAMAGE = {Code.FUTURE_SCHEMA.value.code, Code.FUTURE_MANIFEST.value.code}


@dataclass
class Soundness:
    """`required` has each blob id that must resolve, with one of its holders."""

    session_ids: list[str] = field(default_factory=list)
    required: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    state: State = State.SOUND

    def add(self, problem: Problem, *, is_damage: bool) -> None:
        self.problems.append(problem)
        if is_damage:
            self.state = State.DAMAGED
        elif self.state is State.SOUND:
            self.state = State.INCOMPLETE

    def add_faults(self, problems: Iterable[Problem]) -> None:
        """Of blobs and files. One that could not be read or written is not known to be damaged."""
        for problem in problems:
            self.add(problem, is_damage=problem.status in (Status.CORRUPT, Status.MISSING))


def judge(copy: Deployment, facts: HomeFacts, source: Deployment, unread: Iterable[str]) -> Soundness:
    """Problems name the source's files. Those that are `unread` there are absent from the copy, and are not lost."""
    assert copy.sessions, "only a realm or a state directory is backed up"
    found, index, soundness = Finder(copy, source.realm), ReferenceIndex(), Soundness()
    findings, members = list(home_findings(found, copy, facts)), {}
    sessions = copy.sessions
    examined = sessions.each(partial(examine, source.store, True))
    everything = chain(sessions.tombstones(), sessions.faults(), facts.unread, examined, sessions.other_references())
    for each in once_each(everything):
        if not isinstance(each, SessionFacts):
            index.add(each)
            continue
        soundness.session_ids.append(each.session_id)
        findings += (found(doubt.code, f"session {each.session_id} {doubt.detail}") for doubt in each.doubts)
        if each.wedge:
            findings.append(found(Code.WEDGED, f"session {each.session_id} does not load: {each.wedge.detail}"))
        if each.member and not each.closed:
            members[each.session_id] = each.member
    findings += [*map(found.not_read, index.unread), *on_keys(found, facts, members)]

    def at_source(text: str) -> str:
        return text.replace(copy.location, source.location)

    absent = set(unread)
    for finding in findings:
        matters = finding.severity is ERROR or finding.unchecked or finding.code == KEYS
        if matters and at_source(finding.path or "") not in absent:
            soundness.add(Problem(None, finding.code, at_source(finding.message)), is_damage=is_damage(finding))
    soundness.required = {blob_id: at_source(holder) for blob_id, holder in index.required.items()}
    return soundness


def is_damage(finding: Finding) -> bool:
    """What a later release wrote is copied as well as anything, and only cannot be checked."""
    return finding.severity is ERROR and finding.code not in _NOT_DAMAGE
