"""The order of syncs, on a disk that drops what was not synced."""

import pytest
from support import aged, b64, content_id, flip, image, plant, tree
from support.power_cuts import Disk
from support.realms import held, pngs, realm

from blobkit.adapters import open_deployment, open_store

LAYOUTS = ["meerkat", "meta"]
SMALL, LARGE = image(1), image(2, 300_000)


@pytest.fixture
def disk(tmp_path, monkeypatch):
    disks = []
    yield lambda: disks.append(Disk(tmp_path, monkeypatch)) or disks[-1]
    for each in disks:
        each.check = lambda: None
        each.close()


def blob_files(files):
    return {name: data for name, data in files.items() if name.endswith((".json", ".bin"))}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_put_that_returned_survives_and_no_cut_shows_a_partial_object(disk, tmp_path, layout):
    power, cuts = disk(), []
    power.check = lambda: cuts.extend([power.least(), power.names_first()])
    open_store(tmp_path / "new/store", layout).put_image("image/png", b64(LARGE))
    assert (power.least(), held(tmp_path / "new/store")) == (tree(tmp_path), pngs(LARGE))
    assert cuts[0] == {}
    assert all(blob_files(cut).items() <= tree(tmp_path).items() for cut in cuts)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("command", [["put", "photo", "--store", "store"], ["copy", "backup", "store"]])
def test_a_blob_that_another_writer_left_unsynced_is_made_durable(cli, disk, tmp_path, layout, command):
    (tmp_path / "photo").write_bytes(SMALL)
    plant(tmp_path / "backup", layout, content_id(SMALL), SMALL)
    power = disk()
    plant(tmp_path / "store", layout, content_id(SMALL), SMALL)
    assert power.least() != tree(tmp_path)
    cli(*command)
    assert power.least() == tree(tmp_path)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_damaged_file_is_durably_set_aside_before_it_is_replaced(cli, disk, tmp_path, layout):
    (tmp_path / "photo").write_bytes(SMALL)
    flip(path := plant(tmp_path / "store", layout, content_id(SMALL), SMALL))
    damaged, power, replaced = path.read_bytes(), disk(), []

    def check():
        if path.read_bytes() != damaged:
            replaced.append([data for name, data in power.least().items() if f"{path.name}.corrupt-" in name])

    power.check = check
    cli("repair", "store", "--from", "photo", "--apply")
    assert (replaced[0], power.least()) == ([damaged], tree(tmp_path))


def test_rescued_blobs_are_durable_before_their_realm_is_archived(cli, disk, tmp_path):
    kept, other = realm(tmp_path / "a/home"), realm(tmp_path / "b/home", SMALL)
    power, cuts = disk(), []
    power.check = lambda: other.exists() or cuts.append(power.least())
    cli("migrate", "a", "b", "--apply", "--adopt-root", "a")
    (rescued,) = kept.glob("blobs/*/*.json")
    assert cuts[0][str(rescued.relative_to(tmp_path))] == rescued.read_bytes()
    assert not any(name.startswith("b/home/") for name in power.least())


def test_live_blobs_are_durable_before_their_archive_is_pruned(cli, disk, tmp_path):
    kept = realm(tmp_path / "root/home")
    aged(realm(tmp_path / "root/home.pre-0.9.8-1000000000", SMALL))
    power, cuts = disk(), []
    live = plant(kept / "blobs", "meerkat", content_id(SMALL), SMALL)
    only = next(tmp_path.glob("root/home.pre-*/blobs/*/*.json"))
    power.check = lambda: only.exists() or cuts.append(power.least())
    cli("prune", "root", "--apply")
    assert cuts[0][str(live.relative_to(tmp_path))] == live.read_bytes()


@pytest.mark.parametrize("name", ["realms-0.9.8-sqlite", "meta-0.9.7-upgraded"])
def test_no_session_ever_points_to_a_blob_that_a_cut_would_lose(cli, disk, written, tmp_path, name):
    sessions, power, seen = open_deployment(folder := written(name)).sessions, disk(), []

    def check():
        ids = {found.blob_id for found in sessions.references() if found.kind == "live-transcript"}
        durable = power.least()
        for blob_id in ids:
            paths = list(folder.glob(f"blobs/*/{blob_id[7:]}.*"))
            assert paths
            assert all(durable.get(str(path.relative_to(tmp_path))) == path.read_bytes() for path in paths)
        seen.append(ids)

    power.check = check
    cli("migrate", folder, "--apply", "--workers", 1)
    check()
    assert seen[0] != seen[-1]
