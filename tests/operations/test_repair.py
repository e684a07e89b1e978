"""`blobkit repair`: each kind of damage, and each place where the bytes may still be."""

import base64
import json
import os
import shutil

import pytest
from support import EXPECTED, JPEG, b64, content_id, flip, image, plant, raw_id, tree
from support.mishaps import each_outcome, failing, killed
from support.realms import held, locked, pngs, realm
from support.stored import sql

from blobkit import repair
from blobkit.adapters import open_store
from blobkit.adapters.repair_sources import open_source

pytestmark = pytest.mark.usefixtures("no_live_writer")

LAYOUTS = ["meerkat", "meta"]
LOST, OTHER = image(1, 300), image(2)
ID = content_id(LOST)


@pytest.fixture
def damaged(tmp_path):
    flip(plant(tmp_path / "store", "meta", ID, LOST))
    return tmp_path / "store"


def mirror_row(data, blob_id=None):
    return json.dumps({"blob_id": blob_id or raw_id(data), "media_type": "image/png", "data": b64(data)})


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("damage", [flip, lambda path: path.write_bytes(b""), lambda path: os.truncate(path, 60)])
@pytest.mark.parametrize(("lost", "twin"), [(content_id, raw_id), (raw_id, content_id)])
def test_a_twin_under_the_other_recipe_restores_it(heals, tmp_path, layout, damage, lost, twin):
    damage(plant(store := tmp_path / "a ?#%é", layout, lost(LOST), LOST))
    plant(store, layout, twin(LOST), LOST)
    assert heals(store) == {lost(LOST): "twin"}
    assert held(store) == pngs(LOST) | {raw_id(LOST): ("image/png", LOST)}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("named", [content_id, raw_id])
def test_a_double_encoded_object_is_decoded_once(heals, tmp_path, layout, named):
    plant(tmp_path / "store", layout, named(LOST), b64(LOST).encode())
    assert heals("store") == {named(LOST): "own-object"}
    assert held(tmp_path / "store") == {named(LOST): ("image/png", LOST)}


@pytest.mark.parametrize("named", [content_id, raw_id])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.unlink(),
        lambda path: path.write_text("{"),
        lambda path: path.write_text(path.read_text().replace("300", "7")),
        lambda path: path.write_text(path.read_text().replace("image/png", "text/html")),
    ],
)
def test_a_lost_or_wrong_sidecar_is_rebuilt(heals, tmp_path, named, spoil):
    plant(tmp_path / "store", "meta", named(LOST), LOST)
    spoil(tmp_path / "store/meta" / f"{named(LOST)[7:]}.json")
    assert heals("store") == {named(LOST): "own-object"}
    assert held(tmp_path / "store") == {named(LOST): ("image/png", LOST)}


def test_a_misplaced_file_is_put_where_the_runtime_looks(heals, tmp_path):
    plant(tmp_path / "store", "meerkat", ID, LOST).parent.rename(tmp_path / "store/ff")
    assert heals("store") == {ID: "stray-file"}
    assert held(tmp_path / "store") == pngs(LOST)


def test_a_good_fallback_file_behind_a_damaged_object_restores_it(heals, damaged):
    plant(damaged, "meerkat", ID, LOST)
    assert heals(damaged) == {ID: "own-object"}


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_what_stands_under_a_blobs_name_is_set_aside(heals, tmp_path, make):
    (path := plant(tmp_path / "store", "meerkat", ID, LOST)).unlink()
    make(path)
    (tmp_path / "photo").write_bytes(LOST)
    assert heals("store", "--from", "photo") == {ID: "file"}
    assert len(list(path.parent.glob("*.corrupt-*"))) == 1


def test_references_give_the_types_of_lost_sidecars(heals, written):
    state = written("mobkit-0.8.40")
    before = held(state / "blobs")
    assert "image/PNG" in {media_type for media_type, _ in before.values()}
    shutil.rmtree(state / "blobs/meta")
    assert heals(state) == dict.fromkeys(before, "own-object")
    assert held(state / "blobs") == before


def test_an_inline_copy_in_a_session_restores_it(heals, tmp_path):
    home = realm(tmp_path / "home")
    (home / "realm_manifest.json").write_text('{"realm_id": "home", "backend": "jsonl"}')
    (home / "sessions_jsonl").mkdir()
    for number, fields in enumerate(
        [{"source": "blob", "blob_id": raw_id(LOST)}, {"source": "inline", "data": b64(LOST)}]
    ):
        name = f"01a2d7b0-9ea9-7552-8200-9cb3d957d83{number}"
        message = {"role": "user", "content": [{"type": "image", "media_type": "image/png", **fields}]}
        (home / f"sessions_jsonl/{name}.jsonl").write_text(
            json.dumps({"version": 3, "id": name, "messages": [message]})
        )
    assert heals(home) == {raw_id(LOST): "inline-copy"}
    assert held(home / "blobs") == {raw_id(LOST): ("image/png", LOST)}


