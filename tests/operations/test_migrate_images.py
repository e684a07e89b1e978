"""`migrate --placeholders` and `--convert`: sessions whose images are lost, or refused by a fork."""

import base64
import hashlib
import io
import json
import shutil
import struct
import subprocess
import sys
import zlib

import pytest
from PIL import Image
from support import b64, content_id, flip, image, plant, raw_id, tree
from support.cures import authority, rows, sql, transcripts, without_locks
from support.deployments import APPLY, GENERATIONS, JSONL, META, SQLITE, files_of, live_ids
from support.histories import SOUND, animation, last_said, metadata, picture, say, stored
from support.realms import held
from support.stored import block, change_body, document, text, user

LOST = content_id(image(7))


def forks(cli, folder):
    return {each["fork"] for each in cli("doctor", folder, "--json", status=None).json["sessions"]}


def forget_inline_copies(folder):
    shutil.rmtree(folder / ".rkat", ignore_errors=True)
    for path in folder.glob("*_console.sqlite3"):
        sql(path, "DELETE FROM console_frames")
    for path in folder.glob("*.pre-*"):
        path.unlink()


def lose_every_image(folder):
    """One is corrupt, and the others are gone."""
    forget_inline_copies(folder)
    first, *_ = live_ids(folder)
    keep = files_of(folder, first)
    flip(keep[0])
    for path in set(folder.glob("blobs/*/*")) - set(keep):
        path.unlink()


@pytest.mark.parametrize("name", GENERATIONS)
def test_a_lost_image_becomes_text_that_keeps_its_id_and_the_run_rolls_back(cli, written, name):
    lose_every_image(folder := written(name))
    cli("repair", folder, "--apply", status=None)
    lost = [
        each
        for each in live_ids(folder)
        if each in {p["blob_id"] for p in cli("verify", folder, "--json", status=1).json["problems"]}
    ]
    before, files = rows(folder), tree(folder)
    assert "--placeholders" in cli("migrate", folder, status=1).stdout
    planned = cli("migrate", folder, "--placeholders", "--json").json
    assert without_locks(tree(folder)) == without_locks(files)
    done = cli("migrate", folder, "--placeholders", *APPLY, "--json").json
    assert (done["sessions_blocked"], done["sessions_cured"]) == ([], planned["sessions_cured"])
    assert {each["blob_id"] for cure in done["cures"] for each in cure["placeholders"]} == set(lost) != set()
    assert all(f"[image unavailable: {blob_id}]" in json.dumps(transcripts(folder)) for blob_id in lost)
    assert not set(lost) & set(live_ids(folder))
    for command in ("verify", "doctor", "repair"):
        cli(command, folder)
    assert list(folder.glob("blobs/*/*.corrupt-*"))
    cli("migrate", folder, "--rollback", done["run"], *APPLY)
    assert rows(folder) == before
    assert {each["blob_id"] for each in cli("verify", folder, "--json", status=1).json["problems"]} >= set(lost)


@pytest.mark.parametrize(("text", "cause"), [('"blobkit_tombstone_version":2', "version 2"), ("", "no tombstone")])
def test_a_tombstone_that_cannot_be_read_excuses_nothing(cli, written, text, cause):
    lose_every_image(folder := written(SQLITE))
    cli("migrate", folder, "--placeholders", "--apply")
    for path in folder.glob("blobkit-lost/*.json"):
        path.write_text(path.read_text().replace('"blobkit_tombstone_version":1', text))
    assert cause in cli("doctor", folder, status=1).stdout


def test_an_assistants_lost_image_becomes_a_text_block(cli, written):
    lose_every_image(folder := written(SQLITE))
    cli("migrate", folder, "--placeholders", "--apply")
    blocks = [
        each for messages in transcripts(folder).values() for message in messages for each in message.get("blocks", [])
    ]
    assert "image" not in [each.get("block_type") for each in blocks]
    assert any(each.get("data", {}).get("text", "").startswith("[image unavailable: sha256:") for each in blocks)
    assert forks(cli, folder) == {"as-is"}


