"""One realm in several folders: the report, and adopting one copy."""

import fcntl
import re
import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest
from support import EXPECTED, content_id, flip, image, plant, tree
from support.mishaps import each_outcome, failing, killed
from support.realms import held, locked, pngs, realm

from blobkit.adapters import open_deployments
from blobkit.adapters.split_brain import resolve_split_brain
from blobkit.cli.render.split_brain import say_split_brain

SHARED, MINE, THEIRS = image(1), image(2), image(3)


@pytest.fixture
def roots(tmp_path):
    realm(tmp_path / "all/a/home", SHARED, MINE)
    realm(tmp_path / "all/b ?#%/home", SHARED, THEIRS)
    return tmp_path / "all/a", tmp_path / "all/b ?#%"


def resolve(roots, **options):
    return resolve_split_brain(open_deployments(roots).deployments, fence_wait_secs=0, **options)


def as_json(roots, **options):
    (report,) = resolve(roots, **options)
    return msgspec.to_builtins(report)


def file_of(data):
    return f"blobs/{content_id(data)[7:9]}/{content_id(data)[7:]}.json"


def contents(folder):
    """The files, less empty lock files."""
    return {name: data for name, data in tree(folder).items() if data}


@pytest.mark.parametrize("options", [{}, {"apply": True}, {"adopt_root": "all/a"}])
def test_without_both_options_it_reports_in_rkats_shape_and_changes_nothing(roots, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    before = tree(tmp_path)
    report = as_json(roots, **options)
    assert report["locations"] == [str(root / "home") for root in roots]
    assert {entry["file"]: entry["status"] for entry in report["files"]} == {
        file_of(SHARED): {"kind": "equal"},
        file_of(MINE): {"kind": "only_in", "location": str(roots[0] / "home")},
        file_of(THEIRS): {"kind": "only_in", "location": str(roots[1] / "home")},
    }
    assert (report["resolution"]["kind"], set(report["resolution"])) == ("refused", {"kind", "reason"})
    assert tree(tmp_path) == before


def test_a_link_to_a_realm_is_no_second_copy(roots, tmp_path):
    (tmp_path / "link").symlink_to(roots[0])
    assert resolve([roots[0], tmp_path / "link"]) == []


def test_sessions_in_rows_are_compared_one_by_one(written, tmp_path):
    first = written("realms-0.9.8-sqlite")
    second = shutil.copytree(first, tmp_path / "other/demo")
    one, two = sorted(EXPECTED["realms-0.9.8-sqlite"])
    assert (as_json([first, second])["sessions_equal"], as_json([first, second])["sessions"]) == (2, [])
    with closing(sqlite3.connect(second / "sessions.sqlite3")) as db, db:
        db.execute("UPDATE session_strand_messages SET message_json = '{}' WHERE session_id = ? AND seq = 0", [one])
        for (table,) in db.execute(
            "SELECT name FROM sqlite_master WHERE name GLOB 'session*' AND type = 'table'"
        ).fetchall():
            if any(column[1] == "session_id" for column in db.execute(f"PRAGMA table_info({table})")):
                db.execute(f"DELETE FROM {table} WHERE session_id = ?", [two])
    before = tree(tmp_path)
    assert as_json([first, second])["sessions"] == [
        {"session_id": one, "status": {"kind": "divergent"}},
        {"session_id": two, "status": {"kind": "only_in", "location": str(first)}},
    ]
    assert tree(tmp_path) == before


def test_the_sessions_of_a_jsonl_realm_are_compared_one_by_one(written, tmp_path):
    first = written("realms-0.9.8-jsonl")
    second = shutil.copytree(first, tmp_path / "other/demo")
    changed = min(EXPECTED["realms-0.9.8-jsonl"])
    with closing(sqlite3.connect(second / "runtime.sqlite3")) as db, db:
        db.execute("UPDATE runtime_whole_blob_authority SET store_revision = 99 WHERE session_id = ?", [changed])
    (second / "sessions_jsonl/new.jsonl").write_text("{}")
    report = as_json([first, second])
    assert report["sessions_equal"] == 1
    assert report["sessions"] == [
        {"session_id": changed, "status": {"kind": "divergent"}},
        {"session_id": "new", "status": {"kind": "only_in", "location": str(second)}},
    ]


def test_what_only_two_of_three_copies_hold_is_divergent(roots, tmp_path):
    third = realm(tmp_path / "c/home", MINE)
    statuses = {entry["file"]: entry["status"]["kind"] for entry in as_json([*roots, third])["files"]}
    assert statuses == {file_of(SHARED): "divergent", file_of(MINE): "divergent", file_of(THEIRS): "only_in"}


def test_adopting_takes_the_blobs_along_and_archives_the_rest_read_only(roots, capsys):
    kept, other = (root / "home" for root in roots)
    flip(kept / file_of(SHARED))
    flip(plant(other / "blobs", "meerkat", content_id(image(4)), image(4)))
    before, deployments = contents(other), open_deployments(roots).deployments
    (report,) = resolve_split_brain(deployments, apply=True, adopt_root=roots[0])
    (archive,) = roots[1].iterdir()
    assert re.fullmatch(r"home\.pre-\d+(\.\d+)+-\d{10}\.split-brain", archive.name)
    assert msgspec.to_builtins(report.resolution) == {
        "kind": "archived",
        "adopted": str(kept),
        "archived": [str(archive)],
    }
    assert (held(kept / "blobs"), report.blobs_copied) == (pngs(SHARED, MINE, THEIRS), 2)
    assert contents(archive) == before
    assert not any(path.stat().st_mode & 0o222 for path in [archive, *archive.rglob("*")])
    say_split_brain([report])
    assert f"{content_id(image(4))} is corrupt" in capsys.readouterr().out
    after = tree(roots[0].parent)
    assert resolve(roots, apply=True, adopt_root=roots[0]) == []
    assert tree(roots[0].parent) == after


def test_the_refusal_gives_a_command_for_each_choice(roots, capsys):
    say_split_brain(resolve(roots))
    a, b = str(roots[0]), f"'{roots[1]}'"
    assert capsys.readouterr().out.splitlines()[-2:] == [
        f"    blobkit migrate {a} {b} --apply --adopt-root {choice}" for choice in (a, b)
    ]


def test_a_root_that_holds_no_copy_is_refused(roots, tmp_path):
    before = tree(tmp_path)
    assert "does not name one copy" in as_json(roots, apply=True, adopt_root=tmp_path)["resolution"]["reason"]
    assert tree(tmp_path) == before


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    ("lock", "cause"),
    [
        ("realm.mfence", "holds the fence"),
        ("sessions.sqlite3.mpresence", "holds the fence"),
        ("sessions.sqlite3.execution-custody", "runtime"),
    ],
)
def test_a_held_fence_or_an_idle_runtime_refuses_with_nothing_changed(roots, tmp_path, side, lock, cause):
    sqlite3.connect(roots[side] / "home/sessions.sqlite3").close()
    before = contents(tmp_path)
    with locked(roots[side] / "home" / lock, fcntl.LOCK_SH):
        resolution = as_json(roots, apply=True, adopt_root=roots[0])["resolution"]
    assert resolution["kind"] == "refused"
    assert cause in resolution["reason"]
    assert contents(tmp_path) == before


