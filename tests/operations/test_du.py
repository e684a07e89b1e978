"""`du`, and twins that take no space."""

import subprocess

import pytest
from support import content_id, flip, image, raw_id
from support.deployments import APPLY, GENERATIONS, JSONL, META, SQLITE, files_of
from support.histories import SOUND, say, stored
from support.realms import held

LARGE = image(1, 300_000)


def system_du(path):
    return int(subprocess.check_output(["du", "-sk", path]).split()[0]) * 1024


@pytest.mark.parametrize("name", GENERATIONS)
def test_the_classes_add_up_to_what_the_system_counts(cli, written, name):
    cli("migrate", folder := written(name), *APPLY)
    report = cli("du", folder, "--json").json
    assert report["bytes"] == sum(each["bytes"] for each in report["classes"].values()) == system_du(folder)
    assert sum(each["count"] for each in report["media_types"].values()) == len(held(folder / "blobs"))
    assert report["classes"]["backups"]["free"] == f"blobkit prune {folder} --own"


def test_each_blob_is_in_the_class_of_its_weightiest_use(cli, written):
    folder = written(JSONL)
    before = cli("du", folder, "--json").json
    live, _, noted = (stored(folder, image(seed, 300_000), "image/png") for seed in range(3))
    say(folder, SOUND, live, live)
    (folder / "notes.txt").write_text(noted["blob_id"])
    after = cli("du", folder, "--json").json
    size = system_du(files_of(folder, live["blob_id"])[0])
    grown = {name: share["bytes"] - before["classes"][name]["bytes"] for name, share in after["classes"].items()}
    assert [grown[name] for name in ("live", "history-only", "named-elsewhere", "unreferenced")] == [
        size,
        0,
        size,
        size,
    ]
    assert after["classes"]["unreferenced"]["free"] == f"blobkit gc {folder}"
    own = {each["session_id"]: each["bytes"] for each in before["sessions"]}[SOUND]
    assert (after["sessions"][0]["session_id"], after["sessions"][0]["bytes"]) == (SOUND, own + size)
    cli("gc", folder, "--older-than-days", 0, "--apply")
    classes = cli("du", folder, "--json").json["classes"]
    assert (classes["unreferenced"]["bytes"], classes["set-aside"]["bytes"] >= size) == (0, True)


def test_a_blob_that_two_sessions_hold_is_neither_ones_own(cli, written):
    folder = written(JSONL)
    before = {each["session_id"]: each for each in cli("du", folder, "--json").json["sessions"]}
    for session_id in before:
        say(folder, session_id, shared := stored(folder, LARGE, "image/png"))
    size = system_du(files_of(folder, shared["blob_id"])[0])
    for each in cli("du", folder, "--json").json["sessions"]:
        old = before[each["session_id"]]
        assert (each["bytes"], each["shared_bytes"]) == (old["bytes"], old["shared_bytes"] + size)


def test_what_cannot_be_read_makes_no_blob_unreferenced(cli, written):
    stored(folder := written(SQLITE), LARGE, "image/png")
    (folder / "link").symlink_to("unmounted")
    assert cli("du", folder, "--json", status=3).json["classes"]["unreferenced"]["count"] == 0


@pytest.mark.parametrize("name", [META, SQLITE])
def test_a_twin_takes_no_space_and_repairing_one_name_spares_the_other(cli, written, tmp_path, name):
    (tmp_path / "photo.png").write_bytes(LARGE)
    cli("put", "photo.png", "--store", folder := written(name), "--recipe", "meta")
    cli("migrate", folder, "--blobs-only", "--apply")
    old, new = (files_of(folder, blob_id)[0] for blob_id in (raw_id(LARGE), content_id(LARGE)))
    if not old.samefile(new):
        pytest.skip("this file system has reflinks, which no test can see")
    flip(new)
    assert cli("verify", folder, "--json", status=1).json["corrupt"] == 2
    cli("put", "photo.png", "--store", folder)
    assert cli("repair", folder, "--apply", "--json").json["restored"][0]["origin"] == "twin"
    assert [held(folder / "blobs")[each][1] for each in (raw_id(LARGE), content_id(LARGE))] == [LARGE, LARGE]


def test_a_twin_is_a_copy_where_its_file_differs_or_no_link_can_be_made(cli, written, monkeypatch):
    folder = written(SQLITE)
    odd = stored(folder, LARGE, "image/PNG")["blob_id"]
    cli("migrate", folder, "--blobs-only", "--apply")
    assert held(folder / "blobs")[content_id(LARGE)] == ("image/png", LARGE)
    assert not files_of(folder, odd)[0].samefile(files_of(folder, content_id(LARGE))[0])

    def refuse(*arguments, **options):
        raise PermissionError

    monkeypatch.setattr("os.link", refuse)
    stored(folder, image(2), "image/png")
    cli("migrate", folder, "--blobs-only", "--apply")
    assert (held(folder / "blobs")[content_id(image(2))][1], list(folder.rglob("*.tmp"))) == (image(2), [])


def test_one_session_is_handed_over_with_all_its_images(cli, written, tmp_path):
    folder = written(META)
    everything = held(folder / "blobs")
    cli("copy", folder, "handed", "--session", "agent:alice")
    document = cli("hydrate", "agent:alice", "--store", folder).stdout
    assert cli("hydrate", "agent:alice", "--store", folder, "--blobs", "handed").stdout == document
    assert 3 <= len(held(tmp_path / "handed")) < len(everything)
    cli("copy", folder, "one", "--id", (first := min(everything))[:17])
    assert held(tmp_path / "one") == {first: everything[first]}
    assert cli("copy", folder, "one", "--id", content_id(LARGE), "--json", status=1).json["problems"]
    assert "no session" in cli("copy", folder, "one", "--session", "agent:nobody", status=2).stderr