def test_an_image_that_repair_could_restore_never_becomes_text(cli, written):
    blob_id = live_ids(folder := written(META))[0]
    for path in files_of(folder, blob_id):
        path.unlink()
    done = cli("migrate", folder, "--placeholders", "--apply", "--json", status=1).json
    assert {"repair" in each["remedy"] for each in done["sessions_blocked"]} == {True}
    assert "unavailable" not in json.dumps(transcripts(folder))


def test_no_image_becomes_text_while_it_or_a_place_for_its_copy_cannot_be_read(cli, written):
    say(folder := written(JSONL), SOUND, block(LOST))
    (shard := folder / "blobs" / LOST[7:9]).symlink_to("unmounted")
    assert "is unreadable" in cli("migrate", folder, "--placeholders", "--apply", status=1).stdout
    shard.unlink()
    (folder / ".rkat/events/other.jsonl").symlink_to("unmounted")
    assert "may have a copy" in cli("migrate", folder, "--placeholders", "--apply", status=1).stdout
    assert last_said(folder, SOUND) == [block(LOST)]


@pytest.mark.parametrize("left", [[], ["blobs"], ["blobs", "blobs/00"]])
def test_a_store_that_is_absent_or_empty_may_be_unmounted_and_is_refused(cli, written, left):
    forget_inline_copies(folder := written(SQLITE))
    shutil.rmtree(folder / "blobs")
    for name in left:
        (folder / name).mkdir()
    before = rows(folder)
    assert "not mounted" in cli("migrate", folder, "--placeholders", "--apply", status=1).stdout
    assert rows(folder) == before


def test_a_session_files_image_is_not_given_up_while_its_deployment_has_a_copy(cli, written, tmp_path):
    blob_id = live_ids(folder := written(META))[0]
    for path in files_of(folder, blob_id):
        path.unlink()
    (file := tmp_path / "s.json").write_bytes(text(document("s", user(block(blob_id)))))
    assert "has a copy" in cli("migrate", file, "--store", folder, "--placeholders", "--apply", status=1).stdout
    file.write_bytes(text(document("s", user(block(LOST), block("no id")))))
    cli("migrate", file, "--store", folder, "--placeholders", "--apply")
    assert [each["text"] for each in json.loads(file.read_text())["messages"][0]["content"]] == [
        f"[image unavailable: {LOST}]",
        "[image unavailable: no id]",
    ]


def pixels(data):
    return Image.open(io.BytesIO(data)).convert("RGBA").tobytes()


def converted(cli, folder, *blocks):
    """What `--convert` reports of these images, and the type and bytes that each refers to afterwards."""
    say(folder, SOUND, *blocks)
    before = held(folder / "blobs")
    planned = cli("migrate", folder, "--convert", "--json").json["converted"]
    assert cli("migrate", folder, "--convert", "--apply", "--json").json["converted"] == planned
    assert forks(cli, folder) == {"as-is"}
    assert cli("migrate", folder, "--convert", "--json").json["converted"] == []
    after = held(folder / "blobs")
    assert after.items() >= before.items()
    return planned, [after[each["blob_id"]] for each in last_said(folder, SOUND)]


@pytest.mark.parametrize(
    ("data", "media_type", "losses"),
    [
        (picture("GIF", "P"), "image/gif", []),
        (animation(), "image/gif", ["its animation"]),
        (picture("WEBP", "RGBA", lossless=True, exact=True), "image/webp", []),
        (picture("BMP"), "image/png", []),
        (picture("TIFF", "CMYK"), "image/tiff", ["its CMYK colours"]),
    ],
    ids=["gif", "animation", "webp", "mislabelled", "cmyk"],
)
def test_another_format_becomes_a_png_with_the_same_pixels(cli, written, data, media_type, losses):
    folder = written(JSONL)
    (report,), ((new_type, new),) = converted(
        cli, folder, stored(folder, data, media_type, content_id(data, media_type))
    )
    assert (report["old"], report["new"], report["losses"]) == (content_id(data, media_type), content_id(new), losses)
    assert (new_type, pixels(new)) == ("image/png", pixels(data))


