"""Manifests: what they hold, who can read them, and what check and diff find."""

import json
import os
import shutil

import duckdb
import pandas
import pyarrow.parquet as pq
import pytest
from support import b64, content_id, flip, image, plant, raw_id, tree
from support.realms import realm

from blobkit import BadInput
from blobkit.adapters import open_store
from blobkit.adapters.backends.local import LocalBackend
from blobkit.adapters.formats import manifest as manifest_file
from blobkit.operations.manifest import check, create_manifest
from blobkit.scan.plan import Plan

pytest_plugins = ["support.s3_fixtures"]
IMAGES = {content_id(data): data for data in map(image, range(6))}
IDS = sorted(IMAGES)


@pytest.fixture(params=["meerkat", "meta"])
def files(request, tmp_path):
    """A store at `blobs`, as the payload file of each of IDS."""
    return [plant(tmp_path / "blobs", request.param, blob_id, IMAGES[blob_id]) for blob_id in IDS]


@pytest.fixture
def manifest(cli, tmp_path):
    """`m.parquet`, of a store at `blobs` in meerkat's layout."""
    for blob_id, data in IMAGES.items():
        plant(tmp_path / "blobs", "meerkat", blob_id, data)
    cli("manifest", "create", "blobs", "-o", "m.parquet")
    return tmp_path / "m.parquet"


def remove(tmp_path, blob_id):
    for path in list((tmp_path / "blobs").rglob(f"{blob_id[7:]}.*")):
        path.unlink()


def statuses(findings):
    return {finding["blob_id"]: finding["status"] for finding in findings}


def deny(monkeypatch, method, part):
    real = getattr(LocalBackend, method)

    def denying(backend, key, *more):
        if part in key:
            raise PermissionError(13, "Permission denied", key + "\udcff")
        return real(backend, key, *more)

    monkeypatch.setattr(LocalBackend, method, denying)


def test_duckdb_and_pandas_read_every_column_as_it_is(cli, tmp_path):
    new, old, bad = image(1), image(2, 300_000), image(3)
    plant(tmp_path / "blobs", "meta", content_id(new), new)
    plant(tmp_path / "blobs", "meta", raw_id(old), old)
    flip(plant(tmp_path / "blobs", "meta", content_id(bad), bad))
    before = tree(tmp_path / "blobs")
    report = cli("manifest", "create", "blobs", "-o", "m.parquet", "--json", status=1).json
    assert (report["blobs"], report["ok"], report["corrupt"], report["bytes"]) == (3, 2, 1, 300_100)
    expected = sorted(
        [
            (content_id(new), "ok", "meerkat", content_id(new), raw_id(new), "image/png", 100),
            (raw_id(old), "ok", "meta", content_id(old), raw_id(old), "image/png", 300_000),
            (content_id(bad), "corrupt", None, None, None, None, None),
        ]
    )
    columns = "blob_id, status, recipe, meerkat_id, meta_id, media_type, size"
    assert duckdb.sql(f"select {columns} from 'm.parquet'").fetchall() == expected
    frame = pandas.read_parquet("m.parquet").set_index("blob_id")
    assert frame["size"].sum() == 300_100
    assert "matches no recipe" in frame.loc[content_id(bad), "detail"]
    assert tree(tmp_path / "blobs") == before


def test_text_that_is_no_base64_has_no_raw_bytes_id(cli, tmp_path):
    open_store(tmp_path / "blobs", "meerkat").put_artifact("application/json", '{"a": 1}')
    cli("manifest", "create", "blobs", "-o", "m.parquet")
    (row,) = pq.read_table("m.parquet").to_pylist()
    assert (row["meerkat_id"], row["meta_id"], row["size"]) == (raw_id(b'{"a": 1}', "application/json"), None, 8)
    cli("manifest", "check", "m.parquet")


