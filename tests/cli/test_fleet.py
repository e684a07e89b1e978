"""Several deployments: one table, what to do, and whose image it is."""

import re
import shlex
import shutil

import pytest
from support import flip, image, plant, raw_id
from support.deployments import APPLY, META, SQLITE, files_of, live_ids
from support.stored import document, file_realm


@pytest.fixture
def fleet(written, tmp_path):
    """Seven deployments. `t03` has a damaged image, and `t06` nothing wrong."""
    (top := tmp_path / "fleet").mkdir()
    state = written(META)
    for number in range(6):
        shutil.copytree(state, top / f"t{number:02}", copy_function=shutil.copyfile)
    file_realm(top / "t06", document("s"))
    flip(files_of(top / "t03", live_ids(state)[0])[0])
    return top


def table(output):
    header, *rows = (re.split(" {2,}", line.strip()) for line in output.partition("\n\n")[0].splitlines())
    return {row[0].rpartition("/")[2]: dict(zip(header[::-1], row[::-1], strict=False)) for row in rows}


@pytest.mark.parametrize(
    ("command", "status", "states", "task", "detail"),
    [
        ("doctor", 1, ["error", "warning", "clean"], "error: blobkit repair DEPLOYMENT", "[corrupt-blob]"),
        ("verify", 1, ["damaged", "ok", "ok"], "Restore from a copy: blobkit repair DEPLOYMENT", "Proven by"),
        (
            "migrate",
            1,
            ["in part", "to migrate", "nothing to do"],
            "refused blobs: blobkit repair DEPLOYMENT",
            "to cure",
        ),
    ],
)
def test_one_table_leads_with_the_worst_and_all_prints_the_rest(cli, fleet, command, status, states, task, detail):
    short, long = (cli(command, fleet, *more, status=status).stdout for more in ([], ["--all"]))
    rows = table(short)
    assert list(rows) == ["t03", "t00", "t01", "t02", "t04", "t05", "t06", "7 deployments"]
    assert [rows[name]["state"] for name in ("t03", "t00", "t06")] == states
    assert f"{task}\n  {fleet}/t03: " in short
    assert next(line for line in short.splitlines() if line.startswith("Next")) == f"Next: blobkit repair {fleet}/t03"
    assert len(short.splitlines()) < 50
    assert (table(long), detail in short, detail in long) == (rows, False, True)


def test_the_figures_of_the_table_are_those_of_each_deployment(cli, fleet):
    rows = table(cli("doctor", fleet, status=1).stdout)
    figures = {name: rows["t00"][name] for name in ("errors", "sessions", "cannot fork", "blobs")}
    assert figures == {"errors": "0", "sessions": "5", "cannot fork": "2", "blobs": "11"}
    assert (rows["7 deployments"]["sessions"], rows["7 deployments"]["blobs"]) == ("31", "66")


def test_du_says_what_frees_the_space_of_each(cli, fleet):
    output = cli("du", fleet).stdout
    assert list(table(output))[-2:] == ["t06", "7 deployments"]
    assert f"To free space: blobkit prune DEPLOYMENT --own\n  {fleet}/t" in output


def test_a_fleets_migration_ends_with_the_command_for_all_and_names_its_run(cli, fleet):
    assert cli("migrate", fleet, status=1).stdout.splitlines()[-1].startswith(f"Next: blobkit migrate {fleet} --apply")
    output = cli("migrate", fleet / "t00", fleet / "t01", *APPLY).stdout
    (run,) = (fleet / "t00/blobkit-backups").iterdir()
    assert (table(output)["t01"]["state"], f"--rollback {run.name}" in output) == ("migrated", True)
    assert output.endswith(f"{run.name}\nNext: blobkit doctor {fleet}/t00 {fleet}/t01\n")


def test_a_deployment_that_was_not_seen_whole_is_never_clean_in_the_table(cli, written, tmp_path):
    realm, other = written(SQLITE), file_realm(tmp_path / "other", document("s"))
    (other / "realm_manifest.json").write_text('{"realm_id": "other", "backend": "external:remote"}')
    output = cli("doctor", realm, other, status=3).stdout
    assert table(output)["other"]["state"] == "incomplete"
    assert f"{other}: 1 external-provider-realm" in output


def test_a_folder_that_was_passed_over_and_a_store_without_sessions_are_named(cli, tmp_path):
    for name in "ab":
        file_realm(tmp_path / "fleet" / name, document(name))
    (tmp_path / "fleet/notes").mkdir()
    plant(tmp_path / "store", "meta", raw_id(image()), image())
    output = cli("doctor", "fleet", "store").stdout
    assert f"{tmp_path}/fleet/notes: 1 folder-passed-over\n  {tmp_path}/store: 1 sessions-not-checked\n" in output


def test_doctor_says_whose_image_it_is_and_its_command_saves_it(cli, written, tmp_path):
    findings = cli("doctor", state := written(META), "--json").json["findings"]
    of_images = [each for each in findings if each["code"] in ("legacy-blob-reference", "unforkable-image")]
    assert all(each["member"].startswith("agent:") and each["created_at"].startswith("2027-") for each in of_images)
    first = of_images[0]
    cli(*(words := shlex.split(first["save"]))[1:])
    assert raw_id((tmp_path / words[-1]).read_bytes()) == first["blob_id"]
    whose = f"of {first['member']}, in a message of {first['created_at'][:19]}Z\n      to see it: {first['save']}\n"
    assert whose in cli("doctor", state).stdout
