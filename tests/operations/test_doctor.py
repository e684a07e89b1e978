"""The doctor on sessions and blobs."""

import base64
import os
import sqlite3
import threading
from collections import Counter
from contextlib import closing

import pytest
from support import EXPECTED, GIF, JPEG, b64, content_id, flip, image, plant, raw_id, tree
from support.stored import block, change_body, document, file_realm, insert, session_of, sql, text, user

from blobkit.adapters import open_deployment
from blobkit.adapters.backends.local import LocalBackend
from blobkit.store.base import BlobStore

GONE = "sha256:" + "a" * 64
OLD, NEW = "mobkit-0.8.40", "meta-0.9.7-upgraded"


def problems(result, *keys):
    found = [finding for finding in result.json["findings"] if finding["severity"] != "info"]
    return [tuple(finding.get(key) for key in ("code", *keys)) for finding in found]


def coded(result, code):
    return [finding for finding in result.json["findings"] if finding["code"] == code]


def forks(result):
    return {session["session_id"]: session["fork"] for session in result.json["sessions"]}


def realm_with(tmp_path, *blocks):
    return file_realm(tmp_path / "realm", document("s", user(*blocks)))


@pytest.mark.parametrize("name", EXPECTED)
def test_fork_verdicts_are_those_of_the_real_code_and_no_byte_changes(cli, written, name):
    folder = written(name)
    before = tree(folder)
    result = cli("doctor", folder, "--json", status=int("wedged" in name))
    assert forks(result).keys() == EXPECTED[name].keys()
    for session in result.json["sessions"]:
        expected = EXPECTED[name][session["session_id"]]
        assert (session["strict_error"] or "ok", session["member"]) == (expected["strict_fork"], expected.get("member"))
        if "attesting_fork" in expected:
            assert (session["attesting_error"] or "ok") == expected["attesting_fork"]
    assert result.json["complete"]
    assert tree(folder) == before


def test_text_groups_by_cause_says_who_can_be_forked_and_ends_with_a_command(cli, written):
    folder = written(NEW)
    lines = cli("doctor", folder).stdout.splitlines()
    assert [line.strip() for line in lines if "[" in line and line.startswith("  w")] == [
        "warning [legacy-blob-reference] 6",
        "warning [unforkable-image] 2",
        "warning [member-keys-missing] 1",
    ]
    verdicts = "\n".join(lines).split("Cannot be forked")[1]
    order = ["agent:carol", "agent:dave", "only on an attesting", "agent:alice", "agent:bob", "as it is", "agent:erin"]
    assert sorted(order, key=verdicts.index) == order
    assert lines[-2] == f"Next: blobkit migrate {folder}"
    cli("doctor", folder, "--fail-on", "warning", status=1)


def test_a_healthy_realm_has_no_warning(cli, written):
    realm, healthy = written("realms-0.9.8-sqlite"), session_of("realms-0.9.8-sqlite", strict_fork="ok")
    for table in ("runtime_session_authority", "session_heads"):
        sql(realm / "sessions.sqlite3", f"DELETE FROM {table} WHERE session_id != ?", healthy)
    result = cli("doctor", realm, "--json", "--fail-on", "warning")
    assert (problems(result), forks(result)) == ([], {healthy: "as-is"})


def test_a_destroyed_and_a_missing_image_are_errors_with_their_sessions_and_places(cli, written):
    folder, alice, erin = written(NEW), session_of(NEW, "alice"), session_of(NEW, "erin")
    destroyed, missing = EXPECTED[NEW][alice]["images"][1], EXPECTED[NEW][erin]["images"][0]
    flip(folder / f"blobs/objects/{destroyed['blob_id'][7:]}.bin")
    (folder / f"blobs/meta/{missing['blob_id'][7:]}.json").unlink()
    os.utime(folder / f"blobs/objects/{missing['blob_id'][7:]}.bin", (1, 1))
    result = cli("doctor", folder, "--json", status=1)
    assert problems(result, "session_id", "blob_id", "location", "fix")[:2] == [
        (code, session, each["blob_id"], f"messages[{each['message']}].content[1]", f"blobkit repair {folder}")
        for code, session, each in [("corrupt-blob", alice, destroyed), ("dangling-blob-reference", erin, missing)]
    ]
    assert forks(result)[alice] == forks(result)[erin] == "no"
    quick = cli("doctor", folder, "--json", "--quick", status=1)
    assert problems(quick, "session_id") == [("dangling-blob-reference", erin), ("member-keys-missing", None)]
    assert (quick.json["quick"], forks(quick)[alice], forks(quick)[erin]) == (True, "unknown", "no")
    assert "no blob was hashed" in cli("doctor", folder, "--quick", status=1).stdout


