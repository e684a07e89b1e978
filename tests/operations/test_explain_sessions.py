"""`blobkit explain` of a session, whose image it is, and the way out of each fault."""

import json
import shlex
import shutil

import pytest
from support import EXPECTED, GIF, b64, content_id, flip, image, plant
from support.realms import held
from support.stored import block, change_body, document, file_realm, session_of, sql, user

META, MOBKIT = "meta-0.9.7-upgraded", "mobkit-0.8.40"
SESSION = "01a2d7b0-0000-7552-8200-9cb3d957d83b"
ID = content_id(image())


@pytest.fixture
def diagnoses(cli):
    return lambda text, store, **options: cli("explain", text, "--store", store, "--json", **options).json["diagnoses"]


@pytest.mark.parametrize("name", EXPECTED)
def test_each_real_session_gets_the_fault_that_its_fork_met(diagnoses, written, name):
    state = written(name)
    causes = {"blob i": "legacy-reference", "blob m": "media-type-mismatch", "unsupp": "unforkable-image"}
    for session_id, session in EXPECTED[name].items():
        found, error = diagnoses(session_id, state), session["strict_fork"]
        assert found[0]["cause"] == ("healthy" if error == "ok" else causes.get(error[:6], "wedged-session"))
        assert {each["session_id"] for each in found} == {session_id}
        assert {holder["session_id"] for each in found for holder in each["references"]} <= {session_id}


@pytest.mark.parametrize(
    "spelling", ["agent:carol", " 'agent:carol' ", "{id}", "{id:.13}", "session {id}", "rt:session:{id}"]
)
def test_a_session_is_named_by_its_member_its_id_or_a_prefix(diagnoses, written, spelling):
    carol = session_of(MOBKIT, "carol")
    (found,) = diagnoses(spelling.format(id=carol), state := written(MOBKIT))
    assert (found["session_id"], found["fix"]) == (carol, f"blobkit migrate {state} --convert")


def test_eight_digits_that_start_no_blobs_id_may_start_a_sessions(diagnoses, tmp_path):
    (found,) = diagnoses(SESSION[:8], file_realm(tmp_path / "home", document(SESSION, user())))
    assert (found["cause"], found["session_id"]) == ("healthy", SESSION)


def test_a_name_that_fits_no_session_or_several_is_refused(cli, written):
    state = written(MOBKIT)
    assert "no session or member in" in cli("explain", "agent:zoe", "--store", state, status=2).stderr
    assert "5 sessions start with" in cli("explain", "01a2d7b0", "--store", state, status=2).stderr
    assert "--store TARGET" in cli("explain", SESSION, status=3).stdout


def test_a_session_that_cannot_be_read_is_never_healthy(diagnoses, written):
    alice = session_of(MOBKIT, "alice")
    change_body((state := written(MOBKIT)) / "runtime.sqlite", alice, dict.clear, rehash=False)
    (found,) = diagnoses(alice, state, status=3)
    assert ("does not hash" in found["evidence"][0], found["fix"]) == (True, f"blobkit doctor {state}")


def test_every_fault_of_a_session_is_told_and_what_loses_nothing_comes_first(cli, diagnoses, tmp_path):
    gif = {"type": "image", "media_type": "image/gif", "source": "inline", "data": b64(image(signature=GIF))}
    messages = user(block(ID), block(content_id(image(1)))), user(block(content_id(image(2))), block("x"), gif)
    home = file_realm(tmp_path / "home", document(SESSION, *messages))
    flip(plant(home / "blobs", "meerkat", ID, image()))
    plant(home / "blobs", "meerkat", content_id(image(1)), image(1))
    assert [(each["cause"], bool(each["last_resort"]), each["save"]) for each in diagnoses(SESSION, home)] == [
        ("corrupt-blob", True, None),
        ("missing-blob", True, None),
        ("not-a-blob-id", False, None),
        ("unforkable-image", False, None),
    ]
    steps = [line for line in cli("explain", SESSION, "--store", home).stdout.splitlines() if line.startswith("Next")]
    assert steps[0] == f"Next: blobkit repair {home}"
    assert steps[-1].startswith(f"Next: blobkit migrate {home} --placeholders ")