@pytest.mark.parametrize("name", ["mobkit-0.8.40", "meta-0.9.7-upgraded", "realms-0.9.8-sqlite"])
def test_a_vanished_blob_folder_comes_back_from_the_images(cli, heals, written, tmp_path, name):
    deployment = written(name)
    before = held(deployment / "blobs")
    (tmp_path / "photos/2026").mkdir(parents=True)
    for number, (_, data) in enumerate(before.values()):
        (tmp_path / f"photos/2026/IMG {number}.JPG").write_bytes(data)
    shutil.rmtree(deployment / "blobs")
    for log in deployment.glob(".rkat/**/*.jsonl"):
        log.write_text(log.read_text().replace('"data"', '"gone"'))
    for console in deployment.glob("*_console.sqlite3"):
        sql(console, "DELETE FROM console_frames WHERE kind = 'run_started'")
    live = {(found["blob_id"], key) for key, session in EXPECTED[name].items() for found in session["images"]}
    lost = cli("repair", deployment, "--json", status=1).json["unrecoverable"]
    assert live <= {(blob["blob_id"], session) for blob in lost for session in blob["sessions"]}
    assert set(heals(deployment, "--from", "photos")) == {blob["blob_id"] for blob in lost}
    assert held(deployment / "blobs") == {blob["blob_id"]: before[blob["blob_id"]] for blob in lost}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("named", [content_id, raw_id])
def test_another_store_restores_it_under_either_recipe(heals, damaged, tmp_path, layout, named):
    flip(plant(tmp_path / "bad", layout, ID, LOST))
    plant(tmp_path / "backup/blobs", layout, named(LOST), LOST)
    assert heals(damaged, "--from", "bad", "--from", "backup") == {ID: "store"}
    assert held(damaged) == pngs(LOST)


def test_an_archive_is_suggested_and_restores_it(cli, heals, tmp_path):
    flip(next((home := realm(tmp_path / "root/home", LOST)).glob("blobs/*/*.json")))
    archive = realm(tmp_path / "root/home.pre-0.9.8-1790000000.split-brain", LOST)
    assert cli("repair", "root", status=1).stdout.endswith(f"Next: blobkit repair {home} --from {archive}\n")
    assert heals("root", "--from", archive) == {ID: "store"}


@pytest.mark.parametrize("saved", ["{}\n{}\n", "\ufeff{}\r\n\r\n{}\r\n", "{}\n{}"])
@pytest.mark.parametrize("source", ["mirror", "mirror/blobs.jsonl"])
def test_a_mirror_restores_it_however_it_was_saved(cli, heals, damaged, tmp_path, saved, source):
    (tmp_path / "mirror").mkdir()
    (tmp_path / "mirror/blobs.jsonl").write_bytes(saved.format(mirror_row(OTHER), mirror_row(LOST)).encode())
    assert cli("repair", damaged, "--from", source, "--json").json["skipped"] == []
    assert heals(damaged, "--from", source) == {ID: "mirror"}


def test_a_mirrors_bad_line_is_named_and_its_claims_prove_nothing(cli, damaged, tmp_path):
    (tmp_path / "copy.jsonl").write_text(f"{mirror_row(OTHER, ID)}\n{mirror_row(LOST)[:90]}")
    report = cli("repair", damaged, "--from", "copy.jsonl", "--apply", "--json", status=1).json
    assert [blob["blob_id"] for blob in report["unrecoverable"]] == [ID]
    assert [line.partition(": ")[0] for line in report["skipped"]] == [f"{tmp_path}/copy.jsonl:2"]


@pytest.mark.parametrize(
    "saved",
    [
        LOST,
        base64.b64encode(LOST),
        base64.encodebytes(LOST),
        b"data:image/png;base64," + base64.b64encode(LOST),
        json.dumps(json.loads(mirror_row(LOST)), indent=2).encode(),
    ],
    ids=["bytes", "base64", "wrapped", "data-url", "json"],
)
def test_one_file_restores_it_in_any_usual_form(heals, damaged, tmp_path, saved):
    (tmp_path / "saved").write_bytes(saved)
    assert heals(damaged, "--from", "saved") == {ID: "file"}
    assert held(damaged) == pngs(LOST)


