"""Kills, failing disks, power cuts, rival runs and flipped bits leave every earlier snapshot whole, or are reported."""

import errno
import os
import random
import re
import resource
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import partial

import pyrage
import pytest
from support import aged, content_id, flip, image, plant, tree
from support.backups import KEYS, meaning, names
from support.deployments import files_of, live_ids
from support.mishaps import after_each, failing, killed
from support.power_cuts import Disk
from support.realms import held, realm

import blobkit
from blobkit.snapshots import repository as repositories

pytest_plugins = ["support.backups"]
COMMAND = sys.executable, "-P", "-m", "blobkit"
BLOB_FILE = re.compile(r"blobs/(objects|meta)/.*")
ONE = blobkit.Plan(workers=1)


@pytest.fixture
def small(tmp_path, home):
    """A state directory with a database, a file and a blob, and one snapshot of it in `world/repo`. It gains a blob."""
    (folder := tmp_path / "state").mkdir()
    (folder / "notes").write_text("mine")
    with closing(sqlite3.connect(folder / "runtime.sqlite")) as db:
        db.execute("CREATE TABLE runtime_states (id)")
    plant(folder / "blobs", "meta", content_id(image(1)), image(1))
    assert blobkit.backup(folder, tmp_path / "world/repo").sound
    plant(folder / "blobs", "meta", content_id(image(2)), image(2))
    return folder


def assert_all_whole(repository):
    """It gives how many blobs each snapshot has."""
    report = blobkit.verify(repository)
    assert (report.problems, report.errors) == ([], [])
    return [each.blobs for each in blobkit.list_snapshots(repository).snapshots]


def test_a_kill_at_any_change_leaves_a_whole_snapshot_and_the_next_backup_clears_up(small, tmp_path):
    repository, seen = tmp_path / "world/repo", {}
    back_up = partial(blobkit.backup, small, repository, keep=1, plan=ONE)
    for _ in after_each(killed, repository.parent, back_up):
        if (left := re.sub("[0-9a-f]{3,}", "", str(sorted(tree(repository))))) in seen:
            continue
        seen[left] = assert_all_whole(repository)
        aged(repository)
        name = back_up().snapshot
        assert {each for each, data in tree(repository).items() if data and not BLOB_FILE.fullmatch(each)} == {
            f"snapshots/{name}.index",
            f"snapshots/{name}.tar.zst",
        }
        assert (held(repository / "blobs"), os.listdir(repository / "running")) == (held(small / "blobs"), [])
        assert not any(tree(tmp_path / "scratch").values())
    assert all(counts in seen.values() for counts in ([1], [1, 2], [2]))


def every(step, mishap):
    return lambda number, operation: mishap(step * number, operation)


def test_a_backup_that_meets_an_error_never_claims_a_snapshot_that_is_not_whole(small, tmp_path):
    repository, reports, seen = tmp_path / "world/repo", [], set()

    def back_up():
        reports.append(blobkit.backup(small, repository, keep=1, plan=ONE))

    for _ in after_each(every(5, failing), repository.parent, back_up):
        seen.add(is_claimed := bool(reports) and reports.pop().sound)
        assert assert_all_whole(repository)[-1] == 2 or not is_claimed
    assert seen == {False, True}


@pytest.mark.parametrize("mishap", [every(3, killed), every(9, failing)], ids=["killed", "failing"])
def test_after_a_mishap_in_a_restore_the_folder_is_whole_or_absent(small, tmp_path, mishap):
    blobkit.backup(small, repository := tmp_path / "world/repo")
    (tmp_path / "new").mkdir()
    back, expected, seen = tmp_path / "new/back", meaning(small), set()
    for number in after_each(mishap, back.parent, lambda: blobkit.restore(repository, back, plan=ONE)):
        seen.add(back.exists())
        if not back.exists() and number % 5 == 0:
            blobkit.restore(repository, back, plan=ONE)
        assert not back.exists() or meaning(back) == expected
    assert seen == {False, True}


