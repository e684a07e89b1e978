"""Which snapshot `restore` takes, where it writes, and fleets."""

import os
import shutil
import tarfile

import pyrage
import pytest
from cryptography.hazmat.primitives import serialization as keys
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from support import flip, tree
from support.backups import index_of, meaning, names, rewrite_archive, rewrite_index
from support.deployments import JSONL, META, SQLITE, files_of, live_ids, make_private, modes
from support.realms import held

pytest_plugins = ["support.backups"]


@pytest.fixture
def snapshot(cli, state):
    return cli("backup", state, "repo", "--json").json["snapshot"]


def test_the_newest_snapshot_is_the_default_and_a_unique_start_names_another(cli, state, snapshot, tmp_path):
    (state / "later").write_text("")
    later = cli("backup", state, "repo", "--json").json["snapshot"]
    listed = cli("restore", "repo", "--list", "--json").json["snapshots"]
    assert [(each["snapshot"], each["sessions"], each["blobs"]) for each in listed] == [
        (snapshot, 5, 11),
        (later, 5, 11),
    ]
    cli("restore", "repo", "new")
    cli("restore", "repo", "old", "--snapshot", snapshot[:-2])
    assert ((tmp_path / "new/later").exists(), (tmp_path / "old/later").exists()) == (True, False)
    assert "2 snapshots start with" in cli("restore", "repo", "x", "--snapshot", "2", status=2).stderr


def test_a_damaged_newest_index_is_never_passed_over_in_silence(cli, state, snapshot, tmp_path):
    later = cli("backup", state, "repo", "--json").json["snapshot"]
    flip(tmp_path / f"repo/snapshots/{later}.index", 200)
    assert later in cli("restore", "repo", "back", status=1).stderr
    assert later in cli("restore", "repo", "--list", status=1).stdout
    cli("restore", "repo", "back", "--snapshot", snapshot)


def test_a_snapshot_of_a_later_format_is_neither_restored_nor_dropped_nor_called_damaged(
    cli, state, snapshot, tmp_path
):
    rewrite_index(tmp_path / "repo", snapshot, format=2)
    assert "update blobkit" in cli("restore", "repo", "back", status=3).stderr
    assert "update blobkit" in cli("verify", "repo", status=3).stdout
    assert cli("backup", state, "repo", "--keep", "1", "--json").json["dropped"] == []


