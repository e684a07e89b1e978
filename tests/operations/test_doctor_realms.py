"""The doctor on a deployment's own files."""

import os
import time

import pytest
from support.stored import document, file_realm, sql, text


@pytest.fixture
def realm(tmp_path):
    folder = file_realm(tmp_path / "root" / "home")
    sql(folder / "jobs.sqlite3", "CREATE TABLE meerkat_schema AS SELECT 'jobs' AS domain, 4 AS version")
    return folder


def findings(result):
    return [(each["severity"], each["code"]) for each in result.json["findings"]]


def lease(age):
    return text({"realm_id": "home", "surface": "rpc", "pid": 7, "heartbeat_at": int(time.time()) - age})


def manifest(**fields):
    return text({"realm_id": "home", "backend": "jsonl"} | fields)


def test_the_inventory_has_rkats_shape(cli, written):
    folder = written("realms-0.9.8-sqlite")
    sql(folder / "sessions.sqlite3", "DELETE FROM meerkat_schema WHERE domain = 'schedule-store'")
    assert cli("doctor", "--root", folder.parent, "--json").json["inventory"] == [
        {
            "realm": "demo",
            "root": str(folder),
            "backend": "sqlite",
            "databases": [
                {"path": f"{folder}/jobs.sqlite3", "domains": [["jobs", 4]]},
                {
                    "path": f"{folder}/sessions.sqlite3",
                    "domains": [["runtime-store", 3], ["session-store", 5], ["schedule-store", None]],
                },
                {"path": f"{folder}/workgraph.sqlite3", "domains": [["workgraph", 4]]},
            ],
        }
    ]


@pytest.mark.parametrize(
    ("name", "contents", "severity", "code", "status"),
    [
        ("realm_manifest.json", b"{", "error", "realm-manifest-unreadable", 1),
        ("realm_manifest.json", manifest(manifest_format=4), "error", "manifest-from-the-future", 1),
        ("realm_manifest.json", manifest(backend="external:pg"), "info", "external-provider-realm", 3),
        ("jobs.sqlite3", b"not a database" * 99, "error", "database-unreadable", 1),
        ("sessions.sqlite3", b"not a database" * 99, "error", "database-unreadable", 1),
        ("leases/a.json", lambda: lease(0), "info", "active-lease", 0),
        ("leases/a.json", lambda: lease(60), "warning", "orphaned-lease", 0),
        ("leases/a.json", b"", "warning", "unparseable-lease", 0),
        (".realm_manifest.lock", b"", "warning", "stale-manifest-lock", 0),
        ("../.realm-first-start.home.lock", b"", "warning", "first-start-marker", 0),
        ("realm.mfence", b"", "info", "maintenance-fence-lock", 0),
        ("mobs/a.db.incarnation-custody", b"", "info", "mob-incarnation-custody-lock", 0),
        ("memory/memory.sqlite3.pre-0.9.8-1790000000", b"", "info", "backup-artifact", 0),
        ("sessions_jsonl/session_index.sqlite3.corrupt-17", b"", "warning", "quarantined-index", 0),
        (".rkat/events/.projection-halts/s.json", b'{"reason": "disk full"}', "error", "projection-halted", 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_planted_file_gives_one_finding(cli, realm, name, contents, severity, code, status):
    assert findings(cli("doctor", realm.parent, "--json")) == []
    (path := realm / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents() if callable(contents) else contents)
    os.utime(path, (1, 1))
    result = cli("doctor", realm.parent, "--json", status=status)
    assert findings(result) == [(severity, code)]
    assert result.json["findings"][0]["path"] == os.path.normpath(path)
    assert code in cli("doctor", realm.parent, status=status).stdout


@pytest.mark.parametrize("name", ["realm_manifest.json", "jobs.sqlite3"])
def test_a_pipe_under_a_known_name_is_reported_and_nothing_hangs(cli, realm, name):
    (realm / name).unlink()
    os.mkfifo(realm / name)
    assert findings(cli("doctor", realm, "--json", status=1))[0] == ("error", "storage-path-wrong-type")


@pytest.mark.parametrize(
    ("statement", "finding", "status"),
    [
        ("UPDATE meerkat_schema SET version = 5", ("error", "schema-from-the-future"), 1),
        ("UPDATE meerkat_schema SET domain = 'novel'", ("warning", "unknown-ledger-domain"), 0),
    ],
)
def test_a_ledger_that_blobkit_does_not_know_is_reported(cli, realm, statement, finding, status):
    sql(realm / "jobs.sqlite3", statement)
    assert findings(cli("doctor", realm, "--json", status=status)) == [finding]


def test_a_realm_from_before_the_ledger_gets_rkats_bridge_command(cli, realm):
    sql(realm / "jobs.sqlite3", "ALTER TABLE meerkat_schema RENAME TO older")
    assert cli("doctor", realm).stdout.splitlines()[-1] == (
        f"Next: rkat --state-root {realm.parent} --realm home storage migrate --apply --bridge-pre-0-8-10"
    )


def test_an_index_that_lacks_a_session_file_has_diverged(cli, realm):
    index = realm / "sessions_jsonl/session_index.sqlite3"
    sql(index, "CREATE TABLE meerkat_schema AS SELECT 'jsonl-index' AS domain, 1 AS version")
    sql(index, "CREATE TABLE session_index (session_id)")
    assert findings(cli("doctor", realm, "--json")) == []
    (realm / "sessions_jsonl/s.jsonl").write_bytes(text(document("s")))
    assert findings(cli("doctor", realm, "--json"))[0] == ("warning", "jsonl-session-index-diverged")


def test_a_twin_is_an_error_until_it_is_archived(cli, realm, tmp_path):
    twin = file_realm(tmp_path / "other" / "home")
    both = ("doctor", "--state-root", realm.parent, "--root", twin.parent, "--json")
    assert findings(cli(*both, status=1)) == [("error", "split-brain-realm")]
    twin.rename(twin.with_name("home.pre-0.9.8-1790000000.split-brain"))
    assert findings(cli(*both)) == [("info", "backup-artifact")]


def test_an_unfinished_upgrade_names_the_command_that_finishes_it(cli, written):
    folder = written("meta-0.9.7-upgraded")
    (folder / "storage-migrate-native.journal.json").write_text("{}")
    assert f"Next: meta_gateway storage-migrate-native --state-dir {folder} --apply" in cli("doctor", folder).stdout


def test_a_mistyped_target_is_never_clean_and_never_hides_damage(cli, realm):
    result = cli("doctor", "typo", realm, "--json", status=2)
    assert (result.json["errors"], result.json["complete"]) == (["typo: no such folder"], False)
    assert cli("doctor", "typo", status=2).stdout == ""
    (realm / "realm_manifest.json").write_text("")
    cli("doctor", "typo", realm, status=1)
