"""Members' keys: finding them, taking no others, and putting them back."""

import os
import pwd
import shutil

import pytest
from support import EXPECTED, tree
from support.backups import KEYS, members, plant_keys
from support.deployments import META, MOBKIT, NOBODY, WEDGED, as_nobody, fold_wals, open_to_all

pytest_plugins = ["support.backups"]
ALICE, *_ = SESSIONS = list(EXPECTED[META])


def key_findings(cli, *arguments, status=0):
    findings = cli("doctor", *arguments, "--json", status=status).json["findings"]
    return [each for each in findings if each["code"] == "member-keys-missing"]


def test_only_this_deployments_keys_are_taken_and_they_go_to_the_new_home(cli, state, home, tmp_path, monkeypatch):
    expected = tree(home / KEYS)
    plant_keys(home / KEYS, ["01a2ffff-0000-7000-8000-000000000000"])
    (home / KEYS / ALICE / "token").write_text("login")
    (home / ".config/meerkat").mkdir(parents=True)
    (home / ".config/meerkat/credentials").write_text("login")
    report = cli("backup", state, "repo", "--json").json
    outside = {name for name in members(tmp_path / "repo", report["snapshot"]) if not name.startswith("deployment")}
    assert outside == {"keys/1", *(f"keys/1/{name}" for name in [*SESSIONS, *expected])}

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "new/state"))
    assert cli("restore", "repo", "back", "--json").json["keys"] == report["keys"] == 5
    assert tree(keys := tmp_path / "new/state/meerkat/session_comms_identity") == expected
    assert (keys / ALICE / "identity.key").stat().st_mode & 0o777 == 0o600


def test_keys_that_are_not_found_are_a_warning_and_status_3_with_every_place_that_was_tried(cli, state, home):
    assert key_findings(cli, state) == []
    shutil.rmtree(home / KEYS / ALICE)
    (finding,) = key_findings(cli, state)
    assert (finding["severity"], "for agent:alice, and" in finding["message"]) == ("warning", True)
    for said in (finding["message"], cli("backup", state, "repo", status=3).stdout):
        assert str(home / KEYS) in said and str(home / ".rkat/session_comms_identity") in said
    assert "agent:alice" in cli("restore", "repo", "back", status=3).stdout
    assert cli("backup", state, "repo", "--no-keys", "--json").json["keys"] == 0


@pytest.mark.parametrize("spoil", [lambda key: key.write_bytes(b""), lambda key: key.symlink_to("identity.pub")])
def test_an_empty_file_or_a_link_is_no_key(cli, state, home, spoil):
    (key := home / KEYS / ALICE / "identity.key").unlink()
    spoil(key)
    assert cli("backup", state, "repo", "--json", status=3).json["keys"] == 4


def test_mobkit_needs_its_keys_unless_it_was_shut_down(cli, written, home):
    assert (len(key_findings(cli, written(MOBKIT))), len(key_findings(cli, written(WEDGED), status=1))) == (0, 1)


@pytest.mark.parametrize("config_root", ["home", ".", META])
def test_keys_under_a_config_root_go_back_there(cli, written, home, tmp_path, config_root):
    folder = written(META)
    expected = plant_keys(keys := tmp_path / config_root / ".rkat/session_comms_identity")
    assert cli("backup", folder, "repo", "--json").json["keys"] == 5
    shutil.rmtree(keys.parent)
    shutil.rmtree(folder)
    report = cli("restore", "repo", folder, "--json").json
    assert (tree(keys), report["keys"], key_findings(cli, folder)) == (expected, 5, [])
    assert not (home / KEYS).exists()


