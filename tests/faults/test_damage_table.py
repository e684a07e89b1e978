"""Every kind of damage against every command that looks at it, on each generation of Meta and each kind of realm."""

import json
import os
import shutil

import pytest
from support import aged, b64, flip, tree
from support.cures import authority, sql, transcripts, without_locks
from support.deployments import (
    ADOPTED,
    APPLY,
    GENERATIONS,
    files_of,
    fold_wals,
    live_ids,
    lose_database,
    root_page,
    zero_page,
)

pytestmark = pytest.mark.parametrize("name", [*GENERATIONS, ADOPTED])


def removed(paths):
    for path in paths:
        path.unlink()


def moved_to_the_wrong_folder(paths):
    blobs, digest = paths[0].parents[1], paths[0].stem
    (blobs / "00").mkdir(exist_ok=True)
    if paths[0].suffix == ".json":
        paths[0].rename(blobs / "00" / paths[0].name)
        return
    envelope = {"media_type": json.loads(paths[1].read_text())["media_type"], "data": b64(paths[0].read_bytes())}
    (blobs / "00" / f"{digest}.json").write_text(json.dumps(envelope))
    removed(paths)


def replaced_by(make):
    def damage(paths):
        paths[0].unlink()
        make(paths[0])

    return damage


TO_A_BLOB = {
    "flipped": ("corrupt", lambda paths: flip(paths[0])),
    "emptied": ("corrupt", lambda paths: paths[0].write_bytes(b"")),
    "cut short": ("corrupt", lambda paths: os.truncate(paths[0], 30)),
    "a folder": ("corrupt", replaced_by(os.mkdir)),
    "a pipe": ("corrupt", replaced_by(os.mkfifo)),
    "a broken link": ("corrupt", replaced_by(lambda path: path.symlink_to("nowhere"))),
    "deleted": ("missing", removed),
    "half deleted": ("missing", lambda paths: paths[0].unlink()),
    "misplaced": ("missing", moved_to_the_wrong_folder),
}
CODES = {"corrupt": "corrupt-blob", "missing": "dangling-blob-reference"}


def statuses(problems):
    return {each["blob_id"]: each["status"] for each in problems}


@pytest.mark.parametrize("kind", TO_A_BLOB)
def test_every_command_gives_a_damaged_blob_one_verdict(cli, written, name, kind):
    folder, (status, damage) = aged(written(name)), TO_A_BLOB[kind]
    blob_id = live_ids(folder)[0]
    session = next(key for key, messages in transcripts(folder).items() if blob_id in json.dumps(messages))
    cli("manifest", "create", folder, "-o", "before.parquet")
    damage(files_of(folder, blob_id))

    def report(*command, exits=1):
        return cli(*command, "--json", status=exits).json

    verdict = {blob_id: status}
    assert statuses(report("verify", folder)["problems"]) == verdict
    assert statuses(report("verify", folder, "--id", blob_id)["problems"]) == verdict
    assert statuses(report("manifest", "check", "before.parquet")["problems"]) == verdict
    assert statuses(report("manifest", "create", folder, "-o", "after.parquet")["problems"]) == verdict
    assert statuses(report("migrate", folder)["refused"]) == verdict
    errors = {each["code"] for each in report("doctor", folder)["findings"] if each["severity"] == "error"}
    assert errors - {"misplaced-blob"} == {CODES[status]}
    assert report("explain", blob_id, "--store", folder, exits=0)["diagnoses"][0]["cause"] == f"{status}-blob"
    assert blob_id in [each["blob_id"] for each in report("preflight", session, "--store", folder)["blockers"]]
    cli("get", blob_id, "--store", folder, "-o", "image", status=1)
    cli("hydrate", session, "--store", folder, "-o", "session.json", status=1)
    if kind == "misplaced":  # A copy puts it in the right place.
        assert report("copy", folder, "copy", exits=0)["problems"] == []
    else:
        assert statuses(report("copy", folder, "copy")["problems"]) == verdict
    repair = cli("repair", folder, "--json", status=None).json
    assert statuses(repair["restored"] + repair["unrecoverable"]) == verdict


