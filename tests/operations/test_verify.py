"""`verify`, on stores as operators really have them."""

import base64
import errno
import json
import os
import shutil
import threading

import pytest
from support import EXPECTED, content_id, flip, image, plant, raw_id, tree

from blobkit.adapters.backends.local import LocalBackend

IMAGE = image()
ID = content_id(IMAGE)
HEX = ID[7:]
layouts = pytest.mark.parametrize("layout", ["meerkat", "meta"])


@pytest.fixture
def blobs(tmp_path):
    return tmp_path / "odd ?#% stör"


@pytest.fixture
def verdict(cli, blobs):
    """The counts that are not zero, and the problems' details."""

    def run(*options, status=0):
        report = cli("verify", blobs, "--json", *options, status=status).json
        counts = {name: report[name] for name in ("ok", "corrupt", "missing", "unreadable") if report[name]}
        assert report["checked"] == sum(counts.values())
        assert report["complete"] == (status != 3)
        run.details = " ".join(problem["detail"] for problem in report["problems"])
        run.report = report
        return counts

    return run


def recipes_by_hand(folder):
    counts = {"meerkat": 0, "meta": 0, "meta-legacy": 0}
    for path in folder.glob("*/*.json"):
        fields = json.loads(path.read_text())
        data = fields.get("data")
        data = base64.b64decode(data) if data else (folder / "objects" / f"{path.stem}.bin").read_bytes()
        ids = {content_id(data, fields["media_type"]): "meerkat", raw_id(data, fields["media_type"]): "meta"}
        counts[ids[f"sha256:{path.stem}"]] += 1
    return counts


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("below", ["", "blobs"])
def test_real_deployments_pass_with_the_right_recipes_and_are_left_as_they_were(cli, written, name, below):
    before = tree(folder := written(name))
    report = cli("verify", folder / below, "--json").json
    assert report["recipes"] == recipes_by_hand(folder / "blobs")
    assert report["checked"] == report["ok"] >= 9
    assert tree(folder) == before


@pytest.mark.parametrize("name", EXPECTED)
def test_a_vanished_blob_folder_is_never_clean(cli, written, name):
    shutil.rmtree((folder := written(name)) / "blobs")
    report = cli("verify", folder, "--json", status=1).json
    live = {each["blob_id"] for session in EXPECTED[name].values() for each in session.get("images", ())}
    assert {problem["blob_id"] for problem in report["problems"] if problem["status"] == "missing"} >= live != set()


def test_a_realm_without_blobs_is_an_empty_store(verdict, blobs):
    blobs.mkdir()
    (blobs / "realm_manifest.json").write_text('{"realm_id":"new","backend":"sqlite"}')
    assert verdict() == {}
    assert os.listdir(blobs) == ["realm_manifest.json"]


@pytest.mark.parametrize("make", [lambda path: None, os.mkdir, lambda path: os.makedirs(path / "src" / "lib")])
def test_a_path_that_is_no_store_is_an_error_that_names_it(cli, tmp_path, make):
    make(tmp_path / "typo")
    before = sorted(tmp_path.rglob("*"))
    assert "typo" in cli("verify", "typo", status=2).stderr
    assert sorted(tmp_path.rglob("*")) == before


def test_it_goes_on_after_one_target_fails(cli, blobs):
    plant(blobs, "meta", ID, IMAGE)
    report = cli("verify", "typo", blobs, "--json", status=2).json
    assert (report["ok"], report["complete"]) == (1, False)


@layouts
@pytest.mark.parametrize("damage", [flip, lambda path: os.truncate(path, 0), lambda path: os.truncate(path, 50)])
def test_damage_is_corrupt_until_a_put_heals_it(cli, verdict, blobs, layout, damage):
    damage(path := plant(blobs, layout, ID, IMAGE))
    damaged = path.read_bytes()
    assert verdict(status=1) == {"corrupt": 1}
    cli("put", "-", "--store", blobs, input=IMAGE)
    assert verdict() == {"ok": 1}
    assert [kept.read_bytes() for kept in path.parent.glob(f"{path.name}.corrupt-*")] == [damaged]


