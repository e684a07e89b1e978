"""What each command prints, and its exit status, on the real deployments: sound, and with planted faults.

After a deliberate change, `PINNED_UPDATE=1 pytest tests/golden` records the outputs afresh. Read the diff.
"""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import EXPECTED, flip
from support.backups import KEYS, plant_keys

from blobkit.cli.main import main

pytest_plugins = ["support.backups"]
PINNED = Path(__file__).with_name("pinned")
COMMANDS = [
    "verify {target}",
    "doctor {target}",
    "ls {target}",
    "explain {first} --store {target}",
    "compare {first} {second} --store {target}",
    "preflight {session} --store {target}",
    "hydrate {session} --store {target} -o session.json",
    "get {first} --store {target} -o image",
    "manifest create {target} -o inventory.parquet --force",
    "manifest check inventory.parquet",
    "copy {target} copied",
    "prune {target} --older-than-days 9999",
    "migrate {target}",
    "repair {target}",
]
CHANGES = ["repair {target} --apply", "migrate {target} --apply --writers-stopped", "verify {target}"]
UNSTEADY = {
    r"\b([0-9a-f]{8})[0-9a-f]{56}\b": r"\1",
    r"\b(01a2[0-9a-f]{4}-[0-9a-f]{4})-[0-9a-f-]{22}": r"\1",
    r"\d{8}T\d{6}Z-[0-9a-f]{6}": "RUN",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ": "TIME",
    r'(?<="blobkit_version": )"[^"]+"': "VERSION",
    r'(?<="age_days": )\d+|\d+ days?(?= old)': "AGE",
    r"(?<=corrupt-)\d+": "TIME",
}


def lines_of(report):
    """One line for each key, or for each item of a list, so that a diff shows what changed."""
    for key, value in sorted(report.items()) if isinstance(report, dict) else [("", report)]:
        for item in value if isinstance(value, list) and value else [value]:
            yield json.dumps({key: item}, sort_keys=True)[1:-1]


def run(line):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    printed = result.stdout.splitlines()
    if "--json" in line and printed:
        printed = lines_of(json.loads(result.stdout))
    return [f"$ {line}", *printed, *(f"! {each}" for each in result.stderr.splitlines()), f"= {result.exit_code}", ""]


def payload_file(folder, blob_id):
    return max(folder.glob(f"blobs/*/{blob_id[7:]}.*"), key=lambda path: path.suffix == ".bin")


@pytest.mark.parametrize("state", ["sound", "damaged"])
@pytest.mark.parametrize("name", EXPECTED)
def test_each_command_prints_what_is_pinned(written, home, tmp_path, monkeypatch, name, state):
    plant_keys(home / KEYS, EXPECTED[name])
    monkeypatch.chdir(tmp_path)
    folder = written(name)
    session, facts = next(iter(EXPECTED[name].items()))
    first, second, *_ = dict.fromkeys(each["blob_id"] for each in facts["images"])
    if state == "damaged":
        flip(payload_file(folder, first))
        for path in folder.glob(f"blobs/*/{second[7:]}.*"):
            path.unlink()
    values = {"target": folder.rename(tmp_path / "demo"), "session": session, "first": first, "second": second}
    commands = [line + form for line in COMMANDS for form in ("", " --json")] + CHANGES
    text = "\n".join(line for command in commands for line in run(command.format(**values))).replace(str(tmp_path), "")
    for pattern, steady in UNSTEADY.items():
        text = re.sub(pattern, steady, text)
    pinned = PINNED / f"{name}-{state}.txt"
    if os.environ.get("PINNED_UPDATE"):
        pinned.write_text(text)
    assert text.splitlines() == pinned.read_text().splitlines()
