"""`blobkit copy`: verified, incremental, and keeping every id."""

import errno
import json
import os
import shutil

import pytest
from support import JPEG, b64, content_id, flip, image, plant, raw_id, tree
from support.mishaps import each_outcome, failing, killed
from support.realms import held, locked, pngs, realm

from blobkit import copy_store
from blobkit.adapters import open_store
from blobkit.scan.plan import Plan

LAYOUTS = ["meerkat", "meta"]
A, B, C = image(1), image(2, 300_000), image(3, signature=JPEG)
BLOBS = {
    content_id(A): ("image/png", A),
    raw_id(B): ("image/png", B),
    content_id(C, "image/JPEG"): ("image/JPEG", C),
    raw_id(b"notes", "text/plain"): ("text/plain", b"notes"),
}


def fill(folder, layout):
    return {blob_id: plant(folder, layout, blob_id, data, kind) for blob_id, (kind, data) in BLOBS.items()}


@pytest.mark.parametrize("origin", LAYOUTS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_id_and_type_is_kept_and_a_second_run_changes_nothing(cli, tmp_path, origin, layout):
    fill(source := tmp_path / "a ?#%é", origin)
    before = tree(source)
    report = cli("copy", source, "b", "--layout", layout, "--json").json
    assert (report["copied"], report["present"], report["problems"]) == (4, 0, [])
    assert held(tmp_path / "b") == BLOBS
    assert (tmp_path / "b" / "objects").exists() == (layout == "meta")
    copied = tree(tmp_path / "b")
    again = cli("copy", source, "b", "--json").json
    assert (again["copied"], again["present"], again["unusable"]) == (0, 4, report["unusable"])
    assert (tree(source), tree(tmp_path / "b")) == (before, copied)


@pytest.mark.parametrize(
    ("layout", "unusable"),
    [("meta", {content_id(C, "image/JPEG")}), ("meerkat", {content_id(C, "image/JPEG"), raw_id(B)})],
)
def test_legacy_ids_that_the_destination_cannot_attest_are_named(cli, tmp_path, layout, unusable):
    fill(tmp_path / "a", "meta")
    assert "cannot attest" in cli("copy", "a", "b", "--layout", layout).stdout
    assert {blob["blob_id"] for blob in cli("copy", "a", "b", "--json").json["unusable"]} == unusable


def test_text_that_is_no_base64_survives_a_trip_through_metas_layout(cli, tmp_path):
    kind, text = "application/vnd.meerkat.shell-result+json", '{"out":"é\\n"}'
    digest = raw_id(text.encode(), kind)[7:]
    (path := tmp_path / "a" / digest[:2] / f"{digest}.json").parent.mkdir(parents=True)
    path.write_text(json.dumps({"media_type": kind, "data": text}, separators=(",", ":"), ensure_ascii=False))
    for copied in (1, 0):
        report = cli("copy", "a", "b", "--layout", "meta", "--json").json
        assert (report["copied"], report["unusable"]) == (
            copied,
            [{"blob_id": f"sha256:{digest}", "reason": "not-base64"}],
        )
    cli("copy", "b", "c", "--layout", "meerkat")
    assert tree(tmp_path / "c") == tree(tmp_path / "a")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("damage", [flip, lambda path: path.write_bytes(b"")])
def test_a_damaged_destination_object_is_set_aside_and_replaced(cli, tmp_path, layout, damage):
    fill(tmp_path / "a", "meta")
    damage(path := fill(tmp_path / "b", layout)[raw_id(B)])
    damaged = path.read_bytes()
    report = cli("copy", "a", "b", "--json").json
    assert (report["copied"], report["present"]) == (1, 3)
    assert held(tmp_path / "b") == BLOBS
    assert [kept.read_bytes() for kept in path.parent.glob(f"{path.name}.corrupt-*")] == [damaged]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_damage_is_never_copied_and_the_rest_goes_on(cli, tmp_path, layout):
    source, twice, lost, moved, piped = tmp_path / "a", image(4), image(5), image(6), image(7)
    flip(fill(source, "meta")[content_id(A)])
    plant(source, "meta", content_id(twice), b64(twice).encode())
    plant(source, "meta", raw_id(lost), lost).unlink()
    os.utime(source / "meta" / f"{raw_id(lost)[7:]}.json", (0, 0))
    (source / "zz").mkdir()
    plant(source, "meerkat", content_id(moved), moved).rename(source / "zz" / f"{content_id(moved)[7:]}.json")
    (source / "zz").rename(source / "00")
    (fifo := plant(source, "meerkat", content_id(piped), piped)).unlink()
    os.mkfifo(fifo)
    (source / "objects" / ".DS_Store").touch()
    report = cli("copy", "a", "b", "--layout", layout, "--json", status=1).json
    assert {problem["blob_id"]: problem["status"] for problem in report["problems"]} == {
        content_id(A): "corrupt",
        content_id(twice): "corrupt",
        content_id(piped): "corrupt",
        raw_id(lost): "missing",
    }
    good = {key: value for key, value in BLOBS.items() if key != content_id(A)}
    assert held(tmp_path / "b") == good | {content_id(moved): ("image/png", moved)}
    assert not list((tmp_path / "b").rglob("*.tmp"))
    assert "Next: blobkit repair a" in cli("copy", "a", "b", status=1).stdout


def test_a_wrong_size_in_a_sidecar_is_not_carried_over(cli, tmp_path):
    fill(tmp_path / "a", "meta")
    sidecar = tmp_path / "a" / "meta" / f"{content_id(A)[7:]}.json"
    sidecar.write_text(sidecar.read_text().replace('"size":100', '"size":7'))
    cli("copy", "a", "b")
    assert held(tmp_path / "b") == BLOBS


def test_an_unreadable_blob_is_neither_corrupt_nor_missing(cli, tmp_path, monkeypatch):
    fill(tmp_path / "a", "meerkat")
    real = os.open

    def broken(path, *arguments, **options):
        if content_id(A)[7:] in str(path) and "/a/" in path:
            raise OSError(errno.EIO, "Input/output error")
        return real(path, *arguments, **options)

    monkeypatch.setattr(os, "open", broken)
    report = cli("copy", "a", "b", "--json", status=1).json
    assert (report["copied"], [problem["status"] for problem in report["problems"]]) == (3, ["unreadable"])


def test_each_blob_is_read_once(tmp_path, monkeypatch):
    ids = {content_id(data): data for data in map(image, range(40))}
    for blob_id, data in ids.items():
        plant(tmp_path / "a", "meerkat", blob_id, data)
    opened, real = [], os.open
    monkeypatch.setattr(
        os, "open", lambda path, *rest, **options: opened.append(str(path)) or real(path, *rest, **options)
    )
    assert copy_store(open_store(tmp_path / "a"), open_store("memory://")).copied == 40
    assert sorted(f"sha256:{path[-69:-5]}" for path in opened if path.endswith(".json")) == sorted(ids)


@pytest.mark.parametrize(
    ("source", "destination", "cause"),
    [
        ("typo", "b", "typo: no such folder"),
        ("other", "b", "no blob store"),
        ("a", "other", "no blob store"),
        ("a", "a", "both"),
    ],
)
def test_a_bad_source_or_destination_is_named_and_nothing_is_created(cli, tmp_path, source, destination, cause):
    fill(tmp_path / "a", "meta")
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "notes.txt").touch()
    before = sorted(tmp_path.rglob("*"))
    assert cause in cli("copy", source, destination, status=2).stderr
    assert sorted(tmp_path.rglob("*")) == before


