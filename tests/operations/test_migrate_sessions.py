"""`migrate` on deployments that the real code wrote. tests/interop has the real code's verdict on the results."""

import hashlib
import json
import shlex
import shutil
import subprocess
import sys
import time

import pytest
from support import EXPECTED, flip, tree
from support.cures import (
    APPLY,
    WRITTEN,
    as_cured,
    authority,
    bodies,
    rows,
    session_of,
    sql,
    transcripts,
    with_legacy_ids,
    without_locks,
)
from support.realms import held, locked

MOBKIT, WEDGED, NATIVE, SQLITE, JSONL = WRITTEN
GRAPH = "session_transcript_history_state_v1"


@pytest.mark.parametrize("name", WRITTEN)
def test_only_the_references_change_and_only_once(cli, written, name):
    folder = written(name)
    files, before = tree(folder), transcripts(folder)
    planned = cli("migrate", folder, "--json").json
    assert tree(folder) == files

    done = cli("migrate", folder, *APPLY, "--json").json
    assert sorted(done["sessions_cured"]) == with_legacy_ids(name)
    assert all(planned[key] == done[key] for key in ("rehomed", "cures", "notes", "space_needed"))
    assert transcripts(folder) == {key: as_cured(messages, folder) for key, messages in before.items()}
    after = tree(folder)
    assert [key for key in files if after.get(key) != files[key]] == [authority(folder).name]

    again = cli("migrate", folder, "--apply", "--json").json
    assert (again["rehomed"], again["sessions_cured"], again["run"]) == ([], [], None)
    assert tree(folder) == after


@pytest.mark.parametrize("name", WRITTEN)
def test_the_backup_and_a_rollback_each_have_every_row_as_it_was(cli, written, tmp_path, name):
    folder = written(name)
    before = rows(folder)
    run = cli("migrate", folder, *APPLY, "--json").json["run"]
    cured = tree(folder)
    (tmp_path / "copy").mkdir()
    backup = folder / "blobkit-backups" / run / f"{authority(folder).name}.backup"
    shutil.copy(backup, tmp_path / "copy" / "runtime.sqlite")
    assert rows(tmp_path / "copy") == before != rows(folder)

    planned = cli("migrate", folder, "--rollback", run, "--json").json
    assert tree(folder) == cured
    done = cli("migrate", folder, "--rollback", run, *APPLY, "--json").json
    assert sorted(done["sessions_restored"]) == sorted(planned["sessions_restored"]) == with_legacy_ids(name)
    assert rows(folder) == before
    assert cli("migrate", folder, "--rollback", run, *APPLY, "--json").json["sessions_restored"] == []
    assert sorted(cli("migrate", folder, *APPLY, "--json").json["sessions_cured"]) == with_legacy_ids(name)


def test_a_wedge_is_healed_with_its_whole_history(cli, written):
    folder, bob = written(WEDGED), session_of(WEDGED, "bob")
    before = json.loads(bodies(folder)[bob])["metadata"][GRAPH]
    cures = cli("migrate", folder, *APPLY, "--json").json["cures"]
    after = json.loads(bodies(folder)[bob])["metadata"][GRAPH]
    assert [each["session_id"] for each in cures if each["healed"]] == [bob]
    assert (after["anchor"], after["edges"][:-1]) == (before["anchor"], before["edges"])
    assert after["edges"][-1]["commit"]["parent_revision"] != after["edges"][-1]["commit"]["revision"]


def test_the_command_that_a_dry_run_ends_with_does_the_job(cli, written):
    folder = written(MOBKIT)
    line = cli("migrate", folder, "--workers", 1).stdout.splitlines()[-1]
    assert "4 sessions cured" in cli(*shlex.split(line, comments=True)[2:]).stdout


def edit_body(folder, session_id, old, new):
    body = bodies(folder)[session_id]
    assert old in body
    body = body.replace(old, new, 1)
    digest = "row-sha256:" + hashlib.sha256(body).hexdigest()
    sql(authority(folder), "INSERT INTO runtime_whole_blob_bodies VALUES (?, ?)", digest, body)
    query = "UPDATE runtime_whole_blob_authority SET blob_sha256 = ? WHERE session_id = ?"
    sql(authority(folder), query, digest, session_id)


