"""Our readers and the doctor's fork verdicts, against the real session service."""

import json
import sqlite3
import threading
from contextlib import closing

import pytest
from support import EXPECTED, GIF, JPEG, b64, content_id, flip, image, plant, raw_id
from support.stored import block, change_body, session_of, sql, user
from upstream import Sessions, UpstreamError

from blobkit.adapters import open_deployment
from blobkit.adapters.inspection import inspect_deployment
from blobkit.operations.doctor import Severity, doctor
from blobkit.sessions.source import ReferenceKind
from blobkit.transcript.document import compact
from blobkit.transcript.images import images

TEXT = {"type": "text", "text": "Look"}


def inline(data, media_type="image/png"):
    return {"type": "image", "media_type": media_type, "source": "inline", "data": b64(data)}


def examine(folder):
    return doctor([open_deployment(folder)], inspect_deployment)


def assert_read_alike(folder, upstream):
    """Ours is read first, since upstream changes what it opens."""
    sessions = open_deployment(folder).sessions
    ours, references = list(sessions.documents()), list(sessions.references())
    assert ours
    for session in ours:
        theirs = upstream.load(session.session_id)
        assert json.loads(compact(session.document["messages"])) == theirs["messages"]
        live = [r for r in references if (r.kind, r.session_id) == (ReferenceKind.LIVE, session.session_id)]
        assert sorted((r.location, r.blob_id) for r in live) == sorted(
            (each.location, each.blob_id) for each in images(theirs["messages"]) if not each.is_inline
        )


def assert_forks_alike(error, upstream, session_id):
    if error is None:
        upstream.fork(session_id)
        return
    with pytest.raises(UpstreamError) as refusal:
        upstream.fork(session_id)
    assert error in refusal.value.display


@pytest.mark.meta
@pytest.mark.parametrize("name", ["realms-0.9.8-sqlite", "realms-0.9.8-jsonl", "meta-0.9.7-upgraded"])
def test_written_deployments_load_and_fork_as_upstream_says(written, name):
    folder, is_realm = written(name), name.startswith("realms")
    report = examine(folder)
    attesting = Sessions.realm(folder) if is_realm else Sessions.meta(folder)
    assert_read_alike(folder, attesting)
    assert len(report.sessions) == len(EXPECTED[name])
    for verdict in report.sessions:
        if not is_realm:
            assert_forks_alike(verdict.strict_error, Sessions.meta(folder, strict=True), verdict.session_id)
        assert_forks_alike(verdict.attesting_error, attesting, verdict.session_id)


@pytest.mark.meta
@pytest.mark.parametrize("backend", ["sqlite", "jsonl"])
def test_a_session_reads_alike_after_each_rewrite_and_a_healthy_realm_has_no_warning(tmp_path, backend):
    """Rewrites that grow, shrink and keep the transcript, and enough of them for old ones to be retired."""
    folder = tmp_path / "realm"
    upstream = Sessions.realm(folder, backend)
    session_id = upstream.new([TEXT, inline(image())])
    for number, (start, end, count) in enumerate([(1, 1, 3), (2, 4, 1), (1, 2, 1), (3, 3, 2), (1, 3, 1), (2, 3, 2)], 1):
        plant(folder / "blobs", "meerkat", content_id(image(number)), image(number))
        upstream.rewrite(session_id, start, end, [user(TEXT, block(content_id(image(number))))] * count)
        if number % 2:
            upstream.turn(session_id, [TEXT, inline(image(-number, signature=JPEG), "image/jpeg")])
        assert_read_alike(folder, upstream)
    upstream.fork(session_id)
    assert_read_alike(folder, upstream)
    assert [each for each in examine(folder).findings if each.severity is not Severity.INFO] == []


