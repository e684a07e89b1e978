"""`blobkit explain`: each cause, proved from a payload."""

import errno
import json
import shlex
from dataclasses import replace
from unittest.mock import Mock

import pytest
from golden.replay import lay_out
from support import DATA, EXPECTED, GIF, JPEG, b64, content_id, flip, image, plant, raw_id, tree
from support.transcripts import block, document, inline, user

from blobkit import Deployment, explain
from blobkit.adapters import open_deployment, open_store
from blobkit.adapters.backends.local import LocalBackend
from blobkit.deployment import DeploymentKind
from blobkit.sessions.source import ReadFault, Reference, ReferenceKind, StoredSession, Unread

REAL = [json.loads(line) for line in (DATA.parent / "golden" / "errors.jsonl").read_text().splitlines()[1:]]
CAUSES = {
    "legacy": "legacy-reference",
    "altered": "corrupt-blob",
    "truncated": "corrupt-blob",
    "missing": "missing-blob",
    "stored as image/PNG": "media-type-mismatch",
    "gif": "unforkable-image",
    "malformed id": "not-a-blob-id",
    "fence": "fence-held",
}
PHOTO = image()
RAW, CONTENT = raw_id(PHOTO), content_id(PHOTO)
ALICE, BOB, CAROL, DAVE, _ = EXPECTED["mobkit-0.8.40"]


def mismatch(expected, found):
    return f"blob identity mismatch: expected {expected}, found {found}"


@pytest.fixture
def one(cli):
    """The one diagnosis that the command gives."""

    def run(*arguments, **expected):
        (diagnosis,) = cli("explain", *arguments, "--json", **expected).json["diagnoses"]
        return diagnosis

    return run


@pytest.fixture
def photo(tmp_path):
    (tmp_path / "my photo").write_bytes(PHOTO)
    return "my photo"


class Sessions:
    """A session source with one session of user images."""

    def __init__(self, *blocks, unread=()):
        self.blocks, self.unread = blocks, unread

    def references(self, workers):
        yield from self.unread
        for each in self.blocks:
            if "blob_id" in each:
                yield Reference(each["blob_id"], each["media_type"], ReferenceKind.LIVE, "s1", "messages[0]")

    def tombstones(self):
        return iter(())

    def documents(self):
        yield from self.unread
        yield StoredSession("s1", "db", document([user(*self.blocks)]))


def deployed(folder, *blocks, **options):
    return [Deployment(str(folder), DeploymentKind.META, open_store(folder, "meta"), Sessions(*blocks, **options))]


@pytest.mark.parametrize("form", ["display", "debug"])
@pytest.mark.parametrize("case", REAL, ids=lambda case: f"{case['fault']}-{case['call']}-{case['layout']}")
def test_each_of_upstreams_errors_gets_the_fault_that_caused_it(one, tmp_path, case, form):
    lay_out(case["files"], tmp_path / "blobs")
    diagnosis = one(case[form], "--store", "blobs")
    assert diagnosis["cause"] == CAUSES[case["fault"]]
    assert diagnosis["proven"] == (case["fault"] not in ("missing", "fence"))


@pytest.mark.parametrize("name", EXPECTED)
def test_each_real_fork_failure_is_proved_and_traced_to_its_message(written, name):
    deployment = open_deployment(written(name))
    before = tree(deployment.location)
    causes = {"blob i": "legacy-reference", "blob m": "media-type-mismatch", "unsupp": "unforkable-image"}
    for session_id, session in EXPECTED[name].items():
        if cause := causes.get(session["strict_fork"][:6]):
            (diagnosis,) = explain(session["strict_fork"], [deployment]).diagnoses
            culprit = session["images"][0]
            assert (diagnosis.cause, diagnosis.blob_id, diagnosis.proven) == (cause, culprit["blob_id"], True)
            (held,) = [r for r in diagnosis.references if (r.session_id, r.kind) == (session_id, "live-transcript")]
            assert held.location.startswith(f"messages[{culprit['message']}]")
            assert held.media_type == culprit["media_type"]
            assert cause != "legacy-reference" or session["strict_fork"].endswith(diagnosis.content_id)
            assert diagnosis.fix.split()[1::2] == (
                ["migrate", "--convert"] if cause == "unforkable-image" else ["migrate"]
            )
    assert tree(deployment.location) == before


