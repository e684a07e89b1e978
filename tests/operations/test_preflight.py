"""`blobkit preflight`."""

import json
import os

import pytest
from support import EXPECTED, GIF, content_id, flip, image, plant, raw_id, tree
from support.transcripts import (
    IMAGES,
    SESSION_ID,
    assistant,
    block,
    call,
    document,
    everywhere,
    inline,
    plant_images,
    results,
    save,
    user,
)

from blobkit import preflight
from blobkit.adapters import open_deployment, open_store


@pytest.fixture
def files(tmp_path):
    """A Meta store and a session, both with raw-bytes ids."""
    save(tmp_path / "session.json", everywhere(raw_id), metadata={"session_build_state": {}, "mine": 1})
    return plant_images(tmp_path / "blobs")


def run(cli, *arguments, **expected):
    return cli("preflight", "session.json", "--store", "blobs", *arguments, **expected)


@pytest.mark.parametrize("name", EXPECTED)
def test_the_first_blocker_of_each_real_session_is_meerkats_own_error(written, name):
    deployment = open_deployment(written(name))
    before = tree(deployment.location)
    for session_id, expected in EXPECTED[name].items():
        for mode in {"strict_fork", "attesting_fork"} & set(expected):
            report = preflight(deployment, deployment.sessions.document(session_id), strict=mode == "strict_fork")
            assert report.forkable == (expected[mode] == "ok")
            assert report.forkable or report.blockers[0].detail.startswith(expected[mode])
    assert tree(deployment.location) == before


def test_a_dry_run_plans_every_rehome_and_writes_nothing(cli, files, tmp_path):
    before = tree(tmp_path)
    report = run(cli, "--json", "-o", "child.json").json
    assert (report["forkable"], report["blockers"], report["child"]) == (True, [], None)
    assert [(each["old"], each["new"]) for each in report["rehomed"]] == [(raw_id(*i), content_id(*i)) for i in IMAGES]
    assert run(cli, "-o", "child.json").stdout.endswith("--apply -o child.json\n")
    assert tree(tmp_path) == before


def test_apply_writes_a_child_that_any_runtime_forks_and_changes_nothing_else(cli, files, tmp_path):
    before = tree(tmp_path)
    report = run(cli, "--apply", "-o", "child.json", "--json").json
    child = json.loads((tmp_path / "child.json").read_text())
    assert (child["messages"], child["metadata"]) == (everywhere(content_id), {"mine": 1})
    assert report["child"] == {"session_id": child["id"], "path": "child.json"}
    assert child["id"] != SESSION_ID
    assert cli("preflight", "child.json", "--store", "blobs", "--strict", "--json").json["rehomed"] == []
    assert before.items() <= tree(tmp_path).items()


def test_strict_lists_every_legacy_reference_as_a_blocker(cli, files):
    report = run(cli, "--strict", "--json", status=1).json
    assert [(each["message"], each["kind"]) for each in report["blockers"]] == [
        (message, "BlobIdentityMismatch") for message in (0, 2, 3, 4)
    ]
    assert report["last_forkable_at"] == 0


def test_a_failed_preflight_lists_every_blocker_and_yields_no_child_or_blob(cli, files, tmp_path):
    flip(files[1])
    files[3].unlink()
    before = tree(tmp_path)
    report = run(cli, "--apply", "-o", "child.json", "--json", status=1).json
    assert [(each["location"], each["kind"], each["blob_id"]) for each in report["blockers"]] == [
        ("messages[2].results[0].content[0]", "BlobIdentityMismatch", raw_id(*IMAGES[1])),
        ("messages[4].blocks[0].data.blob_ref", "NotFound", raw_id(*IMAGES[3])),
    ]
    assert tree(tmp_path) == before


def test_the_last_forkable_cut_keeps_a_tool_call_with_its_results(cli, files, tmp_path):
    flip(files[1])
    assert run(cli, status=1).stdout.endswith("--at 1\n")
    assert run(cli, "--at", 2, "--json", status=1).json["blockers"][0]["kind"] == "BrokenToolCall"
    run(cli, "--at", 1, "--apply", "-o", "child.json")
    assert json.loads((tmp_path / "child.json").read_text())["messages"] == everywhere(content_id)[:1]


