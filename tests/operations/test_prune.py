"""`blobkit prune`: rkat's names, age rule and report, and never the only copy of a blob."""

import os
import shlex
import time

import pytest
from support import aged, content_id, flip, image, plant, tree
from support.mishaps import each_outcome, failing, killed
from support.realms import held, locked, pngs, realm

from blobkit.adapters.prune import prune
from blobkit.artifacts import ArtifactName

OLD = "pre-0.9.8-1000000000"
A, B = image(1), image(2)


@pytest.fixture
def cli(cli, tmp_path):
    """Runs a command on files that were all written long ago."""

    def run(*arguments, **options):
        aged(tmp_path)
        return cli(*arguments, **options)

    return run


def touch(path, data=b"12345"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def actions(report):
    return {os.path.basename(artifact["path"]): artifact["action"] for artifact in report["artifacts"]}


@pytest.mark.parametrize(
    ("name", "parsed"),
    [
        ("x.db.pre-0.9.8-1790000000", ("backup-artifact", "x.db", 1790000000)),
        ("a.pre-b.pre-1.2-17.split-brain", ("backup-artifact", "a.pre-b", 17)),
        ("index.sqlite3.corrupt-17", ("quarantined-index", "index.sqlite3", 17)),
        *[(name, None) for name in ("notes.pre-release", "x.pre-1-17", "x.pre-0.9.0-rc1-17", ".pre-1.2-17")],
        *[(name, None) for name in ("x.pre-1.2-17.incarnation-custody", "x.pre-1.2-17.a.b", "x.pre-1.2-17\n")],
        *[(name, None) for name in (".corrupt-17", "x.corrupt-", "x.corrupt-17.bak", "x.corrupt-\u0663")],
    ],
)
def test_only_rkats_names_are_artifacts(name, parsed):
    assert ArtifactName.parse(name) == (parsed and ArtifactName(*parsed))


def test_the_age_is_whole_days_since_the_time_in_the_name(cli, tmp_path):
    home, now = realm(tmp_path / "root/home"), int(time.time())
    for name, seconds in {"due": 30 * 86400, "young": 30 * 86400 - 600, "future": -86400 * 9}.items():
        os.utime(touch(home / f"{name}.pre-0.9.8-{now - seconds}"), (0, 0))
    report = cli("prune", "--root", "root", "--json").json
    assert [(found["age_days"], found["action"]) for found in report["artifacts"]] == [
        (30, "would-delete"),
        (0, "kept"),
        (29, "kept"),
    ]
    assert set(actions(cli("prune", "root", "--older-than-days", 0, "--json").json).values()) == {"would-delete"}


def test_it_looks_where_rkat_looks_and_deletes_only_with_apply(cli, tmp_path):
    root = tmp_path / "project ?#/.rkat/realms"
    home = realm(root / "home", A)
    doomed = [root / f"x.{OLD}", home / f"tasks.db.{OLD}", home / f"memory/m.{OLD}", home / f"mobs/m.{OLD}"]
    doomed += [home / "sessions_jsonl/index.corrupt-1000000000", root / f"folder.{OLD}/file"]
    spared = [home / "blobs/00/x.json.corrupt-17", home / f"folder.{OLD}/file", root / "folder.corrupt-17/file"]
    spared += [home / "notes.pre-release", home / f"artifacts/a.{OLD}", home / "realm.mfence"]
    for path in doomed + spared:
        touch(path)
    before = tree(tmp_path)
    report = cli("prune", "project ?#", "--json").json
    assert list(report) == ["mode", "swept_roots", "older_than_days", "artifacts", "errors"]
    assert (report["mode"], report["swept_roots"], tree(tmp_path)) == ("dry_run", [str(root)], before)
    first = {"path": str(doomed[-1].parent), "kind": "backup-artifact", "bytes": 5, "action": "would-delete"}
    assert report["artifacts"][0] == first | {"age_days": (int(time.time()) - 1000000000) // 86400}
    assert list(actions(cli("prune", root, "--apply", "--json").json).values()) == ["deleted"] * 5
    assert set(before) - set(tree(tmp_path)) == {str(path.relative_to(tmp_path)) for path in doomed}
    assert cli("prune", root, "--apply", "--json").json["artifacts"] == []


def test_a_realm_filter_spares_other_realms(cli, tmp_path):
    for name in ("home", "work"):
        touch(realm(tmp_path / "root" / name, realm_id=name) / f"{name}.db.{OLD}")
        realm(tmp_path / f"root/{name}.{OLD}", realm_id=name)
    assert set(actions(cli("prune", "root", "--realm", "home", "--json").json)) == {f"home.{OLD}", f"home.db.{OLD}"}
    assert "no realm typo" in cli("prune", "root", "--realm", "typo", status=2).stderr


@pytest.mark.parametrize("trouble", ["absent", "corrupt", "misplaced"])
def test_an_archive_stays_until_its_only_copy_is_rescued(cli, tmp_path, trouble):
    home = realm(tmp_path / "a/home", A)
    archive = realm(tmp_path / f"b c/home.{OLD}.split-brain", A, B)
    if trouble == "corrupt":
        flip(plant(home / "blobs", "meerkat", content_id(B), B))
    if trouble == "misplaced":
        (archive / "blobs" / content_id(B)[7:9]).rename(archive / "blobs/00")
    before = tree(archive)
    output = cli("prune", "a", "b c", "--apply").stdout
    assert f"it holds 1 good blob that {home} lacks" in output
    assert tree(archive) == before
    cli(*shlex.split(output.splitlines()[-1])[2:])
    assert actions(cli("prune", "a", "b c", "--apply", "--json").json) == {archive.name: "deleted"}
    assert held(home / "blobs") == pngs(A, B)
    assert cli("prune", "a", "b c", "--apply", "--json").json["artifacts"] == []


def test_an_archive_whose_live_realm_is_not_among_the_targets_stays(cli, tmp_path):
    realm(tmp_path / "b/other", A, realm_id="other")
    realm(tmp_path / f"b/home.{OLD}", A)
    flip(next(realm(tmp_path / f"b/junk.{OLD}", A, realm_id="junk").glob("blobs/*/*.json")))
    report = cli("prune", "b", "--apply", "--json").json
    assert actions(report) == {f"home.{OLD}": "kept", f"junk.{OLD}": "deleted"}
    assert "no live copy of home" in report["artifacts"][0]["reason"]


def test_an_archive_that_cannot_be_read_stays(cli, tmp_path):
    realm(tmp_path / "root/home")
    (realm(tmp_path / f"root/home.{OLD}") / "blobs").symlink_to(tmp_path / "unmounted")
    assert actions(cli("prune", "root", "--apply", "--json", status=1).json) == {f"home.{OLD}": "kept"}


def test_nothing_is_deleted_through_a_link_or_from_under_one(cli, tmp_path):
    home, outside = realm(tmp_path / "root/home"), touch(tmp_path / f"outside/file.{OLD}")
    (home / "blobs").symlink_to(realm(tmp_path / f"root/home.{OLD}", A) / "blobs")
    (home / "mobs").symlink_to(outside.parent)
    (tmp_path / f"root/link.{OLD}").symlink_to(elsewhere := touch(tmp_path / "elsewhere/file").parent)
    touch(tmp_path / f"root/folder.{OLD}/file").with_name("link").symlink_to(outside.parent)
    assert actions(cli("prune", "root", "--apply", "--json").json) == {
        f"folder.{OLD}": "deleted",
        f"home.{OLD}": "kept",
        f"link.{OLD}": "deleted",
    }
    assert (outside.exists(), tree(elsewhere), held(home / "blobs")) == (True, {"file": b"12345"}, pngs(A))


def test_a_state_directory_keeps_what_its_upgrade_still_needs(cli, written):
    state, first_boot = written("meta-0.9.7-upgraded"), "storage-migrate-native.first-boot.json"
    for path in state.glob("*.pre-*"):
        path.unlink()
    for name in (first_boot, f"{first_boot}.{OLD}", f"runtime.sqlite.{OLD}", "agent-memory/m.corrupt-1000000000"):
        touch(state / name)
    plant(state / f"blobs.{OLD}", "meta", content_id(A), A)
    journal = touch(state / "storage-migrate-native.journal.json")
    assert set(actions(cli("prune", state, "--apply", "--json").json).values()) == {"kept"}
    journal.unlink()
    assert actions(cli("prune", state, "--apply", "--json").json) == {
        f"blobs.{OLD}": "kept",
        f"runtime.sqlite.{OLD}": "deleted",
        f"{first_boot}.{OLD}": "kept",
        "m.corrupt-1000000000": "deleted",
    }


@pytest.mark.parametrize("target", ["typo", "documents", f"documents/report.{OLD}", "s3://bucket/prefix"])
def test_a_folder_that_holds_no_deployment_is_never_pruned(cli, tmp_path, target):
    touch(tmp_path / "documents/letter.txt")
    touch(tmp_path / f"documents/report.{OLD}/file")
    before = tree(tmp_path)
    assert target in cli("prune", target, "--apply", status=2).stderr
    assert tree(tmp_path) == before


def test_a_held_fence_refuses_with_nothing_changed(cli, tmp_path):
    touch((home := realm(tmp_path / "root/home", A)) / f"sessions.sqlite3.{OLD}")
    realm(tmp_path / f"root/home.{OLD}", A)
    with locked(home / "realm.mfence"):
        before = tree(tmp_path)
        assert cli("prune", "root", "--apply", status=1).stderr.count("maintenance fence held") == 2
    assert tree(tmp_path) == before


@pytest.mark.parametrize("mishap", [failing, killed])
def test_no_only_copy_goes_wherever_it_stops_and_a_rerun_finishes(tmp_path, mishap):
    root = realm(tmp_path / "root/home", A).parent
    realm(root / f"home.{OLD}.spare", A)
    needed = realm(root / f"home.{OLD}.needed", B)
    aged(root)

    def run():
        return not prune([root], apply=True).errors

    for claimed in each_outcome(mishap, root, run):
        assert claimed or run()
        assert sorted(root.iterdir()) == [root / "home", needed]
        assert (held(root / "home/blobs"), held(needed / "blobs")) == (pngs(A), pngs(B))


def test_blobkits_own_runs_and_damaged_files_go_only_with_the_option_and_once_they_are_spare(cli, written):
    folder = written("realms-0.9.8-sqlite")
    run = folder / "blobkit-backups" / cli("migrate", folder, "--apply", "--json").json["run"]
    good = next(folder.glob("blobs/*/*.json"))
    spare = touch(good.with_name(f"{good.name}.corrupt-{10**18}"))
    last = touch(folder / f"blobs/00/{'0' * 64}.json.corrupt-{10**18}")
    assert cli("prune", folder, "--json").json["artifacts"] == []
    assert actions(cli("prune", folder, "--own", "--json").json)[run.name] == "kept"
    run = run.rename(run.with_name("20200101T000000Z-000000"))
    report = cli("prune", folder, "--own", "--apply", "--json").json
    assert actions(report) == {run.name: "deleted", spare.name: "deleted", last.name: "kept"}
    assert (run.exists(), spare.exists(), good.exists()) == (False, False, True)


def test_a_runs_backup_stays_while_the_live_database_has_lost_its_sessions(cli, written):
    cli("migrate", folder := written("realms-0.9.8-sqlite"), "--apply")
    (folder / "sessions.sqlite3").write_bytes(b"ruined" * 1000)
    assert set(actions(cli("prune", folder, "--own", "--older-than-days", 0, "--apply", "--json").json).values()) == {
        "kept"
    }
