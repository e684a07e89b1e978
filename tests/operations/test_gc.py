"""`gc`: only what nothing names is set aside, and only what stays so is deleted."""

import gzip
import json
import os
import random
import shutil
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import pytest
from support import aged, content_id, image, plant, tree
from support.cures import authority
from support.deployments import (
    APPLY,
    GENERATIONS,
    JSONL,
    META,
    MOBKIT,
    SQLITE,
    files_of,
    fold_wals,
    lose_database,
    root_page,
    zero_page,
)
from support.histories import SOUND, say
from support.mishaps import each_outcome, failing, killed
from support.realms import held, locked, realm
from support.stored import block, insert, sql

from blobkit import Plan, gc

DATA, ORPHAN = image(1), content_id(image(1))


def add(folder, data, media_type="image/png"):
    layout = "meta" if (folder / "blobs/objects").exists() else "meerkat"
    plant(folder / "blobs", layout, blob_id := content_id(data, media_type), data, media_type)
    aged(folder / "blobs")
    return blob_id


def ids(moved):
    return [each["blob_id"] for each in moved]


def age_runs(folder):
    for number, run in enumerate(sorted(folder.glob("blobkit-garbage/*"))):
        run.rename(run.with_name(f"20200101T00000{number}Z-000000"))


@pytest.mark.parametrize("name", GENERATIONS)
def test_an_old_orphan_is_set_aside_and_deleted_only_thirty_days_later(cli, written, name):
    before = held((folder := written(name)) / "blobs")
    add(folder, DATA)
    files = tree(folder)
    planned = cli("gc", folder, "--json").json
    assert (ids(planned["collected"]), planned["kept"], tree(folder)) == ([ORPHAN], len(before), files)
    assert cli("gc", folder, *APPLY, "--json").json["collected"] == planned["collected"]
    (run,) = folder.glob("blobkit-garbage/*")
    assert (held(folder / "blobs"), held(run)) == (before, {ORPHAN: ("image/png", DATA)})
    cli("doctor", folder)
    again = cli("gc", folder, "--older-than-days", 0, *APPLY, "--json").json
    assert (again["deleted"], again["waiting"]) == ([], 1)
    age_runs(folder)
    assert ids(cli("gc", folder, *APPLY, "--json").json["deleted"]) == [ORPHAN]
    assert (os.listdir(folder / "blobkit-garbage"), held(folder / "blobs")) == ([], before)


def test_a_blob_is_as_young_as_its_newest_file(cli, written):
    add(folder := written(META), DATA)
    files_of(folder, ORPHAN)[1].touch()
    report = cli("gc", folder, "--json").json
    assert (report["collected"], report["young"]) == ([], 1)
    assert ids(cli("gc", folder, "--older-than-days", 0, "--json").json["collected"]) == [ORPHAN]


@pytest.mark.parametrize("restorer", ["gc", "repair"])
def test_what_has_been_named_since_comes_back(cli, written, restorer):
    add(folder := written(JSONL), DATA)
    cli("gc", folder, "--apply")
    say(folder, SOUND, block(ORPHAN))
    age_runs(folder)
    cli("doctor", folder, status=1)
    cli(restorer, folder, "--apply")
    cli("doctor", folder)
    assert held(folder / "blobs")[ORPHAN] == ("image/png", DATA)


SPELLINGS = [
    lambda blob_id: blob_id.encode(),
    lambda blob_id: blob_id[7:].upper().encode(),
    lambda blob_id: f"see /blobs/sha256%3A{blob_id[7:]}abc".encode(),
    lambda blob_id: json.dumps(json.dumps({"blob_id": blob_id})).encode(),
    lambda blob_id: json.dumps({"payload": list(blob_id[7:].encode())}, separators=(",", ":")).encode(),
    lambda blob_id: json.dumps(json.dumps(list(json.dumps([blob_id]).encode()), indent=8)).encode(),
    lambda blob_id: blob_id.encode("utf-16"),
    lambda blob_id: b"x" * 5000 + blob_id.encode() + b"x" * 5000,
]