def in_body(old, new):
    return lambda folder, session_id: edit_body(folder, session_id, old, new)


def by_sql(statement, file=None):
    return lambda folder, session_id: sql(folder / file if file else authority(folder), statement, session_id)


def in_head(old, new):
    def apply(folder, session_id):
        for table, column in [("runtime_session_authority", "boundary_head_json"), ("session_heads", "head_json")]:
            edited = f"CAST(replace(CAST({column} AS TEXT), '{old}', '{new}') AS BLOB)"
            by_sql(f"UPDATE {table} SET {column} = {edited} WHERE session_id = ?")(folder, session_id)

    return apply


def to_image(damage):
    def apply(folder, session_id):
        damage(folder / "blobs" / "objects" / f"{BOBS_IMAGE[7:]}.bin")

    return apply


BOBS_IMAGE = EXPECTED[MOBKIT][session_of(MOBKIT, "bob")]["images"][0]["blob_id"]
OUTBOX = "INSERT INTO runtime_compaction_projection_outbox VALUES ('rt:session:' || ?1, ?1, '', '', '', '', 'pending')"
TAIL = """INSERT INTO runtime_whole_blob_provisional_tails
    VALUES ('rt:session:' || ?1, 1, ?1, 1, 'a', 'run', 1, 'b', 'c', 0, '{}', '[]')"""
