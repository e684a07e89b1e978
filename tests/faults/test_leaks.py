"""Nothing that is written is more open than its source, no secret is printed, and no owner is locked out."""

import os

import pytest
from support.deployments import META, NOBODY, SQLITE, live_ids, make_private, modes, open_to_all, umask


def write_everything(cli, folder, out):
    cli("copy", folder, out / "copy")
    cli("hydrate", "agent:alice", "--store", folder, "-o", out / "session.json")
    cli("get", live_ids(folder)[0], "--store", folder, "-o", out / "image")
    cli("manifest", "create", folder, "-o", out / "inventory.parquet")
    cli("migrate", folder, "--map", out / "ids.csv")
    return {mode for path in out.iterdir() for mode in modes(path)}


@pytest.mark.parametrize(("is_private", "mask"), [(True, 0o022), (True, 0), (False, 0o077)])
def test_no_output_is_more_open_than_its_source_or_the_umask(cli, written, tmp_path, is_private, mask):
    folder = make_private(written(META)) if is_private else written(META)
    (out := tmp_path / "out").mkdir()
    out.chmod(0o777)
    with umask(mask):
        assert write_everything(cli, folder, out) == {0o700, 0o600}


def test_a_file_that_is_added_to_a_store_follows_that_store(cli, written, tmp_path):
    store = written(SQLITE) / "blobs"
    for path in [store, *store.iterdir()]:
        path.chmod(0o755)
    before = set(store.rglob("*.json"))
    with umask(0o077):
        cli("copy", make_private(written(META)), store)
    assert {path.stat().st_mode & 0o777 for path in set(store.rglob("*.json")) - before} == {0o644}


@pytest.mark.parametrize("command", ["verify", "doctor", "migrate", "prune", "repair", "ls"])
def test_a_password_in_a_url_is_never_printed(cli, written, command):
    endpoint = [written(META), "--endpoint-url", "http://key:SECRET@127.0.0.1:1"]
    for arguments in (endpoint, [*endpoint, "--json"], ["s3://key:SECRET@bucket/prefix"]):
        assert "SECRET" not in cli(command, *arguments, status=2).output


def test_twins_that_root_writes_belong_to_the_stores_owner(cli, written):
    with open_to_all(written(META)) as folder:
        for path in [folder, *folder.rglob("*")]:
            os.chown(path, NOBODY, NOBODY)
        (folder / "blobs").chmod(0o1770)
        with umask(0o077):
            assert cli("migrate", folder, "--apply", "--json").json["rehomed"]
        assert {path.stat().st_uid for path in folder.rglob("*")} == {NOBODY}