@pytest.mark.parametrize("name", GENERATIONS)
def test_no_blob_is_taken_whose_id_is_in_any_table_or_file_in_any_spelling(cli, written, name):
    """Each place gets each spelling, of a blob that nothing else names."""
    folder, chance, planted = fold_wals(written(name)), random.Random(name), {}
    layout = "meta" if (folder / "blobs/objects").exists() else "meerkat"

    def texts(place):
        for spell in SPELLINGS:
            plant(folder / "blobs", layout, blob_id := content_id(data := image(len(planted) + 2, 20)), data)
            planted[blob_id] = place
            yield spell(blob_id)

    for path in sorted(each for each in folder.rglob("*") if each.is_file() and "blobs" not in each.parts):
        if not path.read_bytes().startswith(b"SQLite format"):
            path.write_bytes(b"\n".join([path.read_bytes().ljust(10_000), *texts(path)]))
            continue
        path.chmod(0o644)
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("PRAGMA ignore_check_constraints = ON")
            rules = "SELECT type, name FROM sqlite_master WHERE type IN ('trigger', 'index') AND sql NOT NULL"
            for kind, rule in db.execute(rules).fetchall():
                db.execute(f"DROP {kind} {rule}")
            for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                columns = db.execute("SELECT name, type FROM pragma_table_info(?)", (table,)).fetchall()
                free = [column for column, kind in columns if kind != "INTEGER"]
                if not free or table == "meerkat_schema":
                    continue
                text, chosen = b" ".join(texts(f"{path} {table}")), chance.choice(free)
                row = [
                    10**9 if kind == "INTEGER" else text if column == chosen else "filler" for column, kind in columns
                ]
                db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' for _ in row)})", row)
    add(folder, DATA)
    report = cli("gc", folder, "--json").json
    assert ([planted.get(each) for each in ids(report["collected"])], len(planted) > 300) == ([None], True)


def test_a_blob_that_a_kept_blob_of_text_names_is_kept(cli, written):
    folder = written(SQLITE)
    orphan, lone = add(folder, DATA), add(folder, image(2))
    inner = add(folder, json.dumps({"image": orphan}).encode(), "application/json")
    outer = add(folder, inner.encode(), "text/plain")
    dead = add(folder, lone.encode(), "text/plain")
    (folder / "notes.txt").write_text(outer)
    assert set(ids(cli("gc", folder, "--json").json["collected"])) == {lone, dead}


def in_a_tar(path, source):
    with tarfile.open(path, "w:gz") as archive:
        archive.add(source, "demo")


def in_a_zip(path, source):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(authority(source), "runtime.sqlite3")


@pytest.mark.parametrize(
    ("place", "make"),
    [
        ("../demo.pre-0.9.8-1000000000.split-brain", shutil.copytree),
        ("../demo.bak", shutil.copytree),
        ("../demo-monday.tar.gz", lambda source, path: in_a_tar(path, source)),
        ("old/monday.zip", lambda source, path: in_a_zip(path, source)),
        (
            "blobkit-backups/20200101T000000Z-000000/runtime.sqlite3.backup",
            lambda source, path: shutil.copy(authority(source), path),
        ),
        ("logs/gateway.log.gz", lambda source, path: path.write_bytes(gzip.compress(ORPHAN.encode()))),
        ("blobs/notes/note.txt", lambda source, path: path.write_text(ORPHAN)),
        ("linked", lambda source, path: path.symlink_to(source)),
    ],
)
def test_a_backup_or_an_archive_keeps_what_it_names(cli, written, tmp_path, place, make):
    folder = written(JSONL)
    say(old := shutil.copytree(folder, tmp_path / "old"), SOUND, block(ORPHAN))
    (path := folder / place).parent.mkdir(parents=True, exist_ok=True)
    make(fold_wals(old), path)
    add(folder, DATA)
    unnamed = add(folder, image(2))
    assert ids(cli("gc", folder, "--json").json["collected"]) == [unnamed]


def test_a_neighbour_that_shares_the_store_keeps_what_it_names_and_cannot_collect(cli, written):
    folder = written(JSONL)
    other = shutil.copytree(folder, folder.with_name("other"), ignore=shutil.ignore_patterns("blobs"))
    (other / "blobs").symlink_to(folder / "blobs")
    say(other, SOUND, block(add(folder, DATA)))
    assert cli("gc", folder, "--json").json["collected"] == []
    assert "another deployment may use" in cli("gc", other, status=1).stderr


def damaged_archive(folder):
    (folder / "old.tar.gz").write_bytes(gzip.compress(random.Random(0).randbytes(9000))[:5000])