def test_a_dangling_reference_of_every_kind_is_found_with_its_session_and_place(cli, written):
    folder, session = written(NEW), session_of(NEW, "erin")
    runtime, holds = folder / "runtime.sqlite", {"content": [block(GONE)]}
    insert(runtime, "session_transcript_retirements", session_id=session, retired_count=1, base_json=holds)
    insert(runtime, "session_component_events", session_id=session, seq=7, event_json={"payload": {"blob_id": GONE}})
    insert(runtime, "runtime_input_states", runtime_id=f"rt:session:{session}", input_id="i", state_json=holds)
    frame = {"cursor_seq": 999, "session_id": session, "payload_json": text(holds).decode()}
    insert(folder / "meta_console.sqlite3", "console_frames", id="new", **frame)
    insert(folder / "mobkit/jobs.sqlite3", "detached_jobs", job_id="j", job_json={"result": {"result_ref": GONE}})
    files = {
        "artifacts/a.json": {"owner": {"session_id": session}, "content_handle": {"handle": f"blob:{GONE}"}},
        f".rkat/events/{session}.jsonl": {"event": holds},
    }
    for name, value in files.items():
        (folder / "mobkit" / name).parent.mkdir(parents=True)
        (folder / "mobkit" / name).write_bytes(text(value) + b"\n")
    found = coded(cli("doctor", folder, "--json", status=1), "dangling-blob-reference")
    assert {each.get("session_id"): [(r["kind"], r["location"]) for r in each["references"]] for each in found} == {
        None: [("job", "detached_jobs[j].result")],
        session: [
            ("history-graph", "session_transcript_retirements[1].content[0]"),
            ("metadata", "session_component_events[7].payload"),
            ("queued-input", "runtime_input_states[i].content[0]"),
            ("artifact", "artifacts[a].content_handle"),
            ("event-log", "events[line 1].event.content[0]"),
            ("console-frame", "console_frames[999].content[0]"),
        ],
    }


def test_an_id_that_a_model_may_have_made_up_is_only_a_warning(cli, tmp_path):
    call = {"block_type": "tool_use", "data": {"id": "c", "args": {"blob_id": GONE}}}
    results = {"role": "tool_results", "results": [{"tool_use_id": "c", "content": "no such blob"}]}
    realm = file_realm(tmp_path / "realm", document("s", {"role": "block_assistant", "blocks": [call]}, results))
    result = cli("doctor", realm, "--json")
    assert problems(result, "severity", "location") == [
        ("dangling-blob-reference", "warning", "messages[0].blocks[0].data.args")
    ]


@pytest.mark.parametrize("blob_id", [GONE, "sha256:../../x", "sha256:\x1b[2J\nforged"])
def test_a_realm_without_blobs_is_damaged_once_a_session_refers_to_one(cli, tmp_path, blob_id):
    realm = realm_with(tmp_path, block(blob_id))
    assert problems(cli("doctor", realm, "--json", status=1), "blob_id") == [("dangling-blob-reference", blob_id)]
    printed = cli("doctor", realm, status=1).stdout
    assert "\x1b" not in printed and "\nforged" not in printed


@pytest.mark.parametrize(
    ("data", "stored", "declared", "error"),
    [
        (image(signature=GIF), "image/gif", "image/gif", "unsupported image media type: image/gif"),
        (image(signature=JPEG), "image/png", "image/png", "image bytes do not match declared media type image/png"),
        (image(), "image/png", "image/jpeg", "blob media type mismatch: expected canonical image/jpeg"),
        (image().ljust(21 << 20), "image/png", "image/png", "exceeds the bounded read limit"),
    ],
    ids=["type", "signature", "stored type", "size"],
)
def test_an_intact_image_that_a_fork_refuses_is_a_warning(cli, tmp_path, data, stored, declared, error):
    realm = realm_with(tmp_path, block(blob_id := content_id(data, stored), declared))
    plant(realm / "blobs", "meerkat", blob_id, data, stored)
    result = cli("doctor", realm, "--json", "--workers", 1)
    assert problems(result, "blob_id", "location") == [("unforkable-image", blob_id, "messages[0].content[0]")]
    assert error in result.json["sessions"][0]["attesting_error"]


