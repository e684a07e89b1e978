"""Check whole deployments: their own files, their sessions, and every blob that they hold or refer to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from blobkit.deployment import Deployment, Targets
from blobkit.duplicates import duplicate_realms
from blobkit.errors import BadInput
from blobkit.home import HomeFacts, Mark
from blobkit.operations.advice import command
from blobkit.operations.doctor.baseline import Baseline
from blobkit.operations.doctor.blobs import Census, blob_findings
from blobkit.operations.doctor.codes import Code, Finder
from blobkit.operations.doctor.examination import SessionFacts
from blobkit.operations.doctor.gate import Gate
from blobkit.operations.doctor.home import home_findings, inventory, on_keys, on_mark, on_passed_over
from blobkit.operations.doctor.report import DoctorReport, Finding, Forkable, Health, SessionVerdict, Severity
from blobkit.operations.doctor.sessions import SessionChecks, footprints
from blobkit.scan.plan import Plan
from blobkit.sessions.references import ReferenceIndex
from blobkit.sessions.source import once_each

__all__ = ["DoctorReport", "Finding", "Forkable", "SessionVerdict", "Severity", "doctor"]

_ORDER = {severity: rank for rank, severity in enumerate(Severity)}


def doctor(
    targets: Targets | Sequence[Deployment],
    inspect: Callable[[Deployment], HomeFacts],
    *,
    quick: bool = False,
    fail_on: str = Severity.ERROR,
    plan: Plan | None = None,
    marks: Iterable[Mark] = (),
    baseline: Baseline | None = None,
) -> DoctorReport:
    """Report on deployments, worst first. `marks` are those of the folders around them."""
    if fail_on not in (Severity.ERROR, Severity.WARNING):
        raise BadInput(f"fail_on is error or warning, not {fail_on}")
    if not isinstance(targets, Targets):
        targets = Targets(list(targets), named=tuple(each.location for each in targets))
    report, found = DoctorReport(quick=quick, errors=list(targets.errors)), Finder()
    report.findings += filter(None, (on_mark(found, mark) for mark in marks))
    report.findings += (on_passed_over(found, passed) for passed in targets.passed_over)
    report.findings += _on_duplicates(targets.deployments)
    if baseline:
        report.baseline = baseline.name
        report.findings = [*map(baseline.marked, report.findings), *baseline.on_gone(targets)]
    for deployment in targets.deployments:
        own = DoctorReport(quick=quick)
        _check(deployment, inspect(deployment), plan or Plan(), own)
        if baseline:
            own.findings = list(map(baseline.marked, own.findings))
        report.add(deployment.location, own)
    report.targets.sort(key=lambda each: list(Health).index(each.health))
    report.findings.sort(key=lambda finding: _ORDER[finding.severity])
    report.complete = not (report.errors or any(finding.unchecked for finding in report.findings))
    new = [finding for finding in report.findings if not finding.known]
    report.failed = any(_ORDER[finding.severity] <= _ORDER[Severity(fail_on)] for finding in new)
    report.next_steps += dict.fromkeys(finding.command for finding in new if finding.command)
    if quick:
        report.next_steps.append(command("doctor", *targets.deployments))
    return report


def _check(deployment: Deployment, facts: HomeFacts, plan: Plan, report: DoctorReport) -> None:
    report.inventory.append(entry := inventory(deployment, facts))
    found, findings = Finder(deployment, entry.realm), report.findings
    findings += home_findings(found, deployment, facts)
    census = Census(deployment.store, report.quick, keeps_good=deployment.sessions is not None)
    census.take(plan)
    if (source := deployment.sessions) is None:
        findings += blob_findings(found, census, None)
        report.blobs += census.stored
        return

    index, sessions = ReferenceIndex(census.is_notable), list[SessionFacts]()
    checks = SessionChecks(found, deployment, census, gate := Gate(census))
    examined = source.each_at_once(checks.examine, plan.workers)
    for each in once_each(chain(source.tombstones(), examined, facts.unread, source.other_references())):
        if isinstance(each, SessionFacts):
            sessions.append(each)
        else:
            index.add(each)
    census.take_the_rest(index, plan)
    report.blobs += census.stored
    gate.read((image for session in sessions for image in session.images), plan)
    verdicts, of_sessions = {}, list[Finding]()
    for session in sessions:
        verdicts[session.session_id], own = checks.judge(session)
        of_sessions += own
    if doubted := {unread.session_id: unread for unread in reversed(index.unread) if unread.session_id not in verdicts}:
        for session_id in source.ids():  # A record of a session that is long gone may be unreadable too.
            if isinstance(session_id, str) and session_id in doubted:
                verdicts[session_id] = checks.not_loaded(doubted[session_id])
    report.sessions += verdicts.values()
    of_sessions += footprints(found, sessions)
    of_sessions += on_keys(
        found, facts, {each.session_id: each.member for each in sessions if each.member and not each.closed}
    )
    del sessions, verdicts  # The findings on blobs can use their memory.
    findings += chain(map(found.not_read, index.unread), blob_findings(found, census, index), of_sessions)


def _on_duplicates(deployments: Sequence[Deployment]) -> Iterator[Finding]:
    for duplicate in duplicate_realms(deployments):
        found, places = Finder(realm=duplicate.realm), [copy.location for copy in duplicate.copies]
        if duplicate.are_tenants:
            yield found(Code.SAME_ID, duplicate.tenants_note, places[0])
        else:
            message = f"realm {duplicate.realm} exists in {len(places)} places, which drift apart: {', '.join(places)}"
            yield found(Code.SPLIT_BRAIN, message, places[0], fix=command("migrate", *places))
