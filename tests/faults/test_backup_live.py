"""Backups beside a writer that never rests. It is another process, as a runtime is."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
from support.backups import rows
from support.realms import locked, realm

import blobkit
from blobkit.adapters.snapshots import cut

pytest_plugins = ["support.backups"]

# Each step raises one counter by one, in a fixed order, so any one moment has them in that order and at most 1 apart.
WRITER = """
import itertools, os, select, sqlite3, sys, time
os.chdir(sys.argv[1])
def database(name):
    db = sqlite3.connect(name, timeout=5, isolation_level=None)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; CREATE TABLE steps (n)")
    db.execute("INSERT INTO steps VALUES (0)")
    return lambda n: db.execute("UPDATE steps SET n = ?", (n,))
def log(n):
    for piece in (b"%d" % n, b"\\n"):
        os.write(log_file, piece)
def small(n):
    with open("small.tmp", "w") as file:
        file.write("%09d" % n)
    os.replace("small.tmp", "small.json")
os.makedirs(".rkat/events")
log_file = os.open(".rkat/events/steps.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
os.write(log_file, b"0".ljust(1 << 21) + b"\\n")
steps, longest = [database("first.db"), log, database("second.db"), small], 0
for n in itertools.count(1):
    started = time.monotonic()
    for step in steps:
        step(n)
    longest = max(longest, time.monotonic() - started)
    if n == 1:
        print(flush=True)
    if select.select([sys.stdin], [], [], 0)[0]:
        break
print(longest)
"""
CHATTER = """
import sys
with open(sys.argv[1], "ab", 0) as log:
    print(flush=True)
    while True:
        log.write(b"a line\\n")
"""


@contextmanager
def running(program, argument):
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, argument], **streams) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


@pytest.fixture
def folder(tmp_path, home):
    """The realm has a database of sessions, so that the writer's log is no sign of a lost one."""
    with closing(sqlite3.connect(realm(tmp_path / "realm") / "sessions.sqlite3")) as db:
        db.execute("CREATE TABLE runtime_states (id)")
    return tmp_path / "realm"


def counters(folder):
    first, second = (rows(folder / name)["steps"][0][0] for name in ("first.db", "second.db"))
    log = (folder / ".rkat/events/steps.jsonl").read_bytes()
    assert log.endswith(b"\n")
    return [first, int(log.splitlines()[-1]), second, int((folder / "small.json").read_text())]


def await_a_whole_step(folder, writer):
    """A writer that met a lock may sleep for longer than a backup takes."""
    last = int((folder / "small.json").read_text())
    while int((folder / "small.json").read_text()) < last + 2:
        assert writer.poll() is None


@pytest.mark.parametrize("listing_is_slow", [False, True])
def test_each_snapshot_is_one_moment_and_no_write_fails(folder, tmp_path, monkeypatch, listing_is_slow):
    if listing_is_slow:
        monkeypatch.setattr(cut, "_SLOW_LISTING_SECONDS", 0)
    with running(WRITER, folder) as writer:
        reports = []
        for _ in range(4):
            reports.append(blobkit.backup(folder, tmp_path / "repo"))
            await_a_whole_step(folder, writer)
        assert float(writer.communicate(b"\n")[0]) < 2.5  # Half of the least that a runtime waits for a lock.
    moments = []
    for report in reports:
        assert report.sound, report
        blobkit.restore(tmp_path / "repo", back := tmp_path / "back", snapshot=report.snapshot)
        found = counters(back)
        assert found == sorted(found, reverse=True) and found[0] - found[-1] <= 1
        moments.append(found[0])
        shutil.rmtree(back)
    assert moments == sorted(set(moments))


def test_a_file_that_never_stands_still_does_not_starve_it(folder, tmp_path):
    with running(CHATTER, folder / "gateway.log"):
        assert blobkit.backup(folder, tmp_path / "repo").sound
    blobkit.restore(tmp_path / "repo", tmp_path / "back")
    assert (folder / "gateway.log").read_bytes().startswith((tmp_path / "back/gateway.log").read_bytes())


def test_a_long_transaction_is_not_waited_for_and_none_of_it_is_taken(folder, tmp_path):
    with closing(sqlite3.connect(folder / "jobs.sqlite3", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE jobs (n); BEGIN; INSERT INTO jobs VALUES (1)")
        assert blobkit.backup(folder, tmp_path / "repo").sound
    blobkit.restore(tmp_path / "repo", tmp_path / "back")
    assert rows(tmp_path / "back/jobs.sqlite3") == {"jobs": []}


def test_files_and_databases_that_come_and_go_during_the_cut_are_followed(folder, tmp_path, monkeypatch):
    (folder / "going").write_text("soon")
    (folder / "becoming").write_text("a file")
    real, changed = cut.Databases.pin, []

    def pin(databases):
        if not changed:
            changed.append(True)
            for name in ("going", "becoming"):
                (folder / name).unlink()
            (folder / "becoming").mkdir()
            with closing(sqlite3.connect(folder / "becoming/child.db")) as db:
                db.executescript("CREATE TABLE new (n); INSERT INTO new VALUES (1)")
        return real(databases)

    monkeypatch.setattr(cut.Databases, "pin", pin)
    assert blobkit.backup(folder, tmp_path / "repo").sound
    blobkit.restore(tmp_path / "repo", back := tmp_path / "back")
    assert (rows(back / "becoming/child.db"), (back / "going").exists()) == ({"new": [(1,)]}, False)


def test_no_snapshot_is_taken_where_no_moment_can_be_had(cli, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(cut, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(cut.Databases, "versions", lambda _: {"deployment/sessions.sqlite3": object()})
    result = cli("backup", folder, "repo", "--json", status=1)
    assert "never stood still" in result.stderr and "never stood still" in json.dumps(result.json)
    assert (result.json["snapshot"], list(tmp_path.glob("repo/snapshots/*"))) == (None, [])


def test_it_takes_no_fence(cli, folder):
    with locked(folder / "realm.mfence"), locked(folder / "sessions.sqlite3.mfence"):
        cli("backup", folder, "repo")


def test_a_deployment_that_goes_before_its_turn_gets_no_empty_snapshot(folder, tmp_path):
    opened = blobkit.open_deployment(folder)
    shutil.rmtree(folder)
    report = blobkit.backup(opened, tmp_path / "repo", no_keys=True)
    assert (report.snapshot, report.targets[0].error) == (None, "it is gone")