def test_a_held_fence_refuses_the_copy(cli, tmp_path):
    fill(tmp_path / "a", "meta")
    home = realm(tmp_path / "root/home")
    with locked(home / "realm.mfence"):
        assert "maintenance fence held" in cli("copy", "a", home, status=1).stderr
    assert not (home / "blobs").exists()
    cli("copy", "a", "root")
    assert held(home / "blobs") == BLOBS


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("mishap", [failing, killed])
def test_no_partial_blob_shows_wherever_it_stops_and_a_rerun_finishes(tmp_path, mishap, layout):
    source = realm(tmp_path / "all/a", A)

    def copy():
        report = copy_store(open_store(source), open_store(tmp_path / "all/b", layout), Plan(workers=1))
        return not (report.problems or report.stopped)

    for claimed in each_outcome(mishap, tmp_path / "all", copy):
        assert held(tmp_path / "all/b") == pngs(A) or (held(tmp_path / "all/b"), claimed) == ({}, False)
        assert copy()
        assert held(tmp_path / "all/b") == held(source / "blobs") == pngs(A)


def test_a_real_state_directory_is_copied_whole(cli, written, tmp_path):
    state = written("meta-0.9.7-upgraded")
    expected = held(state / "blobs")
    assert cli("copy", state, "b", "--layout", "meerkat", "--json").json["copied"] == len(expected) > 0
    shutil.rmtree(state / "blobs")
    cli("copy", "b", state)
    assert held(state / "blobs") == expected
