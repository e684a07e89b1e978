"""The real meerkat and Meta load, fork, resume and rewrite the sessions that `migrate` has cured."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import pytest
from gateways import eventually, gateway, upgrade
from support import EXPECTED, b64, image, plant, raw_id
from support.cures import APPLY, WRITTEN, as_cured, bodies, with_legacy_ids
from support.realms import held
from upstream import Sessions, UpstreamError

from blobkit.adapters import open_deployment
from blobkit.sessions.history import find_wedge
from blobkit.transcript.document import HISTORY_GRAPH

MOBKIT, WEDGED, NATIVE, SQLITE, JSONL = WRITTEN
meta = pytest.mark.meta
STEPS = int(os.environ.get("INTEROP_CURE_STEPS", "50"))
TEXTS = ["plain", 'Größe? "\\/\t\r\n\x00\x1f\x7f', "\u2028\u2029\ufeff😀", "", "</script>\ud7ff\ue000"]
NUMBERS = [0, -1, 1e21, 1e-7, 1e-5, 0.1, 100.0, -0.0, 2**64 - 1, -(2**63), 1e16, 5e-324, 123456.789]
WHEN = {"created_at": "2026-09-21T10:00:00.120Z"}


def is_gif(session):
    return any(each["media_type"] == "image/gif" for each in session["images"])


def strictly_forks(fork, session):
    if is_gif(session):
        with pytest.raises(UpstreamError, match="unsupported image media type: image/gif"):
            fork()
    else:
        fork()


@pytest.mark.parametrize("name", [MOBKIT, WEDGED, JSONL])
def test_meerkat_decodes_and_strictly_forks_each_cured_body(driver, cli, written, tmp_path, name):
    folder, path = written(name), tmp_path / "body.json"
    store, before = {"meerkat": tmp_path / "strict"}, bodies(folder)
    cli("migrate", folder, *APPLY)
    for blob_id, (media_type, data) in held(folder / "blobs").items():
        plant(store["meerkat"], "meerkat", blob_id, data, media_type)
    for session_id, body in bodies(folder).items():
        path.write_bytes(body)
        assert driver.document(path=path)["messages"] == as_cured(json.loads(before[session_id])["messages"], folder)
        strictly_forks(lambda: driver.document(path=path, store=store), EXPECTED[name][session_id])


@pytest.mark.parametrize("name", [MOBKIT, WEDGED, JSONL])
def test_meerkat_decodes_each_cured_session_file(driver, cli, written, tmp_path, name):
    folder = written(name)
    for session_id in with_legacy_ids(name):
        (path := tmp_path / f"{session_id}.json").write_bytes(body := bodies(folder)[session_id])
        cli("migrate", path, "--store", folder, "--apply")
        assert driver.document(path=path)["messages"] == as_cured(json.loads(body)["messages"], folder)


def test_meerkat_decodes_a_cured_file_whose_newest_message_another_tool_wrote(driver, cli, written, tmp_path):
    folder = written(JSONL)
    document = json.loads(bodies(folder)[with_legacy_ids(JSONL)[0]].replace(b"1e-7", b'"TINY"'))
    content = [{"data": {"b": 1e-7, "a": 0}, "type": "structured"}, document["messages"][3]["content"][1]]
    document["messages"].append({"created_at": "2026-09-21T12:00:00.0+02:00", "content": content, "role": "user"})
    (path := tmp_path / "s.json").write_text(json.dumps(document).replace('"TINY"', "1e-7"))
    cli("migrate", path, "--store", folder, "--apply")
    assert len(driver.document(path=path, store={"meerkat": folder / "blobs"})["messages"]) == 12


def test_meerkat_decodes_every_session_after_sigkill_at_random_moments(driver, cli, tmp_path):
    from benchmarks.curing import build

    build(folder := tmp_path / "realm", 200)
    chance, path, original, partial = random.Random(0), tmp_path / "body.json", bodies(folder), 0
    blobs, judged = held(folder / "blobs"), set()

    def size(pattern):
        with suppress(FileNotFoundError):  # A staged twin has got its name, which is a change too.
            return sum(each.stat().st_size for each in folder.glob(pattern))

    for growing in ["blobs/*/*.json"] * 4 + ["blobkit-backups/*/journal.jsonl"] * 8:
        start = size(growing)
        with subprocess.Popen([sys.executable, "-m", "blobkit", "migrate", folder, "--apply"]) as process:
            while process.poll() is None and size(growing) == start:
                time.sleep(0.005)
            time.sleep(chance.uniform(0, 0.05))
            process.kill()
        now = bodies(folder)
        assert (now.keys(), blobs.items() - held(folder / "blobs").items()) == (original.keys(), set())
        cured = set(now.values()) - set(original.values())
        partial += 0 < len(cured) < len(original)
        for body in cured - judged:
            path.write_bytes(body)
            driver.document(path=path, store={"meerkat": folder / "blobs"})
        judged |= cured
    cli("migrate", folder, "--apply")
    assert partial and not set(bodies(folder).values()) & set(original.values())


def service(folder, name):
    return Sessions.meta(folder, strict=True) if name == NATIVE else Sessions.realm(folder)


@meta
@pytest.mark.parametrize("name", [NATIVE, SQLITE, JSONL])
def test_the_service_forks_each_cured_session_and_still_has_its_parent(cli, written, name):
    sessions = service(folder := written(name), name)
    before = {session_id: sessions.load(session_id)["messages"] for session_id in with_legacy_ids(name)}
    cli("migrate", folder, "--apply")
    for session_id, messages in before.items():
        assert sessions.load(session_id)["messages"] == as_cured(messages, folder)
        strictly_forks(lambda: sessions.fork(session_id), EXPECTED[name][session_id])  # noqa: B023
        cure = sessions.revisions(session_id)[-1]
        assert (cure["actor"], sessions.revision(session_id, cure["parent_revision"])) == ("blobkit", messages)


@meta
@pytest.mark.parametrize("name", [SQLITE, JSONL])
def test_a_cure_is_rolled_back_only_until_the_service_has_used_it(cli, written, name):
    sessions, (session_id,) = service(folder := written(name), name), with_legacy_ids(name)
    before = sessions.load(session_id)
    cli("migrate", folder, "--rollback", cli("migrate", folder, "--apply", "--json").json["run"], "--apply")
    assert sessions.load(session_id) == before
    sessions.turn(session_id, "After the rollback.")
    run = cli("migrate", folder, "--apply", "--json").json["run"]
    sessions.turn(session_id, "After the cure.")
    cli("migrate", folder, "--rollback", run, "--apply", status=1)
    assert len(sessions.load(sessions.fork(session_id))["messages"]) == len(before["messages"]) + 4


def legacy_image(chance, blobs):
    media_type = chance.choice(["image/png", "image/png", "image/PNG"])
    data = image(chance.random())
    plant(blobs, "meerkat", blob_id := raw_id(data, media_type), data, media_type)
    return blob_id, media_type


def exchange(chance, blobs, position=None, reference=None):
    """Some messages with an image in one of the six places that hold images, and odd text and numbers."""
    blob_id, media_type = reference or legacy_image(chance, blobs)
    picture = {"type": "image", "media_type": media_type, "source": "blob", "blob_id": blob_id}
    text = {"type": "text", "text": chance.choice(TEXTS)}
    free = {chance.choice(TEXTS): chance.choice(NUMBERS) for _ in range(4)} | {"old": blob_id}

    def alone_or_with(other):
        return chance.choice([[picture], [other, picture], [picture, other]])

    def assistant(kind, **data):
        return {"role": "block_assistant", "blocks": [{"block_type": kind, "data": data}], "stop_reason": "end_turn"}

    def notice(kind, **block):
        return {"role": "system_notice", "kind": kind, "blocks": [block | {"content": [picture], "payload": free}]}

    result = {"tool_use_id": "a", "content": alone_or_with({"type": "structured", "data": free}), "is_error": False}
    drawn = {"image_id": "01900000-0000-7000-8000-000000000009", "media_type": "image/png", "width": 1, "height": 1}
    drawn |= {"revised_prompt": {"disposition": "not_requested"}, "meta": {"provider": "not_emitted"}}
    comms = {"type": "comms", "kind": "message", "direction": "incoming"}
    comms |= {"delivery_id": drawn["image_id"], "in_reply_to": drawn["image_id"]}
    choices = [
        [{"role": "user", "content": alone_or_with(text)}],
        [assistant("tool_use", id="a", name="crop", args=free), {"role": "tool_results", "results": [result]}],
        [assistant("image", blob_ref={"blob_id": blob_id, "media_type": media_type}, **drawn)],
        [notice("comms", type="comms") | {"blocks": [comms | {"content": [picture], "payload": free}]}],
        [notice("external_event", type="external_event", source="hook", event_type="photo")],
        [notice("generic", type="runtime_notice", category="c")],
    ]
    messages = chance.choice(choices) if position is None else choices[position]
    return [message | WHEN for message in [*messages, assistant("text", text=chance.choice(TEXTS) + ".")]]


def step(chance, sessions, folder, session_id, messages, *, must_rewrite):
    """One turn, or one rewrite that leaves tool calls whole and brings a legacy image."""
    if not must_rewrite and chance.random() < 0.2:
        inline = {"type": "image", "media_type": "image/png", "source": "inline", "data": b64(image(chance.random()))}
        sessions.turn(session_id, [{"type": "text", "text": chance.choice(TEXTS) + "?"}, inline])
        return
    cuts = [at for at in range(1, len(messages)) if messages[at]["role"] != "tool_results"] + [len(messages)]
    first = chance.randrange(len(cuts))
    last = min(first + chance.randrange(4), len(cuts) - 1)
    sessions.rewrite(session_id, cuts[first], cuts[last], exchange(chance, folder / "blobs"))


@meta
@pytest.mark.parametrize("backend", ["sqlite", "jsonl"])
@pytest.mark.parametrize("cured_along_the_way", [False, True])
def test_the_service_loads_every_cure_of_a_generated_history(driver, cli, tmp_path, backend, cured_along_the_way):
    """Each step gives one more history. A copy of it is cured and judged, and the history goes on from either."""
    chance = random.Random(f"{os.environ.get('INTEROP_SEED')} {backend} {cured_along_the_way}")
    folder, copy = tmp_path / "live" / "demo", tmp_path / "copy" / "demo"
    sessions = Sessions.realm(folder, backend)
    session_id, needs_legacy = sessions.new("Hello."), True

    def stored():
        from blobkit.transcript.document import compact

        return json.loads(compact(open_deployment(folder).sessions.document(session_id)["messages"]))

    for _ in range(STEPS):
        step(chance, sessions, folder, session_id, stored(), must_rewrite=needs_legacy)
        before, in_place = stored(), cured_along_the_way and chance.random() < 0.5
        cured, needs_legacy = folder if in_place else shutil.copytree(folder, copy), in_place
        assert cli("migrate", cured, "--apply", "--json").json["sessions_cured"] == [session_id]
        (path := tmp_path / "loaded.json").write_text(Sessions.realm(cured).document(session_id))
        assert json.loads(path.read_text())["messages"] == as_cured(before, cured)
        driver.document(path=path, store={"meerkat": cured / "blobs"})
        shutil.rmtree(copy, ignore_errors=True)


COMPACTING = {"compaction": {"auto_compact_threshold": 24000, "recent_turn_budget": 2}}


def talk_until_compacted(product, folder, members):
    """Boot, and have each member of `members`, by session id, take turns until it is compacted once more."""

    def said(session_id):
        return repr(open_deployment(folder).sessions.document(session_id)["messages"])

    with gateway(product, folder, list(members.values()), **COMPACTING) as running:
        for session_id, member in members.items():
            assert running.call("status_identity", identity=member)["session_id"] == session_id
            for turn, padding in enumerate([" More detail." * 9000, "", "", "", ""]):
                earlier = said(session_id)
                running.call("send", identity=member, content=f"Turn {turn} after the cure.{padding}")
                eventually(lambda: said(session_id) != earlier)  # noqa: B023
            eventually(lambda: "Turn 4 after" in said(session_id))  # noqa: B023
            assert "[Context compacted]" in said(session_id) and "Turn 0 after" not in said(session_id)


def assert_mobkit_goes_on(driver, cli, folder, members, cured):
    report = cli("migrate", folder, *APPLY, "--json").json
    assert sorted(report["sessions_cured"]) == cured
    talk_until_compacted("mobkit", folder, members)
    for session_id in cured:
        (path := folder.with_name("body.json")).write_bytes(bodies(folder)[session_id])
        driver.document(path=path)
    assert (
        cli("migrate", folder, "--rollback", report["run"], *APPLY, "--json", status=1).json["sessions_restored"] == []
    )
    return report


def test_mobkit_resumes_and_compacts_cured_members(driver, cli, written):
    members = {key: each["member"] for key, each in EXPECTED[MOBKIT].items()}
    assert_mobkit_goes_on(driver, cli, folder := written(MOBKIT), members, with_legacy_ids(MOBKIT))
    for session_id in with_legacy_ids(MOBKIT):
        edges = json.loads(bodies(folder)[session_id])["metadata"][HISTORY_GRAPH]["edges"]
        assert "blobkit" in [edge["commit"]["actor"] for edge in edges]


def test_mobkit_resumes_and_compacts_a_member_that_it_wedged(driver, cli, tmp_path):
    """The wedge is made afresh, because a killed gateway resumes only with its own keys, which no fixture holds."""

    def document():
        return open_deployment(folder).sessions.document(session_id)

    def send_photo(running, turn, padding=""):
        picture = {"type": "image", "media_type": "image/png", "source": "inline", "data": b64(image(turn))}
        running.call("send", identity="agent:bob", content=[{"type": "text", "text": f"Look.{padding}"}, picture])

    folder, bob = tmp_path / "state", ["agent:bob"]
    folder.mkdir()
    with gateway("mobkit", folder, bob) as running:
        session_id = running.call("status_identity", identity="agent:bob")["session_id"]
        for turn in range(5):
            send_photo(running, turn, " More detail." * (0 if turn else 7000))
            eventually(lambda: len(document()["messages"]) == 3 + 2 * turn)  # noqa: B023
    with pytest.raises(InterruptedError), gateway("mobkit", folder, bob, **COMPACTING) as running:
        send_photo(running, 5)
        eventually(lambda: find_wedge(document()))
        raise InterruptedError("killed, with no clean shutdown")
    with pytest.raises(AssertionError, match="audited endpoint"), gateway("mobkit", folder, bob):
        pass
    report = assert_mobkit_goes_on(driver, cli, folder, {session_id: "agent:bob"}, [session_id])
    assert report["cures"][0]["healed"]


@meta
def test_meta_keeps_migrate_out_while_idle_and_then_resumes_and_compacts_a_cured_member(cli, tmp_path):
    (folder := tmp_path / "state").mkdir()
    with gateway("meta", folder, ["agent:alice"]) as running:
        running.call("send", identity="agent:alice", content="Hello.")
        session_id = running.call("status_identity", identity="agent:alice")["session_id"]
        eventually(lambda: "block_assistant" in repr(open_deployment(folder).sessions.document(session_id)))
        assert "a runtime is running" in cli("migrate", folder, *APPLY, status=1).stdout
    plant(folder / "blobs", "meta", raw_id(image()), image())
    picture = {"type": "image", "media_type": "image/png", "source": "blob", "blob_id": raw_id(image())}
    sessions = Sessions.meta(folder, strict=True)
    sessions.rewrite(session_id, 1, 2, [{"role": "user", "content": [picture]} | WHEN])
    with pytest.raises(UpstreamError, match="identity mismatch"):
        sessions.fork(session_id)
    assert cli("migrate", folder, "--apply", "--json").json["sessions_cured"] == [session_id]
    sessions.fork(session_id)
    talk_until_compacted("meta", folder, {session_id: "agent:alice"})


@pytest.mark.parametrize("verbs_before", [0, 1, 2])
def test_meta_resumes_and_compacts_members_that_were_cured_at_any_stage_of_their_upgrade(cli, written, verbs_before):
    folder, verbs = written(MOBKIT), ["storage-adopt-predecessor", "storage-migrate-native"]
    for verb in verbs[:verbs_before]:
        upgrade(folder, verb)
    assert sorted(cli("migrate", folder, *APPLY, "--json").json["sessions_cured"]) == with_legacy_ids(MOBKIT)
    for verb in verbs[verbs_before:]:
        upgrade(folder, verb)
    assert cli("migrate", folder, "--json").json["sessions_cured"] == []
    talk_until_compacted("meta", folder, {key: each["member"] for key, each in EXPECTED[MOBKIT].items()})
