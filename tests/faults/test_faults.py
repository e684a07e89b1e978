"""A full disk, a read-only store, Ctrl-C, a closed pipe, and many processes at once."""

import ctypes
import errno
import json
import os
import resource
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import aged, b64, content_id, image, plant, raw_id, tree
from support.realms import held, pngs, realm

from blobkit.adapters import open_store

LAYOUTS = ["meerkat", "meta"]
SMALL, LARGE, LEGACY = image(1), image(2, 300_000), image(3, 300_000)
WRITES = {
    "put": ["put", "large.png", "--store", "root/home"],
    "copy": ["copy", "backup", "root/home"],
    "repair": ["repair", "root/home", "--from", "large.png", "--id", content_id(LARGE), "--apply"],
    "migrate": ["migrate", "root/home", "--blobs-only", "--apply"],
}


@pytest.fixture
def home(tmp_path):
    """A realm to which each of WRITES adds one large blob."""
    (tmp_path / "large.png").write_bytes(LARGE)
    plant(tmp_path / "backup", "meta", content_id(LARGE), LARGE)
    folder = realm(tmp_path / "root/home", SMALL)
    plant(folder / "blobs", "meerkat", raw_id(LEGACY, "image/PNG"), LEGACY, "image/PNG")  # Its twin can be no link.
    (folder / "realm.mfence").touch()
    return folder


@pytest.fixture
def start(tmp_path):
    """Starts the real command in a process group of its own, which ends with the test."""
    started = []

    def run(*arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-m", "blobkit", *map(str, arguments)]
        started.append(subprocess.Popen(command, cwd=tmp_path, start_new_session=True, text=True, **pipes | options))
        return started[-1]

    yield run
    for process in started:
        with process:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def finish(process, status):
    """All that it printed, which is never a traceback."""
    out, err = process.communicate(timeout=60)
    assert "Traceback" not in err
    assert "Exception ignored" not in err
    assert process.returncode == status, (out, err)
    return (out or "") + err


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def fail_syncs(monkeypatch, code, kind):
    def fsync(descriptor):
        if kind(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fsync)


# A full disk


@pytest.mark.parametrize("command", WRITES)
def test_a_write_that_is_cut_off_leaves_nothing_and_a_rerun_finishes(cli, start, home, command):
    before = tree(home)
    limited = start(*WRITES[command], preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000,) * 2))
    assert "File too large" in finish(limited, 1)
    assert tree(home) == before
    cli(*WRITES[command])
    assert held(home / "blobs").items() >= pngs(SMALL, LEGACY if command == "migrate" else LARGE).items()


@pytest.mark.parametrize("command", WRITES)
def test_a_disk_that_is_found_full_at_the_sync_is_no_success(cli, home, monkeypatch, command):
    before = tree(home)
    fail_syncs(monkeypatch, errno.ENOSPC, stat.S_ISREG)
    assert "No space left on device" in cli(*WRITES[command], status=1).output
    assert tree(home) == before


@pytest.mark.parametrize("command", WRITES)
@pytest.mark.parametrize(("code", "status"), [(errno.EINVAL, 0), (errno.EIO, 1)])
def test_a_folder_sync_may_be_unsupported_but_may_not_fail(cli, home, monkeypatch, command, code, status):
    fail_syncs(monkeypatch, code, stat.S_ISDIR)
    assert (os.strerror(code) in cli(*WRITES[command], status=status).output) == bool(status)


def test_a_full_disk_leaves_an_output_file_as_it_was(cli, home, tmp_path, monkeypatch):
    (tmp_path / "out.png").write_bytes(b"precious")
    before = tree(tmp_path)
    fail_syncs(monkeypatch, errno.ENOSPC, stat.S_ISREG)
    assert "No space" in cli("get", content_id(SMALL), "--store", home, "-o", "out.png", status=1).stderr
    assert tree(tmp_path) == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_report_that_cannot_be_written_is_no_success(start, home):
    with open("/dev/full", "w") as full:
        assert "No space left on device" in finish(start("verify", home, "--json", stdout=full), 1)


# A read-only store


def _obey_permissions():
    """Root loses CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH at its next exec."""
    for capability in (1, 2) if os.geteuid() == 0 else ():
        ctypes.CDLL(None).prctl(24, capability, 0, 0, 0)


@pytest.fixture
def read_only(tmp_path):
    def freeze(folder):
        for path in [folder, *folder.rglob("*")]:
            path.chmod(path.stat().st_mode & ~0o222)
        if not subprocess.run(
            ["touch", folder / "probe"], preexec_fn=_obey_permissions, capture_output=True
        ).returncode:
            pytest.skip("this process cannot give up its right to write everywhere")

    yield freeze
    for parent, _, _ in os.walk(tmp_path):
        os.chmod(parent, 0o700)


def test_a_read_only_store_refuses_each_write_by_name(start, home, read_only):
    (home / "tasks.db.pre-0.9.8-1000000000").touch()
    read_only(aged(home))
    before = tree(home)
    commands = [*WRITES.values(), ["prune", "root", "--apply"]]
    for process in [start(*command, preexec_fn=_obey_permissions) for command in commands]:
        output = finish(process, 1)
        assert f"{home}/" in output
        assert "Permission denied" in output
    assert tree(home) == before


