"""Ways in which something could go unchecked, and the run still end as clean."""

import shutil

import pytest
from support import content_id, flip, image
from support.cures import authority, session_of, sql
from support.deployments import META, MOBKIT, SQLITE, as_nobody, fold_wals, live_ids, open_to_all, root_page
from support.realms import realm
from support.stored import block, insert, user


def codes(cli, *targets, status):
    return {each["code"] for each in cli("doctor", *targets, "--json", status=status).json["findings"]}


def test_one_byte_of_the_authoritys_index_does_not_hide_every_session(cli, written):
    database = authority(folder := fold_wals(written(META)))
    page = root_page(database, "sqlite_autoindex_runtime_session_authority_1")
    with open(database, "r+b") as file:
        file.seek(4096 * (page - 1) + 4)  # The count of its cells.
        file.write(b"\0")
    assert "database-unreadable" in codes(cli, folder, status=1)
    cli("verify", folder, status=3)


@pytest.mark.parametrize("value", ["zeroblob(length(head_json))", "replace(head_json, 'input_tokens', 'inpux_tokens')"])
def test_the_physical_head_must_be_readable_and_agree_with_the_authority(cli, written, value):
    sql(authority(folder := written(SQLITE)), f"UPDATE session_heads SET head_json = {value}")
    assert "physical head" in cli("doctor", folder, status=1).stdout


def test_every_deployment_of_a_fleet_is_found_and_what_is_passed_over_is_named(cli, written, tmp_path):
    places = {"a": META, "b/demo": SQLITE, "c/state": MOBKIT, "d/1/2/3/4/demo": "realms-0.9.8-jsonl"}
    for place, name in places.items():
        (folder := tmp_path / "fleet" / place).parent.mkdir(parents=True, exist_ok=True)
        written(name).rename(folder)
    (tmp_path / "fleet/notes").mkdir()
    result = cli("verify", "fleet", "--json")
    assert [each["target"] for each in result.json["targets"]] == [str(tmp_path / "fleet" / each) for each in places]
    assert "fleet/notes" in cli("verify", "fleet").stderr
    (tmp_path / "fleet/notes" / "/".join("123456789")).mkdir(parents=True)
    assert "levels down" in cli("verify", "fleet", status=3).stderr


def test_a_dangling_link_among_realms_makes_the_run_incomplete(cli, tmp_path):
    realm(tmp_path / "root/home", image())
    (tmp_path / "root/other").symlink_to("unmounted")
    for command in ("verify", "doctor", "migrate"):
        assert "root/other" in cli(command, "root", status=3).output


def test_a_live_realm_with_a_name_like_an_archives_is_checked(cli, tmp_path):
    realm(tmp_path / "root/home")
    flip(next(realm(tmp_path / "root/app.pre-2", image(), realm_id="app").glob("blobs/*/*")))
    assert cli("verify", "root", "--json", status=1).json["corrupt"] == 1


def test_a_copy_onto_a_link_to_its_own_source_is_refused(cli, written, tmp_path):
    (tmp_path / "link").symlink_to((folder := written(META)) / "blobs")
    assert "both the source and the destination" in cli("copy", folder, "link", status=2).stderr


def test_a_missing_blob_that_only_a_second_copy_that_is_ahead_names_is_reported(cli, written):
    folder, erin, lost = written(MOBKIT), session_of(MOBKIT, "erin"), content_id(image())
    copy = folder / "continuity.sqlite3"
    insert(copy, "continuity_strand_messages", session_id=erin, strand="root", seq=3, message_json=user(block(lost)))
    head = "CAST(json_set(CAST(head_json AS TEXT), '$.message_count', 4) AS BLOB)"
    sql(copy, f"UPDATE continuity_session_heads SET message_count = 4, head_json = {head} WHERE session_id = ?", erin)
    assert codes(cli, folder, status=1) >= {"second-copy-ahead", "dangling-blob-reference"}
    assert [each["blob_id"] for each in cli("verify", folder, "--json", status=1).json["problems"]] == [lost]


def test_a_second_copy_that_differs_from_its_authority_is_an_error(cli, written):
    sql((folder := written(MOBKIT)) / "continuity.sqlite3", "UPDATE continuity_session_heads SET head_revision = 'x'")
    assert "second-copy-diverged" in codes(cli, folder, status=1)


@pytest.mark.parametrize("closed", [".rkat", ".rkat/events", "blobs", "sessions.sqlite3"])
def test_what_is_closed_to_the_user_is_never_skipped(cli, written, closed):
    with open_to_all(written(SQLITE)) as folder:
        for command in ("verify", "doctor"):
            cli(command, folder)
        for path in [folder, *folder.rglob("*")]:
            path.chmod(0o755)
        (folder / closed).chmod(0o700)
        with as_nobody():
            for command in ("verify", "doctor"):
                assert "Permission denied" in cli(command, folder, status=3).output


def test_a_store_on_an_unmounted_volume_is_unreadable_and_not_empty(cli, written):
    first, second, *_ = live_ids(folder := written(META))
    shutil.rmtree(folder / "blobs")
    (folder / "blobs").symlink_to("/unmounted/blobs")
    assert "leads nowhere" in cli("explain", first[:15], "--store", folder, status=None).output
    assert "leads nowhere" in cli("compare", first, second, "--store", folder, status=3).output
    assert cli("verify", folder, "--json", status=3).json["missing"] == 0
