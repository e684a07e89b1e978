"""`blobkit hydrate`."""

import json

import pytest
from support import EXPECTED, b64, content_id, flip, raw_id, tree
from support.transcripts import IMAGES, everywhere, inline, plant_images, save

from blobkit import hydrate
from blobkit.adapters import open_deployment
from blobkit.sessions.history import find_wedge

HISTORY = {"session_transcript_history_state_v1": {}, "session_transcript_rewrite_prefix_authority_v1": {}}


@pytest.fixture
def session(tmp_path):
    """Makes a store and a session with a history, and gives the images' files."""

    def make(id_of=content_id, layout="meta", **fields):
        save(tmp_path / "session.json", everywhere(id_of), metadata={"first": 1, **HISTORY, "last": 2}, **fields)
        return plant_images(tmp_path / "blobs", layout, id_of)

    return make


def run(cli, *arguments, **expected):
    return cli("hydrate", "session.json", "--store", "blobs", *arguments, **expected)


def test_what_a_model_call_sends_is_inlined_and_the_rest_is_kept(cli, session, tmp_path):
    session()
    expected = json.loads((tmp_path / "session.json").read_text())
    first, _, second, third, _ = expected["messages"]
    for holder, each in zip([first, second["results"][0], third["blocks"][0]], IMAGES, strict=False):
        holder["content"] = [inline(*each)]
    assert run(cli).stdout == json.dumps(expected, separators=(",", ":")) + "\n"
    assert (run(cli, "-o", "copy.json", "--json").json) == {
        "path": "copy.json",
        "inlined": 3,
        "placeholders": [],
        "references_left": 1,
        "dropped_metadata": [],
    }
    assert json.loads((tmp_path / "copy.json").read_text()) == expected


def test_inlining_a_legacy_id_drops_the_history_that_no_longer_fits(cli, session):
    session(raw_id)
    result = run(cli)
    assert json.loads(result.stdout)["metadata"] == {"first": 1, "last": 2}
    assert "no audit history" in result.stderr


def test_realtime_inlines_users_images_only_and_needs_attestation(cli, session, tmp_path):
    session(raw_id)
    messages = json.loads(run(cli, "--realtime").stdout)["messages"]
    assert (messages[0]["content"], messages[1:]) == ([inline(*IMAGES[0])], everywhere(raw_id)[1:])
    plant_images(tmp_path / "realm", "meerkat")
    refused = cli("hydrate", "session.json", "--store", "realm", "--realtime", status=1)
    assert "realtime user image blob integrity mismatch" in refused.stderr
    run(cli, "--realtime", "--placeholders", status=2)


def test_a_missing_image_fails_unless_placeholders_are_asked_for(cli, session, tmp_path):
    session(layout="meerkat")[0].unlink()
    missing = content_id(*IMAGES[0])
    assert f"Next: blobkit explain 'blob not found: {missing}'" in run(cli, "-o", "copy.json", status=1).stderr
    assert not (tmp_path / "copy.json").exists()
    copy = json.loads(run(cli, "--placeholders").stdout)
    assert copy["messages"][0]["content"] == [{"type": "text", "text": f"[image unavailable: {missing}]"}]
    assert copy["metadata"] == {"first": 1, "last": 2}


def test_a_damaged_image_gives_no_output_and_keeps_an_earlier_copy(cli, session, tmp_path):
    flip(session()[2])
    (tmp_path / "copy.json").write_text("earlier")
    before = tree(tmp_path)
    assert run(cli, "--placeholders", status=1).stdout == ""
    run(cli, "-o", "copy.json", status=1)
    assert tree(tmp_path) == before


def test_neither_the_source_nor_a_blob_is_written_over(cli, session, tmp_path):
    files = session()
    before = tree(tmp_path)
    assert "is read by this command" in run(cli, "-o", "session.json", status=2).stderr
    run(cli, "-o", files[0], status=2)
    assert tree(tmp_path) == before


@pytest.mark.parametrize(("version", "status"), [(2, 1), (3, 0), (5, 1), ("4", 1)])
def test_only_known_versions_are_written(cli, session, version, status):
    session(version=version)
    result = run(cli, status=status)
    assert json.loads(result.stdout)["version"] == version if status == 0 else "never rewritten" in result.stderr


@pytest.mark.parametrize("name", ["mobkit-0.8.40", "realms-0.9.8-jsonl"])
def test_real_sessions_get_their_stored_bytes_and_are_not_wedged_by_it(written, name):
    deployment = open_deployment(written(name))
    for session_id, expected in EXPECTED[name].items():
        report = hydrate(deployment, deployment.sessions.document(session_id))
        assert report.inlined + report.references_left == len(expected["images"])
        assert find_wedge(report.document) is None
        assert not report.dropped_metadata or expected["strict_fork"] != "ok"
        for each in expected["images"][:1]:
            data = b64(deployment.store.get_bytes(each["blob_id"]).data)
            assert data in str(report.document["messages"][each["message"]])