@layouts
def test_other_files_are_counted_and_left_alone(verdict, blobs, layout):
    folder = plant(blobs, layout, ID, IMAGE).parent
    (blobs / "lost+found").mkdir()
    for name in (".DS_Store", f"._{HEX}.json", "Thumbs.db", f"{HEX}.0f1e.tmp", f"{HEX}.bin#1"):
        (folder / name).touch()
    assert verdict() == {"ok": 1}
    assert [verdict.report["targets"][0][kind] for kind in ("foreign_files", "leftover_files")] == [4, 2]
    assert len(os.listdir(folder)) == 6


@pytest.mark.parametrize(("lost", "detail"), [("meta", "no sidecar"), ("objects", "no object")])
def test_half_a_meta_blob_is_reported(verdict, blobs, lost, detail):
    plant(blobs, "meta", ID, IMAGE)
    for path in blobs.glob("*/*"):
        path.unlink() if path.parent.name == lost else os.utime(path, (1, 1))
    assert verdict(status=1) == {"missing": 1}
    assert detail in verdict.details


def test_a_fresh_half_may_be_a_live_write(verdict, blobs):
    plant(blobs, "meta", ID, IMAGE)
    aside = (sidecar := blobs / "meta" / f"{HEX}.json").rename(blobs.parent / "aside")
    threading.Timer(0.2, aside.rename, [sidecar]).start()
    assert verdict() == {"ok": 1}


@pytest.mark.parametrize(
    ("old", "new", "detail"),
    [('"size":100', '"size":99', "size"), ("}", ',"source":"meta"}', "twice"), (":1,", f":{2**64},", "range")],
)
def test_a_faulty_sidecar_is_corrupt(verdict, blobs, old, new, detail):
    plant(blobs, "meta", ID, IMAGE)
    (sidecar := blobs / "meta" / f"{HEX}.json").write_text(sidecar.read_text().replace(old, new))
    assert verdict(status=1) == {"corrupt": 1}
    assert detail in verdict.details


@pytest.mark.parametrize(("damaged", "status", "counts"), [("meerkat", 0, {"ok": 1}), ("meta", 1, {"corrupt": 1})])
def test_an_id_in_both_layouts_is_judged_by_the_copy_that_meta_serves(verdict, blobs, damaged, status, counts):
    flip({layout: plant(blobs, layout, ID, IMAGE) for layout in ("meerkat", "meta")}[damaged])
    assert verdict(status=status) == counts


def test_a_file_in_the_wrong_folder_is_missing(verdict, blobs):
    plant(blobs, "meerkat", ID, IMAGE).parent.rename(blobs / "00")
    assert verdict(status=1) == {"missing": 1}
    assert "wrong folder" in verdict.details


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: json.dumps(json.loads(text), indent=2) + "\r\n",
        lambda text: json.dumps(json.loads(text), sort_keys=True),
        lambda text: text.replace("/", "\\/"),
    ],
)
def test_another_spelling_of_a_blob_file_is_healthy(verdict, blobs, respell):
    (path := plant(blobs, "meerkat", ID, IMAGE)).write_text(respell(path.read_text()))
    assert verdict() == {"ok": 1}


def test_a_field_that_is_given_twice_is_corrupt_as_upstream_cannot_read_it(verdict, blobs):
    (path := plant(blobs, "meerkat", ID, IMAGE)).write_text(path.read_text()[:-1] + ',"media_type":"image/png"}')
    assert verdict(status=1) == {"corrupt": 1}


@pytest.mark.parametrize("data", ['{"job": "ünï\\n"}', base64.encodebytes(IMAGE).decode()])
def test_text_that_is_no_strict_base64_is_healthy_under_its_id(cli, verdict, blobs, data):
    blob_id = raw_id(data.encode(), "text/x")
    plant(blobs, "meerkat", blob_id, b"").write_text(json.dumps({"media_type": "text/x", "data": data}))
    assert verdict() == {"ok": 1}
    assert cli("get", blob_id, "--store", blobs).stdout_bytes == data.encode()


@layouts
def test_each_recipe_is_named(verdict, blobs, layout):
    for blob_id, media_type in [(ID, "image/png"), (raw_id(IMAGE), "image/png"), (raw_id(IMAGE, "text/x"), "text/x")]:
        plant(blobs, layout, blob_id, IMAGE, media_type)
    plant(blobs, layout, content_id(IMAGE, "image/PNG"), IMAGE, "image/PNG")
    assert verdict() == {"ok": 4}
    assert (verdict.report["recipes"], verdict.report["legacy"]) == ({"meerkat": 1, "meta": 2, "meta-legacy": 1}, 2)


