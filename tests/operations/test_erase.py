"""`where` and `erase`."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from support import EXPECTED, aged, b64, content_id, flip, image, plant, raw_id, tree
from support.cures import authority, session_of, transcripts, without_locks
from support.deployments import APPLY, GENERATIONS, JSONL, META, MOBKIT, SQLITE, WEDGED, files_of, live_ids
from support.histories import SOUND, holding, inline, last_said, say, stored
from support.mishaps import each_outcome, killed
from support.realms import held, locked
from support.stored import insert, sql, text

from blobkit import Plan, doctor, erase

ALICES = "sha256:528c2441f44aaed24b1313b4be8df17d64f35347a2a0e90b292174b18b03a150"
DATA = image(1, 3000)


def sent_inline(folder):
    """An image of a live message that a console frame or an event log has inline too."""
    blobs = held(folder / "blobs")
    return next(
        (each, blobs[each][1])
        for each in live_ids(folder)
        if any("blobs" not in path for path in holding(folder, blobs[each][1]))
    )


def test_where_gives_every_id_holder_and_copy_from_any_id_or_the_file(cli, written, tmp_path):
    cli("migrate", folder := written(META), "--blobs-only", "--apply")
    (tmp_path / "photo").write_bytes(data := held(folder / "blobs")[ALICES][1])
    report = cli("where", "photo", "--store", folder, "--json").json
    assert report["ids"] == sorted([ALICES, content_id(data)])
    assert report["files"] == [str(files_of(folder, each)[0]) for each in report["ids"]]
    first = report["references"][0]
    assert (first["member"], first["location"], first["kind"]) == (
        "agent:alice",
        "messages[1].content[1]",
        "live-transcript",
    )
    frames = sql(
        folder / "meta_console.sqlite3", "SELECT cursor_seq FROM console_frames WHERE instr(payload_json, ?)", b64(data)
    )
    places = [f"{folder}/meta_console.sqlite3: console_frames[{number}]" for (number,) in frames]
    assert [each["location"] for each in report["inline_copies"]] == places != []
    for given in (ALICES[:17], content_id(data), files_of(folder, ALICES)[0]):
        assert cli("where", given, "--store", folder, "--json").json == report
    shutil.rmtree(folder / "blobs")
    assert cli("where", ALICES[:17], "--store", folder, "--json").json == report | {"files": []}


def test_where_says_when_there_is_no_trace_and_when_it_could_not_look(cli, written, tmp_path):
    folder = written(SQLITE)
    assert "No trace" in cli("where", content_id(DATA), "--store", folder, status=1).stdout
    assert "no such file" in cli("where", "typo.png", "--store", folder, status=2).stderr
    (folder / "link").symlink_to("unmounted")
    cli("where", content_id(DATA), "--store", folder, status=3)


@pytest.mark.parametrize("name", GENERATIONS)
@pytest.mark.parametrize("migrated", [False, True])
def test_after_erase_no_byte_of_it_is_left_and_all_else_is_as_before(cli, written, name, migrated):
    blob_id, data = sent_inline(folder := written(name))
    if migrated:
        cli("migrate", folder, *APPLY)
    before, blobs, sessions = tree(folder), held(folder / "blobs"), transcripts(folder)
    assert "No backup of the bytes is kept" in cli("erase", blob_id, "--store", folder).stdout
    planned = cli("erase", blob_id, "--store", folder, "--json").json
    assert tree(folder) == before
    runs = list(folder.glob("blobkit-backups/*"))
    done = cli("erase", blob_id, "--store", folder, *APPLY, "--json").json
    assert done == planned | {"mode": "apply"}
    assert (holding(folder, data), done["remaining"], list(folder.glob("blobkit-backups/*"))) == ([], [], runs)
    assert held(folder / "blobs") == {key: blob for key, blob in blobs.items() if blob[1] != data}
    changed = [key for key, messages in transcripts(folder).items() if messages != sessions[key]]
    assert (sorted(changed), set(done["ids"]) & set(live_ids(folder))) == (sorted(done["sessions_cured"]), set())
    for command in ("doctor", "verify", "repair"):
        cli(command, folder)
    cli("erase", blob_id, "--store", folder, *APPLY)


def test_every_twin_fallback_leftover_and_set_aside_copy_goes(cli, written, tmp_path):
    blobs = (folder := written(META)) / "blobs"
    plant(blobs, "meta", raw_id(DATA, "Image/Png; q=1"), DATA, "Image/Png; q=1")
    plant(blobs, "meta", content_id(DATA), DATA)
    cli("gc", folder, "--older-than-days", 0, "--apply")
    plant(blobs, "meerkat", content_id(DATA), DATA)
    flip(damaged := plant(blobs, "meta", raw_id(DATA), DATA))
    shutil.copy(damaged, f"{damaged}.corrupt-17")
    plant(blobs, "meta", raw_id(DATA, "text/x-odd"), DATA, "text/x-odd")
    (blobs / "0123.tmp").write_bytes(DATA)
    (tmp_path / "photo").write_bytes(DATA)
    assert len(holding(folder, DATA)) == 7
    cli("erase", "photo", "--store", folder, "--apply")
    assert holding(folder, DATA) == []
    cli("doctor", folder)


def test_copies_in_inputs_deliveries_urls_and_free_pages_go(cli, written):
    folder = written(SQLITE)
    database, picture = authority(folder), stored(folder, DATA, "image/png")
    insert(database, "runtime_input_states", input_id="a", state_json={"blocks": [inline(DATA), picture], "n": 1})
    insert(
        database,
        "runtime_input_states",
        input_id="b",
        state_json={"text": f"see data:image/png;base64,{b64(DATA)} here"},
    )
    sql(database, "CREATE TABLE runtime_delivery_inbox (runtime_id, delivery_id, submission_json BLOB)")
    insert(database, "runtime_delivery_inbox", submission_json={"payload": list(text([inline(DATA)]))})
    sql(folder / "jobs.sqlite3", "CREATE TABLE dropped AS SELECT ?", b64(DATA))
    with closing(sqlite3.connect(folder / "jobs.sqlite3")) as db:
        db.executescript("PRAGMA secure_delete = OFF; DROP TABLE dropped")
    assert "jobs.sqlite3" in holding(folder, DATA)
    cli("erase", picture["blob_id"], "--store", folder, "--apply")
    assert holding(folder, DATA) == []
    a, b = (
        json.loads(each)
        for (each,) in sql(database, "SELECT state_json FROM runtime_input_states WHERE input_id IN ('a', 'b')")
    )
    assert ([each["type"] for each in a["blocks"]], a["n"], b["text"]) == (
        ["text", "text"],
        1,
        "see data:image/png;base64, here",
    )


def test_an_inline_image_of_a_live_message_does_not_move_into_its_history(cli, written, tmp_path):
    say(folder := written(JSONL), SOUND, inline(DATA))
    (tmp_path / "photo").write_bytes(DATA)
    cli("erase", "photo", "--store", folder, "--apply")
    assert (holding(folder, DATA), last_said(folder, SOUND)[:19]) == ([], "[image unavailable:")
    cli("doctor", folder)


@pytest.mark.parametrize("given", ["old", "new"])
def test_a_conversion_goes_with_its_original(cli, written, given):
    (converted,) = cli("migrate", folder := written(META), "--convert", "--apply", "--json").json["converted"][:1]
    cli("erase", converted[given], "--store", folder, "--apply")
    assert not {converted["old"], converted["new"]} & {*held(folder / "blobs"), *live_ids(folder)}


def in_an_archive(folder, tmp_path):
    shutil.copytree(folder, folder.with_name(f"{folder.name}.pre-0.9.8-1000000000"))


def in_old_pages(folder, tmp_path):
    with closing(sqlite3.connect(folder / "tasks.db.pre-0.9.8-1000000000")) as db:
        db.execute("CREATE TABLE dropped AS SELECT ?", (b64(DATA),))
        db.executescript("PRAGMA secure_delete = OFF; DROP TABLE dropped")


@pytest.mark.parametrize(
    ("keep", "reason"),
    [
        (in_an_archive, "archive"),
        (in_old_pages, "unused pages"),
        (lambda folder, tmp_path: os.link(files_of(folder, raw_id(DATA))[0], tmp_path / "snapshot"), "another name"),
        (lambda folder, tmp_path: (folder / "upload.png").write_bytes(DATA), "does not know that file"),
        (lambda folder, tmp_path: stored(folder, text({"result": inline(DATA)}), "application/json"), "another blob"),
        (lambda folder, tmp_path: (folder / "link").symlink_to("unmounted"), "not searched"),
        (lambda folder, tmp_path: insert(folder / "jobs.sqlite3", "detached_jobs", job_json=inline(DATA)), "digest"),
    ],
)
def test_what_it_cannot_reach_is_listed_and_fails_the_run(cli, written, tmp_path, keep, reason):
    say(folder := written(JSONL), SOUND, stored(folder, DATA, "image/png"))
    keep(folder, tmp_path)
    planned = cli("erase", raw_id(DATA), "--store", folder, "--json", status=1).json["remaining"]
    done = cli("erase", raw_id(DATA), "--store", folder, "--apply", "--json", status=1).json
    assert (done["remaining"], done["sessions_cured"]) == (planned, [SOUND])
    assert {reason in each["reason"] for each in planned} == {True}


def test_bytes_inside_a_history_graph_remain_and_a_wedge_is_healed_first(cli, written):
    folder, bob = written(WEDGED), session_of(WEDGED, "bob")
    first, wedging = (each["blob_id"] for each in EXPECTED[WEDGED][bob]["images"])
    before = without_locks(tree(folder))
    assert "migrate" in cli("erase", first, "--store", folder, *APPLY, status=1).stdout
    assert without_locks(tree(folder)) == before
    cli("migrate", folder, *APPLY)
    remaining = cli("erase", wedging, "--store", folder, *APPLY, "--json", status=1).json["remaining"]
    assert "runtime_whole_blob_bodies" in remaining[0]["location"]
    assert wedging not in held(folder / "blobs")


def test_nothing_brings_an_erased_image_back_but_a_put(cli, written, tmp_path):
    blob_id, data = sent_inline(folder := written(SQLITE))
    cli("backup", folder, "repo")
    archive = aged(shutil.copytree(folder, tmp_path / "demo.pre-0.9.8-1000000000"))
    cli("erase", blob_id, "--store", folder, "--apply")
    (tmp_path / "photo.png").write_bytes(data)
    cli("repair", folder, "--id", blob_id, "--from", "photo.png", "--from", "repo", "--apply", status=1)
    for destination in (folder, folder / "blobs"):
        assert cli("copy", archive, destination, "--json").json["erased"] == [blob_id]
    assert holding(folder, data) == []
    assert (
        "backup"
        in cli("erase", blob_id, "--store", folder, "--backup", "repo", "--json", status=1).json["remaining"][0][
            "reason"
        ]
    )
    old = cli("restore", "repo", "first", "--json").json
    cli("backup", folder, "repo")
    shutil.move(folder, folder := tmp_path / "moved")
    assert (
        cli("restore", "repo", "second", "--snapshot", old["snapshot"], "--json").json["erased"]
        == old["erased"]
        == [blob_id]
    )
    for restored in (tmp_path / "first", tmp_path / "second"):
        assert holding(restored, data) == []
        cli("doctor", restored)
    cli("put", "photo.png", "--store", folder)
    assert content_id(data) in held(folder / "blobs")


def test_it_refuses_a_running_runtime_a_bare_store_a_prefix_and_a_stranger(cli, written):
    before = tree(folder := written(META))
    with locked(folder / "meta-runtime.lock"):
        assert "a runtime is running" in cli("erase", ALICES, "--store", folder, *APPLY, status=1).stdout
    assert "without its sessions" in cli("erase", ALICES, "--store", folder / "blobs", *APPLY, status=1).stdout
    assert "all 64 digits" in cli("erase", ALICES[:20], "--store", folder, *APPLY, status=2).stderr
    assert "no trace" in cli("erase", content_id(DATA), "--store", folder, *APPLY, status=1).stdout
    assert without_locks(tree(folder)) == without_locks(before)
    assert "--writers-stopped" in cli("erase", ALICES, "--store", written(MOBKIT), "--apply", status=1).stdout


def test_a_kill_at_any_change_breaks_no_session_and_a_rerun_finishes(written):
    blob_id, data = sent_inline(folder := written(SQLITE))

    def run():
        return not erase(folder, blob_id, apply=True, plan=Plan(workers=1)).failed

    for _ in each_outcome(killed, folder, run):
        assert not doctor(folder).failed
        assert run()
        assert holding(folder, data) == []