@pytest.mark.meta
@pytest.mark.parametrize("kind", ["realm", "meta"])
def test_each_kind_of_bad_image_gets_the_verdict_of_the_real_fork(tmp_path, kind):
    folder, layout = tmp_path / kind, "meta" if kind == "meta" else "meerkat"
    if kind == "meta":
        folder.mkdir()
    upstream = Sessions.meta(folder) if kind == "meta" else Sessions.realm(folder, "sqlite")
    cases = {
        "good": (content_id(image(1)), image(1), "image/png"),
        "legacy": (raw_id(image(2)), image(2), "image/png"),
        "gif": (content_id(image(3, signature=GIF), "image/gif"), image(3, signature=GIF), "image/gif"),
        "signature": (content_id(image(4, signature=JPEG)), image(4, signature=JPEG), "image/png"),
        "spelling": (raw_id(image(5), "image/PNG"), image(5), "image/PNG"),
        "corrupt": (content_id(image(6)), image(6), "image/png"),
        "missing": (content_id(image(7)), image(7), "image/png"),
    }
    files, names = {}, {}
    for name, (blob_id, data, media_type) in cases.items():
        session_id = upstream.new("Hello")
        files[name], names[session_id] = plant(folder / "blobs", layout, blob_id, data, media_type), name
        upstream.rewrite(session_id, 1, 1, [user(TEXT, block(blob_id, media_type))])
    flip(files["corrupt"])
    files["missing"].unlink()
    verdicts = examine(folder).sessions
    assert {names[each.session_id]: each.fork for each in verdicts if each.fork != "no"} == (
        {"good": "as-is"} | ({"legacy": "attesting-only"} if kind == "meta" else {})
    )
    for verdict in verdicts:
        if kind == "meta":
            assert_forks_alike(verdict.strict_error, Sessions.meta(folder, strict=True), verdict.session_id)
        assert_forks_alike(verdict.attesting_error, upstream, verdict.session_id)


@pytest.mark.meta
def test_a_row_edited_in_place_is_flagged_and_meerkat_refuses_it(tmp_path):
    upstream = Sessions.realm(tmp_path / "realm", "sqlite")
    session_id = upstream.new("Hello")
    with closing(sqlite3.connect(tmp_path / "realm/sessions.sqlite3")) as db, db:
        db.execute(
            "UPDATE session_strand_messages SET message_json = CAST(replace(message_json, 'Hello', 'Hi') AS BLOB)"
        )
    assert examine(tmp_path / "realm").findings[0].code == "transcript-revision-unverified"
    with pytest.raises(UpstreamError):
        upstream.load(session_id)


@pytest.mark.meta
@pytest.mark.parametrize("backend", ["sqlite", "jsonl"])
def test_a_doctor_beside_a_running_meerkat_reports_no_false_damage(tmp_path, backend):
    upstream = Sessions.realm(tmp_path / "realm", backend)
    session_id, scans = upstream.new("Hello"), 0

    def take_turns():
        for number in range(4):
            upstream.turn(session_id, [TEXT, inline(image(number))])

    (writer := threading.Thread(target=take_turns)).start()
    try:
        while writer.is_alive():
            assert [each for each in examine(tmp_path / "realm").findings if each.severity is not Severity.INFO] == []
            scans += 1
    finally:
        writer.join()
    assert (scans > 4, examine(tmp_path / "realm").blobs) == (True, 4)


@pytest.mark.parametrize(
    "change",
    [
        lambda messages: None,
        lambda messages: messages[1].update(content="edited"),
        lambda messages: messages[1].update(created_at="2020-01-01T00:00:00Z"),
        lambda messages: messages.append(user(TEXT, TEXT)),
        lambda messages: messages.pop(),
        lambda messages: [messages.pop() for _ in messages[2:]],
    ],
    ids=["untouched", "edited", "another time", "appended", "one row less", "two rows left"],
)
@pytest.mark.parametrize("name", ["mobkit-0.8.40", "mobkit-0.8.40-wedged"])
def test_a_session_is_called_wedged_exactly_when_the_real_decoder_refuses_it(driver, written, tmp_path, name, change):
    folder, bob = written(name), session_of(name, "bob")
    change_body(folder / "runtime.sqlite", bob, lambda body: change(body["messages"]))
    wedged = {each.session_id for each in examine(folder).findings if each.code == "wedged-session"}
    bodies = "runtime_whole_blob_authority JOIN runtime_whole_blob_bodies USING (blob_sha256)"
    refused = set()
    for session_id, body in sql(folder / "runtime.sqlite", f"SELECT session_id, session_snapshot FROM {bodies}"):
        (tmp_path / "body").write_bytes(body)
        try:
            theirs = driver.document(path=tmp_path / "body")["messages"]
        except UpstreamError as error:
            assert "audited endpoint" in error.display
            refused.add(session_id)
        else:
            assert json.loads(compact(open_deployment(folder).sessions.document(session_id)["messages"])) == theirs
    assert wedged == refused