def test_no_power_cut_shows_an_index_before_all_that_it_names(small, tmp_path, monkeypatch):
    power, cuts = Disk(world := tmp_path / "world", monkeypatch), []
    power.check = lambda: cuts.append((power.least(), power.names_first()))
    name = blobkit.backup(small, world / "repo", plan=ONE).snapshot
    power.check, whole = lambda: None, tree(world)
    assert power.least() == whole
    for least, names_first in cuts:
        assert all(whole[each] == data for each, data in names_first.items() if each in whole)
        if f"repo/snapshots/{name}.index" in names_first:
            assert whole.keys() - least.keys() <= {f"repo/snapshots/{name}.index"}
    power.close()


def test_a_restored_folder_and_its_keys_are_durable_before_it_appears(cli, state, home, tmp_path, monkeypatch):
    cli("backup", state, "repo")
    (world := tmp_path / "world").mkdir()
    monkeypatch.setenv("HOME", str(world / "home"))
    power, cuts = Disk(world, monkeypatch), []
    power.check = lambda: (world / "back").exists() and cuts.append(power.least())
    blobkit.restore("repo", world / "back", plan=ONE)
    power.check = lambda: None
    whole = {name: data for name, data in tree(world).items() if not name.endswith((".sqlite", ".sqlite3"))}
    assert power.least().items() >= whole.items()
    assert f"home/{KEYS}" in "".join(cuts[0])
    for name, data in whole.items():
        assert any(each.endswith(name.removeprefix("back")) and kept == data for each, kept in cuts[0].items())
    power.close()


@pytest.mark.parametrize("large", ["blob", "file", "database"])
def test_a_disk_that_fills_up_is_named_and_leaves_nothing_behind(small, tmp_path, large):
    if large == "blob":
        plant(small / "blobs", "meta", content_id(image(3, 200_000)), image(3, 200_000))
    elif large == "file":
        (small / "notes").write_bytes(image(3, 200_000))
    else:
        with closing(sqlite3.connect(small / "runtime.sqlite")) as db, db:
            db.execute("INSERT INTO runtime_states VALUES (randomblob(200000))")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    repository = tmp_path / "world/repo"
    done = subprocess.run([*COMMAND, "backup", small, repository], preexec_fn=limit, capture_output=True, text=True)
    assert (done.returncode, done.stderr.startswith("error: "), assert_all_whole(repository)) == (1, True, [1])
    assert not list(tmp_path.rglob("*.tmp"))


def test_a_failure_of_the_last_encrypted_write_is_not_passed_over(cli, small, age_key, monkeypatch):
    class Full:
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    real = pyrage.encrypt_io
    monkeypatch.setattr(pyrage, "encrypt_io", lambda reader, _, recipients: real(reader, Full(), recipients))
    cli("backup", small, "world/repo", "--encrypt-to", age_key, status=1)
    assert assert_all_whole("world/repo") == [1]