def test_with_several_sources_the_snapshot_must_be_named(cli, written, snapshot):
    other = cli("backup", written(SQLITE), "repo", "--json").json["snapshot"]
    error = cli("restore", "repo", "back", status=2).stderr
    assert snapshot in error and other in error


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"repo {META}", "is not empty"),
        ("repo key.txt", "is not a folder"),
        ("repo repo/back", "inside the repository"),
        ("repo s3://bucket/back", "local folder"),
        ("repo", "either a FOLDER"),
        ("repo back --list", "either a FOLDER"),
        ("repo back --snapshot 1999", "there is no snapshot 1999"),
        ("repo back --identity typo", "No such file"),
        ("repo back --identity repo/blobkit-repository", "holds no secret key"),
        ("typo back", "is no backup repository"),
        (f"{META} --list", "is no backup repository"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(cli, snapshot, age_key, tmp_path, line, cause):
    before = sorted(tmp_path.rglob("*"))
    assert cause in cli("restore", *line.split(), status=2).stderr
    assert sorted(tmp_path.rglob("*")) == before


def test_each_recipients_key_opens_a_snapshot_and_no_other_does(cli, state, age_key, tmp_path):
    ssh = Ed25519PrivateKey.generate()
    public = ssh.public_key().public_bytes(keys.Encoding.OpenSSH, keys.PublicFormat.OpenSSH).decode()
    (tmp_path / "ssh").write_bytes(
        ssh.private_bytes(keys.Encoding.PEM, keys.PrivateFormat.OpenSSH, keys.NoEncryption())
    )
    (tmp_path / "wrong").write_text(str(pyrage.x25519.Identity.generate()))
    cli("backup", state, "repo", "--encrypt-to", age_key, "--encrypt-to", f"{public} me@laptop")
    for options in ([], ["--identity", "wrong"]):
        assert age_key in cli("restore", "repo", "back", *options, status=2).stderr
    for identity in ("key.txt", "ssh"):
        cli("restore", "repo", f"by-{identity}", "--identity", identity)
        assert meaning(tmp_path / f"by-{identity}") == meaning(state)
    assert not (tmp_path / "back").exists()


@pytest.mark.parametrize("kind", ["empty", "link", "new disk", "working folder", "deep"])
def test_any_new_or_empty_folder_will_do(cli, state, snapshot, tmp_path, monkeypatch, kind):
    folder = given = tmp_path / ("a/b/back" if kind == "deep" else "back")
    if kind != "deep":
        folder.mkdir(0o700)
    if kind == "link":
        (given := tmp_path / "link").symlink_to(folder)
    elif kind == "new disk":
        (folder / "lost+found").mkdir()
    elif kind == "working folder":
        monkeypatch.chdir(folder)
        given = "."
    cli("restore", tmp_path / "repo", given)
    assert meaning(folder) == meaning(state)
    assert "runtime.sqlite" in os.listdir(given)
    assert folder.stat().st_mode & 0o777 == (0o755 if kind == "deep" else 0o700)
    assert not list(tmp_path.rglob(".blobkit-*"))


def test_nothing_comes_back_more_open_than_it_was(cli, state, tmp_path):
    make_private(state)
    cli("backup", state, "repo")
    cli("restore", "repo", "back")
    assert modes(tmp_path / "back") == {0o700, 0o600}


def test_a_damaged_blob_stops_a_restore_unless_the_operator_does_without_it(cli, state, snapshot, tmp_path):
    flip(files_of(tmp_path / "repo", bad := live_ids(state)[0])[0])
    shutil.rmtree(tmp_path / "home/.local")
    before = sorted(tmp_path.rglob("*"))
    assert bad in cli("restore", "repo", "back", status=1).stderr
    assert sorted(tmp_path.rglob("*")) == before
    assert bad in cli("restore", "repo", "back", "--skip-damaged-blobs", status=1).stdout
    assert held(tmp_path / "back/blobs").keys() == held(state / "blobs").keys() - {bad}


LINK, HARD_LINK = tarfile.SYMTYPE, tarfile.LNKTYPE


@pytest.mark.parametrize(
    "entries",
    [
        [("../../../outside/new", b"x")],
        [("deployment/../../../../outside/new", b"x")],
        [("{}/new", b"x")],
        [("deployment/door", LINK, "{}"), ("deployment/door/new", b"x")],
        [("deployment/door", LINK, "{}"), ("deployment/door/new", LINK, "x")],
        [("deployment/door", LINK, "{}/kept"), ("deployment/door", b"x")],
        [("deployment/door", HARD_LINK, "{}/kept")],
        [("deployment", LINK, "{}")],
        [("deployment/blobs", LINK, "{}")],
        [("deployment/blobs/objects", LINK, "{}")],
        [("keys/1", LINK, "{}")],
        [("deployment/pipe", tarfile.FIFOTYPE, "")],
    ],
)
def test_an_archives_names_never_lead_outside_the_folder(cli, snapshot, tmp_path, entries):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("kept")
    placed = [[part.format(outside) if isinstance(part, str) else part for part in entry] for entry in entries]
    rewrite_archive(tmp_path / "repo", snapshot, placed)
    before = sorted(tmp_path.rglob("*"))
    assert "its archive" in cli("restore", "repo", "back", status=1).stderr
    assert (sorted(tmp_path.rglob("*")), tree(outside)) == (before, {"kept": b"kept"})


def test_an_archive_may_hold_no_more_than_its_index_says(cli, snapshot, tmp_path):
    described = index_of(tmp_path / "repo", snapshot)[0]["archive"]
    rewrite_index(tmp_path / "repo", snapshot, archive=described | {"unpacked_size": 1000})
    assert "more than its index says" in cli("restore", "repo", "back", status=1).stderr
    rewrite_index(tmp_path / "repo", snapshot, archive=described | {"unpacked_size": 1 << 60})
    assert "bytes free" in cli("restore", "repo", "back", status=1).stderr


PLACES = {"a/state": META, "b/realms/demo": SQLITE, "c/realms/demo": JSONL}


@pytest.fixture
def fleet(state, written, tmp_path):
    for place, name in PLACES.items():
        (tmp_path / "fleet" / place).parent.mkdir(parents=True)
        written(name).rename(tmp_path / "fleet" / place)
    return tmp_path / "fleet"


def test_a_fleet_comes_back_as_a_whole_or_one_deployment_at_a_time(cli, fleet, tmp_path):
    report = cli("backup", fleet, "repo", "--json").json
    assert (report["sessions"], [each["snapshot"] for each in report["targets"]]) == (9, names(tmp_path / "repo"))
    cli("verify", "repo")
    assert cli("restore", "repo", "all", "--snapshot", report["snapshot"], "--json").json["sessions"] == 9
    assert all(meaning(tmp_path / "all" / place) == meaning(fleet / place) for place in PLACES)
    assert (tmp_path / "all/a/state/blobs/objects").is_dir()
    cli("restore", "repo", "one", "--snapshot", report["targets"][1]["snapshot"])
    assert meaning(tmp_path / "one") == meaning(fleet / "b/realms/demo")


def test_one_damaged_deployment_marks_only_its_own_snapshot(cli, fleet):
    (fleet / "b/realms/demo/sessions.sqlite3").write_text("ruined, and no database")
    report = cli("backup", fleet, "repo", "--json", status=1).json
    assert [each["sound"] for each in report["targets"]] == [True, False, True]


def test_a_fleets_run_that_was_cut_short_is_made_up_from_earlier_ones(cli, fleet, tmp_path):
    runs = [[each["snapshot"] for each in cli("backup", fleet, "repo", "--json").json["targets"]] for _ in range(2)]
    (tmp_path / f"repo/snapshots/{runs[1][2]}.index").unlink()
    restored = cli("restore", "repo", "back", "--json").json["targets"]
    assert [each["snapshot"] for each in restored] == [*runs[1][:2], runs[0][2]]
    (tmp_path / f"repo/snapshots/{runs[0][2]}.index").unlink()
    assert "1 of the deployments" in cli("restore", "repo", "less", status=3).stderr


@pytest.mark.parametrize("place", ["../outside", "{}/outside", "b/realms/demo/inner", "."])
def test_an_index_never_places_a_deployment_outside_the_folder_or_in_another(cli, fleet, tmp_path, place):
    name = cli("backup", fleet, "repo", "--json").json["targets"][0]["snapshot"]
    rewrite_index(tmp_path / "repo", name, place=place.format(tmp_path))
    assert "one at a time" in cli("restore", "repo", "back", status=1).stderr
    assert not (tmp_path / "outside").exists()