def test_a_wrong_or_disagreeing_type_is_only_relabelled(cli, written):
    folder, (a, b, c, d) = written(JSONL), (picture("JPEG", seed=seed) for seed in range(4))
    blocks = [
        stored(folder, a, "image/png"),
        stored(folder, b, "image/jpg", content_id(b, "image/jpg")),
        stored(folder, c, "image/jpeg", content_id(c, "image/jpeg"), declared="image/png"),
        stored(folder, d, "application/octet-stream", declared="image/jpeg"),
    ]
    reports, now = converted(cli, folder, *blocks)
    assert (now, {each["reencoded"] for each in reports}) == ([("image/jpeg", each) for each in (a, b, c, d)], {False})


@pytest.mark.parametrize("respell", [base64.encodebytes, lambda data: base64.urlsafe_b64encode(data).rstrip(b"=")])
def test_lax_base64_is_only_respelled_stored_or_inline(cli, written, respell):
    folder, data = written(JSONL), picture("PNG", size=(9, 7))
    lax = respell(data)
    assert lax != base64.b64encode(data)
    path = plant(folder / "blobs", "meerkat", raw_id(lax), data)
    path.write_bytes(text({"media_type": "image/png", "data": lax.decode()}))
    say(
        folder,
        SOUND,
        block(raw_id(lax)),
        {"type": "image", "media_type": "image/png", "source": "inline", "data": lax.decode()},
    )
    cli("migrate", folder, "--convert", "--apply")
    assert (last_said(folder, SOUND), forks(cli, folder)) == ([block(content_id(data))] * 2, {"as-is"})


def test_an_image_that_is_too_large_loses_as_little_as_it_must(cli, written, monkeypatch):
    monkeypatch.setattr("blobkit.operations.migrate.converting.MAX_IMAGE_BYTES", 20_000)
    folder = written(JSONL)
    images = [
        picture("PNG", "1", (300, 300)) + bytes(20_000),
        picture("PNG", "RGBA", (100, 100)),
        picture("PNG", size=(400, 200)),
    ]
    reports, now = converted(cli, folder, *(stored(folder, each, "image/png") for each in images))
    assert [(kind, len(data) <= 20_000) for kind, data in now] == [("image/png", True), *[("image/jpeg", True)] * 2]
    assert [each["losses"] for each in reports[:2]] == [[], ["some detail, to JPEG", "its transparency"]]
    assert reports[2]["losses"][1] == "resolution, from 400x200 to {}x{}".format(
        *Image.open(io.BytesIO(now[2][1])).size
    )


def test_a_photos_orientation_is_kept(cli, written):
    exif = Image.Exif()
    exif[0x0112] = 6
    _, ((_, new),) = converted(cli, folder := written(JSONL), stored(folder, picture("WEBP", exif=exif), "image/webp"))
    assert Image.open(io.BytesIO(new)).size == (6, 8)


def bomb():
    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0))
    return image(size=8) + header + chunk(b"IDAT", zlib.compress(bytes(1000))) + bytes(21 << 20)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (bomb, "decompression bomb"),
        (lambda: b"<svg/>", "no format"),
        (lambda: picture("GIF", "P", (90, 90))[:900], "cannot be decoded"),
    ],
)
def test_an_image_that_cannot_be_converted_blocks_only_its_session(cli, written, make, cause):
    folder = written(JSONL)
    say(folder, SOUND, stored(folder, make(), "image/gif"))
    done = cli("migrate", folder, "--convert", "--apply", "--json", status=1).json
    assert [(each["session_id"], cause in each["reason"]) for each in done["sessions_blocked"]] == [(SOUND, True)]
    assert len(done["sessions_cured"]) == 1


