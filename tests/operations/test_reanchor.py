"""`migrate --reanchor`: dropping the history graph of a session that cannot be healed without loss."""

import json

import pytest
from support.cures import bodies, rows, session_of
from support.deployments import APPLY, JSONL, META, MOBKIT, WEDGED
from support.histories import SOUND, wedge

HISTORY = {"session_transcript_history_state_v1", "session_transcript_rewrite_prefix_authority_v1"}


def test_it_keeps_all_but_the_history_and_rolls_back(cli, written):
    wedge(folder := written(JSONL), SOUND)
    before, old = rows(folder), json.loads(bodies(folder)[SOUND])
    assert f"Fix: blobkit migrate {folder} --reanchor {SOUND}" in cli("doctor", folder, status=1).stdout
    planned = cli("migrate", folder, "--reanchor", SOUND[:13], "--json").json["reanchored"]
    assert (planned["action"], planned["graph_edges_dropped"], rows(folder)) == ("would_reanchor", 2, before)
    assert (planned["divergence"]["kind"], planned["divergence"]["first_divergent_row"]) == ("live_prefix_diverges", 0)
    done = cli("migrate", folder, "--reanchor", SOUND, "--apply", "--json").json
    assert done["reanchored"]["committed_store_revision"] == planned["base_store_revision"] + 1
    kept = {key: value for key, value in old["metadata"].items() if key not in HISTORY}
    assert json.loads(bodies(folder)[SOUND]) == old | {"metadata": kept}
    cli("doctor", folder)
    assert (
        cli("migrate", folder, "--reanchor", SOUND, "--apply", "--json").json["reanchored"]["action"]
        == "no_repair_needed"
    )
    cli("migrate", folder, "--rollback", done["run"], "--apply")
    assert rows(folder) == before


def test_a_shorter_transcript_needs_the_operators_word(cli, written):
    wedge(folder := written(JSONL), SOUND, shorter=True)
    before = rows(folder)
    assert "--accept-shorter --apply" in cli("migrate", folder, "--reanchor", SOUND).stdout
    refused = cli("migrate", folder, "--reanchor", SOUND, "--apply", "--json", status=1).json["reanchored"]
    assert ("--accept-shorter" in refused["action"]["refused"], rows(folder)) == (True, before)
    done = cli("migrate", folder, "--reanchor", SOUND, "--accept-shorter", "--apply", "--json").json["reanchored"]
    assert (done["action"], done["accepted_shorter"]["live_row_count"]) == ("reanchored", 2)


def with_its_event_log(folder, session_id):
    log = folder / ".rkat/events" / f"{session_id}.jsonl"
    events = log.read_bytes()
    wedge(folder, session_id)
    log.write_bytes(events)


@pytest.mark.parametrize(
    ("name", "session_id", "prepare", "cause"),
    [
        (WEDGED, session_of(WEDGED, "bob"), None, "healed without loss"),
        (META, session_of(META, "bob"), None, "head-canonical"),
        (MOBKIT, session_of(MOBKIT, "bob"), wedge, "second copy"),
        (JSONL, SOUND, with_its_event_log, "event log"),
    ],
)
def test_it_refuses_a_needless_loss_and_what_would_still_not_load(cli, written, name, session_id, prepare, cause):
    folder = written(name)
    if prepare:
        prepare(folder, session_id)
    before = rows(folder)
    assert cause in cli("migrate", folder, "--reanchor", session_id, *APPLY, status=1).stdout
    assert rows(folder) == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--reanchor", "agent:nobody"], "no session agent:nobody"),
        (["--accept-shorter"], "only with --reanchor"),
        (["--reanchor", SOUND, "--convert"], "do not go together"),
        (["--placeholders", "--blobs-only"], "do not go together"),
    ],
)
def test_options_that_make_no_sense_are_named(cli, written, options, cause):
    assert cause in cli("migrate", written(JSONL), *options, status=2).stderr
