"""Reading the sessions of deployments that the real code wrote."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, strategies as st
from support import EXPECTED, tree
from support.stored import block, document, file_realm, insert, session_of, sql, text, user

from blobkit.adapters import open_deployment
from blobkit.adapters.sessions import database
from blobkit.adapters.sessions.forms.strands import live_rows
from blobkit.errors import BadInput, ReadFailed
from blobkit.home import Generation
from blobkit.sessions.source import ReadFault, Reference, ReferenceKind, StoredSession, Unread
from blobkit.sessions.walker import Walker, outline
from blobkit.transcript.images import images

RELEASED = Path(__file__).parents[3] / "shared" / "data" / "released"
ID, OTHER = "sha256:" + "a" * 64, "sha256:" + "b" * 64
SQLITE = "realms-0.9.8-sqlite"


def sessions_of(folder):
    return open_deployment(folder).sessions


def faults(found):
    return [(each.fault, each.session_id) for each in found if isinstance(each, Unread)]


@pytest.mark.parametrize("name", EXPECTED)
def test_live_sessions_are_the_ones_that_upstream_loads_and_no_byte_changes(written, name):
    folder = written(name)
    before = tree(folder)
    sessions = open_deployment(folder).sessions
    stored, references = list(sessions.documents()), list(sessions.references())
    assert all(isinstance(each, StoredSession) for each in stored)
    assert [each.session_id for each in stored] == sorted(EXPECTED[name])
    for each in stored:
        expected = EXPECTED[name][each.session_id]
        assert each.document == sessions.document(each.session_id[:-3])
        assert (each.member, len(each.document["messages"])) == (expected.get("member"), expected["messages"])
        found = [image for image in images(each.document["messages"]) if not image.is_inline]
        assert [
            {"message": image.message, "blob_id": image.blob_id, "media_type": image.media_type} for image in found
        ] == expected["images"]
        live = [r for r in references if r.kind is ReferenceKind.LIVE and r.session_id == each.session_id]
        assert sorted((r.location, r.blob_id, r.media_type) for r in live) == sorted(
            (image.location, image.blob_id, image.media_type) for image in found
        )
    assert tree(folder) == before


@pytest.mark.parametrize(("name", "count"), [("realm-0.7.28", 1), ("realm-0.8.10", 5)])
def test_released_realms_give_the_messages_of_their_own_snapshots(tmp_path, name, count):
    if not RELEASED.is_dir():
        pytest.skip("the realms of released binaries are not beside this checkout")
    folder = shutil.copytree(RELEASED / name, tmp_path / name, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    before = tree(folder)
    (session,) = sessions_of(folder).documents()
    assert list(sessions_of(folder).references()) == []
    assert tree(folder) == before
    ((snapshot,),) = sql(folder / "sessions.sqlite3", "SELECT session_snapshot FROM runtime_session_snapshots")
    assert session.document["messages"] == json.loads(snapshot)["messages"]
    assert len(session.document["messages"]) == count
    sql(folder / "sessions.sqlite3", "DELETE FROM session_heads")
    assert sessions_of(folder).document(session.session_id)["messages"] == session.document["messages"]


def test_the_continuity_store_serves_only_sessions_that_the_runtime_store_lacks(written):
    folder = written("mobkit-0.8.40")
    authority = {each.session_id: each.document["messages"] for each in sessions_of(folder).documents()}
    bob = session_of("mobkit-0.8.40", "bob")
    sql(folder / "runtime.sqlite", "DELETE FROM runtime_whole_blob_authority WHERE session_id = ?", bob)
    found = list(sessions_of(folder).documents())
    assert {each.session_id: each.document["messages"] for each in found} == authority
    assert [each.session_id for each in found if each.location.endswith("continuity.sqlite3")] == [bob]


def test_a_frozen_whole_blob_row_does_not_bring_back_a_deleted_session(written):
    folder = written("meta-0.9.7-upgraded")
    alice = session_of("meta-0.9.7-upgraded", "alice")
    for table in ("runtime_session_authority", "session_heads"):
        sql(folder / "runtime.sqlite", f"DELETE FROM {table} WHERE session_id = ?", alice)
    with pytest.raises(BadInput, match="no session"):
        sessions_of(folder).document(alice)


def test_a_second_copy_never_stands_in_for_a_damaged_authority(written):
    folder = written("mobkit-0.8.40")
    (folder / "runtime.sqlite").write_bytes(b"not a database" * 99)
    assert [each.fault for each in sessions_of(folder).documents()] == [ReadFault.DAMAGED_DATABASE]
    assert faults(sessions_of(folder).references()) == [(ReadFault.DAMAGED_DATABASE, None)]
    with pytest.raises(ReadFailed, match="not a database"):
        sessions_of(folder).document("01a2")


def test_the_committed_head_wins_over_that_of_an_unfinished_run(written):
    folder, session = written(SQLITE), session_of(SQLITE, strict_fork="ok")
    path = folder / "sessions.sqlite3"
    ((head,),) = sql(path, "SELECT head_json FROM session_heads WHERE session_id = ?", session)
    head = json.loads(head) | {"message_count": 12}
    sql(path, "UPDATE session_heads SET head_json = ?, cas_token = 'ahead' WHERE session_id = ?", text(head), session)
    row = {"session_id": session, "strand": head["strand"], "seq": 11, "message_json": user(block(ID))}
    insert(path, "session_strand_messages", **row)
    assert len(sessions_of(folder).document(session)["messages"]) == 11
    assert [each.kind for each in sessions_of(folder).references() if each.blob_id == ID] == [ReferenceKind.OTHER]


def test_an_old_session_row_is_read_whether_its_column_holds_text_or_bytes(written):
    folder = written(SQLITE)
    for session_id, spell in (("old-bytes", bytes), ("old-text", bytes.decode)):
        stored = spell(text(document(session_id, user(block(ID)))))
        insert(folder / "sessions.sqlite3", "sessions", session_id=session_id, session_json=stored)
    assert [each.session_id for each in sessions_of(folder).references() if each.blob_id == ID] == [
        "old-bytes",
        "old-text",
    ]


def test_a_session_file_yields_to_the_runtime_store_and_may_have_a_bom(written):
    folder, session = written("realms-0.9.8-jsonl"), session_of("realms-0.9.8-jsonl", strict_fork="ok")
    for name in (session, "only-a-file"):
        pretty = json.dumps(document(name, user(block(ID))), indent=2).replace("\n", "\r\n")
        (folder / "sessions_jsonl" / f"{name}.jsonl").write_text(pretty, encoding="utf-8-sig")
    (folder / "sessions_jsonl" / "._only-a-file.jsonl").write_bytes(b"\0\5")
    os.mkfifo(folder / "sessions_jsonl" / "pipe.jsonl")
    found = list(sessions_of(folder).references())
    assert [each.session_id for each in found if getattr(each, "blob_id", "") == ID] == ["only-a-file"]
    assert faults(found) == [(ReadFault.UNREADABLE, "pipe")]


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM session_strand_messages WHERE session_id = ? AND seq = 1",
        "UPDATE session_strand_messages SET message_json = '{\"role\":' WHERE session_id = ? AND seq = 1",
        "UPDATE session_strand_messages SET message_json = '' WHERE session_id = ? AND seq = 1",
        "UPDATE session_strand_links SET successor = strand WHERE session_id = ?",
        "UPDATE runtime_session_authority SET boundary_head_json = '[]' WHERE session_id = ?",
    ],
)
def test_an_undecodable_session_is_reported_and_the_scan_goes_on(written, damage):
    folder, session = written(SQLITE), session_of(SQLITE, strict_fork="ok")
    sql(folder / "sessions.sqlite3", damage, session)
    found = list(sessions_of(folder).documents())
    assert (faults(found), len(found)) == ([(ReadFault.UNDECODABLE, session)], 2)
    with pytest.raises(ReadFailed, match=session):
        sessions_of(folder).document(session)


def test_a_newer_schema_is_reported_and_what_is_familiar_is_still_read(written):
    folder = written(SQLITE)
    sql(folder / "sessions.sqlite3", "UPDATE meerkat_schema SET version = 6 WHERE domain = 'session-store'")
    found = list(sessions_of(folder).documents())
    assert (faults(found), len(found)) == ([(ReadFault.UNKNOWN_SCHEMA, None)], 3)


def test_an_ambiguous_prefix_lists_its_candidates_and_an_empty_one_matches_nothing(written):
    sessions = sessions_of(written(SQLITE))
    with pytest.raises(BadInput, match=".*".join(sorted(EXPECTED[SQLITE]))):
        sessions.document("01A2D7D0")
    with pytest.raises(BadInput, match="no session"):
        sessions.document("")


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(0, 3), st.integers(0, 2)), max_size=6))
def test_links_resolve_to_what_splicing_lists_gives(edits):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE session_strand_messages (session_id, strand, seq, message_json)")
        columns = "session_id, strand, successor, strand_len, splice_start, splice_end, successor_end"
        db.execute(f"CREATE TABLE session_strand_links ({columns})")

        def store(strand, start, count):
            rows = [f"{strand}/{seq}".encode() for seq in range(start, start + count)]
            for seq, row in enumerate(rows, start):
                db.execute("INSERT INTO session_strand_messages VALUES ('s', ?, ?, ?)", (strand, seq, row))
            return rows

        strand, live = "root", store("root", 0, 5)
        for number, (first, second, replacing, appending) in enumerate(edits):
            start, end = sorted(min(place, len(live)) for place in (first, second))
            parent, strand = strand, f"rewrite:{number}"
            live[start:end] = store(strand, start, replacing)
            link = (strand, parent, len(live), start, start + replacing, end)
            db.execute("INSERT INTO session_strand_links VALUES ('s', ?, ?, ?, ?, ?, ?)", link)
            live += store(strand, len(live), appending)
        assert live_rows(db, "s", strand, len(live)) == live


def test_ids_are_found_by_their_keys_and_never_by_their_shape():
    result = {"images": [{"blob_ref": {"blob_id": ID}}], "provider_text": {"text_artifact_ref": OTHER}}
    call = {"block_type": "tool_use", "data": {"args": {"blob_id": "a git object", "revision": ID}}}
    stored = document(
        "s",
        user({"type": "text", "text": f'"blob_id":"{ID}"'}, block("sha256:../../x")),
        {"role": "block_assistant", "blocks": [call]},
        {"role": "tool_results", "results": [{"content": [{"type": "structured", "data": result}]}]},
        session_deferred_turn_state={"prompt": [block(ID)]},
        realtime_transcript_state={"pending_user_content_blob": {"blob_id": OTHER, "media_type": "image/jpeg"}},
        session_checkpoint_stamp_v1={"source_blob_digest": ID, "base_blob_sha256": f"row-{ID}"},
    )
    data = "messages[2].results[0].content[0].data"
    assert [
        (r.blob_id, r.media_type, r.kind, r.location) for r in Walker("file", "s").document(outline(text(stored)))
    ] == [
        ("sha256:../../x", "image/png", "live-transcript", "messages[0].content[1]"),
        (ID, None, "tool-argument", f"{data}.images[0].blob_ref"),
        (OTHER, None, "tool-argument", f"{data}.provider_text"),
        (ID, "image/png", "queued-input", "metadata.session_deferred_turn_state.prompt[0]"),
        (OTHER, "image/jpeg", "metadata", "metadata.realtime_transcript_state.pending_user_content_blob"),
    ]


def test_a_torn_last_line_of_an_event_log_is_no_fault_but_a_broken_earlier_one_is(tmp_path):
    realm = file_realm(tmp_path / "realm")
    (realm / ".rkat" / "events").mkdir(parents=True)
    line = text({"event": block(ID)})
    (realm / ".rkat" / "events" / "s.jsonl").write_bytes(b"\n".join([line[:-9], line, line[:-9]]))
    broken, found = sessions_of(realm).other_references()
    assert (broken.fault, broken.detail[:14]) == (ReadFault.UNDECODABLE, "events[line 1]")
    assert (found.blob_id, found.location) == (ID, "events[line 2].event")


def test_no_table_of_credentials_is_ever_read(written, monkeypatch, cli):
    folder, read, connect = written("meta-0.9.7-upgraded"), set(), database.connect

    def note(action, table, *_):
        if action == sqlite3.SQLITE_READ:
            read.add(table)
        return sqlite3.SQLITE_OK

    def watched(*arguments):
        db = connect(*arguments)
        db.set_authorizer(note)
        return db

    monkeypatch.setattr(database, "connect", watched)
    (folder / "credentials.db").write_bytes(b"opening this would be a finding")
    cli("doctor", folder)
    assert {"console_frames", "session_strand_messages"} <= read
    assert not [table for table in read if "oauth" in table or table.startswith(("mob_runtime", "mob_identity"))]


def test_each_generation_of_a_state_directory_is_recognised(written):
    old, new = written("mobkit-0.8.40"), written("meta-0.9.7-upgraded")
    assert (open_deployment(old).home.generation(), open_deployment(new).home.generation()) == (
        Generation.MOBKIT,
        Generation.NATIVE,
    )
    for path in old.glob("mobkit_*"):
        path.rename(old / path.name.replace("mobkit_", "meta_"))
    assert open_deployment(old).home.generation() is Generation.MOBKIT
    sql(old / "continuity.sqlite3", "UPDATE meerkat_schema SET domain = 'meta-continuity'")
    assert open_deployment(old).home.generation() is Generation.EARLY_META
    assert len(list(sessions_of(old).documents())) == 5
    (old / "storage-migrate-native.journal.json").write_text("{}")
    assert open_deployment(old).home.generation() is Generation.UPGRADING


def test_a_path_may_have_characters_that_mean_something_in_a_uri(written, tmp_path):
    folder = written(SQLITE).rename(tmp_path / "a b?mode=rwc#c%41 é")
    assert len([each for each in sessions_of(folder).documents() if isinstance(each, StoredSession)]) == 2


def test_another_users_idle_database_is_read_without_leaving_files_that_its_owner_cannot_write(written, monkeypatch):
    folder = written(SQLITE)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    found = sessions_of(folder).documents()
    assert isinstance(next(found), StoredSession)
    assert not list(folder.glob("*-shm"))
    sql(folder / "sessions.sqlite3", "DELETE FROM session_strand_messages")
    os.utime(folder / "sessions.sqlite3", (1, 1))
    (fault,) = (each for each in found if isinstance(each, Unread))
    assert (fault.fault, fault.detail[:28]) == (ReadFault.UNREADABLE, "it changed while it was read")


def test_memory_follows_the_largest_session_and_not_the_store(written):
    folder = written(SQLITE)
    message = user({"type": "text", "text": "x" * 100_000}, block(ID))
    with closing(sqlite3.connect(folder / "sessions.sqlite3")) as db, db:
        db.execute("DROP TABLE sessions")
        db.execute("CREATE TABLE sessions (session_id PRIMARY KEY, session_json)")
        db.executemany(
            "INSERT INTO sessions VALUES (?, ?)", ((f"{n}", text(document(f"{n}", message))) for n in range(200))
        )
    sessions = sessions_of(folder)
    next(sessions.references())
    tracemalloc.start()
    held = sum(isinstance(each, Reference) and each.blob_id == ID for each in sessions.references())
    read = sum(isinstance(each, StoredSession) for each in sessions.documents())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (held, read) == (200, 202)
    assert peak < 2_000_000


def test_opening_a_deployment_does_not_even_load_sqlite(written):
    program = "import sys, blobkit.adapters as a; a.open_deployment(sys.argv[1]); sys.exit('sqlite3' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, written(SQLITE)], check=True)