def test_a_wedge_is_traced_to_its_session_and_legacy_id(one, written):
    state, bob = written("mobkit-0.8.40-wedged"), "01a2d7b1-0ebf-74b1-864d-216cc8280a77"
    expected = EXPECTED["mobkit-0.8.40-wedged"][bob]
    diagnosis = one(expected["strict_fork"], "--store", state)
    assert (diagnosis["cause"], diagnosis["blob_id"]) == ("wedged-session", expected["images"][1]["blob_id"])
    assert (bob in diagnosis["evidence"][0], diagnosis["fix"]) == (True, f"blobkit migrate {state}")
    assert not one(expected["strict_fork"], "--store", written("mobkit-0.8.40"))["proven"]


def test_the_text_gives_the_cause_both_recomputed_ids_the_holders_and_the_next_command(cli, written):
    state, error = written("mobkit-0.8.40"), EXPECTED["mobkit-0.8.40"][ALICE]["strict_fork"]
    output = cli("explain", *error.split(), "--store", state).stdout
    raw, content = error.replace(",", "").split()[-3::2]
    assert output.startswith("legacy-reference: The image is intact.")
    assert f"{raw} = raw-bytes id: SHA-256(image/png, 0x00, raw bytes)" in output
    assert f"{content} = content id: SHA-256(image/png, 0x00, base64 text)" in output
    assert f"Held by session {BOB} (agent:bob), messages[6].content[1], as image/png" in output
    assert output.endswith(f"Next: blobkit migrate {state}\n")


def test_a_store_that_minted_a_raw_id_is_told_from_a_legacy_reference(one, tmp_path):
    plant(tmp_path / "blobs", "meta", RAW, PHOTO)
    assert one(mismatch(CONTENT, RAW), "--store", "blobs")["cause"] == "legacy-store-write"
    assert one(mismatch(RAW, CONTENT), "--store", "blobs")["cause"] == "legacy-reference"


def test_an_old_file_stores_id_is_a_legacy_reference_that_nothing_attests(one, tmp_path):
    old = content_id(PHOTO, "image/PNG")
    plant(tmp_path / "blobs", "meta", old, PHOTO, "image/PNG")
    diagnosis = one(mismatch(old, CONTENT), "--store", "blobs")
    assert (diagnosis["cause"], "does not attest" in diagnosis["advice"]) == ("legacy-reference", True)


def test_damage_is_never_taken_for_a_legacy_id(one, tmp_path):
    file = plant(tmp_path / "blobs", "meta", RAW, PHOTO)
    flip(file)
    plant(tmp_path / "blobs", "meta", CONTENT, PHOTO)
    diagnosis = one(mismatch(RAW, content_id(file.read_bytes())), "--store", "blobs")
    assert (diagnosis["cause"], diagnosis["blob_id"]) == ("corrupt-blob", RAW)
    assert content_id(file.read_bytes()) in diagnosis["evidence"][-1]
    assert one(mismatch(RAW, CONTENT), "--store", "blobs")["cause"] == "corrupt-blob"


def test_a_double_encoded_object_is_corrupt(one, tmp_path):
    plant(tmp_path / "blobs", "meta", CONTENT, b64(PHOTO).encode())
    diagnosis = one("image bytes do not match declared media type image/png", "--store", "blobs")
    assert (diagnosis["cause"], diagnosis["blob_id"]) == ("corrupt-blob", CONTENT)
    assert "double-encoded" in diagnosis["evidence"][0]


def test_a_changed_stored_type_is_told_from_changed_bytes(one, tmp_path):
    plant(tmp_path / "blobs", "meta", CONTENT, PHOTO, "image/jpeg")
    diagnosis = one(mismatch(CONTENT, content_id(PHOTO, "image/jpeg")), "--store", "blobs")
    assert (diagnosis["cause"], "type was changed" in diagnosis["evidence"][-2]) == ("corrupt-blob", True)


def test_a_block_with_the_wrong_type_explains_a_realtime_mismatch(tmp_path):
    plant(tmp_path, "meta", CONTENT, PHOTO)
    error = (
        f"realtime user image blob integrity mismatch: expected {CONTENT}, store returned {CONTENT}, "
        f"hydrated content resolves to {content_id(PHOTO, 'image/x-odd')}"
    )
    for text in (error, CONTENT):
        (diagnosis,) = explain(text, deployed(tmp_path, block(CONTENT, "image/x-odd"))).diagnoses
        assert (diagnosis.cause, diagnosis.fix) == ("media-type-mismatch", f"blobkit migrate {tmp_path} --convert")
    assert explain(error.replace(f"returned {CONTENT}", f"returned {RAW}")).diagnoses[0].cause == "unknown"


