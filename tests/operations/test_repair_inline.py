"""`blobkit repair` finds the copies that a deployment itself holds, and tells where each is."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support import b64, content_id, flip, image, plant, raw_id, tree
from support.realms import held, pngs, realm
from support.stored import block, document, file_realm, insert, session_of, sql, text, user

from blobkit import open_deployment
from blobkit.copies import Candidate, Origin
from blobkit.operations.repair import own_copies

pytestmark = pytest.mark.usefixtures("no_live_writer")

META, MOBKIT, SQLITE = "meta-0.9.7-upgraded", "mobkit-0.8.40", "realms-0.9.8-sqlite"
LOST = image(1, 301)
ID = content_id(LOST)
INLINE = {"type": "image", "media_type": "image/png", "source": "inline", "data": b64(LOST)}
MESSAGE = user(INLINE)
SESSION = "01a2d7b0-0000-7552-8200-9cb3d957d83b"


@pytest.mark.parametrize(("name", "count"), [(META, 11), (MOBKIT, 9)])
def test_console_frames_restore_an_emptied_store(cli, heals, written, name, count):
    state = written(name)
    before = held(state / "blobs")
    for path in state.glob("blobs/*/*"):
        path.unlink()
    assert list(heals(state).values()) == ["inline-copy"] * count
    assert held(state / "blobs") == before
    cli("verify", state)


@pytest.mark.parametrize("kept", ["events/*.jsonl", "sessions/*/events.jsonl"])
def test_either_event_log_restores_an_image(heals, written, kept):
    home = written(SQLITE)
    before = held(home / "blobs")
    for log in {*home.glob(".rkat/**/*.jsonl")} - {*home.glob(f".rkat/{kept}")}:
        log.write_bytes(b"")
    logged = next(home.glob(f".rkat/{kept}")).read_text()
    lost = min(blob_id for blob_id, (_, data) in before.items() if b64(data) in logged)
    next(home.glob(f"blobs/*/{lost[7:]}.json")).unlink()
    path, _, line = heals(home, giving="source")[lost].rpartition(":")
    assert path in map(str, home.glob(f".rkat/{kept}"))
    with open(path) as log:
        assert b64(before[lost][1]) in log.readlines()[int(line) - 1]
    assert held(home / "blobs") == before


@pytest.mark.parametrize(
    ("name", "database", "table", "column"),
    [
        (META, "runtime.sqlite", "runtime_input_states", "state_json"),
        (META, "runtime.sqlite", "session_strand_messages", "message_json"),
        (META, "runtime.sqlite", "session_rewrites", "graph_edge_json"),
        (META, "runtime.sqlite", "session_transcript_retirements", "base_json"),
        (META, "runtime.sqlite", "session_head_metadata_cells", "metadata_json"),
        (META, "runtime.sqlite", "runtime_whole_blob_bodies", "session_snapshot"),
        (META, "event_log.sqlite3", "mob_events", "event_json"),
        (META, "event_log.sqlite3", "mob_runtime_placed_spawns", "record_json"),
        (META, "schedule.sqlite", "schedule_schedules", "schedule_json"),
        (MOBKIT, "continuity.sqlite3", "continuity_strand_messages", "message_json"),
        (MOBKIT, "continuity.sqlite3", "session_snapshots", "data"),
    ],
)
def test_a_row_that_no_session_loads_restores_it(cli, written, name, database, table, column):
    insert((state := written(name)) / database, table, **{column: {"messages": [MESSAGE]}})
    (restored,) = cli("repair", state, "--id", ID, "--apply", "--json").json["restored"]
    assert restored["source"].startswith(f"{state / database}: {table}[")
    assert held(state / "blobs")[ID] == ("image/png", LOST)


@pytest.mark.parametrize(
    "holder",
    [
        {"submission": {"payload": list(text({"content": [INLINE]}))}},
        {"result": json.dumps({"content": [INLINE]})},
        {"text": f"see ![it](data:image/png;base64,{b64(LOST)}) here"},
        {"mimeType": "image/png", "data": b64(LOST)},
        {"media_type": "image/png", "data": list(LOST)},
        INLINE | {"data": b64(LOST).translate(str.maketrans("+/", "-_")).rstrip("=")},
    ],
    ids=["decimal-bytes", "json-in-a-string", "data-url", "tool-result", "raw-decimal-bytes", "url-safe"],
)
def test_a_queued_delivery_restores_it_however_it_is_spelt(heals, written, holder):
    database = (home := written(SQLITE)) / "sessions.sqlite3"
    columns = "runtime_id, delivery_id, sequence, submission_json, PRIMARY KEY (runtime_id, delivery_id)"
    sql(database, f"CREATE TABLE runtime_delivery_inbox ({columns})")
    insert(database, "runtime_delivery_inbox", runtime_id="r", delivery_id="d", submission_json=holder)
    assert heals(home, "--id", ID, giving="source") == {ID: f"{database}: runtime_delivery_inbox[r, d]"}
    assert held(home / "blobs")[ID] == ("image/png", LOST)


@pytest.mark.parametrize(
    "backup",
    ["runtime.sqlite.pre-0.9.8-1790000000.x", "blobkit-backups/20270104T030000Z-abcdef/runtime.sqlite.backup", "old"],
)
def test_a_backup_of_a_database_restores_it_and_gains_no_file(heals, written, backup):
    (path := (state := written(META)) / backup).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(state / "runtime.sqlite", path)
    insert(path, "session_strand_messages", message_json=MESSAGE)
    assert heals(state, "--id", ID, giving="source")[ID].startswith(f"{path}: session_strand_messages[")
    assert not list(path.parent.glob(f"{path.name}-*"))


@pytest.mark.parametrize("layout", ["meerkat", "meta"])
def test_a_blob_that_was_set_aside_as_garbage_comes_back(heals, tmp_path, layout):
    home = file_realm(tmp_path / "home", document(SESSION, user(block(ID))))
    plant(home / "blobkit-garbage/20270103T030000Z-abcdef", layout, content_id(image(2)), image(2))
    plant(run := home / "blobkit-garbage/20270104T030000Z-abcdef", layout, ID, LOST)
    (run / "plan.json").write_text("{}")
    assert heals(home) == {ID: "set-aside"}
    assert held(home / "blobs") == pngs(LOST)


def test_tables_and_files_of_secrets_are_never_read(cli, written):
    state = written(META)
    for secret in (INLINE, b'{"media_type": SECRET'):
        shutil.copy(state / "runtime.sqlite", backup := state / f"runtime.sqlite.pre-0.9.8-{len(secret)}")
        for database in (state / "runtime.sqlite", backup):
            sql(database, "DELETE FROM runtime_auth_oauth_flow_state")
            insert(database, "runtime_auth_oauth_flow_state", state_json=secret)
    insert(state / "event_log.sqlite3", "mob_runtime_supervisors", record_json=INLINE)
    insert(state / "event_log.sqlite3", "mob_runtime_operator_grants", record_json=INLINE)
    for name in ("peer_key.ed25519", "stock-grants.json", ".rkat/session_comms_identity/a/b", "blobs/credentials"):
        (state / name).parent.mkdir(parents=True, exist_ok=True)
        (state / name).write_bytes(LOST)
    report = cli("repair", state, "--id", ID, "--json", status=1).json
    assert (report["restored"], report["skipped"]) == ([], [])


def test_no_copy_says_where_it_looked_and_what_it_could_not_search(cli, written, tmp_path):
    state = written(META)
    (state / "runtime.sqlite.pre-0.9.8-1").write_bytes(bytes(8192))
    (state / ".snapshot").mkdir()
    (state / "mount").symlink_to("nowhere")
    insert(state / "runtime.sqlite", "session_head_metadata_cells", metadata_json=text(INLINE)[:-9])
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/all.7z").write_bytes(b"7z\xbc\xaf\x27\x1c\0\4" + bytes(50))
    (tmp_path / "photos/all.tar.age").write_bytes(b"age-encryption.org/v1\n")
    arguments = "repair", state, "--id", ID, "--from", "photos"
    report, output = cli(*arguments, "--json", status=1).json, cli(*arguments, status=1).stdout
    assert [line.partition(": ")[0] for line in report["searched"]] == [
        *(f"{tmp_path}/photos", str(state), f"{state}/blobs")
    ]
    assert [os.path.basename(line.partition(": ")[0]) for line in report["skipped"]] == [
        *("all.7z", "all.tar.age", "mount", "runtime.sqlite", "runtime.sqlite.pre-0.9.8-1")
    ]
    assert report["hidden"] == [f"{state}/.snapshot"]
    assert all(f"  searched {line}\n" in output for line in report["searched"])
    assert all(f"  not searched: {line}" in output for line in report["skipped"] + report["hidden"])


def test_placeholders_come_last_and_only_where_a_live_message_has_no_copy(cli, tmp_path):
    home = file_realm(tmp_path / "home", document(SESSION, user(block(ID))))
    steps = [line.split("   #")[0] for line in cli("repair", home, status=1).stdout.splitlines() if "Next" in line]
    assert steps == [
        f"Next: blobkit repair {home} --from BACKUP_OR_IMAGE_FOLDER",
        f"Next: blobkit migrate {home} --placeholders",
    ]
    (tmp_path / "photo").write_bytes(LOST)
    assert "--placeholders" not in cli("repair", home, "--from", "photo", "--id", raw_id(b"x"), status=1).stdout


def test_own_copies_agree_with_repair_and_change_nothing(cli, written):
    state = written(META)
    lost = [*held(state / "blobs"), ID]
    shutil.rmtree(state / "blobs")
    before = tree(state)
    copies = own_copies(open_deployment(state), [*lost, "no id"])
    restored = cli("repair", state, "--id", ID, "--json", status=1).json["restored"]
    assert {key: str(each.place) for key, each in copies.found.items()} == {r["blob_id"]: r["source"] for r in restored}
    assert (len(restored), copies.unsearched, tree(state)) == (11, [], before)


@pytest.mark.parametrize("spoil", [lambda path: os.truncate(path, 9000), lambda path: path.unlink()])
def test_own_copies_name_a_database_that_could_have_held_one(written, spoil):
    spoil(console := written(MOBKIT) / "mobkit_console.sqlite3")
    copies = own_copies(open_deployment(console.parent), [ID])
    assert (copies.found, {each.location for each in copies.unsearched}) == ({}, {str(console)})


def test_own_copies_leave_the_callers_database_locks_alone(written):
    database = written(SQLITE) / "sessions.sqlite3"
    rival = f"import sqlite3; sqlite3.connect({str(database)!r}, timeout=0).execute('PRAGMA journal_mode = DELETE')"
    with closing(sqlite3.connect(database)) as db:
        db.execute("SELECT * FROM session_heads").fetchall()
        own_copies(open_deployment(database.parent), [ID])
        assert "locked" in subprocess.run([sys.executable, "-c", rival], capture_output=True, text=True).stderr


def test_each_inline_copy_has_its_file_table_row_and_session(written):
    state = written(META)
    finds = open_deployment(state).home.contents()
    places = [each.place for each in finds if isinstance(each, Candidate) and each.origin is Origin.INLINE]
    query = "SELECT cursor_seq, session_id FROM console_frames WHERE payload_json LIKE '%\"inline\"%'"
    assert [(each.path, each.table, each.column, each.row, each.session_id) for each in places] == [
        (f"{state}/meta_console.sqlite3", "console_frames", "payload_json", (("cursor_seq", row),), session)
        for row, session in sql(state / "meta_console.sqlite3", query)
    ]
    assert session_of(META, "alice") == places[0].session_id


def test_a_damaged_line_of_an_event_log_hides_no_other(cli, tmp_path):
    flip(next((home := realm(tmp_path / "home", LOST)).glob("blobs/*/*")))
    (log := home / f".rkat/sessions/{SESSION}/events.jsonl").parent.mkdir(parents=True)
    log.write_bytes(b"\0\0" + text(INLINE)[:70] + b"\n" + text(MESSAGE))
    report = cli("repair", home, "--json").json
    assert ([each["source"] for each in report["restored"]], report["skipped"]) == (
        [f"{log}:2"],
        [f"{log}:1: it is not UTF-8 JSON"],
    )
