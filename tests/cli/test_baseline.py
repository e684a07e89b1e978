"""`doctor --baseline`."""

import json
import shutil

import pytest
from support import GIF, content_id, flip, image, plant, raw_id
from support.stored import block, document, file_realm, user

LEGACY, GONE = raw_id(image()), "sha256:" + "a" * 64
STRICT = ("--fail-on", "warning", "--baseline", "before.json")


def store(realm, *documents):
    for each in documents:
        (realm / "sessions_jsonl" / f"{each['id']}.jsonl").write_text(json.dumps(each))


@pytest.fixture
def realm(cli, tmp_path):
    """It has one error and one warning, and `before.json` has both."""
    realm = file_realm(tmp_path / "fleet/één", document("s", user(block(LEGACY), block(GONE))))
    plant(realm / "blobs", "meerkat", LEGACY, image())
    file_realm(tmp_path / "fleet/two", document("t"))
    (tmp_path / "before.json").write_text(cli("doctor", "fleet", "--json", status=1).stdout)
    return realm


def new_codes(cli, *targets, status=1):
    findings = cli("doctor", *(targets or ["fleet"]), *STRICT, "--json", status=status).json["findings"]
    return [each["code"] for each in findings if each["severity"] != "info" and not each.get("known")]


def test_known_findings_are_still_counted_and_decide_nothing(cli, realm):
    assert new_codes(cli, status=0) == []
    output = cli("doctor", realm, *STRICT).stdout
    assert output.endswith("1 error, 1 warning\n0 new, and 2 known from before.json\n")
    assert "[dangling" not in output
    assert cli("doctor", realm, *STRICT, "--all").stdout.count(" (known)\n") == 2


def test_a_finding_stays_known_when_its_message_moves(cli, realm):
    store(realm, document("s", user(), user(block(GONE), block(LEGACY))))
    assert new_codes(cli, status=0) == []


def test_the_same_fault_is_new_in_another_session_or_deployment(cli, realm):
    store(realm, document("s2", user(block(LEGACY))))
    store(realm.with_name("two"), document("s", user(block(GONE))))
    assert new_codes(cli) == ["dangling-blob-reference", "legacy-blob-reference"]


def test_a_known_image_that_gets_worse_is_new(cli, realm):
    flip(next(realm.glob("blobs/*/*.json")))
    assert new_codes(cli) == ["corrupt-blob"]


def test_each_earlier_finding_answers_for_one(cli, realm, tmp_path):
    gif = block(content_id(data := image(1, signature=GIF), "image/gif"), "image/gif")
    plant(realm / "blobs", "meerkat", gif["blob_id"], data, "image/gif")
    store(realm, document("g", user(gif)))
    (tmp_path / "before.json").write_text(cli("doctor", "fleet", "--json", status=1).stdout)
    store(realm, document("g", user(gif), user(gif)))
    assert new_codes(cli) == ["unforkable-image"]


def test_an_age_that_grows_is_no_new_finding(cli, realm, tmp_path, monkeypatch):
    (realm / ".realm_manifest.lock").touch()
    for now in (4e9, 5e9):
        monkeypatch.setattr("blobkit.adapters.inspection.time.time", lambda now=now: now)
        result = cli("doctor", "fleet", *STRICT, "--json", status=int(now == 4e9))
        assert "stale-manifest-lock" in result.stdout
        (tmp_path / "before.json").write_text(result.stdout)


@pytest.mark.parametrize(
    ("name", "text", "status"),
    [("sessions_jsonl/u.jsonl", "{", 1), ("realm_manifest.json", '{"realm_id": "x", "backend": "external:y"}', 3)],
)
def test_an_incomplete_run_is_never_excused(cli, realm, tmp_path, name, text, status):
    (realm / name).write_text(text)
    (tmp_path / "before.json").write_text(cli("doctor", "fleet", "--json", status=1).stdout)
    assert not cli("doctor", "fleet", *STRICT, "--json", status=status).json["complete"]


def test_a_deployment_that_has_gone_from_the_fleet_makes_the_run_incomplete(cli, realm):
    assert new_codes(cli, realm, status=0) == new_codes(cli, "fleet", "--realm", "two", status=0) == []
    shutil.rmtree(realm)
    assert new_codes(cli) == ["deployment-gone"]
    assert f"a deployment at {realm}," in cli("doctor", "fleet", "--baseline", "before.json", status=3).stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_report_that_was_saved_again_gives_the_same(cli, realm, tmp_path, encoding):
    report = json.loads((path := tmp_path / "before.json").read_text())
    path.write_text(json.dumps(report, indent=1, sort_keys=True, ensure_ascii=False), encoding, newline="\r\n")
    assert new_codes(cli, status=0) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ('{"findings": [', "Expecting value"),
        ('{"checked": 9, "problems": []}', "missing required field `findings`"),
        ('{"findings": [{"code": 1}], "inventory": []}', "$.findings[0].code"),
        ("/var/lib/meta (meta-native)", "is not what `blobkit doctor --json` printed"),
        pytest.param("[" * 100_000, "is not what", id="deep"),
        (None, "No such file"),
    ],
)
def test_anything_else_is_refused_with_its_cause(cli, realm, tmp_path, text, cause):
    if text is not None:
        (tmp_path / "other.json").write_text(text)
    assert cause in cli("doctor", realm, "--baseline", "other.json", status=2).stderr
