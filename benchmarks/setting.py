"""The machine and the peers."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness import Command, blobkit

CHECKOUT = Path(__file__).parent.parent
CPUS = len(os.sched_getaffinity(0))
CPU_INFO = Path("/proc/cpuinfo").read_text()
HAS_AVX512 = "avx512bw" in CPU_INFO


@dataclass(frozen=True)
class Setting:
    """`folder` is in memory, where no input is evicted. `scale` shrinks every count: the targets hold for 1."""

    folder: Path
    disk: Path
    rounds: int
    scale: float
    with_meerkat: bool

    def count(self, full: int) -> int:
        return max(2, int(full * self.scale))

    @cached_property
    def driver(self) -> str:
        """The real meerkat, in a release build."""
        return os.environ.get("BLOBKIT_DRIVER") or _output("sh", CHECKOUT / "tests/interop/build", "release")

    def meerkat(self, *arguments: object, count: int) -> dict[str, Command]:
        """The contender of that name, unless it is left out."""
        return {"meerkat": Command((self.driver, *arguments), says=str(count))} if self.with_meerkat else {}


def rclone(location: object, checkers: int = CPUS) -> Command:
    download = ["--download", "--fast-list"] if str(location).startswith("s3:") else []
    options = ["--config", os.devnull, "--checkers", checkers, "--transfers", checkers, *download]
    return Command(("rclone", "hashsum", "sha256", *options, location))


def rclones(location: object, *checkers: int) -> dict[str, Command]:
    return {f"rclone, {count} checkers": rclone(location, count) for count in checkers}


def rhash(folder: Path) -> Command:
    return Command(("rhash", "-r", "--sha256", folder))


def _output(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True).strip()


def describe(with_meerkat: bool) -> str:
    cpu = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", CPU_INFO, re.MULTILINE))
    peers = [_output(tool, "--version").splitlines()[0] for tool in ("rclone", "rhash") if shutil.which(tool)]
    if shutil.which("restic"):
        peers.append(_output("restic", "version").partition(" compiled")[0])
    if with_meerkat:
        peers.append("meerkat 0.9.8")
    return (
        f"{cpu['model name']} (family {cpu['cpu family']}, model {cpu['model']}), {CPUS} cores, Linux, "
        f"Python {sys.version.split()[0]}. {_output(*blobkit('--version').arguments)}. "
        f"Peers: {', '.join(peers)}."
    )