def zeroed(name):
    return lambda folder: zero_page(authority(folder), root_page(authority(folder), name))


def authority_index(folder):
    is_whole = sql(authority(folder), "SELECT count(*) FROM runtime_session_authority") == [(0,)]
    zeroed(f"sqlite_autoindex_runtime_{'whole_blob' if is_whole else 'session'}_authority_1")(folder)


TO_THE_DATABASE = {
    "deleted": lose_database,
    "emptied": lambda folder: lose_database(folder).touch(),
    "overwritten": lambda folder: lose_database(folder).write_bytes(b"x" * 8192),
    "cut short": lambda folder: os.truncate(authority(folder), 40_960),
    "its index zeroed": authority_index,
    "a page of another table zeroed": zeroed("runtime_auth_oauth_flow_state"),
}


@pytest.mark.parametrize("kind", TO_THE_DATABASE)
def test_no_command_takes_a_lost_or_damaged_database_for_an_empty_one(cli, written, name, kind):
    TO_THE_DATABASE[kind](folder := fold_wals(written(name)))
    before = without_locks(tree(folder))
    errors = {
        each["code"]
        for each in cli("doctor", folder, "--json", status=1).json["findings"]
        if each["severity"] == "error"
    }
    assert errors == {"database-missing" if kind in ("deleted", "emptied") else "database-unreadable"}
    assert not cli("verify", folder, "--json", status=3).json["complete"]
    cli("manifest", "create", folder, "-o", "inventory.parquet", status=3)
    for command in (["copy", folder, "copy"], ["repair", folder], ["migrate", folder, *APPLY]):
        cli(*command, status=1)
    assert without_locks(tree(folder)) == before


@pytest.mark.parametrize("leaves", [lambda blobs: None, os.mkdir], ids=["gone", "empty"])
def test_without_its_store_every_referenced_blob_is_missing(cli, written, name, leaves):
    folder = written(name)
    shutil.rmtree(folder / "blobs")
    leaves(folder / "blobs")
    verdicts = statuses(cli("verify", folder, "--json", status=1).json["problems"])
    assert (set(verdicts.values()), verdicts.keys() >= set(live_ids(folder))) == ({"missing"}, True)
    for command in (["copy", folder, "copy"], ["manifest", "create", folder, "-o", "inventory.parquet"]):
        assert statuses(cli(*command, "--json", status=1).json["problems"]) == verdicts
    cli("doctor", folder, status=1)
    cli("migrate", folder, status=1)


def assert_clean(cli, folder):
    for command in (["verify"], ["doctor"], ["repair"], ["migrate"], ["prune"], ["ls"]):
        cli(*command, folder)
    cli("manifest", "create", folder, "-o", "inventory.parquet", "--force")
    cli("manifest", "check", "inventory.parquet")
    cli("copy", folder, "copy")


def test_a_sound_deployment_stays_clean_through_maintenance(cli, written, name):
    assert_clean(cli, folder := written(name))
    cli("migrate", folder, *APPLY)
    cli("prune", folder, "--older-than-days", 0, "--apply")
    assert_clean(cli, folder)


def test_a_new_deployment_without_sessions_is_clean(cli, written, name):
    folder = written(name)
    for path in list(folder.rglob("*")):
        if path.name in ("blobs", "events", "sessions", "hosting") or path.suffix == ".jsonl" or ".pre-" in path.name:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    for path in [*folder.rglob("*.sqlite3"), *folder.rglob("*.sqlite")]:
        for (table,) in sql(path, "SELECT name FROM sqlite_master WHERE type = 'table'"):
            if table != "meerkat_schema" and "profile" not in table:
                sql(path, f"DELETE FROM {table}")
    assert cli("doctor", folder, "--json").json["sessions"] == []
    assert_clean(cli, folder)
