"""From a path to the deployments that it names."""

import os

import pytest
from support import content_id, image, plant
from support.stored import file_realm

from blobkit.adapters import open_deployment, open_deployments, search
from blobkit.duplicates import duplicate_realms
from blobkit.errors import BadTarget


@pytest.fixture
def found(tmp_path, monkeypatch):
    """Each deployment's place under `tmp_path`, and its kind. There must be no error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))

    def find(*named, **options):
        result = open_deployments(named, **options)
        assert result.errors == []
        return {os.path.relpath(each.location): each.kind for each in result.deployments}

    return find


def state_directory(folder):
    file_realm(folder / "meta")
    (folder / "runtime.sqlite").touch()
    return folder


def test_every_form_of_target_leads_to_the_realms(found, tmp_path):
    for name in ("home", "db", "00"):
        file_realm(tmp_path / "app/.rkat/realms" / name)
    (tmp_path / "app/sessions.db").touch()
    realms = {f"app/.rkat/realms/{name}": "realm" for name in ("home", "db", "00")}
    assert found("app") == found("app/.rkat") == found("app/.rkat/realms/") == found(context_root="app") == realms
    assert found("app", realm="db") == found("app/.rkat/realms/db") == {"app/.rkat/realms/db": "realm"}


def test_a_state_directory_is_no_folder_of_realms_and_its_small_realm_has_no_twin(found, tmp_path):
    for name in ("prod", "app.pre-prod"):
        state_directory(tmp_path / "states" / name)
    both = {"states/prod": "meta", "states/app.pre-prod": "meta"}
    assert found("states") == found(*both) == found("states/prod/meta", "states/app.pre-prod/meta") == both
    assert list(duplicate_realms(open_deployments(["states"]).deployments)) == []


@pytest.mark.parametrize("layout", ["meerkat", "meta"])
def test_a_bare_store_has_no_sessions(found, tmp_path, layout):
    plant(tmp_path / "store", layout, content_id(image()), image())
    assert found("store") == {"store": "store"}
    assert (open_deployment("store").store.layout, open_deployment("store").sessions) == (layout, None)


def test_a_realm_that_lost_its_manifest_still_has_its_sessions(found, written):
    realm = written("realms-0.9.8-sqlite")
    (realm / "realm_manifest.json").unlink()
    assert found(realm.parent) == {os.path.relpath(realm): "realm"}
    assert len(list(open_deployment(realm).sessions.documents())) == 2


def test_explicit_targets_and_the_variable_replace_the_defaults(found, tmp_path, monkeypatch):
    for place in (".rkat/realms/local", "data/meerkat/realms/wide", "named/realm"):
        file_realm(tmp_path / place)
    assert list(found()) == [".rkat/realms/local", "data/meerkat/realms/wide"]
    assert list(found("named")) == ["named/realm"]
    monkeypatch.setenv("BLOBKIT_STORE", "named")
    assert list(found()) == ["named/realm"]


def test_a_default_root_without_realms_is_an_error_only_if_nothing_else_is_found(found, tmp_path):
    (tmp_path / ".rkat/realms").mkdir(parents=True)
    (tmp_path / ".rkat/realms/.DS_Store").touch()
    assert open_deployments().errors == [f"there is no live realm in {tmp_path}/.rkat/realms"]
    file_realm(tmp_path / "data/meerkat/realms/wide")
    assert list(found()) == ["data/meerkat/realms/wide"]


@pytest.mark.parametrize("mistake", ["typo", "", "empty", "photos", "photos/cat.png"])
def test_a_mistyped_target_is_an_error_that_names_it_and_the_others_are_still_opened(found, tmp_path, mistake):
    file_realm(tmp_path / "realm")
    (tmp_path / "empty").mkdir()
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/cat.png").touch()
    before = sorted(tmp_path.rglob("*"))
    result = open_deployments([mistake, "realm"])
    assert (len(result.deployments), len(result.errors)) == (1, 1)
    assert mistake in result.errors[0]
    assert sorted(tmp_path.rglob("*")) == before


def test_a_realm_that_cannot_be_listed_does_not_hide_its_neighbours(found, tmp_path, monkeypatch):
    closed, _ = (file_realm(tmp_path / "root" / name) for name in ("closed", "open"))
    kind = search.home_at

    def refusing(folder):
        if folder == closed:
            raise PermissionError(13, "Permission denied", str(folder))
        return kind(folder)

    monkeypatch.setattr(search, "home_at", refusing)
    result = open_deployments(["root"])
    assert ([each.realm for each in result.deployments], result.unsearched) == (
        ["open"],
        [f"{closed}: Permission denied"],
    )


def test_twins_are_distinct_live_folders_with_one_realm_id(found, tmp_path):
    first, archive = file_realm(tmp_path / "a/home"), tmp_path / "a/home.pre-0.9.8-1790000000.split-brain"
    file_realm(tmp_path / "home").rename(archive)
    (tmp_path / "link").symlink_to(first.parent)
    assert list(found("a", "link")) == ["a/home"]
    assert list(duplicate_realms(open_deployments(["a", archive]).deployments)) == []
    second = file_realm(tmp_path / "b/home").rename(tmp_path / "b/renamed")
    (duplicate,) = duplicate_realms(open_deployments(["a", "b"]).deployments)
    assert [each.location for each in duplicate.copies] == [str(first), str(second)]


def test_one_deployment_is_never_guessed_from_several(found, tmp_path):
    for name in ("a", "b"):
        file_realm(tmp_path / "root" / name)
    with pytest.raises(BadTarget, match=r"root/a, .*root/b"):
        open_deployment("root")
    with pytest.raises(BadTarget, match="no realm c among a, b"):
        open_deployment("root", realm="c")
