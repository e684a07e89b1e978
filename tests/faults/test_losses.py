"""Ways in which a command could lose data or break a deployment, with default settings."""

import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from support import aged, tree
from support.cures import authority, rows, sql, transcripts, without_locks
from support.deployments import (
    APPLY,
    JSONL,
    META,
    SQLITE,
    as_nobody,
    assert_whole,
    files_of,
    fold_wals,
    live_ids,
    open_to_all,
    root_page,
    zero_page,
)
from support.mishaps import killed
from support.realms import held

OLD = "pre-0.9.8-1000000000"


def test_sessions_never_point_into_a_store_that_the_runtime_does_not_read(cli, written):
    cli("copy", folder := written(META), "backup")
    assert "leave out --blobs" in cli("migrate", folder, "--blobs", "backup", *APPLY, status=1).stdout
    assert_whole(folder)
    assert f"Next: blobkit migrate {folder}\n" in cli("doctor", folder, "--blobs", "backup").stdout


@pytest.mark.parametrize("name", [META, JSONL])
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_database_that_another_deployment_shares_is_refused(cli, written, tmp_path, name, link):
    folder = fold_wals(written(name))
    other, before = shutil.copytree(folder, tmp_path / "other", copy_function=link), transcripts(folder)
    shutil.rmtree(other / "blobs")
    shutil.copytree(folder / "blobs", other / "blobs")
    assert "link" in cli("migrate", other, *APPLY, status=1).stdout
    assert transcripts(folder) == before


WRITERS = {
    "get": lambda folder, out: ["get", live_ids(folder)[0], "--store", folder, "-o", out],
    "manifest": lambda folder, out: ["manifest", "create", folder, "--force", "-o", out],
    "map": lambda folder, out: ["migrate", folder, "--map", out],
    "hydrate": lambda folder, out: ["hydrate", "agent:alice", "--store", folder, "-o", out],
    "child": lambda folder, out: ["preflight", "agent:erin", "--store", folder, "--apply", "-o", out],
}


@pytest.mark.parametrize("writer", WRITERS)
def test_no_output_replaces_a_file_of_a_deployment_by_any_name(cli, written, tmp_path, writer):
    folder, other = written(META), written(SQLITE)
    own = [authority(folder), files_of(folder, live_ids(folder)[0])[0], folder / "meta-adoption.json"]
    for number, path in enumerate([*own, authority(other), other / "realm_manifest.json"]):
        (link := tmp_path / f"link{number}.csv").symlink_to(path)
        before = path.read_bytes()
        for name in [link] if writer == "map" else [link, path]:
            assert "never written over" in cli(*WRITERS[writer](folder, name), status=2).stderr
        assert path.read_bytes() == before


def kept(cli, *arguments):
    """Why each artifact stays, after a real run."""
    report = cli("prune", *arguments, "--apply", "--json", status=None).json
    assert {each["action"] for each in report["artifacts"]} == {"kept"}
    return " ".join(each.get("reason", "young") for each in report["artifacts"])


def test_an_archive_that_the_live_blobs_are_links_into_is_kept(cli, written):
    folder = written(SQLITE)
    archive = aged(shutil.copytree(folder, folder.with_name(f"demo.{OLD}")))
    shutil.rmtree(folder / "blobs")
    shutil.copytree(archive / "blobs", folder / "blobs", copy_function=os.symlink)
    assert "leads into it" in kept(cli, folder.parent)
    assert len(held(folder / "blobs")) == 10


def test_the_backup_of_a_ruined_database_is_kept(cli, written):
    folder = aged(written(META))
    authority(folder).write_bytes(b"ruined" * 1000)
    assert "not sound" in kept(cli, folder, "--older-than-days", 0)


@pytest.mark.parametrize("below", ["", "inner"])
def test_an_archive_with_sessions_of_its_own_goes_only_when_it_is_named(cli, written, below):
    folder, archive = written(SQLITE), written(SQLITE).with_name(f"demo.{OLD}.split-brain")
    aged(shutil.copytree(written(JSONL), archive / below))
    cli("copy", archive / below, folder)
    assert "session" in kept(cli, folder.parent)
    cli("prune", folder.parent, "--discard", archive, "--apply")
    assert not archive.exists()