@pytest.mark.parametrize("spoil", ["link", "database"])
def test_nothing_is_archived_on_an_incomplete_comparison(roots, tmp_path, spoil):
    other = roots[1] / "home"
    if spoil == "link":
        (other / "blobs").rename(tmp_path / "volume")
        (other / "blobs").symlink_to(tmp_path / "volume")
    else:
        (other / "sessions.sqlite3").write_bytes(b"no database" * 100)
    before = contents(tmp_path)
    report = as_json(roots, apply=True, adopt_root=roots[0])
    assert (report["resolution"]["kind"], len(report["errors"])) == ("refused", 1)
    assert spoil != "link" or {entry["status"]["kind"] for entry in report["files"]} == {"unknown"}
    assert contents(tmp_path) == before


@pytest.mark.parametrize("mishap", [failing, killed])
def test_no_blob_is_lost_wherever_it_stops_and_a_rerun_finishes(tmp_path, mishap):
    roots = [realm(tmp_path / "all/a/home").parent, realm(tmp_path / "all/b/home", THEIRS).parent]

    def adopt():
        found = open_deployments(roots)
        reports = resolve_split_brain(found.deployments, apply=True, adopt_root=roots[0])
        return not (found.errors or found.unsearched) and all(report.resolved for report in reports)

    for claimed in each_outcome(mishap, tmp_path / "all", adopt):
        (other,) = roots[1].iterdir()
        assert held(other / "blobs") == pngs(THEIRS)
        assert claimed or adopt()
        assert held(roots[0] / "home/blobs") == pngs(THEIRS)
        assert not (roots[1] / "home").exists()
