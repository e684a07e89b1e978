"""A run as Prometheus text, in a file for node_exporter's textfile collector."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from prometheus_client import CollectorRegistry, Gauge, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from blobkit.adapters.outputs import Output, output_file
from blobkit.deployment import Deployment
from blobkit.errors import BadInput, without_passwords
from blobkit.hashing.files import StrPath
from blobkit.operations.backup.report import BackupReport
from blobkit.operations.doctor.report import DoctorReport, Severity
from blobkit.store.backend import PUBLIC

_LIMIT = 64 << 20
_LAST_COMPLETE = "last_complete_timestamp_seconds"
_HELP = {
    "last_run_timestamp_seconds": "When the last run ended.",
    _LAST_COMPLETE: "When the last complete run ended, or 0 if none has.",
    "duration_seconds": "How long the last run took.",
    "complete": "1 if the last run saw everything that it was to see.",
    "failed": "1 if the last run found damage or a new finding that fails it, or ended with an error.",
    "deployments": "The deployments that the last run found.",
    "deployment_complete": "1 if everything in the deployment could be checked.",
    "deployment_sound": "1 if the deployment got a snapshot that is sound.",
    "findings": "Errors and warnings, known ones included.",
    "new_findings": "Errors and warnings that no baseline has.",
    "findings_by_code": "Errors and warnings, by their code.",
    "sessions": "Sessions in the deployment.",
    "blobs": "Blobs in the deployment.",
    "sent_blobs": "Blobs that the repository lacked.",
    "sent_bytes": "The size of the blobs and the archive that were sent.",
    "problems": "What is damaged in the snapshot, or missing from it.",
}


class Metrics:
    """The metrics of one run of a command. Each has the `labels`, which tell its file from those of other jobs."""

    def __init__(self, path: StrPath, command: str, **labels: str) -> None:
        self._path, self._prefix, self._labels = path, f"blobkit_{command}_", labels
        self._registry, self._started = CollectorRegistry(), time.time()
        self._gauges: dict[str, Gauge] = {}
        self._is_complete, self._has_failed = False, True
        self._output: Output | None = None
        self.keep_out_of(())
        self._last_complete = self._read_last_complete()

    def keep_out_of(self, deployments: Sequence[Deployment]) -> None:
        """Raises BadInput if the file is theirs. It holds only paths and counts, and another user collects it."""
        self._output = None
        self._output = replace(output_file(self._path, deployments), permissions=PUBLIC)

    def _read_last_complete(self) -> float:
        """Raises BadInput for a file that holds anything but this command's metrics."""
        text, families = "", []
        with (
            suppress(FileNotFoundError, ValueError, IndexError),
            open(self._path, errors="replace", encoding="utf-8-sig") as file,
        ):
            families = list(text_string_to_metric_families(text := file.read(_LIMIT)))
        if text.strip() and not (families and all(family.name.startswith(self._prefix) for family in families)):
            raise BadInput(f"{os.fspath(self._path)} holds more than {self._prefix}* metrics: name a file of their own")
        samples = (sample for family in families for sample in family.samples)
        own = (self._prefix + _LAST_COMPLETE, _plain(self._labels))
        return next((sample.value for sample in samples if (sample.name, sample.labels) == own), 0)

    def set(self, name: str, value: float, **labels: str) -> None:
        labels = _plain(self._labels | labels)
        if name not in self._gauges:
            self._gauges[name] = Gauge(self._prefix + name, _HELP[name], labels, registry=self._registry)
        self._gauges[name].labels(**labels).set(value)

    def add_doctor(self, report: DoctorReport) -> None:
        self._is_complete, self._has_failed = report.complete, report.failed or bool(report.errors)
        self.set("deployments", len(report.targets))
        for part in report.targets:
            self.set("deployment_complete", part.complete, deployment=part.target)
            self.set("blobs", part.blobs, deployment=part.target)
            for fork, count in part.forks.items():
                self.set("sessions", count, deployment=part.target, fork=fork)
        counts = Counter((each.target or "", each.severity, each.known) for each in report.findings)
        for target in ["", *(part.target for part in report.targets)]:
            for severity in (Severity.ERROR, Severity.WARNING):
                new, known = counts[target, severity, False], counts[target, severity, True]
                self.set("findings", new + known, deployment=target, severity=severity)
                self.set("new_findings", new, deployment=target, severity=severity)
        for code, count in Counter(each.code for each in report.findings if each.severity != Severity.INFO).items():
            self.set("findings_by_code", count, code=code)

    def add_backup(self, report: BackupReport) -> None:
        self._is_complete, self._has_failed = report.sound and not report.failed, report.failed
        self.set("deployments", len(report.targets))
        for part in report.targets:
            figures = {"sessions": part.sessions, "blobs": part.blobs, "problems": len(part.problems)}
            figures |= {"sent_blobs": part.copied, "sent_bytes": part.bytes, "deployment_sound": part.sound}
            for name, value in figures.items():
                self.set(name, value, deployment=part.target)

    @contextmanager
    def written(self) -> Iterator[Metrics]:
        """The file is written when the block ends, however it does. An error of the block comes before the file's."""
        try:
            yield self
        except BaseException:
            self._has_failed = True
            with suppress(OSError):
                self._write()
            raise
        self._write()

    def _write(self) -> None:
        now = time.time()
        self.set("last_run_timestamp_seconds", int(now))
        self.set(_LAST_COMPLETE, int(now) if self._is_complete else self._last_complete)
        self.set("duration_seconds", round(now - self._started, 3))
        self.set("complete", self._is_complete)
        self.set("failed", self._has_failed)
        if self._output:
            with self._output.open() as file:
                file.write(generate_latest(self._registry))


def _plain(labels: dict[str, str]) -> dict[str, str]:
    """A path need not be UTF-8, and a label must."""
    return {name: without_passwords(value).encode(errors="backslashreplace").decode() for name, value in labels.items()}
