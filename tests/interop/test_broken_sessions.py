"""The real meerkat takes turns in, and forks, sessions whose lost and unforkable images `migrate` has replaced."""

import base64
import hashlib
import json
import os
import random
import shutil

import pytest
from gateways import eventually, gateway
from support import EXPECTED, content_id, flip, image, plant, raw_id
from support.cures import authority, bodies, session_of, sql
from support.deployments import APPLY, JSONL, MOBKIT, files_of, live_ids
from support.histories import SOUND, animation, inline, metadata, picture, wedge
from support.stored import block, change_body, text
from test_cure import WHEN, exchange, talk_until_compacted
from upstream import Sessions, UpstreamError

from blobkit import open_deployment

pytestmark = pytest.mark.meta
BACKENDS = ["sqlite", "jsonl"]
CURE = ("--placeholders", "--convert", *APPLY)


def troubled(chance, blobs, kind):
    """Plant an image that is lost, damaged or unforkable, and give its id and its declared type."""
    seed = chance.randrange(1 << 30)
    data, media_type = {
        "gif": (picture("GIF", "P", seed=seed), "image/gif"),
        "animation": (animation(), "image/gif"),
        "webp": (picture("WEBP", seed=seed), "image/webp"),
        "mislabelled": (picture("JPEG", seed=seed), "image/png"),
        "large": (picture("PNG", seed=seed) + bytes(20 << 20), "image/png"),
    }.get(kind, (picture("PNG", seed=seed, size=(9, 7)), "image/png"))
    blob_id = chance.choice([raw_id, content_id])(data, media_type)
    if kind == "lax":
        lax = base64.encodebytes(data)
        plant(blobs, "meerkat", blob_id := raw_id(lax), data).write_bytes(
            text({"media_type": media_type, "data": lax.decode()})
        )
    elif kind != "missing":
        path = plant(blobs, "meerkat", blob_id, data, media_type)
        if kind == "corrupt":
            flip(path)
    return blob_id, "image/jpeg" if kind == "disagreeing" else media_type


KINDS = ["missing", "corrupt", "gif", "animation", "webp", "mislabelled", "disagreeing", "lax", "large"]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_session_takes_a_turn_and_forks_strictly(cli, tmp_path, backend, kind):
    """The trouble is in each of the six positions, beside legacy images and one that only `repair` can restore."""
    chance, folder = random.Random(f"{os.environ.get('INTEROP_SEED')} {backend} {kind}"), tmp_path / "root/demo"
    sessions = Sessions.realm(folder, backend)
    session_id = sessions.new([{"type": "text", "text": "Hello."}, inline(image())])
    added = []
    for position in range(6):
        added += exchange(chance, folder / "blobs", position, troubled(chance, folder / "blobs", kind))
        added += exchange(chance, folder / "blobs")
    count = len(sessions.load(session_id)["messages"])
    sessions.rewrite(session_id, count, count, added)
    files_of(folder, content_id(image()))[0].unlink()
    with pytest.raises(UpstreamError):
        sessions.fork(session_id)

    cli("repair", folder, "--apply", status=None)
    report = cli("migrate", folder, *CURE, "--json").json
    assert (report["sessions_cured"], content_id(image()) in live_ids(folder)) == ([session_id], True)
    sessions.turn(session_id, "After the cure.")
    assert len(sessions.load(sessions.fork(session_id))["messages"]) == count + len(added) + 2
    assert {each["fork"] for each in cli("doctor", folder, "--json").json["sessions"]} == {"as-is"}


def lose(folder, data):
    """Of an image, no copy stays."""
    for path in files_of(folder, content_id(data)):
        path.unlink()
    plant(folder / "blobs", "meerkat", content_id(image(99)), image(99))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("trouble", ["legacy", "lost"])
def test_a_deferred_prompt_is_cured_and_rolled_back_and_lands_in_the_next_turn(cli, tmp_path, backend, trouble):
    sessions, data = Sessions.realm(folder := tmp_path / "root/demo", backend), image(1)
    sessions.new("Another session makes the realm.")
    plant(folder / "blobs", "meerkat", old := raw_id(data) if trouble == "legacy" else content_id(data), data)
    session_id = sessions.defer([{"type": "text", "text": "Deferred."}, block(old)])
    before = sessions.load(session_id)
    assert old in json.dumps(before["metadata"]["session_deferred_turn_state"])
    if trouble == "lost":
        lose(folder, data)
        with pytest.raises(UpstreamError):
            sessions.turn(session_id, "Fails.")
    cli("migrate", folder, "--rollback", cli("migrate", folder, *CURE, "--json").json["run"], *APPLY)
    assert sessions.load(session_id) == before
    assert cli("migrate", folder, *CURE, "--json").json["sessions_cured"] == [session_id]
    for turn in ("The first turn.", "The second."):
        sessions.turn(session_id, turn)
    said = json.dumps(sessions.load(sessions.fork(session_id))["messages"])
    assert (content_id(data) if trouble == "legacy" else f"[image unavailable: {old}]") in said
    cli("doctor", folder)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_lost_image_of_a_live_call_becomes_text_and_the_call_goes_on(cli, tmp_path, backend):
    sessions = Sessions.realm(folder := tmp_path / "root/demo", backend)
    session_id = sessions.new("Hello.")
    for number in (1, 2):
        sessions.speak(session_id, f"key{number}", inline(image(number)))
    lose(folder, image(1))
    assert cli("migrate", folder, *CURE, "--json").json["sessions_cured"] == [session_id]
    sessions.realtime(session_id)
    sessions.speak(session_id, "key3", inline(image(3)))
    sessions.turn(session_id, "After the cure.")
    sessions.fork(session_id)
    sessions.rewrite(session_id, 1, 2, [{"role": "user", "content": "Edited."} | WHEN])
    state = sessions.load(session_id)["metadata"]["realtime_transcript_state"]
    assert (list(state["user_content_identities"]), state["user_content_tombstones"]) == (
        ["key2", "key3"],
        [{"idempotency_key": "key1"}],
    )