def test_an_error_whose_blob_has_been_restored_is_healthy(one, tmp_path):
    plant(tmp_path / "blobs", "meerkat", CONTENT, PHOTO)
    for error in (mismatch(CONTENT, content_id(image(9))), f"blob not found: {CONTENT}"):
        diagnosis = one(error, "--store", "blobs")
        assert (diagnosis["cause"], "restored since" in diagnosis["advice"]) == ("healthy", True)


def test_ids_that_no_payload_relates_are_unknown(one, tmp_path, photo):
    others = content_id(image(8)), content_id(image(9))
    assert "--store" in one(mismatch(RAW, CONTENT), status=3)["advice"]
    assert one(mismatch(*others), "--file", photo, status=3)["cause"] == "unknown"
    for seed in (8, 9):
        plant(tmp_path / "blobs", "meta", content_id(image(seed)), image(seed))
    for text in (mismatch(RAW, CONTENT), mismatch(*others), RAW, "it broke", ""):
        assert one(text, "--store", "blobs", status=3)["cause"] == "unknown"


def test_a_legacy_object_that_is_gone_is_proved_by_its_twin_and_must_be_restored(tmp_path):
    plant(tmp_path, "meta", CONTENT, PHOTO)
    (diagnosis,) = explain(mismatch(RAW, CONTENT), deployed(tmp_path, block(RAW))).diagnoses
    assert (diagnosis.cause, diagnosis.fix.split()[1]) == ("legacy-reference", "repair")


def test_a_legacy_id_that_no_live_message_holds_needs_no_migration(tmp_path):
    plant(tmp_path, "meta", RAW, PHOTO)
    assert explain(RAW, deployed(tmp_path)).diagnoses[0].fix is None
    report = explain(RAW, deployed(tmp_path, unread=[Unread("runtime.sqlite", "it is locked")]))
    assert report.diagnoses[0].fix.startswith("blobkit migrate")
    assert report.notes == ["runtime.sqlite could not be searched: it is locked"]


def test_an_unreadable_blob_is_neither_corrupt_nor_missing(one, tmp_path, monkeypatch):
    def refuse(_, key):
        raise PermissionError(errno.EACCES, "Permission denied", key)

    plant(tmp_path / "blobs", "meerkat", CONTENT, PHOTO)
    monkeypatch.setattr(LocalBackend, "open", refuse)
    diagnosis = one(mismatch(CONTENT, RAW), "--store", "blobs")
    assert (diagnosis["cause"], "Permission denied" in diagnosis["evidence"][0]) == ("unreadable-blob", True)


def test_an_unnamed_read_failure_is_traced_to_the_broken_sidecar(tmp_path):
    plant(tmp_path, "meta", RAW, PHOTO)
    plant(tmp_path, "meta", CONTENT, PHOTO)
    (tmp_path / "meta" / f"{RAW[7:]}.json").write_text("{")
    error = "blob store read failed: EOF while parsing an object at line 1 column 1"
    (diagnosis,) = explain(error, deployed(tmp_path, block(CONTENT), block(RAW))).diagnoses
    assert (diagnosis.cause, diagnosis.blob_id, diagnosis.proven) == ("corrupt-blob", RAW, True)


def test_an_error_without_an_id_finds_just_the_images_that_raise_it_inline_ones_too(tmp_path):
    gif, jpeg = image(signature=GIF), image(signature=JPEG)
    for data, media_type in [(gif, "image/gif"), (jpeg, "image/png"), (PHOTO, "image/png"), (gif, "image/webp")]:
        plant(tmp_path, "meta", content_id(data, media_type), data, media_type)
    stored = [block(content_id(gif, kind), kind) for kind in ("image/gif", "image/webp")]
    targets = deployed(tmp_path, *stored, block(content_id(jpeg)), block(CONTENT), inline(gif, "image/GIF"))

    def found(error):
        return [(each.blob_id, each.references[0].location[-3:]) for each in explain(error, targets).diagnoses]

    assert found("unsupported image media type: image/gif") == [(content_id(gif, "image/gif"), "[0]"), (None, "[4]")]
    assert found("image bytes do not match declared media type image/png") == [(content_id(jpeg), "[2]")]


