"""Check whole deployments: their own files, their sessions, and every blob that they hold or refer to."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from blobkit.deployment import Deployment
from blobkit.operations import advice
from blobkit.operations.doctor.blobs import Census, blob_findings
from blobkit.operations.doctor.forks import Gate
from blobkit.operations.doctor.report import (
    DoctorReport,
    Finding,
    Forkable,
    Inspector,
    SessionVerdict,
    Severity,
)
from blobkit.operations.doctor.sessions import check_sessions
from blobkit.operations.twins import twins
from blobkit.scan.plan import Plan

__all__ = ["DoctorReport", "Finding", "Forkable", "SessionVerdict", "Severity", "doctor"]

_ORDER = {severity: rank for rank, severity in enumerate(Severity)}


def doctor(
    deployments: Sequence[Deployment],
    inspect: Inspector,
    *,
    quick: bool = False,
    plan: Plan | None = None,
    known: Iterable[Finding] = (),
) -> DoctorReport:
    """Report on deployments, worst first. It changes nothing, takes no fence, and is safe beside a live runtime.

    `quick` hashes no blob. `plan` gives the workers and takes the progress. `known` findings join the report.
    """
    findings, inventory, sessions, blobs = [*known, *_split_brains(deployments)], [], [], 0
    for deployment in deployments:
        entry, found = inspect(deployment)
        census = Census.take(deployment, plan or Plan(), quick)
        found += blob_findings(deployment, census)
        for each in check_sessions(deployment, Gate(deployment.store, census, plan or Plan())):
            if isinstance(each, SessionVerdict):
                sessions.append(each)
            else:
                found.append(each)
        # A file that cannot be read is met by each of the three.
        findings += [replace(each, realm=entry.realm, target=deployment.location) for each in dict.fromkeys(found)]
        inventory.append(entry)
        blobs += census.stored
    findings.sort(key=lambda finding: _ORDER[finding.severity])
    return DoctorReport(findings, inventory, sessions, blobs, quick, not any(each.unchecked for each in findings))


def _split_brains(deployments: Sequence[Deployment]) -> Iterator[Finding]:
    for realm, copies in twins(deployments).items():
        places = [copy.location for copy in copies]
        message = f"realm {realm} exists in {len(places)} places, which drift apart: {', '.join(places)}"
        yield Finding(
            Severity.ERROR, "split-brain-realm", message, places[0], realm, fix=advice.command("migrate", *places)
        )