@layouts
def test_linked_folders_are_followed(verdict, blobs, layout):
    folder = plant(real := blobs.parent / "real", layout, ID, IMAGE).parent
    folder.symlink_to(moved := folder.rename(blobs.parent / "moved"))
    blobs.symlink_to(real)
    assert verdict() == {"ok": 1}
    shutil.rmtree(moved)
    plant(real, "meerkat", content_id(other := image(1)), other)
    assert "missing" not in verdict(status=3)


@layouts
@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_a_fifo_or_folder_under_a_blobs_name_is_reported(verdict, blobs, layout, make):
    (path := plant(blobs, layout, ID, IMAGE)).unlink()
    make(path)
    assert verdict(status=1) == {"corrupt": 1}


@layouts
@pytest.mark.parametrize(("call", "code"), [("open", errno.EACCES), ("read pread", errno.EIO)])
def test_a_failed_read_is_neither_corrupt_nor_missing(verdict, blobs, layout, monkeypatch, call, code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    plant(blobs, layout, ID, IMAGE)
    for name in call.split():
        monkeypatch.setattr(os, name, fail)
    assert verdict(status=3) == {"unreadable": 1}
    assert os.strerror(code) in verdict.details


@layouts
def test_a_blob_that_is_removed_during_the_scan_is_no_damage(verdict, blobs, layout, monkeypatch):
    def remove_then_skim(backend, key, skim=LocalBackend.skim):
        for path in blobs.glob(f"*/{HEX}.*"):
            path.unlink()
        return skim(backend, key)

    for data in (IMAGE, image(1)):
        plant(blobs, layout, content_id(data), data)
    monkeypatch.setattr(LocalBackend, "skim", remove_then_skim)
    assert verdict() == {"ok": 1}


def test_named_ids_are_checked_alone_and_must_be_there(cli, verdict, blobs):
    plant(blobs, "meta", ID, IMAGE)
    flip(plant(blobs, "meta", raw_id(IMAGE), IMAGE))
    assert verdict("--id", HEX[:8].upper()) == {"ok": 1}
    assert verdict("--id", ID, "--id", "0" * 64, status=1) == {"ok": 1, "missing": 1}
    assert verdict.report["partial"]
    assert "Partial run" in cli("verify", blobs, "--id", ID).stdout


@pytest.mark.parametrize("text", ["{0}\n{1}", "\ufeff{0}\r\n\r\n{1}\r\n", "{0}\r{1}\r", ' "{0}",\n\t{1} \n{0}\n\xa0\n'])
def test_an_id_list_as_people_save_it(verdict, blobs, tmp_path, text):
    for blob_id in (ID, raw_id(IMAGE)):
        plant(blobs, "meta", blob_id, IMAGE)
    (tmp_path / "ids").write_bytes(text.format(ID, raw_id(IMAGE)).encode())
    assert verdict("--ids-from", "ids") == {"ok": 2}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (f"{ID}\n\nsha256:xyz\n".encode(), "line 3"),
        (f"{ID} {ID}".encode(), "line 1"),
        (f"row-{ID}".encode(), "not a blob id"),
        (f"{ID}\xa0".encode("latin-1"), "not UTF-8"),
        (b"\n", "no ids"),
        (b"a" * 1_000_000, "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_id_list_is_refused_with_its_cause(cli, blobs, data, cause):
    plant(blobs, "meta", ID, IMAGE)
    assert cause in cli("verify", blobs, "--ids-from", "-", input=data, status=2).stderr


@pytest.mark.parametrize("option", ["--shard=0/4", "--shard=5/4", "--shard=x", "--sample=0", "--sample=nan"])
def test_a_bad_share_is_refused(cli, blobs, option):
    plant(blobs, "meta", ID, IMAGE)
    assert option[2:].partition("=")[0] in cli("verify", blobs, option, status=2).stderr


def test_a_stored_media_type_stays_text(cli, blobs):
    plant(blobs, "meta", ID, IMAGE, "image/\x1b[2J\npng")
    for output in (cli("verify", blobs, status=1), cli("ls", blobs)):
        assert "image/\\x1b[2J\\npng" in output.stdout
