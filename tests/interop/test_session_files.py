"""meerkat's decoder on the files that `preflight` and `hydrate` write from real sessions."""

import pytest
from support import EXPECTED
from upstream import UpstreamError

from blobkit.adapters import open_deployment
from blobkit.transcript.document import compact, read_document


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("options", [[], ["--placeholders"], ["--realtime"]])
def test_meerkat_loads_every_hydrated_session(driver, cli, written, tmp_path, name, options):
    deployment, loaded = open_deployment(written(name)), 0
    for session_id, expected in EXPECTED[name].items():
        if options == ["--realtime"] and "ok" not in (expected["strict_fork"], expected.get("attesting_fork")):
            continue
        if options == ["--placeholders"] and expected["images"]:
            deployment.store.delete(expected["images"][0]["blob_id"])
        cli("hydrate", session_id, "--store", deployment.location, "-o", "copy.json", *options)
        assert len(driver.document(path=tmp_path / "copy.json")["messages"]) == expected["messages"]
        loaded += 1
    assert loaded


def test_meerkat_refuses_a_hydrated_legacy_session_that_keeps_its_history(driver, cli, written, tmp_path):
    deployment, bob = open_deployment(written("mobkit-0.8.40")), list(EXPECTED["mobkit-0.8.40"])[1]
    cli("hydrate", bob, "--store", deployment.location, "-o", "copy.json")
    kept = deployment.sessions.document(bob) | {"messages": read_document("copy.json")["messages"]}
    (tmp_path / "copy.json").write_bytes(compact(kept))
    with pytest.raises(UpstreamError, match="audited endpoint"):
        driver.document(path=tmp_path / "copy.json")


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("realms")])
def test_meerkat_forks_the_child_at_the_last_forkable_cut_and_no_later(driver, cli, written, tmp_path, name):
    realm = written(name)
    store = {"meerkat": realm / "blobs"}
    for session_id, expected in EXPECTED[name].items():
        status = int(expected["strict_fork"] != "ok")
        last = cli("preflight", session_id, "--store", realm, "--json", status=status).json["last_forkable_at"]
        assert last == (expected["images"][0]["message"] if status else expected["messages"])
        cli("preflight", session_id, "--store", realm, "--at", last, "--apply", "-o", "child.json")
        assert len(driver.document(path=tmp_path / "child.json", store=store)["messages"]) == last
