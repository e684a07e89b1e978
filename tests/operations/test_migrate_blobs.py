"""`migrate` on blobs alone: twins, the id map and the space check."""

import csv
import shutil

import pytest
from support import GIF, b64, content_id, flip, image, plant, raw_id, tree
from support.realms import held, locked

from blobkit import MaintenanceFenceHeld
from blobkit.adapters import open_store
from blobkit.adapters.cure import Migration

LAYOUTS = ["meerkat", "meta"]
WEBP = b"RIFF\0\0\0\0WEBPVP8 "


def legacy(blobs, layout, data, media_type="image/png"):
    return plant(blobs, layout, raw_id(data, media_type), data, media_type)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_kind_of_legacy_image_gets_its_twin_and_stays(cli, tmp_path, layout):
    kinds = [(image(1), "image/png"), (image(2, 99, GIF), "image/gif"), (image(3, 98, WEBP), "image/webp")]
    kinds += [(image(4, 97), "image/PNG"), (image(5, 96), "Image/png; q=1")]
    for data, media_type in kinds:
        legacy(tmp_path / "b", layout, data, media_type)
    plant(tmp_path / "b", layout, content_id(image(6), "image/PNG"), image(6), "image/PNG")
    plant(tmp_path / "b", layout, content_id(image(7)), image(7))
    legacy(tmp_path / "b", layout, b"%PDF", "application/pdf")
    before, files = held(tmp_path / "b"), tree(tmp_path / "b")

    planned = cli("migrate", "b", "--json").json
    assert tree(tmp_path / "b") == files
    done = cli("migrate", "b", "--apply", "--json").json

    canonical = [(data, given.lower().split(";")[0]) for data, given in [*kinds, (image(6), "image/png")]]
    twins = {content_id(data, media_type): (media_type, data) for data, media_type in canonical}
    assert held(tmp_path / "b") == before | twins
    assert (planned["mode"], done["mode"]) == ("dry_run", "apply")
    assert planned["rehomed"] == done["rehomed"]
    assert {each["new"] for each in done["rehomed"]} == twins.keys()
    files = tree(tmp_path / "b")
    assert cli("migrate", "b", "--apply", "--json").json["rehomed"] == []
    assert tree(tmp_path / "b") == files


def test_an_image_past_the_fork_limit_gets_its_twin(cli, tmp_path):
    legacy(tmp_path / "b", "meta", data := image(size=21 << 20))
    cli("migrate", "b", "--apply")
    assert held(tmp_path / "b")[content_id(data)] == ("image/png", data)


def test_two_spellings_of_one_image_share_one_twin(cli, tmp_path):
    for media_type in ("image/png", "image/PNG"):
        legacy(tmp_path / "b", "meta", image(), media_type)
    done = cli("migrate", "b", "--apply", "--json").json
    assert [each["new"] for each in done["rehomed"]] == [content_id(image())] * 2
    assert len(tree(tmp_path / "b")) == 6


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_corrupt_blob_is_refused_while_the_rest_go_on(cli, tmp_path, layout):
    flip(legacy(tmp_path / "b", layout, image(1)))
    legacy(tmp_path / "b", layout, image(2))
    done = cli("migrate", "b", "--apply", "--json", status=1).json
    assert [(each["blob_id"], each["status"]) for each in done["refused"]] == [(raw_id(image(1)), "corrupt")]
    assert held(tmp_path / "b").keys() == {raw_id(image(1)), raw_id(image(2)), content_id(image(2))}


def test_a_damaged_twin_is_set_aside_and_written_again(cli, tmp_path):
    legacy(tmp_path / "b", "meerkat", image())
    flip(plant(tmp_path / "b", "meerkat", content_id(image()), image()))
    assert cli("migrate", "b", "--apply", "--json").json["refused"] == []
    assert held(tmp_path / "b")[content_id(image())] == ("image/png", image())
    assert len(list(tmp_path.glob("b/*/*.corrupt-*"))) == 1


def test_a_blob_that_rots_after_the_survey_gets_no_twin(tmp_path, monkeypatch):
    path = legacy(tmp_path / "b", "meta", image())
    monkeypatch.setattr("blobkit.adapters.disk.require_space", lambda needs: flip(path))
    report = Migration(apply=True).migrate(open_store(tmp_path / "b"))
    assert (report.twins, [each.status for each in report.refused]) == ([], ["corrupt"])
    assert len(tree(tmp_path / "b")) == 2