def test_sessions_are_named_for_a_spent_budget_and_an_altered_body(tmp_path):
    plant(tmp_path, "meta", CONTENT, PHOTO)
    targets = deployed(
        tmp_path, *[block(CONTENT)] * 2, unread=[Unread("db", "it differs", "s2", ReadFault.BODY_DIGEST)]
    )
    budget = "realtime user-image projection exceeds the {}-byte cumulative decoded limit (attempted 201 bytes)"
    assert "session s1" in explain(budget.format(199), targets).diagnoses[0].evidence[0]
    assert not explain(budget.format(200), targets).diagnoses[0].proven
    assert "s2" in explain("WholeBlob body digest differs from store authority", targets).diagnoses[0].evidence[0]


def test_a_refused_restore_of_an_intact_blob_blames_the_backup(one, tmp_path):
    plant(tmp_path / "blobs", "meta", CONTENT, PHOTO)
    diagnosis = one(
        f"restore refused: b:1: blob_id {CONTENT} does not match its media type and bytes", "--store", "blobs"
    )
    assert (diagnosis["cause"], diagnosis["fix"], "backup" in diagnosis["summary"]) == ("corrupt-blob", None, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (mismatch(RAW, CONTENT), "legacy-reference"),
        (mismatch(RAW[:19] + "…", CONTENT[:19] + "..."), "legacy-reference"),
        (mismatch(raw_id(PHOTO, "image/PNG"), CONTENT), "legacy-reference"),
        (mismatch(content_id(PHOTO, "image/png; charset=binary"), CONTENT), "legacy-reference"),
        (mismatch(CONTENT, RAW), "legacy-store-write"),
        (mismatch(CONTENT, content_id(PHOTO, "image/jpeg")), "media-type-mismatch"),
        (mismatch(CONTENT, content_id(image(9))), "corrupt-blob"),
        (mismatch(content_id(image(9)), CONTENT), "corrupt-blob"),
        (RAW, "legacy-reference"),
        (CONTENT, "healthy"),
    ],
)
def test_a_copy_of_the_image_needs_no_store(one, photo, text, cause):
    diagnosis = one(text, "--file", photo)
    assert (diagnosis["cause"], diagnosis["proven"]) == (cause, True)


def test_a_good_copy_in_a_file_or_another_deployment_is_offered_to_repair(one, written, photo, tmp_path):
    flip(plant(tmp_path / "blobs", "meta", RAW, PHOTO))
    fix = one(RAW, "--store", "blobs", "--file", photo)["fix"]
    assert shlex.split(fix) == ["blobkit", "repair", str(tmp_path / "blobs"), "--from", photo, "--id", RAW]
    (tmp_path / "all").mkdir()
    old, new = (written(name).rename(tmp_path / "all" / name) for name in ("mobkit-0.8.40", "meta-0.9.7-upgraded"))
    lost = EXPECTED["mobkit-0.8.40"][ALICE]["images"][0]["blob_id"]
    (new / "blobs" / "objects" / f"{lost[7:]}.bin").unlink()
    (diagnosis,) = explain(f"blob not found: {lost}", [open_deployment(new), open_deployment(old)]).diagnoses
    assert (diagnosis.cause, diagnosis.fix) == ("missing-blob", f"blobkit repair {new} --from {old}")


def test_every_deployment_of_the_default_target_is_searched(one, written, monkeypatch, tmp_path):
    written("mobkit-0.8.40-wedged")
    state = written("mobkit-0.8.40")
    monkeypatch.setenv("BLOBKIT_STORE", str(tmp_path))
    assert one(EXPECTED["mobkit-0.8.40"][ALICE]["strict_fork"])["target"] == str(state)


@pytest.mark.parametrize(
    "text",
    [RAW, RAW[7:], RAW.upper(), f' "{RAW}"\n', RAW[7:15], RAW[:20], f"blob:{RAW}", f"http://127.0.0.1/blobs/{RAW}",
     f"blobs/objects/{RAW[7:]}.bin", f'{{"blob_id":"{RAW}","media_type":"image/png"}}', f"what is {RAW}?"],
)  # fmt: skip
def test_an_id_is_understood_however_it_is_pasted(one, tmp_path, text):
    plant(tmp_path / "blobs", "meta", RAW, PHOTO)
    diagnosis = one(text, "--store", "blobs")
    assert (diagnosis["cause"], diagnosis["blob_id"], diagnosis["content_id"]) == ("legacy-reference", RAW, CONTENT)


