"""A user's own store on the command line, and sessions whose blobs are somewhere else."""

import shutil

import pytest
from support import EXPECTED, b64, content_id, custom_store, image

from blobkit.adapters import open_store

pytest_plugins = ["support.s3_fixtures"]
NAME = "mobkit-0.8.40"
SESSION, ALICE = next(iter(EXPECTED[NAME].items()))
LEGACY, TWIN = (part.split()[-1] for part in ALICE["strict_fork"].split(","))
ENTRY_POINTS = """
[blobkit.stores]
dict = support.custom_store:open_url
[blobkit.backends]
shelf = support.custom_backend:open_url
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """The URL of a store whose package is installed as pip would leave it."""
    info = tmp_path / "site" / "dictstore-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: dictstore\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setattr(custom_store, "STORES", {})
    return "dict://images"


def test_the_blob_commands_reach_a_store_through_its_entry_point(cli, tmp_path, plugin):
    (tmp_path / "a.png").write_bytes(data := image())
    cli("put", "a.png", "--store", plugin)
    assert custom_store.STORES[plugin].blobs == {content_id(data): ("image/png", b64(data))}
    assert cli("get", content_id(data), "--store", plugin, "--json").json["data"] == b64(data)
    assert [row["blob_id"] for row in cli("ls", plugin, "--json").json] == [content_id(data)]
    assert cli("copy", plugin, "folder", "--json").json["copied"] == 1
    cli("manifest", "create", plugin, "-o", "m.parquet")
    custom_store.STORES[plugin].blobs[content_id(data)] = "image/png", b64(image(1))
    assert cli("verify", plugin, "--json", status=1).json["corrupt"] == 1
    assert cli("manifest", "check", "m.parquet", "--json", status=1).json["corrupt"] == 1
    cli("repair", plugin, "--from", "folder", "--apply")
    assert cli("verify", plugin, "--json").json["ok"] == 1


@pytest.mark.parametrize("layout", ["meerkat", "meta"])
def test_a_backend_of_ones_own_gets_both_layouts(cli, written, plugin, layout):
    cli("copy", written(NAME), url := f"shelf://{layout}", "--layout", layout)
    assert (cli("verify", url, "--json").json["ok"], open_store(url).layout) == (9, layout)


def test_a_scheme_that_nothing_serves_is_named(cli):
    assert "no store is installed for dict://" in cli("verify", "dict://images", status=2).stderr


@pytest.fixture(params=["on_minio", "plugin"])
def elsewhere(request, cli, written):
    """A real state directory, a URL with a copy of its blobs, and a function that removes the local ones."""
    state, place = written(NAME), request.getfixturevalue(request.param)
    url = getattr(place, "url", place)
    cli("copy", state, url)
    return state, url, lambda: shutil.rmtree(state / "blobs")


def test_sessions_are_verified_and_hydrated_against_blobs_elsewhere(cli, tmp_path, elsewhere):
    state, url, remove_local = elsewhere
    local = cli("verify", state, "--json").json
    cli("hydrate", SESSION, "--store", state, "-o", "local.json")
    remove_local()
    assert cli("verify", state, "--json", status=1).json["missing"] > 0
    assert cli("verify", state, "--blobs", url, "--json").json["recipes"] == local["recipes"]
    cli("hydrate", SESSION, "--store", state, "--blobs", url, "-o", "remote.json")
    assert (tmp_path / "remote.json").read_bytes() == (tmp_path / "local.json").read_bytes()
    explained = cli("explain", ALICE["strict_fork"], "--store", state, "--blobs", url, "--json").json
    assert [each["cause"] for each in explained["diagnoses"]] == ["legacy-reference"]


def test_a_referenced_blob_that_is_not_there_is_missing_until_it_is_repaired(cli, elsewhere):
    state, url, _ = elsewhere
    open_store(url).delete(LEGACY)
    problems = cli("verify", state, "--blobs", url, "--json", status=1).json["problems"]
    assert [(each["blob_id"], each["status"]) for each in problems] == [(LEGACY, "missing")]
    findings = cli("doctor", state, "--blobs", url, "--json", status=1).json["findings"]
    assert LEGACY in [each.get("blob_id") for each in findings if each["severity"] == "error"]
    cli("repair", state, "--blobs", url, "--from", state / "blobs", "--apply")
    cli("verify", state, "--blobs", url)


def test_twins_are_written_where_the_blobs_are(cli, written, on_minio):
    state = written(NAME)
    cli("copy", state, on_minio.url)
    shutil.rmtree(state / "blobs")
    where = "--blobs", on_minio.url, "--json"
    assert {"old": LEGACY, "new": TWIN} in [
        {side: each[side] for side in ("old", "new")}
        for each in cli("preflight", SESSION, "--store", state, *where).json["rehomed"]
    ]
    assert f"objects/{TWIN[7:]}.bin" not in on_minio.listed()
    cli("migrate", state, "--apply", "--blobs-only", *where)
    assert on_minio.get(f"objects/{TWIN[7:]}.bin") == on_minio.get(f"objects/{LEGACY[7:]}.bin")
    assert not (state / "blobs").exists()


@pytest.mark.parametrize("command", [["verify"], ["doctor"], ["migrate"], ["explain", LEGACY, "--store"]])
def test_the_next_command_keeps_to_the_blobs_that_were_named(cli, elsewhere, command):
    state, url, _ = elsewhere
    open_store(url).delete(LEGACY)
    shutil.rmtree(state / "blobs")
    output = cli(*command, state, "--blobs", url, status=int(command[0] != "explain")).stdout
    assert f"Next: blobkit repair {state} --blobs {url}\n" in output


def test_a_realms_new_blob_store_gets_the_realms_layout(cli, written, tmp_path):
    realm = written("realms-0.9.8-sqlite")
    assert "new: No such file" in cli("verify", realm, "--blobs", "new", status=2).stderr
    (tmp_path / "new").mkdir()
    cli("repair", realm, "--blobs", "new", "--from", realm / "blobs", "--apply")
    assert open_store(tmp_path / "new").layout == "meerkat"
