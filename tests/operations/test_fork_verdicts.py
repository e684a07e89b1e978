"""Sessions whose images pass the gates, and which the runtime does or does not open."""

import json

import pytest
from support.deployments import APPLY, SQLITE
from support.stored import document, session_of, sql, user

SOUND = session_of(SQLITE, strict_fork="ok")


def verdict(cli, realm):
    sessions = cli("doctor", realm, "--json", status=None).json["sessions"]
    return next((each["fork"], each["attesting_error"]) for each in sessions if each["session_id"] == SOUND)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("""UPDATE runtime_states SET runtime_state_json = CAST('"retired"' AS BLOB)""", f"session not found: {SOUND}"),
        ("""UPDATE runtime_states SET runtime_state_json = CAST('"destroyed"' AS BLOB)""", "session not found"),
        ("DROP TABLE meerkat_schema", "--bridge-pre-0-8-10"),
    ],
    ids=["retired", "destroyed", "before the ledger"],
)
def test_a_session_that_the_runtime_does_not_open_is_not_forkable(cli, written, change, cause):
    realm = written(SQLITE)
    assert verdict(cli, realm) == ("as-is", None)
    cli("preflight", SOUND, "--store", realm)
    sql(realm / "sessions.sqlite3", change)
    fork, error = verdict(cli, realm)
    assert (fork, cause in error) == ("no", True)
    assert cause in cli("preflight", SOUND, "--store", realm, status=1).output


def test_a_session_file_without_images_needs_no_blob_in_its_store(cli, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "session.json").write_text(json.dumps(document("s", user({"type": "text", "text": "Hello"}))))
    assert "error" not in cli("preflight", "session.json", "--store", "empty").output


def test_after_a_migration_verify_does_not_say_that_forks_fail(cli, written):
    cli("migrate", realm := written(SQLITE), *APPLY)
    output = cli("verify", realm).stdout
    assert ("under a legacy id, harmless" in output, "fail" in output) == (True, False)
