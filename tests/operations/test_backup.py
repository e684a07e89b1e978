"""What a snapshot holds, and what `backup` says of its source."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from support import EXPECTED, content_id, flip, image, plant, raw_id, tree
from support.backups import index_of, meaning, members, names, rewrite_index, rows
from support.cures import authority
from support.deployments import (
    APPLY,
    GENERATIONS,
    META,
    MOBKIT,
    SQLITE,
    WEDGED,
    as_nobody,
    files_of,
    fold_wals,
    live_ids,
    lose_database,
    modes,
    open_to_all,
    root_page,
    umask,
    zero_page,
)
from support.realms import held, pngs, realm

import blobkit

pytest_plugins = ["support.backups"]


@pytest.mark.parametrize("name", GENERATIONS)
def test_each_generation_comes_back_as_it_was_and_its_source_is_unchanged(cli, state, written, tmp_path, name):
    before, expected = tree(folder := written(name)), meaning(folder)
    report = cli("backup", folder, "repo", "--json").json
    assert (tree(folder), os.listdir(tmp_path / "scratch")) == (before, [])
    count = len(held(folder / "blobs"))
    assert [report[key] for key in ("sessions", "blobs", "copied", "problems")] == [
        len(EXPECTED[name]),
        count,
        count,
        [],
    ]
    shutil.rmtree(folder)
    restored = cli("restore", "repo", "back", "--json").json
    assert [restored[key] for key in ("snapshot", "sessions", "blobs")] == [
        report["snapshot"],
        report["sessions"],
        count,
    ]
    assert not [
        path for path in (tmp_path / "back").rglob("*") if path.name.endswith(("-shm", "-wal", "fence", "lock"))
    ]
    assert meaning(tmp_path / "back") == expected
    cli("doctor", "back")


def test_unknown_files_keep_their_modes_and_old_copies_are_named_and_left_out(cli, state, tmp_path):
    (state / "plugin/empty").mkdir(parents=True)
    odd = {"plugin/run.sh": 0o750, "uv.lock": 0o444, os.fsdecode(b"caf\xe9\n"): 0o600, "blobs/README": 0o640}
    for name, mode in odd.items():
        (state / name).write_text("mine")
        (state / name).chmod(mode)
    (state / "plugin").chmod(0o710)
    (state / "latest").symlink_to("plugin/run.sh")
    (state / "logins").symlink_to(tmp_path / "home")
    os.mkfifo(state / "control")
    (state / "blobkit-backups/run").mkdir(parents=True)
    (state / "blobkit-backups/run/runtime.sqlite").write_text("old")
    (state / "blobkit-garbage").mkdir()
    old = {path.name for path in state.glob("*.pre-*")} | {"blobkit-backups", "blobkit-garbage"}

    (part,) = cli("backup", state, "repo", "--json").json["targets"]
    assert {os.path.basename(each["path"]) for each in part["left_out"]} == old | {"logins", "control"}
    cli("restore", "repo", back := tmp_path / "back")
    assert {name: ((back / name).read_text(), (back / name).stat().st_mode & 0o777) for name in odd} == {
        name: ("mine", mode) for name, mode in odd.items()
    }
    assert ((back / "plugin").stat().st_mode & 0o777, (back / "plugin/empty").is_dir()) == (0o710, True)
    assert [os.readlink(back / name) for name in ("latest", "logins")] == ["plugin/run.sh", str(tmp_path / "home")]
    assert not old.intersection(os.listdir(back))

    cli("backup", state, "repo", "--include", state / "blobkit-backups")
    cli("restore", "repo", "again")
    assert tree(tmp_path / "again/blobkit-backups") == {"run/runtime.sqlite": b"old"}


def test_an_unknown_database_is_copied_with_what_is_only_in_its_wal(cli, state, tmp_path):
    with closing(sqlite3.connect(tmp_path / "plugin.data", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text); INSERT INTO notes VALUES ('kept')")
        for suffix in ("", "-wal"):
            shutil.copy(tmp_path / f"plugin.data{suffix}", state)
    cli("backup", state, "repo")
    cli("restore", "repo", "back")
    assert not (tmp_path / "back/plugin.data-wal").exists()
    assert rows(tmp_path / "back/plugin.data") == {"notes": [("kept",)]}


def test_the_runtimes_own_files_are_followed_onto_another_volume(cli, state, tmp_path):
    expected = meaning(state)
    (tmp_path / "volume").mkdir()
    for name in ("mobs", "blobs", "runtime.sqlite"):
        (fold_wals(state) / name).rename(tmp_path / "volume" / name)
        (state / name).symlink_to(tmp_path / "volume" / name)
    cli("backup", state, "repo")
    shutil.rmtree(tmp_path / "volume/mobs")
    assert "mobs" in cli("backup", state, "unmounted", status=3).stdout
    shutil.rmtree(tmp_path / "volume")
    cli("restore", "repo", "back")
    assert meaning(tmp_path / "back") == expected


def test_an_event_log_ends_at_its_last_whole_row(cli, written, home, tmp_path):
    log = next((folder := written(SQLITE)).glob(".rkat/events/*.jsonl"))
    log.write_bytes((whole := log.read_bytes()) + b'{"seq":')
    (folder / "mine.jsonl").write_text("no newline")
    cli("backup", folder, "repo")
    cli("restore", "repo", "back")
    assert (tmp_path / "back" / log.relative_to(folder)).read_bytes() == whole
    assert (tmp_path / "back/mine.jsonl").read_text() == "no newline"


def test_an_index_names_the_blobs_and_the_records_of_erasure_without_a_key(cli, state, age_key, tmp_path):
    (state / "blobkit-erased").mkdir()
    tombstone = {"blobkit_tombstone_version": 1, "blob_id": f"sha256:{'ab' * 32}", "created_at": "2027-01-01T00:00:00Z"}
    for name in (f"{'ab' * 32}.json", "notes.txt"):
        (state / "blobkit-erased" / name).write_text(json.dumps(tombstone))
    name = cli("backup", state, "repo", "--encrypt-to", age_key, "--json").json["snapshot"]
    head, ids = index_of(tmp_path / "repo", name)
    assert (head["format"], head["erased"], ids) == (1, [f"{'ab' * 32}.json"], sorted(held(state / "blobs")))
    repository = blobkit.open_deployment(tmp_path / "repo").repository
    assert repository.blobs_of(name) == [each[7:] for each in ids]
    cli("restore", "repo", "back", "--identity", "key.txt")
    assert tree(tmp_path / "back/blobkit-erased") == tree(state / "blobkit-erased")


def test_a_later_run_sends_only_new_blobs_and_those_that_the_repository_has_lost(cli, state, tmp_path):
    cli("backup", state, "repo")
    assert cli("backup", state, "repo", "--json").json["copied"] == 0
    plant(state / "blobs", "meta", content_id(image()), image())
    files_of(tmp_path / "repo", live_ids(state)[0])[1].unlink()
    report = cli("backup", state, "repo", "--json").json
    assert (report["blobs"], report["copied"]) == (12, 2)
    archive = tmp_path / f"repo/snapshots/{report['snapshot']}.tar.zst"
    assert report["bytes"] == 100 + files_of(state, live_ids(state)[0])[0].stat().st_size + archive.stat().st_size
    cli("verify", "repo")


def test_a_blob_that_no_snapshot_names_counts_only_once_it_is_proven(cli, state, tmp_path):
    cli("backup", state, "repo")
    plant(state / "blobs", "meta", content_id(image()), image())
    flip(plant(tmp_path / "repo/blobs", "meta", content_id(image()), image()))
    assert cli("backup", state, "repo", "--json").json["copied"] == 1
    assert held(tmp_path / "repo/blobs") == held(state / "blobs")


def test_a_media_type_is_kept_in_the_spelling_that_its_id_covers(cli, home, tmp_path):
    blobs = realm(tmp_path / "realm") / "blobs"
    plant(blobs, "meerkat", content_id(image(1)), image(1), "image/PNG")
    plant(blobs, "meerkat", raw_id(image(2), "image/PNG"), image(2), "image/PNG")
    cli("backup", "realm", "repo")
    cli("verify", "repo")
    assert held(tmp_path / "repo/blobs") == pngs(image(1)) | {raw_id(image(2), "image/PNG"): ("image/PNG", image(2))}


def halt(folder):
    (folder / ".rkat/events/.projection-halts").mkdir(parents=True)
    (folder / ".rkat/events/.projection-halts/1.json").write_text("{}")


DAMAGE = {
    "corrupt": lambda folder: flip(files_of(folder, live_ids(folder)[0])[0]),
    "missing": lambda folder: [path.unlink() for path in files_of(folder, live_ids(folder)[0])],
    "database-missing": lose_database,
    "database-unreadable": lambda folder: zero_page(
        path := authority(fold_wals(folder)), root_page(path, "%authority")
    ),
    "projection-halted": halt,
}


@pytest.mark.parametrize("status", DAMAGE)
def test_a_damaged_source_is_backed_up_as_far_as_it_goes_and_marked(cli, state, tmp_path, status):
    console = rows(state / "meta_console.sqlite3")
    DAMAGE[status](state)
    report = cli("backup", state, "repo", "--json", status=1).json
    assert status in [each["status"] for each in report["problems"]]
    assert (report["sound"], "scratch" in json.dumps(report)) == (False, False)
    assert cli("restore", "repo", "--list", "--json").json["snapshots"][0]["state"] == "damaged"
    assert "source that was damaged" in cli("verify", "repo").stdout
    assert "source was damaged" in cli("restore", "repo", "back", status=1).stdout
    assert rows(tmp_path / "back/meta_console.sqlite3") == console
    assert len(held(tmp_path / "back/blobs")) == (10 if status in ("corrupt", "missing") else 11)


@pytest.mark.parametrize("ruin", [lambda data: bytes(200) + data[200:], lambda data: data[:-100], lambda data: b""])
def test_a_database_that_does_not_open_is_kept_byte_for_byte(cli, state, tmp_path, ruin):
    database = authority(fold_wals(state))
    database.write_bytes(ruined := ruin(database.read_bytes()))
    cli("backup", state, "repo", status=1)
    cli("restore", "repo", "back", status=1)
    assert (tmp_path / "back" / database.name).read_bytes() == ruined


def test_a_blob_that_was_given_up_no_longer_makes_a_snapshot_damaged(cli, written, home):
    folder = written(SQLITE)
    DAMAGE["missing"](folder)
    cli("backup", folder, "repo", status=1)
    cli("migrate", folder, "--placeholders", *APPLY, status=None)
    cli("backup", folder, "repo")
    cli("restore", "repo", "back")


def test_a_wedged_session_makes_a_snapshot_damaged(cli, written, home):
    assert "[wedged-session]" in cli("backup", written(WEDGED), "repo", "--no-keys", status=1).stdout


def test_a_blob_that_the_source_has_lost_comes_back_from_an_earlier_snapshot(cli, state, tmp_path):
    expected = held(state / "blobs")
    cli("backup", state, "repo")
    DAMAGE["missing"](state)
    cli("backup", state, "repo", status=1)
    cli("restore", "repo", "back", status=1)
    assert held(tmp_path / "back/blobs") == expected


@pytest.mark.parametrize("closed", ["config.toml", "runtime.sqlite", "mobs", "blobs/objects/528c*"])
def test_what_cannot_be_read_makes_a_snapshot_incomplete_and_not_damaged(cli, state, monkeypatch, closed):
    (state / "config.toml").write_text("")
    cli("backup", state, "repo")
    with open_to_all(state) as folder:
        next(folder.glob(closed)).chmod(0)
        (shared := folder.with_name("shared")).mkdir()
        shared.chmod(0o1777)
        monkeypatch.setenv("TMPDIR", str(shared))
        monkeypatch.setattr("tempfile.tempdir", str(shared))
        with as_nobody():
            report = cli("backup", folder, shared / "repo", "--no-keys", "--json", status=3).json
    assert {each["status"] for each in report["problems"]} == {"unreadable"}
    assert (report["targets"][0]["state"], "Permission denied" in json.dumps(report)) == ("incomplete", True)


def test_keep_drops_older_snapshots_of_that_deployment_and_never_the_last_sound_one(cli, written, state, tmp_path):
    def taken(folder, *options, status=0):
        return cli("backup", folder, "repo", *options, "--json", status=status).json["snapshot"]

    other, elsewhere, first, sound = taken(written(MOBKIT)), taken(state), taken(state), taken(state)
    rewrite_index(tmp_path / "repo", elsewhere, host="another")
    halt(state)
    taken(state, status=1)
    report = cli("backup", state, "repo", "--keep", "1", "--json", status=1).json
    assert names(tmp_path / "repo") == [other, elsewhere, sound, report["snapshot"]]
    assert (report["dropped"][0], len(os.listdir(tmp_path / "repo/snapshots"))) == (first, 8)
    shutil.rmtree(state / ".rkat")
    last = taken(state, "--keep", "2")
    assert names(tmp_path / "repo") == [other, elsewhere, report["snapshot"], last]
    cli("verify", "repo")


def test_keep_does_not_count_on_a_snapshot_that_has_lost_its_archive(cli, state, tmp_path):
    whole, lost = (cli("backup", state, "repo", "--json").json["snapshot"] for _ in range(2))
    (tmp_path / f"repo/snapshots/{lost}.tar.zst").unlink()
    halt(state)
    last = cli("backup", state, "repo", "--keep", "1", "--json", status=1).json["snapshot"]
    assert names(tmp_path / "repo") == [whole, last]


def test_a_local_repository_is_private_to_its_owner(cli, state, tmp_path):
    (tmp_path / "repo").mkdir(0o755)
    with umask(0):
        cli("backup", state, "repo")
    assert modes(tmp_path / "repo") == {0o700, 0o600}


def test_an_encrypted_archive_shows_no_session_and_no_key(cli, state, age_key, tmp_path):
    result = cli("backup", state, "repo", "--encrypt-to", age_key)
    assert "Blobs are stored as they are" in result.stdout
    (archive,) = tmp_path.glob("repo/snapshots/*.age")
    assert archive.read_bytes().startswith(b"age-encryption.org/v1\n")
    assert not list(tmp_path.glob("repo/snapshots/*.zst"))


def test_included_paths_come_back_inside_the_folder_with_word_of_where_they_were(cli, state, tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/gateway.toml").write_text("settings")
    name = cli("backup", state, "repo", "--include", "etc", "--json").json["snapshot"]
    assert f"included{tmp_path}/etc/gateway.toml" in members(tmp_path / "repo", name)
    shutil.rmtree(tmp_path / "etc")
    (waiting,) = cli("restore", "repo", "back", "--json").json["waiting"]
    assert tree(f"{waiting['path']}{tmp_path}") == {"etc/gateway.toml": b"settings"}
    assert (waiting["path"].startswith(f"{tmp_path}/back/"), (tmp_path / "etc").exists()) == (True, False)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{0} s3://bucket/prefix", "without --encrypt-to"),
        ("{0} repo --encrypt-to AGE-SECRET-KEY-1QQQ", "takes a public key"),
        ("{0} {0}/repo", "would be lost with it"),
        ("{0} {0}", "is not empty"),
        ("{0} home", "is not empty"),
        ("{0} key.txt", "Not a directory"),
        ("{0} memory:// --encrypt-to {1}", "cannot hold a repository"),
        ("{0}/blobs repo", "has no sessions"),
        ("typo repo", "no such folder"),
        ("{0} repo --keys typo", "no such folder of keys"),
        ("{0} repo --keys home --no-keys", "not both"),
        ("{0} repo --include typo", "no such file"),
        ("{0} repo --include .", "name the files beside that"),
        ("{0} repo --keep 0", "--keep"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(cli, state, age_key, tmp_path, line, cause):
    before = sorted(tmp_path.rglob("*"))
    error = cli("backup", *line.format(state, age_key).split(), status=2).stderr
    assert (cause in error, "SECRET" in error, sorted(tmp_path.rglob("*"))) == (True, False, before)


def test_the_repository_serves_as_a_store(cli, state):
    expected = held(state / "blobs")
    cli("backup", state, "repo")
    shutil.rmtree(state / "blobs")
    cli("doctor", state, "--blobs", "repo")
    cli("repair", state, "--from", "repo", "--apply")
    assert held(state / "blobs") == expected


def test_the_library_takes_an_open_deployment_and_reports_what_metrics_need(state, tmp_path):
    (part,) = blobkit.backup(blobkit.open_deployment(state), tmp_path / "repo").as_json()["targets"]
    wanted = {"target": str(state), "sessions": 5, "blobs": 11, "copied": 11, "keys": 5, "sound": True}
    assert part.items() >= (wanted | {"snapshot": names(tmp_path / "repo")[0]}).items()
    assert [each.snapshot for each in blobkit.list_snapshots(tmp_path / "repo").snapshots] == [part["snapshot"]]
    assert blobkit.restore(tmp_path / "repo", tmp_path / "back").sessions == 5
    assert meaning(tmp_path / "back") == meaning(state)


@pytest.mark.parametrize("damage", [halt, lose_database])
def test_the_doctor_names_restore(cli, written, damage):
    damage(folder := written(META))
    assert "`blobkit restore REPO FOLDER`" in cli("doctor", folder, status=1).stdout


def test_the_doctor_names_backup_before_the_bridge(cli, tmp_path):
    with closing(sqlite3.connect(realm(tmp_path / "old") / "jobs.sqlite3")) as db:
        db.execute("CREATE TABLE jobs (id)")
    said = cli("doctor", "old").stdout
    assert said.index(f"blobkit backup {tmp_path}/old REPO") < said.index("--bridge-pre-0-8-10")