@pytest.mark.parametrize("suffix", [time.strftime("pre-0.9.8-%Y%m%d"), OLD])
def test_an_archive_that_was_made_today_is_young_whatever_its_name(cli, written, suffix):
    folder = written(SQLITE)
    shutil.copytree(folder, folder.with_name(f"demo.{suffix}"), copy_function=shutil.copy)
    assert kept(cli, folder.parent) == "young"


def test_tenants_that_only_share_a_realm_id_are_never_archived(cli, written):
    acme, globex = written(SQLITE), written(JSONL)
    output = cli("migrate", acme.parent, globex.parent).stdout
    assert ("share nothing" in output, "separately" in output, "--adopt-root" in output) == (True, True, False)
    cli("migrate", acme.parent, globex.parent, "--apply", "--adopt-root", acme.parent)
    assert (os.listdir(acme.parent), os.listdir(globex.parent)) == (["demo"], ["demo"])


@pytest.mark.parametrize(
    "damage",
    [
        lambda backup: sql(backup, "UPDATE session_heads SET head_json = zeroblob(length(head_json))"),
        lambda backup: os.truncate(backup, backup.stat().st_size // 2),
    ],
    ids=["zeroed", "cut short"],
)
def test_a_damaged_backup_is_named_and_never_rolled_back_to(cli, written, damage):
    run = cli("migrate", folder := written(SQLITE), "--apply", "--json").json["run"]
    (backup,) = folder.glob("blobkit-backups/*/*.backup")
    damage(backup)
    before = rows(folder)
    assert str(backup) in cli("migrate", folder, "--rollback", run, "--apply", status=1).stdout
    assert rows(folder) == before


def test_rolling_back_a_run_also_undoes_the_killed_one_that_it_finished(cli, written, tmp_path):
    pristine = written(META)
    before = transcripts(pristine)
    for number in range(1000):
        folder = shutil.copytree(pristine, tmp_path / f"try{number}")
        assert killed(3 * number, lambda: cli("migrate", folder, *APPLY, "--workers", 1))  # noqa: B023
        if transcripts(folder) != before:
            break
    (first,) = os.listdir(folder / "blobkit-backups")
    second = cli("migrate", folder, *APPLY, "--json").json["run"]
    assert first in cli("migrate", folder, "--rollback", second, *APPLY).stdout
    assert transcripts(folder) == before


def test_a_database_that_fails_sqlites_check_is_never_written(cli, written):
    database = authority(folder := fold_wals(written(SQLITE)))
    zero_page(database, root_page(database, "runtime_auth_oauth_flow_state"))
    before = without_locks(tree(folder))
    assert "restore it first" in cli("migrate", folder, "--apply", status=1).stdout
    assert without_locks(tree(folder)) == before


def test_a_realms_blobs_come_back_from_their_copy_in_its_own_layout(cli, written):
    cli("copy", folder := written(SQLITE), "backup")
    before = tree(folder / "blobs")
    shutil.rmtree(folder.parent)
    cli("copy", "backup", folder / "blobs")
    assert tree(folder / "blobs") == before


def test_blobs_in_the_wrong_layout_are_named_as_that_and_repair_uses_them(cli, written, tmp_path):
    cli("copy", folder := written(SQLITE), "backup", "--layout", "meta")
    before = held(folder / "blobs")
    shutil.rmtree(folder / "blobs")
    (tmp_path / "backup").rename(folder / "blobs")
    assert "Meta's layout" in cli("doctor", folder, status=1).stdout
    cli("repair", folder, "--apply")
    assert len(list(folder.glob("blobs/??/*.json"))) == len(before)
    cli("doctor", folder)


def test_another_users_read_leaves_nothing_that_locks_the_owner_out(cli, written, tmp_path):
    folder = written(SQLITE)
    with closing(sqlite3.connect(authority(folder))) as db:
        db.execute("PRAGMA user_version = 7")
        snapshot = shutil.copytree(folder, tmp_path / "snapshot", ignore=shutil.ignore_patterns("*-shm"))
    sessions = cli("doctor", folder, "--json").json["sessions"]
    with open_to_all(snapshot) as shared:
        subprocess.run(["chmod", "-R", "a+rX", shared], check=True)
        shared.chmod(0o777)
        before = set(shared.rglob("*"))
        assert (shared / "sessions.sqlite3-wal").stat().st_size
        with as_nobody():
            assert len(cli("doctor", shared, "--json").json["sessions"]) == len(sessions)
        assert set(shared.rglob("*")) == before
