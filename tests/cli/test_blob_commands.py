"""`id`, `put`, `get` and `ls`."""

import base64
import fcntl
import os
import stat

import pytest
from support import JPEG, b64, content_id, flip, image, plant, raw_id

from blobkit import DeleteFailed
from blobkit.adapters import open_store

IMAGE, PHOTO = image(size=200), image(signature=JPEG)
ID = content_id(IMAGE)
layouts = pytest.mark.parametrize("layout", ["meerkat", "meta"])


@pytest.fixture
def realm(tmp_path):
    (folder := tmp_path / "realm").mkdir()
    (folder / "realm_manifest.json").write_text('{"realm_id":"realm","backend":"sqlite"}')
    return folder


@pytest.mark.parametrize("name", ["photo.JPG", "photo", "photo.png"])
def test_the_type_comes_from_the_content(cli, tmp_path, name):
    (tmp_path / name).write_bytes(PHOTO)
    ids = {"meerkat": content_id(PHOTO, "image/jpeg"), "meta": raw_id(PHOTO, "image/jpeg")}
    assert cli("id", name, "--json").json == [{"path": name, "media_type": "image/jpeg", "size": 100} | ids]
    assert "image/jpeg" in cli("id", name).stdout


def test_a_given_type_is_never_aliased(cli):
    result = cli("id", "-", "--type", "image/jpg", "--json", input=PHOTO)
    assert result.json[0]["meerkat"] == content_id(PHOTO, "image/jpg")
    assert "refuse image/jpg" in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        b64(IMAGE) + "\n",
        base64.encodebytes(IMAGE).decode().replace("\n", "\r\n"),
        "\ufeff" + b64(IMAGE),
        f"data:image/png;base64,{b64(IMAGE)}\n",
    ],
)
def test_base64_as_people_save_it_gives_the_id_of_the_image(cli, text):
    assert cli("id", "-", "--base64", "--json", input=text).json[0]["meerkat"] == ID
    assert cli("put", "-", "--base64", "--json", input=text).json[0]["blob_id"] == ID


@pytest.mark.parametrize("command", ["id", "put"])
@pytest.mark.parametrize(("text", "cause"), [("iVBO-w0KGgo=", "URL-safe"), ("iVBORw0KGgp=", "trailing bits")])
def test_lax_base64_is_refused(cli, command, text, cause):
    assert cause in cli(command, "-", "--base64", input=text, status=2).stderr


@pytest.mark.parametrize("command", ["id", "put"])
def test_one_bad_file_does_not_stop_the_rest(cli, tmp_path, command):
    (tmp_path / "a\n\x1b[2J\udcff").write_bytes(IMAGE)
    result = cli(command, "absent", "a\n\x1b[2J\udcff", status=2)
    assert ID in result.stdout
    assert "a\\n\\x1b[2J\\udcff" in result.stdout
    assert "absent: No such file" in result.stderr


@layouts
def test_a_folder_goes_in_and_comes_out(cli, tmp_path, layout):
    (tmp_path / "in" / "deep").mkdir(parents=True)
    for name, data in {
        "a.png": IMAGE,
        "deep/b.jpg": PHOTO,
        "deep/again": IMAGE,
        ".env": b"x",
        "Thumbs.db": b"y",
    }.items():
        (tmp_path / "in" / name).write_bytes(data)
    blobs = {ID: ("image/png", 200), content_id(PHOTO, "image/jpeg"): ("image/jpeg", 100)}
    for _ in range(2):
        rows = cli("put", "in", "--store", "in/store", "--layout", layout, "--json").json
        assert [row["path"] for row in rows] == ["in/a.png", "in/deep/again", "in/deep/b.jpg"]
    assert not any(row["written"] for row in rows)
    assert {row["blob_id"]: (row["media_type"], row["size"]) for row in cli("ls", "in/store", "--json").json} == blobs
    assert cli("get", ID, "--store", "in/store").stdout_bytes == IMAGE
    cli("get", ID[7:15], "--store", "in/store", "-o", "out")
    assert (tmp_path / "out").read_bytes() == IMAGE
    found = cli("get", ID, "--store", "in/store", "--json").json
    assert found == {"blob_id": ID, "media_type": "image/png", "data": b64(IMAGE)}


