"""Timing things side by side."""

import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

Work = Callable[[], object]
_TAIL = 1 << 20


@dataclass(frozen=True)
class Timing:
    seconds: float
    busy_cores: float


@dataclass(frozen=True)
class Row:
    """`value` is a ratio, or a size in MiB. `target` is its floor, or with `at_most` its cap.

    A row with a `headline` leads the performance page, under that name.
    """

    work: str
    ours: Timing | None
    against: str
    theirs: Timing | None
    value: float
    target: float | None = None
    at_most: bool = False
    unit: str = "x"
    headline: str | None = None

    @property
    def met(self) -> bool:
        return self.target is None or (self.value <= self.target if self.at_most else self.value >= self.target)


def faster(work: str, ours: Timing, peer: str, theirs: Timing, target: float | None = None) -> Row:
    return Row(work, ours, peer, theirs, theirs.seconds / ours.seconds, target)


def headline(name: str, row: Row) -> Row:
    return replace(row, headline=name)


def beside_the_best(work: str, timings: Mapping[str, Timing], target: float | None = None) -> Row:
    """`ours` against the fastest of the others, which are one peer's settings."""
    peer = min(timings.keys() - {"ours"}, key=lambda name: timings[name].seconds)
    return faster(work, timings["ours"], peer, timings[peer], target)


def memory(work: str, command: Command, cap: float | None = None) -> Row:
    return Row(work, None, "peak memory", None, command.peak_mib(), cap, True, " MiB")


def slower(work: str, ours: Timing, floor: str, theirs: Timing, target: float | None = None) -> Row:
    return Row(work, ours, floor, theirs, ours.seconds / theirs.seconds, target, at_most=True, unit="x its time")


def race(runners: Mapping[str, Work], rounds: int, before: Work = lambda: None) -> dict[str, Timing]:
    """Medians of interleaved runs. `before` runs untimed ahead of each, to warm or to reset."""
    runs: dict[str, list[Timing]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, work in runners.items():
            before()
            start, used = time.perf_counter(), _cpu_seconds()
            work()
            seconds = time.perf_counter() - start
            runs[name].append(Timing(seconds, (_cpu_seconds() - used) / seconds))
    return {
        name: Timing(statistics.median(t.seconds for t in own), statistics.median(t.busy_cores for t in own))
        for name, own in runs.items()
    }


def _cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


@dataclass(frozen=True)
class Command:
    """A whole process. A run counts only with the right exit status, and with `says` in its output."""

    arguments: tuple[object, ...]
    says: str = ""
    status: int = 0

    def __call__(self) -> None:
        # Output goes to memory. A pipe would slow a tool that writes a line at a time.
        with tempfile.TemporaryFile(dir="/dev/shm") as file:
            status = subprocess.call(list(map(str, self.arguments)), stdout=file, stderr=file)
            output = os.pread(file.fileno(), _TAIL, max(0, file.seek(0, os.SEEK_END) - _TAIL))
        if status != self.status or self.says.encode() not in output:
            raise RuntimeError(f"{self} gave {status}: {output[-1000:]!r}")

    def on_one_core(self) -> Command:
        return Command(("taskset", "-c", min(os.sched_getaffinity(0)), *self.arguments), self.says, self.status)

    def peak_mib(self) -> float:
        """The most that the process and its workers held together, and no less than any one's resident peak."""
        peak = 0
        with psutil.Popen(list(map(str, self.arguments)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as root:
            while root.poll() is None:
                with suppress(psutil.Error, OSError):
                    pids = [process.pid for process in (root, *root.children(recursive=True))]
                    together = sum(_kib(pid, "smaps_rollup", "Pss") for pid in pids)
                    peak = max(peak, together, *(_kib(pid, "status", "VmHWM") for pid in pids))
                time.sleep(0.005)
        if root.returncode != self.status:
            raise RuntimeError(f"{self} gave {root.returncode}")
        return peak / 1024


def _kib(pid: int, file: str, field: str) -> int:
    found = re.search(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.MULTILINE)
    return int(found[1]) if found else 0


def blobkit(*arguments: object, says: str = "", status: int = 0, setup: str = "") -> Command:
    """The installed command. `setup` is Python that runs first, to hide a library or a CPU feature."""
    if setup:
        program = f"{setup}\nfrom blobkit.cli.main import run\nrun()"
        return Command((sys.executable, "-P", "-c", program, *arguments), says, status)
    return Command((Path(sys.executable).with_name("blobkit"), *arguments), says, status)