def test_the_real_gif_forks_after_the_step_that_doctor_names_and_the_run_rolls_back(cli, written):
    before = rows(folder := written(META))
    assert f"Fix: blobkit migrate {folder} --convert" in cli("doctor", folder).stdout
    assert (
        f"Next: blobkit migrate {folder} --convert"
        in cli("preflight", "agent:carol", "--store", folder, status=1).stdout
    )
    run = cli("migrate", folder, "--convert", "--apply", "--json").json["run"]
    assert forks(cli, folder) == {"as-is"}
    cli("migrate", folder, "--rollback", run, "--apply")
    assert rows(folder) == before


def test_without_pillow_the_extra_is_named(written):
    program = "import sys; sys.modules['PIL'] = None; from blobkit.cli.main import run; run()"
    command = [sys.executable, "-P", "-c", program, "migrate", written(META), "--convert"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "error: this needs Pillow: pip install 'blobkit[images]'\n")


# Deferred turns and realtime state

DEFERRED, REALTIME = "session_deferred_turn_state", "realtime_transcript_state"


def deferred(prompt, result):
    results = [{"results": [{"tool_use_id": "a", "content": [result], "is_error": False}]}]
    return {
        "first_turn_phase": "pending",
        "pending_initial_prompt": {"prompt": [prompt]},
        "pending_tool_results": results,
    }


def test_a_deferred_turns_images_are_cured_and_hydrated(cli, written, tmp_path):
    folder = written(JSONL)
    state = deferred(stored(folder, image(), "image/png"), block(LOST))
    change_body(authority(folder), SOUND, lambda body: body["metadata"].update({DEFERRED: state}))
    placeholder = {"type": "text", "text": f"[image unavailable: {LOST}]"}
    assert LOST in cli("hydrate", SOUND, "--store", folder, "-o", "s.json", status=1).stderr
    cli("hydrate", SOUND, "--store", folder, "--placeholders", "-o", "s.json")
    inline = {"type": "image", "media_type": "image/png", "source": "inline", "data": b64(image())}
    assert json.loads((tmp_path / "s.json").read_text())["metadata"][DEFERRED] == deferred(inline, placeholder)
    cli("migrate", folder, "--placeholders", "--apply")
    assert metadata(folder, SOUND)[DEFERRED] == deferred(block(content_id(image())), placeholder)


def realtime(**ids):
    def fingerprint(blob_id):
        return {"0": "sha256:" + hashlib.sha256(text([block(blob_id)])).hexdigest()}

    return {
        "items": {key: {"user_content_segment_fingerprints": fingerprint(each)} for key, each in ids.items()},
        "user_content_identities": {
            key: {"item_id": key, "content_index": 0, "blob_id": each, "media_type": "image/png"}
            for key, each in ids.items()
        },
    }


def test_a_realtime_key_follows_its_image_or_is_retired_with_it(cli, written):
    folder = written(JSONL)
    say(folder, SOUND, stored(folder, image(), "image/png"), block(LOST))
    state = realtime(a=raw_id(image()), b=LOST)
    change_body(authority(folder), SOUND, lambda body: body["metadata"].update({REALTIME: state}))
    cli("migrate", folder, "--placeholders", "--apply")
    now, expected = metadata(folder, SOUND)[REALTIME], realtime(a=content_id(image()))
    assert (now["items"]["a"], now["user_content_identities"]) == (
        expected["items"]["a"],
        expected["user_content_identities"],
    )
    assert now["user_content_tombstones"] == [{"idempotency_key": "b"}]


def test_a_lone_placeholder_is_a_bare_string_as_meerkat_spells_it(cli, written):
    say(folder := written(JSONL), SOUND, block(LOST))
    cli("migrate", folder, "--placeholders", "--apply")
    assert last_said(folder, SOUND) == f"[image unavailable: {LOST}]"