@pytest.mark.parametrize(
    "messages",
    [
        [user(), call(), results(), assistant(), user(block(content_id(image()))), assistant()],
        [user(), call("a"), call("b"), results(tool_id="b")],
        [user(), call("a"), results(tool_id="b"), assistant()],
        [user(), results(), assistant()],
        [user(), assistant(), user(inline(image(signature=GIF), "image/gif"))],
        [],
    ],
)
def test_the_last_forkable_cut_is_the_greatest_that_passes(messages):
    reports = [preflight(open_store("memory://"), document(messages), at=at) for at in range(len(messages) + 1)]
    assert {report.last_forkable_at for report in reports} == {max(each.at for each in reports if each.forkable)}


def test_a_role_that_meerkat_lacks_blocks_every_cut():
    report = preflight(open_store("memory://"), document([user(), assistant() | {"role": "assistant"}]), at=1)
    assert ([each.kind for each in report.blockers], report.last_forkable_at) == (["UnknownRole"], None)


def test_a_transcript_that_ends_on_a_user_message_is_only_a_note():
    store = open_store("memory://")
    report = preflight(store, document([user(inline(image()))]), apply=True)
    assert (report.forkable, report.inline_images, report.rehomed) == (True, 1, [])
    assert "ends on a user message" in report.notes[0]
    assert report.child["messages"] == [user(block(content_id(image())))]


@pytest.mark.parametrize(
    "output", ["session.json", "./blobs/../session.json", "link", "hard", "blobs", "no/child", "-"]
)
def test_the_child_never_takes_the_place_of_the_source(cli, files, tmp_path, output):
    os.symlink("session.json", "link")
    os.link("session.json", "hard")
    before = tree(tmp_path)
    run(cli, "--apply", "-o", output, status=2)
    assert tree(tmp_path) == before


def test_a_stored_session_is_found_by_id_and_its_database_is_never_written_over(cli, written):
    state = written("mobkit-0.8.40")
    written("mobkit-0.8.40-wedged")
    before, alice = tree(state), next(iter(EXPECTED["mobkit-0.8.40"]))
    assert cli("preflight", alice.upper(), "--store", ".").stdout.endswith(f"Next: blobkit migrate {state}\n")
    cli("preflight", alice, "--store", state, "--apply", "-o", state / "runtime.sqlite", status=2)
    assert "blobs alone" in cli("preflight", alice, "--store", state / "blobs", status=2).stderr
    assert SESSION_ID in cli("preflight", SESSION_ID, "--store", state, status=2).stderr
    written("meta-0.9.7-upgraded")
    assert "several deployments" in cli("preflight", alice, "--store", ".", status=2).stderr
    assert tree(state) == before


@pytest.mark.parametrize("version", [2, 5])
def test_another_version_is_judged_but_never_written(cli, files, tmp_path, version):
    save(tmp_path / "session.json", everywhere(raw_id), version=version)
    before = tree(tmp_path)
    assert len(run(cli, "--json").json["rehomed"]) == 4
    assert f"version {version}" in run(cli, "--apply", "-o", "child.json", status=1).stderr
    assert tree(tmp_path) == before


def test_bad_usage_names_its_cause(cli, files):
    assert "0 to 5 messages" in run(cli, "--at", 6, status=2).stderr
    assert "-o CHILD" in run(cli, "--apply", status=2).stderr
    assert "sesion.json: no such file" in cli("preflight", "sesion.json", "--store", "blobs", status=2).stderr


def test_a_hostile_media_type_or_id_stays_text(cli, tmp_path):
    plant(tmp_path / "blobs", "meerkat", content_id(image()), image())
    save(tmp_path / "session.json", [user(block("sha256:../../x"), inline(image(), "\x1b[2Jimage\n/png"))], id="\x1b")
    output = run(cli, status=1).stdout
    assert "invalid non-canonical blob id: sha256:../../x" in output
    assert "\x1b" not in output