ROW = "UPDATE session_strand_messages SET message_json = replace(message_json, '\"ok\"', '\"no\"') WHERE session_id = ?"
COPY = "UPDATE continuity_session_heads SET {} WHERE session_id = ?"
DOUBTS = {
    "corrupt": (MOBKIT, to_image(flip)),
    "is missing": (MOBKIT, to_image(lambda path: path.unlink())),
    "declares image/jpeg": (MOBKIT, in_body(b'"image/png"', b'"image/jpeg"')),
    "version 2": (MOBKIT, in_body(b'"version":3', b'"version":2')),
    "version 5": (MOBKIT, in_body(b'"version":3', b'"version":5')),
    "spelling": (MOBKIT, in_body(b'"version":3', b'"version": 3')),
    "no legacy id is the cause": (MOBKIT, in_body(b"[Context compacted]", b"[Edited]")),
    "history graph cannot be reproduced": (MOBKIT, in_body(b'"actor":"meerkat-core"', b'"actor":"other"')),
    "unknown format": (MOBKIT, in_body(b"anchor_occurrence_edges_v1", b"anchor_occurrence_edges_v2")),
    "a realtime image": (MOBKIT, in_body(b'"items":{}', b'"items":{"a":"%s"}' % BOBS_IMAGE.encode())),
    "compaction": (MOBKIT, by_sql(OUTBOX)),
    "an unfinished run": (MOBKIT, by_sql(TAIL)),
    "ahead": (MOBKIT, by_sql(COPY.format("message_count = 9"), "continuity.sqlite3")),
    "differs": (MOBKIT, by_sql(COPY.format("head_revision = 'other'"), "continuity.sqlite3")),
    "only as a second copy": (MOBKIT, by_sql("DELETE FROM runtime_whole_blob_authority WHERE session_id = ?")),
    "unfinished run": (NATIVE, by_sql("UPDATE session_heads SET cas_token = 'ahead' WHERE session_id = ?")),
    "cannot be reproduced": (NATIVE, by_sql(ROW)),
    "head token": (NATIVE, in_head('"input_tokens":0', '"input_tokens":1')),
    "unknown key": (NATIVE, in_head('"usage"', '"novel":1,"usage"')),
    "older form": (NATIVE, in_head('"row_lineage_anchor"', '"model_routing_control"')),
    "rewrite 1": (NATIVE, by_sql("UPDATE session_rewrites SET graph_edge_json = NULL WHERE session_id = ?")),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reason", DOUBTS)
def test_a_session_that_cannot_be_proven_is_left_alone_while_the_rest_go_on(cli, written, monkeypatch, reason):
    monkeypatch.setattr("blobkit.scan.verdicts._LIVE_WRITE_SECONDS", 0)
    name, spoil = DOUBTS[reason]
    folder, bob = written(name), session_of(name, "bob")
    spoil(folder, bob)
    before = rows(folder)
    done = cli("migrate", folder, *APPLY, "--json", status=1).json
    (blocked,) = done["sessions_blocked"]
    assert (blocked["session_id"], reason in blocked["reason"], bool(blocked["remedy"])) == (bob, True, True), blocked
    assert sorted([*done["sessions_cured"], bob]) == with_legacy_ids(name)
    assert not any(bob in row for table, now in rows(folder).items() for row in now ^ before[table])


def test_sessions_whose_second_copy_is_elsewhere_are_refused(cli, written):
    folder = written(MOBKIT)
    for path in folder.glob("continuity.sqlite3*"):
        path.unlink()
    done = cli("migrate", folder, *APPLY, "--json", status=1).json
    assert ["continuity provider" in each["reason"] for each in done["sessions_blocked"]] == [True] * 4
    assert not (folder / "blobkit-backups").exists()


def test_a_newer_schema_is_never_written(cli, written):
    folder = written(SQLITE)
    sql(authority(folder), "UPDATE meerkat_schema SET version = 6 WHERE domain = 'session-store'")
    before = rows(folder)
    assert "version 6" in cli("migrate", folder, "--apply", status=1).stdout
    assert rows(folder) == before


@pytest.mark.parametrize(
    ("name", "lock", "cause"),
    [
        (SQLITE, "sessions.sqlite3.execution-custody", "a runtime is running"),
        (JSONL, "runtime.sqlite3.execution-custody", "a runtime is running"),
        (NATIVE, "meta-runtime.lock", "a runtime is running"),
        (SQLITE, "realm.mfence", "fence"),
        (SQLITE, "sessions.sqlite3.mpresence", "fence"),
        (MOBKIT, "continuity.sqlite3.mfence", "fence"),
    ],
)
def test_a_live_owner_or_a_held_fence_refuses_everything(cli, written, name, lock, cause):
    import fcntl

    folder = written(name)
    with locked(folder / lock, fcntl.LOCK_SH):
        before = tree(folder)
        (error,) = cli("migrate", folder, *APPLY, "--fence-wait-secs", 0, "--json", status=1).json["errors"]
        assert (cause in error, lock in error) == (True, True)
        assert without_locks(tree(folder)) == without_locks(before)
        assert cli("migrate", folder, "--json").json["sessions_cured"]


def test_twins_alone_are_written_beside_a_live_owner(cli, written):
    folder = written(NATIVE)
    before = rows(folder)
    with locked(folder / "meta-runtime.lock"):
        done = cli("migrate", folder, "--apply", "--blobs-only", "--json").json
    assert (len(done["rehomed"]), done["sessions_cured"], rows(folder)) == (9, [], before)


def test_an_idle_mobkit_is_seen_by_its_open_connection(cli, written):
    folder = written(MOBKIT)
    idle = (
        "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA schema_version'); print(); input()"
    )
    arguments = [sys.executable, "-u", "-c", idle, folder / "mobkit_console.sqlite3"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as gateway:
        gateway.stdout.readline()
        before = tree(folder)
        assert "mobkit_console.sqlite3 open" in cli("migrate", folder, *APPLY, status=1).stdout
        assert tree(folder) == before
        gateway.communicate(b"\n")


@pytest.mark.parametrize("name", [MOBKIT, SQLITE])
def test_where_no_lock_can_tell_the_operator_must_say_that_it_is_stopped(cli, written, name):
    folder = written(name)
    (folder / "sessions.sqlite3.execution-custody").unlink(missing_ok=True)
    before = tree(folder)
    for _ in range(2):
        assert "add --writers-stopped" in cli("migrate", folder, "--apply", status=1).stdout
    assert without_locks(tree(folder)) == without_locks(before)


@pytest.mark.parametrize(("age", "status"), [(5, 1), (60, 0)])
def test_only_a_fresh_lease_shows_a_live_owner(cli, written, age, status):
    folder = written(SQLITE)
    (folder / "leases").mkdir()
    (folder / "leases" / "a.json").write_text(
        json.dumps({"surface": "rpc", "pid": 1, "heartbeat_at": int(time.time()) - age})
    )
    assert ("renews" in cli("migrate", folder, *APPLY, status=status).stdout) == bool(status)


def test_a_state_directory_is_not_written_in_the_middle_of_an_upgrade(cli, written):
    folder = written(NATIVE)
    (folder / "storage-migrate-native.journal.json").write_text("{}")
    before = held(folder / "blobs"), rows(folder)
    assert "upgrade" in cli("migrate", folder, *APPLY, status=1).stdout
    assert (held(folder / "blobs"), rows(folder)) == before


def test_a_split_realm_stops_the_run_until_a_copy_is_adopted(cli, written, tmp_path):
    kept, other = written(SQLITE), tmp_path / "other" / "demo"
    shutil.copytree(kept, other)
    before = tree(tmp_path)
    refused = cli("migrate", kept.parent, other.parent, "--apply", "--json", status=1).json
    assert (len(refused["split_brain"]), refused["rehomed"], tree(tmp_path)) == (1, [], before)
    done = cli("migrate", kept.parent, other.parent, "--apply", "--adopt-root", kept.parent, "--json").json
    assert (done["sessions_cured"], other.exists()) == (with_legacy_ids(SQLITE), False)


def log_receipt(folder, session_id, revision):
    with open(folder / ".rkat" / "events" / f"{session_id}.jsonl", "a") as log:
        log.write(json.dumps({"event": {"receipt": {"commits": [{"revision": revision}]}}}) + "\n")


@pytest.mark.parametrize(
    ("name", "reason", "use"),
    [
        (SQLITE, "advanced", by_sql("UPDATE runtime_session_authority SET store_revision = 99 WHERE session_id = ?")),
        (MOBKIT, "second copy", by_sql(COPY.format("rewrite_count = rewrite_count + 1"), "continuity.sqlite3")),
        (JSONL, "unfinished run", by_sql(TAIL)),
        (JSONL, "event log", None),
    ],
)
def test_a_cure_that_the_runtime_has_built_on_is_not_rolled_back(cli, written, name, reason, use):
    folder = written(name)
    done = cli("migrate", folder, *APPLY, "--json").json
    used, *others = done["sessions_cured"]
    if use:
        use(folder, used)
    else:
        log_receipt(folder, used, done["cures"][0]["revision"])
    cured = transcripts(folder)[used]
    undone = cli("migrate", folder, "--rollback", done["run"], *APPLY, "--json", status=1).json
    assert [(each["session_id"], reason in each["reason"]) for each in undone["sessions_blocked"]] == [(used, True)]
    assert (undone["sessions_restored"], transcripts(folder)[used]) == (others, cured)


def test_a_rollback_names_what_is_wrong_with_its_run(cli, written):
    folder = written(SQLITE)
    run = cli("migrate", folder, "--apply", "--json").json["run"]
    assert run in cli("migrate", folder, "--rollback", "20200101T000000Z-000000", status=2).stderr
    assert "not the name of a run" in cli("migrate", folder, "--rollback", "../..", status=2).stderr
    journal = folder / "blobkit-backups" / run / "journal.jsonl"
    text = journal.read_text()
    journal.write_text(text.replace('version":1', 'version":2'))
    assert "version 2" in cli("migrate", folder, "--rollback", run, "--apply", status=1).stdout
    journal.write_text(text + '{"session_id":"cut sh')
    assert "1 session restored" in cli("migrate", folder, "--rollback", f"{journal.parent}/", "--apply").stdout


def test_a_backup_is_as_private_as_its_database_in_a_folder_of_any_name(cli, written, tmp_path):
    folder = written(SQLITE).rename(tmp_path / "a b?#%é")
    authority(folder).chmod(0o600)
    cli("migrate", folder, "--apply")
    (backup,) = folder.glob("blobkit-backups/*/*.backup")
    assert (backup.stat().st_mode & 0o777, backup.stat().st_nlink) == (0o600, 1)