def damaged_backup(folder):
    backup = shutil.copy(authority(fold_wals(folder)), folder / "sessions.sqlite3.pre-0.9.8-1000000000")
    zero_page(backup, root_page(authority(folder), "session_strand_messages"))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda folder: (folder / "link").symlink_to("unmounted"),
        lambda folder: (folder / "blobs/zz").symlink_to("unmounted"),
        lambda folder: (folder / "old.age").write_bytes(b"age-encryption.org/v1"),
        lambda folder: next(folder.glob("blobs/2*/*.json")).write_bytes(b"no longer JSON"),
        damaged_archive,
        damaged_backup,
    ],
)
def test_nothing_is_collected_or_deleted_while_anything_cannot_be_read(cli, written, spoil):
    add(folder := written(SQLITE), image(2))
    cli("gc", folder, "--apply")
    age_runs(folder)
    add(folder, DATA)
    spoil(folder)
    before = tree(folder)
    assert "not read" in cli("gc", folder, "--apply", status=3).stdout
    assert tree(folder) == before


@pytest.mark.parametrize("target", ["blobs", "no database", "lost database", "provider"])
def test_a_store_without_its_sessions_is_refused(cli, written, tmp_path, target):
    folder = realm(tmp_path / "home", DATA) if target == "no database" else written(SQLITE)
    if target == "lost database":
        lose_database(folder)
    if target == "provider":
        (folder / "realm_manifest.json").write_text('{"realm_id":"demo","backend":"external:postgres"}')
    before = held(aged(folder / "blobs"))
    cli("gc", folder / "blobs" if target == "blobs" else folder, "--apply", status=1)
    assert held(folder / "blobs") == before


def test_it_keeps_the_runtime_out_as_migrate_does(cli, written):
    add(folder := written(META), DATA)
    with locked(folder / "meta-runtime.lock"):
        assert "a runtime is running" in cli("gc", folder, *APPLY, status=1).stdout
        assert ids(cli("gc", folder, "--json").json["collected"]) == [ORPHAN]
    add(folder := written(MOBKIT), DATA)
    assert "--writers-stopped" in cli("gc", folder, "--apply", status=1).stdout
    assert ORPHAN in held(folder / "blobs")


def test_it_prints_nothing_of_what_it_reads(cli, written):
    add(folder := written(SQLITE), DATA)
    insert(authority(folder), "runtime_auth_oauth_flow_state", state_json=b"SECRET " + ORPHAN.encode())
    (folder / "credentials.json").write_text("SECRET")
    assert "SECRET" not in cli("gc", folder).output + cli("du", folder, "--json").output


@pytest.mark.parametrize("mishap", [failing, killed])
def test_no_blob_is_lost_wherever_it_stops_and_a_rerun_finishes(tmp_path, mishap):
    folder = tmp_path / "state"
    (folder / "blobs/objects").mkdir(parents=True)
    sql(folder / "runtime.sqlite", "CREATE TABLE meerkat_schema (domain, version)")
    returning = add(folder, image(2))
    gc(folder, apply=True)
    (folder / "notes.txt").write_text(returning)
    add(folder, DATA)

    def run():
        report = gc(folder, apply=True, plan=Plan(workers=1))
        return not (report.stopped or report.unread)

    def aside():
        return {blob_id: blob for run in folder.glob("blobkit-garbage/*") for blob_id, blob in held(run).items()}

    for claimed in each_outcome(mishap, folder, run):
        assert (aside() | held(folder / "blobs")).keys() == {returning, ORPHAN}
        assert claimed or run()
        assert (list(held(folder / "blobs")), aside()[ORPHAN]) == ([returning], ("image/png", DATA))


def test_in_a_backup_a_blob_that_no_snapshot_names_is_collected_the_same_way(cli, written, tmp_path):
    add(folder := written(JSONL), DATA)
    say(folder, SOUND, block(ORPHAN))
    cli("backup", folder, repo := tmp_path / "repo")
    assert cli("gc", aged(repo), "--json").json["collected"] == []
    shutil.rmtree(folder)
    cli("backup", written(JSONL), repo, "--keep", 1)
    (running := repo / "running/20200101T000000.000Z-000000").touch()
    assert "is running" in cli("gc", repo, "--apply", status=1).stdout
    running.unlink()
    assert ids(cli("gc", repo, "--apply", "--json").json["collected"]) == [ORPHAN]
    cli("verify", repo)
    cli("restore", repo, "restored")
    assert ids(cli("gc", repo, "--delete-after-days", 0, "--apply", "--json").json["deleted"]) == [ORPHAN]


def test_a_backup_that_begins_meanwhile_gets_its_blobs_back(cli, written, tmp_path, monkeypatch):
    cli("backup", written(JSONL), repo := tmp_path / "repo")
    add(repo, DATA)
    answers = iter([[], ["a run"]])
    monkeypatch.setattr("blobkit.snapshots.repository.Repository.in_progress", lambda self: next(answers))
    assert "began meanwhile" in cli("gc", repo, "--apply", status=1).stdout
    assert ORPHAN in held(repo / "blobs")
