"""Files that release 0.1.0 wrote. They open in every later release."""

import csv
import shutil
import tarfile

import pyarrow.parquet
import pytest
from support import DATA
from support.cures import APPLY, rows, with_legacy_ids

from blobkit import verify
from blobkit.adapters import open_store
from blobkit.adapters.formats.checkpoint import FolderCheckpoint

RELEASED = DATA / "0.1.0"


def test_a_signed_manifest_is_checked_and_compared(cli, written):
    state, key = written("mobkit-0.8.40"), RELEASED / "key.pub.pem"
    report = cli("manifest", "check", RELEASED / "manifest.parquet", state, "--key", key, "--json").json
    assert (report["signature_verified"], report["ok"], report["checked"]) == (True, 9, 9)
    cli("manifest", "create", state, "-o", "now.parquet")
    assert cli("manifest", "diff", RELEASED / "manifest.parquet", "now.parquet", "--json").json["same"] == 9


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_id_map_has_the_columns_and_rows_of_a_new_one(cli, written, tmp_path, suffix):
    def read(path):
        if suffix == "csv":
            found = csv.DictReader(path.read_text().splitlines())
        else:
            found = pyarrow.parquet.read_table(path).to_pylist()
        return [row | {"target": ""} for row in found]

    cli("migrate", written("mobkit-0.8.40"), "--map", f"map.{suffix}")
    assert len(old := read(RELEASED / f"id-map.{suffix}")) == 9
    assert read(tmp_path / f"map.{suffix}") == old


def test_a_checkpoint_is_resumed(written, tmp_path):
    store = open_store(written("mobkit-0.8.40"))
    store.location = "/var/lib/meta/blobs"  # A checkpoint is kept under the name of its store.
    folder = shutil.copytree(RELEASED / "checkpoint", tmp_path / "checkpoint")
    report = verify(store, checkpoint=FolderCheckpoint(folder))
    assert (report.ok, bool(report.targets[0].resumed_from), list(folder.iterdir())) == (9, True, [])


@pytest.mark.parametrize("name", ["mobkit-0.8.40", "realms-0.9.8-sqlite"])
def test_a_migrated_deployment_is_sound_and_rolls_back(cli, written, tmp_path, name):
    original = written(name)
    with tarfile.open(RELEASED / "migrated.tar.xz") as archive:
        archive.extractall(tmp_path / "migrated", filter="data")
    folder = tmp_path / "migrated" / original.relative_to(tmp_path)
    cli("doctor", folder)
    assert rows(folder) != rows(original)
    (run,) = (folder / "blobkit-backups").iterdir()
    report = cli("migrate", folder, "--rollback", run.name, *APPLY, "--json").json
    assert sorted(report["sessions_restored"]) == with_legacy_ids(name)
    assert rows(folder) == rows(original)