def test_an_ambiguous_prefix_lists_the_candidates(one, tmp_path):
    ids = [f"sha256:{'a' * 63}{last}" for last in "01"]
    for blob_id in ids:
        plant(tmp_path / "blobs", "meta", blob_id, PHOTO)
    assert ", ".join(ids) in one("aaaaaaaa", "--store", "blobs", status=3)["summary"]


@pytest.mark.parametrize(
    ("text", "what"),
    [
        (f"row-{RAW}", "whole session document"),
        (f'"base_blob_sha256": "row-{RAW}"', "names no"),
        (f"cas head-v5-{RAW} lost", "session head"),
        (f"rewrite:2:{RAW}", "strand"),
        (f'"head_revision":"{RAW}"', "head_revision"),
        ("sha256:../../x", "other characters"),
        (f"invalid non-canonical blob id: {RAW[:-1]}", "63 digits"),
        (f"invalid non-canonical blob id: {RAW.upper()}", "capital letters"),
    ],
)
def test_a_look_alike_is_named_and_never_looked_up(one, tmp_path, text, what):
    plant(tmp_path / "blobs", "meta", RAW, PHOTO)
    diagnosis = one(text, "--store", "blobs")
    assert (diagnosis["cause"], diagnosis["blob_id"], what in diagnosis["summary"]) == ("not-a-blob-id", None, True)


def test_a_bare_transcript_revision_is_recognised_by_its_session(one, written):
    state = written("mobkit-0.8.40")
    graph = open_deployment(state).sessions.document(BOB)["metadata"]["session_transcript_history_state_v1"]
    diagnosis = one(graph["edges"][0]["commit"]["revision"], "--store", state)
    assert (diagnosis["cause"], BOB in diagnosis["summary"]) == ("not-a-blob-id", True)


def test_a_log_gives_each_failure_once_from_a_pipe_or_a_file(cli, written, tmp_path):
    state, sessions = written("mobkit-0.8.40"), EXPECTED["mobkit-0.8.40"]
    log = "".join(f"ERROR {sessions[each]['strict_fork']}\n" for each in (ALICE, CAROL, ALICE, DAVE, ALICE)).encode()
    report = cli("explain", "-", "--store", state, "--json", input=b"\xff\n" + log).json
    assert [(each["cause"], each["count"], each["line"]) for each in report["diagnoses"]] == [
        ("legacy-reference", 3, 2),
        ("unforkable-image", 1, 3),
        ("media-type-mismatch", 1, 5),
    ]
    (tmp_path / "meta.log").write_bytes(log)
    output = cli("explain", "meta.log", "--store", state).stdout
    assert ("3 times, first on line 1" in output, output.count(f"Next: blobkit migrate {state}\n")) == (True, 1)


def test_many_failures_do_not_read_the_sessions_again(tmp_path):
    (target,) = deployed(tmp_path)
    sessions = Mock(wraps=target.sessions)
    wedges = (f"WholeBlob audited endpoint divergence for runtime 's{n}': x" for n in range(20))
    for lines in (wedges, (content_id(image(n)) for n in range(20))):
        assert len(explain("\n".join(lines), [replace(target, sessions=sessions)]).diagnoses) == 20
    assert (sessions.documents.call_count, sessions.references.call_count) == (2, 1)


def test_a_long_report_is_cut_in_text_and_whole_in_json(cli):
    log = "\n".join(f"blob not found: {content_id(image(seed))}" for seed in range(25))
    assert "missing-blob: 15 more" in cli("explain", "-", input=log).stdout
    assert len(cli("explain", "-", "--json", input=log).json["diagnoses"]) == 25


def test_terminal_escapes_in_a_log_or_a_store_stay_text(cli, tmp_path):
    plant(tmp_path / "blobs", "meta", RAW, PHOTO, "\x1b]0;owned\x07\n")
    log = f"blob {RAW} is corrupt: \x1b]0;owned\x07"
    assert not {"\x1b", "\x07"} & set(cli("explain", "-", "--store", "blobs", input=log).stdout)


def test_a_mistyped_store_or_file_is_an_error(cli):
    assert "nowhere" in cli("explain", RAW, "--store", "nowhere", status=2).stderr
    assert "nowhere" in cli("explain", RAW, "--file", "nowhere", status=2).stderr