def test_inline_images_are_judged_too_and_one_supplies_a_later_reference(cli, tmp_path):
    inline = {"type": "image", "media_type": "image/png", "source": "inline", "data": b64(image())}
    wrapped = inline | {"data": base64.encodebytes(image()).decode()}
    sessions = [document("a", user(inline, block(content_id(image())))), document("b", user(wrapped))]
    result = cli("doctor", file_realm(tmp_path / "realm", *sessions), "--json", status=1)
    assert problems(result, "session_id") == [("dangling-blob-reference", "a"), ("unforkable-image", "b")]
    assert forks(result) == {"a": "as-is", "b": "no"}


def test_an_image_that_many_sessions_hold_goes_through_the_gates_once(cli, tmp_path, monkeypatch):
    large = image(size=2 << 20)  # The scan settles a small one by itself.
    blob_id, reads, read = raw_id(large), Counter(), BlobStore.get_unverified
    realm = file_realm(tmp_path / "realm", *(document(f"s{n}", user(block(blob_id))) for n in range(30)))
    plant(realm / "blobs", "meerkat", blob_id, large)
    monkeypatch.setattr(BlobStore, "get_unverified", lambda *given: reads.update(given[1:2]) or read(*given))
    assert len(coded(cli("doctor", realm, "--json"), "legacy-blob-reference")) == 30
    assert reads == {blob_id: 1}
    assert "and 10 more" in cli("doctor", realm).stdout
    assert "more" not in cli("doctor", realm, "--all").stdout


def test_worker_processes_give_the_same_report(cli, written):
    folder = written(NEW)
    one, two = (cli("doctor", folder, "--json", "--workers", count).json for count in (1, 2))
    assert one == two


def test_what_nothing_refers_to_is_a_note_unless_it_is_damaged(cli, tmp_path):
    realm = realm_with(tmp_path)
    files = [plant(realm / "blobs", "meerkat", content_id(image(n)), image(n)) for n in range(3)]
    (realm / "blobs/.DS_Store").touch()
    files[0].with_suffix(".1234.tmp").touch()
    notes = Counter(each["code"] for each in cli("doctor", realm, "--json", "--fail-on", "warning").json["findings"])
    assert (notes["unreferenced-blob"], notes["foreign-file"], notes["leftover-file"]) == (3, 1, 1)
    flip(files[0])
    files[1].rename(files[2].with_name(files[1].name))
    for target in (realm, realm / "blobs"):
        assert problems(cli("doctor", target, "--json", status=1), "blob_id") == [
            ("corrupt-blob", content_id(image(0))),
            ("misplaced-blob", content_id(image(1))),
        ]


def test_a_blob_that_cannot_be_read_is_neither_damaged_nor_clean(cli, tmp_path, monkeypatch):
    realm = realm_with(tmp_path, block(content_id(image())))
    plant(realm / "blobs", "meerkat", content_id(image()), image())

    def refuse(_, key):
        raise PermissionError(13, "Permission denied", key)

    monkeypatch.setattr(LocalBackend, "open", refuse)
    monkeypatch.setattr(LocalBackend, "skim", refuse)
    result = cli("doctor", realm, "--json", status=3)
    assert (problems(result), forks(result), result.json["complete"]) == (
        [("blob-unreadable",)],
        {"s": "unknown"},
        False,
    )


def test_a_wedge_that_a_legacy_id_causes_points_to_migrate(cli, written):
    folder, bob = written(f"{OLD}-wedged"), session_of(f"{OLD}-wedged", "bob")
    (wedge,) = coded(cli("doctor", folder, "--json", status=1), "wedged-session")
    held = EXPECTED[f"{OLD}-wedged"][bob]["images"][1]
    assert (wedge["session_id"], wedge["blob_id"], wedge["fix"]) == (bob, held["blob_id"], f"blobkit migrate {folder}")


@pytest.mark.parametrize("shorter", [False, True])
def test_any_other_wedge_points_to_a_backup_and_then_to_reanchoring(cli, written, shorter):
    folder, bob = written(OLD), session_of(OLD, "bob")

    def change(body):
        body["messages"][1]["content"] = "edited"
        del body["messages"][2 if shorter else 99 :]

    change_body(folder / "runtime.sqlite", bob, change)
    result = cli("doctor", folder, "--json", status=1)
    (wedge,) = coded(result, "wedged-session")
    assert wedge["fix"] == f"blobkit migrate {folder} --reanchor {bob}"
    assert ("fewer" in wedge["message"], forks(result)[bob]) == (shorter, "no")