def test_a_twin_that_does_not_read_back_is_not_reported(tmp_path, monkeypatch):
    legacy(tmp_path / "b", "meta", image())
    store = open_store(tmp_path / "b")
    stage = store.backend.stage

    def garbling(label=""):
        staged = stage()
        write = staged.write
        staged.write = lambda chunk: write(chunk.replace(b"PNG", b"GNP"))
        return staged

    monkeypatch.setattr(store.backend, "stage", garbling)
    monkeypatch.setattr(store.backend, "share", lambda original: None)
    report = Migration(apply=True).migrate(store)
    assert (report.twins, [each.status for each in report.refused]) == ([], ["unwritten"])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_space_needed_is_what_the_twins_take_and_is_checked_first(cli, tmp_path, monkeypatch, layout):
    for seed in range(3):
        legacy(tmp_path / "b", layout, image(seed, 50_000), "image/PNG" if seed else "image/png")
    before, needed = tree(tmp_path / "b"), cli("migrate", "b", "--json").json["space_needed"]
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=needed - 1))
    refused = cli("migrate", "b", "--apply", "--json", status=1).json
    assert (f"needs {needed:,}" in refused["errors"][0], refused["rehomed"]) == (True, [])
    assert tree(tmp_path / "b") == before
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=needed))
    cli("migrate", "b", "--apply")
    added = [
        len(data) for name, data in tree(tmp_path / "b").items() if name not in before and data not in before.values()
    ]
    assert sum(added) <= needed <= sum(added) + 4096 * len(added)


def test_the_id_map_has_every_legacy_image_in_both_formats(cli, tmp_path):
    from pyarrow import parquet

    legacy(tmp_path / "b", "meta", image(), "image/PNG")
    row = {"old_id": raw_id(image(), "image/PNG"), "new_id": content_id(image()), "recipe": "meta"}
    row |= {"media_type": "image/png", "size": 100, "target": str(tmp_path / "b"), "map_version": 1}
    cli("migrate", "b", "--map", "planned.CSV")
    cli("migrate", "b", "--apply")
    cli("migrate", "b", "--apply", "--map", "later.parquet")
    assert parquet.read_table(tmp_path / "later.parquet").to_pylist() == [row]
    lines = (tmp_path / "planned.CSV").read_text().splitlines()
    assert list(csv.DictReader(lines)) == [{name: str(value) for name, value in row.items()}]


@pytest.mark.parametrize("name", ["map.xlsx", "nowhere/map.csv"])
def test_a_map_that_cannot_be_written_is_refused_before_any_change(cli, tmp_path, name):
    legacy(tmp_path / "b", "meta", image())
    assert name in cli("migrate", "b", "--apply", "--map", name, status=2).stderr
    assert len(tree(tmp_path)) == 2


def test_nothing_is_put_into_a_state_directory_while_meta_holds_its_fence(cli, written):
    folder = written("meta-0.9.7-upgraded")
    before = tree(folder)
    with locked(folder / "runtime.sqlite.mfence"):
        with pytest.raises(MaintenanceFenceHeld):
            open_store(folder).put_image("image/png", b64(image()))
        assert "fence held" in cli("migrate", folder, "--apply", "--blobs-only", status=1).stdout
    assert tree(folder) == before


def test_a_bucket_is_migrated_alone_or_as_the_blobs_of_a_realm(cli, written):
    from support.servers import moto

    folder = written("realms-0.9.8-sqlite")
    with moto() as server:
        server.client.create_bucket(Bucket="images")
        where = ("--endpoint-url", server.url)
        for name, data in tree(folder / "blobs").items():
            server.client.put_object(Bucket="images", Key=f"b/{name}", Body=data)
        stored = held(folder / "blobs")
        shutil.rmtree(folder / "blobs")
        done = cli("migrate", folder, "--blobs", "s3://images/b", *where, "--apply", "--json").json
        assert (len(done["rehomed"]), len(done["sessions_cured"])) == (4, 1)
        for each in done["rehomed"]:
            assert each["new"] == content_id(stored[each["old"]][1])
            server.client.delete_object(Bucket="images", Key=f"b/{each['new'][7:9]}/{each['new'][7:]}.json")
        assert len(cli("migrate", "s3://images/b", *where, "--apply", "--json").json["rehomed"]) == 4
        assert server.client.list_objects_v2(Bucket="images")["KeyCount"] == 14
    assert not (folder / "blobs").exists()