def test_put_defaults_to_a_local_store_in_metas_layout(cli, tmp_path, monkeypatch):
    assert cli("put", "-", "--recipe", "meta", "--json", input=IMAGE).json[0]["blob_id"] == raw_id(IMAGE)
    assert (tmp_path / ".blobkit" / "objects" / f"{raw_id(IMAGE)[7:]}.bin").read_bytes() == IMAGE
    monkeypatch.setenv("BLOBKIT_STORE", "other")
    cli("put", "-", input=IMAGE)
    assert [row["blob_id"] for row in cli("ls", "--json").json] == [ID]


def test_a_realm_gets_meerkats_layout_and_no_other(cli, realm):
    assert "meerkat layout" in cli("put", "-", "--store", realm, "--layout", "meta", input=IMAGE, status=2).stderr
    cli("put", "-", "--store", realm, input=IMAGE)
    assert (realm / "blobs" / ID[7:9] / f"{ID[7:]}.json").exists()


def test_put_does_not_write_into_a_folder_that_is_no_store(cli, tmp_path):
    (tmp_path / "notes.txt").touch()
    assert "no blob store" in cli("put", "-", "--store", ".", input=IMAGE, status=2).stderr
    assert os.listdir(tmp_path) == ["notes.txt"]


def test_put_honours_the_fence(cli, realm):
    with open(realm / "realm.mfence", "w") as fence:
        fcntl.flock(fence, fcntl.LOCK_EX)
        assert "maintenance fence held" in cli("put", "-", "--store", realm, input=IMAGE, status=1).stderr
    assert not (realm / "blobs").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_under_sudo_new_files_take_the_stores_owner_and_mode(cli, realm):
    os.chown(realm, 1234, 4321)
    realm.chmod(0o750)
    cli("put", "-", "--store", realm, input=IMAGE)
    for path in [realm / "realm.mfence", realm / "blobs", *(realm / "blobs").rglob("*")]:
        status = path.stat()
        assert (status.st_uid, status.st_gid) == (1234, 4321)
        assert stat.S_IMODE(status.st_mode) == (0o750 if path.is_dir() else 0o640)


@layouts
def test_get_hands_over_nothing_of_a_damaged_blob(cli, tmp_path, layout):
    flip(plant("store", layout, ID, IMAGE))
    (tmp_path / "out").write_text("precious")
    for options in ([], ["--json"], ["-o", "out"]):
        result = cli("get", ID, "--store", "store", *options, status=1)
        assert (result.stdout, "corrupt" in result.stderr) == ("", True)
    assert sorted(os.listdir()) == ["out", "store"]
    assert (tmp_path / "out").read_text() == "precious"


def test_an_ambiguous_prefix_lists_the_candidates(cli):
    for blob_id in (ID, twin := ID[:-8] + "0" * 8):
        plant("store", "meta", blob_id, IMAGE)
    message = cli("get", ID[:20], "--store", "store", status=2).stderr
    assert ID in message
    assert twin in message


@pytest.mark.parametrize("text", ["sha256:../../x", f"row-{ID}", "abc"])
def test_get_looks_up_only_what_can_be_a_blob_id(cli, text):
    assert text in cli("get", text, "--store", "absent", status=2).stderr


def test_ls_says_what_it_cannot_tell(cli):
    plant("store", "meerkat", ID, IMAGE).write_text("{")
    (row,) = cli("ls", "store", "--json", status=1).json
    assert (row["blob_id"], row["size"], "not a blob file" in row["detail"]) == (ID, None, True)


def test_nothing_is_deleted_through_a_link(tmp_path):
    path = plant(tmp_path / "store", "meerkat", ID, IMAGE)
    path.parent.symlink_to(path.parent.rename(tmp_path / "moved"))
    with pytest.raises(DeleteFailed, match="link"):
        open_store(tmp_path / "store").delete(ID)
    assert path.exists()