def test_a_legacy_image_of_a_live_call_keeps_its_key(cli, tmp_path):
    """No release lets such an id in, so the real state is edited to have one. meerkat checks it at each load."""
    sessions, old, new = Sessions.realm(folder := tmp_path / "root/demo", "jsonl"), raw_id(image()), content_id(image())
    session_id = sessions.new("Hello.")
    sessions.speak(session_id, "key", inline(image()))
    expected = metadata(folder, session_id)["realtime_transcript_state"]
    prints = ["sha256:" + hashlib.sha256(text([block(each)])).hexdigest() for each in (new, old)]
    change_body(
        authority(folder),
        session_id,
        lambda body: body.update(json.loads(json.dumps(body).replace(new, old).replace(*prints))),
    )
    files_of(folder, new)[0].unlink()
    plant(folder / "blobs", "meerkat", old, image())
    with pytest.raises(UpstreamError, match="integrity mismatch"):
        sessions.realtime(session_id)
    cli("migrate", folder, *APPLY)
    assert sessions.load(session_id)["metadata"]["realtime_transcript_state"] == expected
    sessions.realtime(session_id)


@pytest.mark.parametrize("product", ["mobkit", "meta"])
def test_the_gateways_resume_members_whose_images_were_lost_or_converted(cli, tmp_path, product):
    (folder := tmp_path / "state").mkdir()
    sent = {"agent:alice": inline(image(1)), "agent:bob": inline(animation(), "image/gif")}
    with gateway(product, folder, list(sent)) as running:
        members = {running.call("status_identity", identity=member)["session_id"]: member for member in sent}
        for session_id, member in members.items():
            running.call("send", identity=member, content=[{"type": "text", "text": "Look."}, sent[member]])
            eventually(lambda: "block_assistant" in repr(open_deployment(folder).sessions.document(session_id)))  # noqa: B023
    for path in [*files_of(folder, raw_id(image(1))), *files_of(folder, content_id(image(1)))]:
        path.unlink()
    sql(next(folder.glob("*_console.sqlite3")), "DELETE FROM console_frames WHERE payload_json LIKE '%inline%'")
    report = cli("migrate", folder, *CURE, "--json").json
    assert (sorted(report["sessions_cured"]), len(report["given_up"]), len(report["converted"])) == (
        sorted(members),
        1,
        1,
    )
    assert {each["fork"] for each in cli("doctor", folder, "--json").json["sessions"]} == {"as-is"}
    talk_until_compacted(product, folder, members)


@pytest.mark.parametrize("shorter", [False, True])
def test_a_reanchored_session_loads_and_agrees_with_upstreams_repair(cli, written, tmp_path, shorter):
    wedge(folder := written(JSONL), SOUND, shorter=shorter)
    theirs, sessions = shutil.copytree(folder, tmp_path / "theirs/demo"), Sessions.realm(folder)
    with pytest.raises(UpstreamError, match="audited endpoint"):
        sessions.load(SOUND)
    for options in ([], ["--apply", "--accept-shorter"]):
        ours = cli("migrate", folder, "--reanchor", SOUND, *options, "--json").json["reanchored"]
        upstream = sessions.repair(SOUND, authority(theirs), apply=bool(options), accept_shorter=True)
        assert ours.pop("decode_error") in upstream.pop("decode_error")
        assert ours == upstream
    assert bodies(folder) == bodies(theirs)
    sessions.turn(SOUND, "After re-anchoring.")
    sessions.fork(SOUND)


def test_what_reanchor_refuses_does_not_load_after_upstreams_repair_either(cli, written):
    log = (folder := written(JSONL)) / ".rkat/events" / f"{SOUND}.jsonl"
    events = log.read_bytes()
    wedge(folder, SOUND)
    log.write_bytes(events)
    cli("migrate", folder, "--reanchor", SOUND, status=1)
    assert Sessions.realm(folder).repair(SOUND, authority(folder), apply=True)["action"] == "reanchored"
    with pytest.raises(UpstreamError):
        Sessions.realm(folder).turn(SOUND, "Fails.")


def test_what_reanchor_refuses_does_not_resume_on_mobkit_either(cli, written):
    wedge(folder := written(MOBKIT), bob := session_of(MOBKIT, "bob"))
    cli("migrate", folder, "--reanchor", bob, status=1)
    assert Sessions.realm(folder).repair(bob, authority(folder), apply=True)["action"] == "reanchored"
    with pytest.raises(AssertionError):
        talk_until_compacted("mobkit", folder, {key: each["member"] for key, each in EXPECTED[MOBKIT].items()})