@pytest.mark.parametrize("media_type", ["image/jpeg", "image/JPEG", "image/jpg", "image/png"])
def test_a_named_id_is_found_under_the_usual_spellings_of_its_type(heals, tmp_path, media_type):
    home, photo = realm(tmp_path / "home"), image(3, signature=JPEG)
    (tmp_path / "photo.png").write_bytes(photo)
    blob_id = raw_id(photo, media_type)
    assert heals(home, "--from", "photo.png", "--id", blob_id[7:].upper()) == {blob_id: "file"}
    assert held(home / "blobs") == {blob_id: (media_type, photo)}


def test_a_file_that_proves_an_id_in_two_ways_is_never_guessed_at(cli, tmp_path):
    notes = b"notes about a thing"
    flip(plant(tmp_path / "store", "meta", content_id(notes, "text/plain"), notes, "text/plain"))
    (tmp_path / "text").write_text(b64(notes))
    before = tree(tmp_path)
    assert (
        "both this text and what it decodes to" in cli("repair", "store", "--from", "text", "--apply", status=1).stdout
    )
    assert tree(tmp_path) == before


def test_a_folder_is_searched_past_loops_and_fifos_but_not_for_secrets(cli, heals, damaged, tmp_path):
    for name in (".aws", "credentials", "z"):
        (tmp_path / "home" / name).mkdir(parents=True)
    (tmp_path / "home/.aws/x").write_bytes(LOST)
    (tmp_path / "home/credentials/x").write_bytes(LOST)
    (tmp_path / "home/loop").symlink_to(".")
    os.mkfifo(tmp_path / "home/pipe.png")
    cli("repair", damaged, "--from", "home", status=1)
    (tmp_path / "home/z/new\nline\x1b[31m").write_bytes(LOST)
    assert "new\\nline\\x1b[31m (file)" in cli("repair", damaged, "--from", "home").stdout
    assert heals(damaged, "--from", "home") == {ID: "file"}


def test_what_cannot_be_recovered_is_listed_and_left_while_the_rest_is_restored(cli, damaged, tmp_path):
    flip(path := plant(damaged, "meta", content_id(OTHER), OTHER))
    before = path.read_bytes()
    (tmp_path / "photo").write_bytes(LOST)
    report = cli("repair", damaged, "--from", "photo", "--apply", "--json", status=1).json
    assert [blob["blob_id"] for blob in report["restored"]] == [ID]
    assert [(blob["blob_id"], blob["status"]) for blob in report["unrecoverable"]] == [(content_id(OTHER), "corrupt")]
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["typo"], "typo: no such"), (["store", "--from", "typo"], "typo: no such"), (["store", "--id", ID[:20]], "64")],
)
def test_bad_arguments_are_named(cli, damaged, arguments, cause):
    assert cause in cli("repair", *arguments, "--apply", status=2).stderr


def test_a_held_fence_refuses_with_nothing_changed(cli, tmp_path):
    plant((home := realm(tmp_path / "home")) / "blobs", "meerkat", ID, b64(LOST).encode())
    with locked(home / "realm.mfence"):
        before = tree(home)
        assert "maintenance fence held" in cli("repair", home, "--apply", status=1).stderr
        assert len(cli("repair", home, "--json").json["restored"]) == 1
    assert tree(home) == before


@pytest.mark.parametrize("links", [True, False])
@pytest.mark.parametrize("mishap", [failing, killed])
def test_an_only_copy_survives_wherever_it_stops_and_a_rerun_finishes(tmp_path, monkeypatch, mishap, links):
    def unsupported(source, *_, **__):
        os.lstat(source)
        raise PermissionError(1, "Operation not permitted")

    if not links:
        monkeypatch.setattr(os, "link", unsupported)
    plant(store := tmp_path / "store", "meta", ID, LOST)
    sidecar = store / "meta" / f"{ID[7:]}.json"
    sidecar.write_text(sidecar.read_text().replace("300", "7"))

    def run():
        report = repair(open_store(store), apply=True)
        return not (report.unrecoverable or report.errors)

    for claimed in each_outcome(mishap, store, run):
        assert open_store(store).get_bytes(ID).data == LOST
        assert claimed or run()
        assert held(store) == pngs(LOST)


def test_the_library_takes_a_store_in_memory(tmp_path):
    (tmp_path / "photo").write_bytes(LOST)
    store = open_store("memory://")
    assert len(repair(store, [open_source(tmp_path / "photo")], ids=[ID], apply=True).restored) == 1
    assert store.get_bytes(ID).data == LOST