def test_a_retired_session_is_called_that(diagnoses, written):
    home = written("realms-0.9.8-sqlite")
    sql(home / "sessions.sqlite3", "UPDATE runtime_states SET runtime_state_json = ?", b'"retired"')
    assert diagnoses(next(iter(EXPECTED["realms-0.9.8-sqlite"])), home)[0]["cause"] == "closed-session"


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda stored: stored["messages"][0].update(content="edited"), ""),
        (lambda stored: stored["messages"].__delitem__(slice(1, None)), " --accept-shorter"),
    ],
)
def test_a_wedge_that_no_legacy_id_caused_leads_to_a_backup_and_then_to_reanchoring(
    diagnoses, written, change, options
):
    state, bob = written(MOBKIT), session_of(MOBKIT, "bob")
    change_body(state / "runtime.sqlite", bob, change)
    for text in (bob, "mob_member_session_repair_required"):
        found = diagnoses(text, state)[0]
        assert (found["cause"], found["fix"]) == (
            "wedged-session",
            f"blobkit migrate {state} --reanchor {bob}{options}",
        )
        assert found["advice"].index("backup") < found["advice"].index("--reanchor")


def test_advice_never_changes_sessions_against_a_backup_store(cli, written, tmp_path):
    cli("copy", state := written(MOBKIT), "backup")
    output = cli("explain", "agent:carol", "--store", state, "--blobs", "backup").stdout
    assert output.endswith(f"Next: blobkit migrate {state} --convert\n")
    assert f"--blobs {tmp_path}/backup" in output.partition("To save the image: ")[2].splitlines()[0]


@pytest.mark.parametrize("name", [META, MOBKIT])
def test_it_says_whose_image_it_is_and_how_to_save_it(cli, diagnoses, written, tmp_path, name):
    state, carol = written(name), session_of(name, "carol")
    (gif,) = EXPECTED[name][carol]["images"]
    query = (
        "SELECT session_snapshot FROM runtime_whole_blob_authority JOIN runtime_whole_blob_bodies USING (blob_sha256)"
    )
    ((body,),) = sql(state / "runtime.sqlite", f"{query} WHERE session_id = ?", carol)
    sent = json.loads(body)["messages"][gif["message"]]["created_at"]
    for text in (gif["blob_id"], "unsupported image media type: image/gif", "agent:carol"):
        (found,) = diagnoses(text, state)
        assert (found["references"][0]["member"], found["references"][0]["created_at"]) == ("agent:carol", sent)
    output = cli("explain", gif["blob_id"], "--store", state).stdout
    assert f"{carol} (agent:carol), messages[1].content[1], as image/gif, in a message of {sent[:19]}Z" in output
    assert f"To save the image: {found['save']}\n" in output
    cli(*shlex.split(found["save"])[1:])
    assert (tmp_path / f"{gif['blob_id'][7:15]}.gif").read_bytes() == held(state / "blobs")[gif["blob_id"]][1]


@pytest.mark.parametrize(("member", "key"), [("carol", "fix"), ("dave", "last_resort")])
def test_the_way_out_of_a_refused_or_lost_image_ends_the_fault(cli, diagnoses, written, member, key):
    state, (scan,) = written(MOBKIT), EXPECTED[MOBKIT][session_of(MOBKIT, "dave")]["images"]
    sql(state / "mobkit_console.sqlite3", "DELETE FROM console_frames")
    flip(state / f"blobs/objects/{scan['blob_id'][7:]}.bin")
    (found,) = diagnoses(f"agent:{member}", state)
    cli(*shlex.split(found[key], comments=True)[1:], "--apply", "--writers-stopped", status=None)
    assert [each["cause"] for each in diagnoses(f"agent:{member}", state)] == ["healthy"]


def test_the_way_out_of_a_wedge_ends_it(cli, diagnoses, written):
    home, session = written("realms-0.9.8-jsonl"), next(iter(EXPECTED["realms-0.9.8-jsonl"]))
    shutil.rmtree(home / ".rkat")  # Re-anchoring is refused while an event log has the rewrites.
    change_body(home / "runtime.sqlite3", session, lambda stored: stored["messages"][0].update(content="edited"))
    found = diagnoses(session, home)[0]
    assert "--reanchor" in found["fix"]
    cli(*shlex.split(found["fix"])[1:], "--apply", "--writers-stopped")
    assert "wedged-session" not in [each["cause"] for each in diagnoses(session, home)]