@pytest.mark.parametrize("name", ["meta-0.9.7-upgraded", "realms-0.9.8-sqlite"])
def test_a_real_deployment_agrees_with_its_manifest_and_so_does_its_copy_on_s3(cli, written, on_minio, name):
    target = written(name)
    count = len({path.name[:64] for path in (target / "blobs").rglob("*.json")})
    assert cli("manifest", "create", target, "-o", "m.parquet", "--json").json["ok"] == count > 0
    on_minio.upload(target / "blobs")
    for where in ([], [on_minio.url]):
        assert cli("manifest", "check", "m.parquet", *where, "--json").json["ok"] == count
    cli("manifest", "create", on_minio.url, "-o", "s3.parquet")
    assert cli("manifest", "diff", "m.parquet", "s3.parquet", "--json").json["same"] == count


def test_a_realm_that_never_had_a_blob_has_an_empty_manifest(cli, tmp_path):
    folder = realm(tmp_path / "home")
    assert cli("manifest", "create", folder, "-o", "m.parquet", "--json").json["blobs"] == 0
    assert cli("manifest", "check", "m.parquet", "--json").json["checked"] == 0


def test_rows_stream_through_many_groups_and_worker_processes(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(manifest_file, "_GROUP_ROWS", 10)
    monkeypatch.setattr(manifest_file, "_BATCH_ROWS", 7)
    monkeypatch.setattr(check, "_LOOK_AGAIN", 4)
    monkeypatch.setattr("blobkit.scan.sizing._LARGEST_BATCH", 8)
    ids = sorted(content_id(image(seed)) for seed in range(90))
    for data in map(image, range(90)):
        plant(tmp_path / "blobs", "meerkat", content_id(data), data)
    cli("manifest", "create", "blobs", "-o", "m.parquet", "--workers", 2)
    assert pq.ParquetFile("m.parquet").num_row_groups > 3
    assert pq.read_table("m.parquet")["blob_id"].to_pylist() == ids
    for blob_id in ids[::9]:
        remove(tmp_path, blob_id)
    report = cli("manifest", "check", "m.parquet", "--workers", 2, "--json", status=1).json
    assert (report["ok"], statuses(report["problems"])) == (80, dict.fromkeys(ids[::9], "missing"))
    short = cli("manifest", "check", "m.parquet", "--limit", 3, "--json", status=1).json
    assert (short["missing"], len(short["problems"]), short["truncated"]) == (10, 3, True)


def test_check_and_diff_find_vanished_damaged_and_added_blobs(cli, tmp_path, files):
    cli("manifest", "create", "blobs", "-o", "old.parquet")
    remove(tmp_path, IDS[0])
    remove(tmp_path, IDS[-1])
    flip(files[2])
    added = open_store("blobs").put_image("image/png", b64(image(50))).blob_id
    report = cli("manifest", "check", "old.parquet", "blobs", "--json", status=1).json
    assert statuses(report["problems"]) == {IDS[0]: "missing", IDS[-1]: "missing", IDS[2]: "corrupt"}
    assert [report[name] for name in ("checked", "ok", "added", "complete")] == [7, 3, 1, True]
    cli("manifest", "create", "blobs", "-o", "new.parquet", status=1)
    changes = cli("manifest", "diff", "old.parquet", "new.parquet", "--json", status=1).json
    expected = {IDS[0]: "removed", IDS[-1]: "removed", IDS[2]: "changed", added: "added"}
    assert (statuses(changes["differences"]), changes["same"]) == (expected, 3)


def test_new_and_repaired_blobs_pass_a_check_but_new_damage_does_not(cli, tmp_path, files):
    flip(files[0])
    cli("manifest", "create", "blobs", "-o", "m.parquet", status=1)
    assert "the manifest has it as corrupt" in cli("manifest", "check", "m.parquet", status=1).stdout
    for data in (IMAGES[IDS[0]], image(50)):
        open_store("blobs").put_image("image/png", b64(data))
    assert cli("manifest", "check", "m.parquet", "--json").json["added"] == 1
    plant(tmp_path / "blobs", "meerkat", content_id(image(51)), image(52))
    assert "not in the manifest" in cli("manifest", "check", "m.parquet", status=1).stdout


def test_a_stored_type_that_was_respelled_is_a_change(cli, tmp_path, manifest):
    plant(tmp_path / "blobs", "meerkat", IDS[0], IMAGES[IDS[0]], "Image/PNG;\x1b[2J")
    result = cli("manifest", "check", manifest, status=1)
    assert "1 changed" in result.stdout
    assert "\x1b" not in result.output


def test_an_unreadable_blob_is_neither_missing_nor_clean(cli, files, monkeypatch):
    cli("manifest", "create", "blobs", "-o", "good.parquet")
    for method in ("open", "skim"):
        deny(monkeypatch, method, IDS[1][7:])
    assert cli("manifest", "create", "blobs", "-o", "m.parquet", "--json", status=3).json["unreadable"] == 1
    report = cli("manifest", "check", "good.parquet", "--json", status=3).json
    assert (statuses(report["problems"]), report["complete"]) == ({IDS[1]: "unreadable"}, False)


def test_a_folder_that_cannot_be_listed_gives_no_manifest_and_no_vanished_blobs(cli, tmp_path, manifest, monkeypatch):
    deny(monkeypatch, "names", IDS[-1][7:9])
    assert "Permission denied" in cli("manifest", "create", "blobs", "-o", "new.parquet", status=1).stderr
    assert sorted(os.listdir(tmp_path)) == ["blobs", "m.parquet"]
    report = cli("manifest", "check", manifest, "--json", status=3).json
    assert (report["ok"], report["missing"], len(report["errors"])) == (6, 0, 1)


def test_a_misplaced_file_counts_as_missing(cli, tmp_path, manifest):
    (tmp_path / "blobs" / "00").mkdir()
    shutil.move(next((tmp_path / "blobs").rglob(f"{IDS[-1][7:]}.json")), tmp_path / "blobs" / "00")
    report = cli("manifest", "create", "blobs", "-o", "new.parquet", "--json", status=1).json
    assert (report["ok"], report["missing"], report["misplaced"]) == (5, 1, [f"00/{IDS[-1][7:]}.json"])


def test_an_earlier_manifest_is_replaced_only_when_asked(cli, tmp_path, manifest):
    before = manifest.read_bytes()
    remove(tmp_path, IDS[0])
    assert "--force" in cli("manifest", "create", "blobs", "-o", manifest, status=1).stderr
    assert manifest.read_bytes() == before
    cli("manifest", "create", "blobs", "-o", manifest, "--force")
    assert pq.read_table(manifest).num_rows == 5


@pytest.mark.parametrize("output", ["-", "blobs", "s3://bucket/m.parquet", "absent/m.parquet"])
def test_an_output_that_is_no_local_file_is_refused(cli, manifest, output):
    assert output in cli("manifest", "create", "blobs", "-o", output, "--force", status=2).stderr


def test_a_manifest_is_never_partial():
    with pytest.raises(BadInput, match="whole store"):
        create_manifest(open_store("memory://"), print, Plan(sample=10))


def rewritten(change):
    return lambda path: pq.write_table(change(pq.read_table(path)), path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "no manifest"),
        (lambda path: path.write_text("blob_id,size\n" * 9), "no manifest"),
        (lambda path: path.write_bytes(path.read_bytes()[:-20]), "damaged"),
        (lambda path: flip(path, pq.read_metadata(path).row_group(0).column(0).total_compressed_size), "damaged"),
        (lambda path: (path.unlink(), os.mkfifo(path)), "not a file"),
        (rewritten(lambda table: table.replace_schema_metadata()), "did not write it"),
        (rewritten(lambda table: table.drop_columns("size")), "columns"),
        (rewritten(lambda table: table.sort_by([("blob_id", "descending")])), "out of order"),
        (rewritten(lambda t: t.replace_schema_metadata({"blobkit.manifest": json.dumps({"version": 2})})), "newer"),
    ],
)
def test_a_file_that_is_no_good_manifest_is_refused(cli, manifest, spoil, cause):
    spoil(manifest)
    assert cause in cli("manifest", "check", manifest, "blobs", status=2).stderr
    assert cause in cli("manifest", "diff", manifest, manifest, status=2).stderr