def test_a_read_only_snapshot_can_be_checked_and_copied_from(start, written, read_only, tmp_path):
    read_only(snapshot := written("realms-0.9.8-sqlite"))
    before = tree(snapshot)
    commands = [["verify", snapshot], ["repair", snapshot], ["migrate", snapshot], ["copy", snapshot, "out"]]
    for process in [start(*command, preexec_fn=_obey_permissions) for command in commands]:
        finish(process, 0)
    assert (tree(snapshot), held(tmp_path / "out")) == (before, held(snapshot / "blobs"))


def test_the_owner_of_a_read_only_archive_can_prune_it(start, home, read_only):
    read_only(archive := aged(realm(home.with_name("home.pre-0.9.8-1000000000.split-brain"), SMALL)))
    finish(start("prune", "root", "--apply", preexec_fn=_obey_permissions), 0)
    assert not archive.exists()


# Ctrl-C, SIGKILL and closed pipes


def test_ctrl_c_in_the_middle_of_a_stream_stores_nothing(start, home):
    before = tree(home)
    process = start("put", "-", "--store", home, "--type", "image/png", stdin=subprocess.PIPE)
    process.stdin.write("x" * 300_000)
    process.stdin.flush()
    wait_for(lambda: any(home.glob("blobs/*.tmp")))
    os.killpg(process.pid, signal.SIGINT)
    assert "interrupted" in finish(process, 130)
    assert tree(home) == before


@pytest.mark.parametrize(("layout", "stop", "status"), [("meerkat", signal.SIGINT, 130), ("meta", signal.SIGKILL, -9)])
def test_a_stopped_copy_keeps_what_it_finished(cli, start, tmp_path, monkeypatch, layout, stop, status):
    expected = pngs(*map(image, range(4000)))
    source, out = realm(tmp_path / "source", *(data for _, data in expected.values())), tmp_path / "out"
    process = start("copy", source, out, "--layout", layout)
    wait_for(lambda: any(out.glob("[!.]*/*.json")))
    os.killpg(process.pid, stop)
    finish(process, status)
    finished = held(out)
    assert finished
    assert finished.items() <= expected.items()
    assert stop == signal.SIGKILL or not list(out.glob("*.tmp"))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr("blobkit.scan.verdicts._LIVE_WRITE_SECONDS", 0)
    assert cli("copy", source, out, "--layout", layout, "--json").json["present"] == len(finished)
    assert held(out) == expected


def test_a_closed_pipe_ends_a_command_quietly_and_loses_nothing(start, home):
    reader, writer = os.pipe()
    os.close(reader)
    commands = [
        ["ls", home],
        ["get", raw_id(LEGACY, "image/PNG"), "--store", home],
        ["verify", home, "--json"],
        WRITES["copy"],
    ]
    processes = [start(*command, stdout=writer) for command in commands]
    os.close(writer)
    assert not any("error" in finish(process, 141).lower() for process in processes)
    assert held(home / "blobs").items() >= pngs(SMALL, LARGE).items()


# Many processes


@pytest.mark.parametrize("layout", LAYOUTS)
def test_eight_processes_put_verify_and_migrate_in_one_store(start, tmp_path, layout):
    old, new = [image(seed, 3000) for seed in range(30)], [image(seed, 3000) for seed in range(15, 60)]
    for data in old:
        plant(tmp_path / "store", layout, raw_id(data), data)
    (tmp_path / "photos").mkdir()
    for number, data in enumerate(new):
        (tmp_path / "photos" / f"{number}.png").write_bytes(data)
    writers = [start("put", "photos", "--store", "store") for _ in range(3)]
    writers += [start("migrate", "store", "--apply") for _ in range(3)]

    def watch():
        while True:
            last = all(writer.poll() is not None for writer in writers)
            report = json.loads(finish(start("verify", "store", "--json"), 0))
            assert report["ok"] == report["checked"] >= len(old)
            if last:
                return report["ok"]

    with ThreadPoolExecutor(2) as watchers:
        counts = [watchers.submit(watch) for _ in range(2)]
        for writer in writers:
            finish(writer, 0)
    assert [count.result() for count in counts] == [90, 90]
    assert held(tmp_path / "store") == pngs(*old, *new) | {raw_id(data): ("image/png", data) for data in old}
    assert len(tree(tmp_path / "store")) == 90 * (2 if layout == "meta" else 1), "something was set aside or left"


@pytest.mark.parametrize(("half", "set_aside"), [(SMALL, []), (SMALL[:50], [SMALL[:50]])], ids=["whole", "cut"])
def test_another_writers_unfinished_blob_is_not_taken_for_damage(tmp_path, half, set_aside):
    plant(tmp_path, "meta", content_id(SMALL), half)
    next(tmp_path.glob("meta/*")).unlink()
    open_store(tmp_path).put_image("image/png", b64(SMALL))
    assert ([path.read_bytes() for path in tmp_path.rglob("*.corrupt-*")], held(tmp_path)) == (set_aside, pngs(SMALL))