def test_keys_from_a_named_folder_are_written_only_where_the_operator_says(cli, written, home, tmp_path):
    folder, expected = written(META), plant_keys(keys := tmp_path / "vault/.rkat/session_comms_identity")
    assert key_findings(cli, folder, "--keys", "vault") == []
    cli("backup", folder, "repo", "--keys", "vault")
    shutil.rmtree(tmp_path / "vault")
    (waiting,) = cli("restore", "repo", "back", "--json", status=3).json["waiting"]
    assert (waiting["belongs_in"], tree(waiting["path"]), keys.exists()) == (str(keys), expected, False)
    cli("restore", "repo", "again", "--keys", keys)
    assert tree(keys) == expected
    assert "inside the restored folder" in cli("restore", "repo", "third", "--keys", "third/keys", status=3).stdout


def test_two_different_keys_of_one_session_are_not_chosen_between_in_silence(cli, state, home):
    plant_keys(home / ".rkat/session_comms_identity", [ALICE])
    cli("backup", state, "repo")
    plant_keys(home / ".rkat/session_comms_identity", [ALICE], b"other")
    assert "name one folder with --keys" in cli("backup", state, "repo", status=3).stdout


def test_no_key_is_replaced(cli, state, home):
    expected = tree(home / KEYS)
    cli("backup", state, "repo")
    cli("restore", "repo", "drill")
    shutil.rmtree(home / KEYS)
    other = plant_keys(home / KEYS, [ALICE], b"made by a start without keys")
    report = cli("restore", "repo", "back", "--json", status=1).json
    (waiting,) = report["waiting"]
    assert (tree(home / KEYS), tree(waiting["path"]), report["keys"]) == (expected | other, expected, 4)
    assert (waiting["belongs_in"], ALICE in waiting["detail"]) == (str(home / KEYS), True)


def test_keys_that_cannot_be_written_wait_in_the_folder(cli, state, home):
    expected = tree(home / KEYS)
    cli("backup", state, "repo")
    shutil.rmtree(home / ".local")
    (home / ".local").write_text("a file")
    (waiting,) = cli("restore", "repo", "back", "--json", status=3).json["waiting"]
    assert (waiting["belongs_in"], tree(waiting["path"])) == (str(home / KEYS), expected)


@pytest.fixture
def service_home(tmp_path, monkeypatch):
    """The home folder of the user `nobody`, as the user database gives it."""
    if os.geteuid():
        pytest.skip("only root can act for another user")
    (folder := tmp_path / "service").mkdir()
    real = pwd.getpwuid
    entry = pwd.struct_passwd((*real(NOBODY)[:5], str(folder), ""))
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: entry if uid == NOBODY else real(uid))
    return folder


def test_under_sudo_the_owners_keys_are_found_and_all_comes_back_as_the_owners(cli, written, home, service_home):
    folder, expected = written(META), plant_keys(service_home / KEYS)
    for path in [folder, *folder.rglob("*")]:
        os.chown(path, NOBODY, NOBODY)
    cli("backup", folder, "repo")
    assert {path.stat().st_uid for path in folder.rglob("*")} == {NOBODY}
    shutil.rmtree(service_home / ".local")
    shutil.rmtree(folder)
    cli("restore", "repo", folder)
    assert (tree(service_home / KEYS), tree(home)) == (expected, {})
    assert {path.stat().st_uid for path in [folder, *folder.rglob("*"), *service_home.rglob("*")]} == {NOBODY}


def test_the_keys_of_the_user_who_ran_sudo_are_found(cli, written, home, service_home, monkeypatch):
    plant_keys(service_home / KEYS)
    cli("backup", folder := written(META), "repo", status=3)
    monkeypatch.setenv("SUDO_USER", pwd.getpwuid(NOBODY).pw_name)
    cli("backup", folder, "repo")


def test_a_folder_of_keys_that_cannot_be_read_is_said_to_be_so(cli, state, home):
    cli("doctor", state)
    home.chmod(0o700)
    with open_to_all(fold_wals(state)) as folder, as_nobody():
        (finding,) = key_findings(cli, folder)
    assert f"{home / KEYS} (cannot be read)" in finding["message"]