def test_backups_at_once_all_succeed(state, tmp_path):
    for seed in range(100):
        plant(state / "blobs", "meta", content_id(image(seed)), image(seed))
    line = [*COMMAND, "backup", state, tmp_path / "repo", "--keep", "2"]
    runs = [subprocess.Popen(line, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert assert_all_whole(tmp_path / "repo") in ([111] * 2, [111] * 3)
    blobkit.restore(tmp_path / "repo", tmp_path / "back")
    assert meaning(tmp_path / "back") == meaning(state)


def test_a_run_shows_as_in_progress_and_another_can_start_and_end_inside_it(small, tmp_path, monkeypatch):
    repository, real, seen = tmp_path / "world/repo", repositories.index.head_line, []
    opened = blobkit.open_deployment(repository).repository

    def between_archive_and_index(snapshot):
        monkeypatch.setattr(repositories.index, "head_line", real)
        seen.extend([opened.in_progress(), blobkit.backup(small, repository, keep=1).snapshot])
        assert assert_all_whole(repository) == [2]
        return real(snapshot)

    monkeypatch.setattr(repositories.index, "head_line", between_archive_and_index)
    outer = blobkit.backup(small, repository, keep=1).snapshot
    assert (seen[0], names(repository), opened.in_progress()) == ([outer], [outer, seen[1]], [])
    assert assert_all_whole(repository) == [2, 2]


def test_a_run_renews_its_sign_of_life_and_one_that_could_not_writes_no_index(cli, small, tmp_path, monkeypatch):
    opened = blobkit.open_deployment(tmp_path / "world/repo").repository
    monkeypatch.setattr(repositories, "RENEW_SECONDS", 0.01)
    with opened.running(run := "20270101T000000.000Z-abcdef"):
        aged(tmp_path / "world/repo/running")
        assert any(opened.in_progress() == [run] or time.sleep(0.01) for _ in range(1000))
    monkeypatch.setattr(repositories, "ABANDONED_SECONDS", 0)
    assert "has not heard from this run" in cli("backup", small, "world/repo", status=1).stderr
    assert (assert_all_whole("world/repo"), len(os.listdir(tmp_path / "world/repo/snapshots"))) == ([1], 2)


def bits_to_flip(path, chance):
    """One bit of each byte of a blob's wrapping, the bit of each letter's case there, and a sample of the others."""
    size = path.stat().st_size
    if path.suffix == ".json":
        return [(at, bit) for at in range(min(size, 75)) for bit in {5, chance.randrange(8)}] + [(size - 1, 0)]
    return [(at, chance.randrange(8)) for at in (0, size - 1, *chance.sample(range(size), 12))]


@pytest.mark.parametrize("layout", ["meta", "meerkat"])
def test_a_flipped_bit_anywhere_is_reported_and_never_restored(small, age_key, tmp_path, layout):
    folder = small if layout == "meta" else realm(tmp_path / "realm", image(1))
    shutil.rmtree(repository := tmp_path / "world/repo")
    for path in files_of(small, content_id(image(2))):
        path.unlink()
    blobkit.backup(folder, repository, encrypt_to=[age_key] if layout == "meta" else [])
    chance, back, files = random.Random(0), tmp_path / "back", [each for each, data in tree(repository).items() if data]
    assert len(files) == (4 if layout == "meta" else 3)
    for path in (repository / name for name in files):
        good = path.read_bytes()
        for number, (at, bit) in enumerate(bits_to_flip(path, chance)):
            path.write_bytes(good[:at] + bytes([good[at] ^ 1 << bit]) + good[at + 1 :])
            report = blobkit.verify(repository)
            assert report.damaged and report.targets[0].snapshots[0].status == "corrupt", (path, at, bit)
            if number % 7 == 0:
                with suppress(blobkit.Refused):
                    blobkit.restore(repository, back, identity=tmp_path / "key.txt", plan=ONE)
                    assert meaning(back) == meaning(folder)
                    shutil.rmtree(back)
                assert not back.exists()
        path.write_bytes(good)


@pytest.mark.parametrize(
    ("lost", "said"),
    [
        ("snapshots/*.index", "its index is gone"),
        ("snapshots/*.zst", "its archive is gone"),
        ("snapshots", "holds no snapshot"),
        ("blobs/*/528c*", "but snapshot 2"),
        ("blobs/meta/528c*", "has no sidecar"),
        ("blobs", "11 missing"),
    ],
)
def test_a_lost_file_is_reported(cli, state, tmp_path, lost, said):
    cli("backup", state, "repo")
    for path in list(aged(tmp_path / "repo").glob(lost)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert said in cli("verify", "repo", status=3 if lost == "snapshots" else 1).stdout
    cli("restore", "repo", "back", status=2 if lost.endswith(("index", "snapshots")) else 1)


def test_a_repository_is_known_without_its_empty_files_and_is_healed_by_repair(cli, state, tmp_path):
    cli("backup", state, "repo")
    (tmp_path / "repo/blobkit-repository").unlink()
    for blob_id, index in zip(live_ids(state), (0, 1), strict=False):
        flip(files_of(tmp_path / "repo", blob_id)[index], -4)
    assert f"blobkit repair {tmp_path}/repo --from" in cli("verify", "repo", status=1).stdout
    cli("repair", "repo", "--from", state, "--apply")
    assert "1 snapshot checked: 1 whole" in cli("verify", "repo").stdout