def test_a_body_that_disagrees_with_its_digest_is_no_wedge(cli, written):
    folder, bob = written(OLD), session_of(OLD, "bob")
    change_body(folder / "runtime.sqlite", bob, lambda body: body["messages"].pop(1), rehash=False)
    result = cli("doctor", folder, "--json", status=1)
    assert problems(result, "session_id", "severity")[0] == ("session-body-digest-mismatch", bob, "error")
    assert (coded(result, "wedged-session"), forks(result)[bob]) == ([], "no")


def test_a_graph_that_proves_nothing_is_never_called_a_wedge(cli, written):
    folder, bob = written(OLD), session_of(OLD, "bob")

    def change(body):
        body["metadata"]["session_transcript_history_state_v1"]["edges"][-1]["commit"]["revision"] = GONE
        body["messages"][1]["content"] = "edited"

    change_body(folder / "runtime.sqlite", bob, change)
    with closing(sqlite3.connect(folder / "continuity.sqlite3")) as db, db:
        db.execute("UPDATE continuity_session_heads SET message_count = 1 WHERE session_id = ?", (bob,))
    result = cli("doctor", folder, "--json", status=3)
    assert (len(coded(result, "history-graph-unverified")), forks(result)[bob]) == (1, "unknown")


def test_a_row_that_was_edited_in_place_is_noticed(cli, written):
    folder, erin = written(NEW), session_of(NEW, "erin")
    edit = "UPDATE session_strand_messages SET message_json = ? WHERE session_id = ? AND seq = 1"
    sql(folder / "runtime.sqlite", edit, text(user()), erin)
    (finding,) = coded(cli("doctor", folder, "--json", status=3), "transcript-revision-unverified")
    assert finding["session_id"] == erin


def test_odd_sessions_are_findings_and_the_others_are_still_checked(cli, tmp_path):
    history = {"head": GONE, "revisions": [{"messages": [user({"type": "text", "text": "x" * (1 << 20)})]}]}
    realm = file_realm(
        tmp_path / "realm",
        document("fine"),
        document("foreign", {"role": "assistant", "content": "Hello"}),
        document("future") | {"version": 5},
        document("imageless", user({"type": "image", "source": "blob"})),
        document("old", session_transcript_history_state_v1=history) | {"version": 2},
    )
    (realm / "sessions_jsonl/torn.jsonl").write_text('{"messages": [')
    (realm / "sessions_jsonl/deep.jsonl").write_text('{"messages": [' + '{"blob_id":' * 99_999)
    result = cli("doctor", realm, "--json", status=1)
    assert sorted(problems(result, "session_id")) == [
        ("released-transcript-graph-semantic-verification-deferred", "old"),
        ("schema-from-the-future", "future"),
        *(("session-document-undecodable", name) for name in ("deep", "foreign", "imageless", "torn")),
        ("transcript-history-oversized", "old"),
    ]
    assert (forks(result)["fine"], forks(result)["future"], forks(result)["torn"]) == ("as-is", "unknown", "no")


def test_a_scan_beside_a_writer_reports_no_false_damage(cli, written):
    folder, stop, added = written(OLD), threading.Event(), []
    store = open_deployment(folder).store

    def keep_writing():
        with closing(sqlite3.connect(folder / "runtime.sqlite")) as db:
            while not stop.wait(0.002):
                name = f"new-{len(added)}"
                blob_id = store.put_image("image/png", b64(image(len(added)))).blob_id
                row = (f"rt:session:{name}", text(document(name, user(block(str(blob_id))))))
                with db:
                    db.execute("INSERT INTO runtime_session_snapshots VALUES (?, ?)", row)
                added.append(name)

    before, seen = problems(cli("doctor", folder, "--json"), "session_id"), set()
    (writer := threading.Thread(target=keep_writing)).start()
    try:
        while len(seen) < 4 and writer.is_alive():
            result = cli("doctor", folder, "--json", "--workers", 1)
            assert problems(result, "session_id") == before
            seen.add(len(result.json["sessions"]))
    finally:
        stop.set()
        writer.join()
    assert len(seen) == 4
