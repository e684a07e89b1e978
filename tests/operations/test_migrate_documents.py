"""`migrate` on session files, and the digests that a cure stands on."""

import json

import pytest
from support import content_id, image, plant, raw_id, tree
from support.cures import APPLY, WRITTEN, as_cured, bodies, session_of, with_legacy_ids
from support.realms import held, realm

from blobkit.errors import BadInput
from blobkit.sessions.history import audited_endpoint, find_wedge
from blobkit.sessions.revision import revision
from blobkit.transcript.document import HISTORY_GRAPH, parse

MOBKIT, WEDGED, _, _, JSONL = WRITTEN
OLD, NEW = raw_id(image()), content_id(image())
TEXT = (
    '{"version":4,"id":"s","novel":[1e-7,1E400,123456789012345678901234567890,-0.0],"messages":[{"role":"user",'
    '"content":[{"type":"text","text":"é OLD"},{"type":"image","media_type":"image/png","source":"blob",'
    '"blob_id":"ID"}]}],"metadata":{"z":1,"a":2}}'
).replace("OLD", OLD)


@pytest.fixture
def blobs(tmp_path):
    for data in (image(), image(1)):
        plant(tmp_path / "blobs", "meta", raw_id(data), data)
    return tmp_path / "blobs"


def test_a_file_changes_by_its_references_alone_and_can_be_rolled_back(cli, tmp_path, blobs):
    (path := tmp_path / "s.json").write_text(original := TEXT.replace("ID", OLD))
    before = tree(tmp_path)
    assert cli("migrate", path, "--store", blobs, "--json").json["sessions_cured"] == ["s"]
    assert tree(tmp_path) == before
    run = cli("migrate", path, "--store", blobs, "--apply", "--json").json["run"]
    assert path.read_text() == TEXT.replace("ID", NEW)
    assert held(blobs).keys() == {OLD, NEW, raw_id(image(1))}
    assert (tmp_path / "blobkit-backups" / run / "s.json.backup").read_text() == original
    assert cli("migrate", path, blobs, "--apply", "--json").json["sessions_cured"] == []
    cli("migrate", path, "--store", blobs, "--rollback", run, "--apply")
    assert path.read_text() == original


def test_a_file_that_was_edited_after_its_cure_is_not_rolled_back(cli, tmp_path, blobs):
    (path := tmp_path / "s.json").write_text(TEXT.replace("ID", OLD))
    run = cli("migrate", path, blobs, "--apply", "--json").json["run"]
    path.write_text(edited := path.read_text().replace("é", "e"))
    assert "changed since" in cli("migrate", path, blobs, "--rollback", run, "--apply", status=1).stdout
    assert path.read_text() == edited


def test_an_indented_file_with_a_bom_stays_indented(cli, tmp_path, blobs):
    def saved(blob_id):
        return json.dumps(
            {"messages": json.loads(TEXT.replace("ID", blob_id))["messages"]}, indent=2, ensure_ascii=False
        )

    (path := tmp_path / "s.jsonl").write_text(saved(OLD) + "\n", encoding="utf-8-sig")
    cli("migrate", path, blobs, "--apply")
    assert path.read_text() == saved(NEW) + "\n"


def test_no_file_changes_if_one_is_no_session(cli, tmp_path, blobs):
    (tmp_path / "s.json").write_text(TEXT.replace("ID", OLD))
    (tmp_path / "t.json").write_text("[]")
    before = tree(tmp_path)
    assert "t.json is not a session" in cli("migrate", "s.json", "t.json", blobs, "--apply", status=2).stderr
    assert tree(tmp_path) == before


def test_a_realms_session_file_is_cured_only_through_its_realm(cli, tmp_path):
    folder = realm(tmp_path / "home")
    plant(folder / "blobs", "meerkat", OLD, image())
    (folder / "sessions_jsonl").mkdir()
    (path := folder / "sessions_jsonl" / "s.jsonl").write_text(original := TEXT.replace("ID", OLD))
    assert "belongs to a realm" in cli("migrate", path, folder, "--apply", status=2).stderr
    run = cli("migrate", folder, *APPLY, "--json").json["run"]
    assert path.read_text() == TEXT.replace("ID", NEW)
    cli("migrate", folder, "--rollback", run, *APPLY)
    assert path.read_text() == original


def test_a_file_with_a_history_graph_gets_an_audited_rewrite(cli, written, tmp_path):
    folder = written(JSONL)
    (path := tmp_path / "s.json").write_bytes(bodies(folder)[with_legacy_ids(JSONL)[0]])
    before = json.loads(path.read_bytes())
    cli("migrate", path, "--store", folder, "--apply")
    after = json.loads(path.read_bytes())
    *kept, edge = after["metadata"][HISTORY_GRAPH]["edges"]
    assert (kept, edge["commit"]["actor"]) == (before["metadata"][HISTORY_GRAPH]["edges"], "blobkit")
    assert after["messages"] == as_cured(before["messages"], folder) != before["messages"]
    assert find_wedge(parse(path.read_bytes())) is None


def test_a_graph_whose_keys_another_tool_sorted_is_not_extended(cli, written, tmp_path):
    folder = written(MOBKIT)
    document = json.loads(bodies(folder)[session_of(MOBKIT, "bob")])
    (path := tmp_path / "s.json").write_text(text := json.dumps(document, sort_keys=True))
    assert "sorted its keys" in cli("migrate", path, "--store", folder, "--apply", status=1).stdout
    assert path.read_text() == text


@pytest.mark.parametrize("name", [MOBKIT, WEDGED, JSONL])
def test_revisions_are_the_ones_that_meerkat_recorded(written, name):
    graphs = [parse(body)["metadata"].get(HISTORY_GRAPH) for body in bodies(written(name)).values()]
    assert any(graphs)
    for graph in filter(None, graphs):
        assert revision(graph["anchor"]["messages"]) == graph["anchor"]["revision"]
        assert revision(audited_endpoint(graph)) == graph["edges"][-1]["commit"]["revision"]


def test_a_wedge_is_laid_to_a_legacy_id_only_if_that_is_its_whole_cause(written):
    body = bodies(written(WEDGED))[session_of(WEDGED, "bob")]
    (legacy,) = find_wedge(parse(body)).legacy
    assert find_wedge(parse(body.replace(legacy.old.encode(), legacy.new.encode()))) is None
    for old, new in [(legacy.old.encode(), OLD.encode()), (b'"text":"ok"', b'"text":"no"')]:
        wedge = find_wedge(parse(body.replace(old, new, 1)))
        assert (wedge.legacy, wedge.healed) == ((), None)
    document = parse(body)
    assert find_wedge(document | {"messages": document["messages"][:2]}).row == 2
    document["metadata"][HISTORY_GRAPH]["edges"] = []
    with pytest.raises(BadInput, match="malformed"):
        find_wedge(document)
