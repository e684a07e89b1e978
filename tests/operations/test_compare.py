"""`blobkit compare`."""

import base64

import pytest
from support import EXPECTED, JPEG, content_id, flip, image, plant, raw_id

from blobkit import compare
from blobkit.adapters import open_store

PHOTO, OTHER = image(1, signature=JPEG), image(2, signature=JPEG)
RAW, CONTENT = raw_id(PHOTO, "image/jpeg"), content_id(PHOTO, "image/jpeg")
STRANGER = content_id(OTHER, "image/jpeg")
STATUS = {"same-content": 0, "different-content": 1, "unknown": 3}


@pytest.fixture(autouse=True)
def _files(tmp_path):
    for name, data in {"photo.png": PHOTO, "deadbeef": PHOTO, "other.jpg": OTHER}.items():
        (tmp_path / name).write_bytes(data)
    plant(tmp_path / "blobs", "meta", RAW, PHOTO, "image/jpeg")
    plant(tmp_path / "blobs", "meerkat", STRANGER, OTHER, "image/jpeg")


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        (["photo.png", "deadbeef"], "same-content"),
        (["photo.png", "other.jpg"], "different-content"),
        ([RAW, "photo.png"], "same-content"),
        (["photo.png", raw_id(PHOTO, "image/jpg")], "same-content"),
        ([RAW, "other.jpg"], "unknown"),
        ([RAW, CONTENT], "unknown"),
        ([RAW, RAW[7:].upper()], "same-content"),
        ([RAW[:20], RAW[:20]], "unknown"),
        ([RAW, CONTENT, "--file", "photo.png"], "same-content"),
        ([content_id(PHOTO, "image/JPEG"), content_id(PHOTO), "--file", "photo.png"], "same-content"),
        ([RAW, STRANGER, "--file", "photo.png"], "unknown"),
        ([CONTENT, RAW[:15], "--store", "blobs"], "same-content"),
        ([RAW, STRANGER, "--store", "blobs"], "different-content"),
        ([RAW, "other.jpg", "--store", "blobs"], "different-content"),
        ([RAW, content_id(image(3)), "--store", "blobs"], "unknown"),
        ([f"blobs/{STRANGER[7:9]}/{STRANGER[7:]}.json", "other.jpg", "--store", "blobs"], "same-content"),
    ],
)
def test_only_payloads_decide(cli, arguments, verdict):
    assert cli("compare", *arguments, "--json", status=STATUS[verdict]).json["verdict"] == verdict
    assert cli("compare", *arguments, status=STATUS[verdict]).stdout.startswith(verdict)


def test_a_damaged_blob_proves_nothing(cli, tmp_path):
    flip(tmp_path / "blobs" / "objects" / f"{RAW[7:]}.bin")
    report = cli("compare", RAW, STRANGER, "--store", "blobs", "--json", status=3).json
    assert (report["a"]["detail"][:7], report["fix"].split()[1]) == ("corrupt", "explain")


def test_wrapped_base64_is_never_called_a_different_image(tmp_path):
    store = open_store("memory://", "meerkat")
    wrapped = store.put_image("image/jpeg", base64.encodebytes(PHOTO).decode()).blob_id
    assert compare(wrapped, tmp_path / "photo.png", [store]).verdict == "unknown"


def test_the_recipes_and_the_holders_are_named(cli, written):
    alice, session = next(iter(EXPECTED["mobkit-0.8.40"].items()))
    raw, content = session["strict_fork"].replace(",", "").split()[-3::2]
    report = cli("compare", raw, content, "--store", written("mobkit-0.8.40"), "--json").json
    assert (report["a"]["recipe"], report["b"]["recipe"], report["a"]["content_id"]) == ("meta", "meerkat", content)
    assert alice in [each["session_id"] for each in report["a"]["references"]]


@pytest.mark.parametrize(("text", "cause"), [("nothing.png", "neither a file nor"), (f"row-{RAW}", "not a blob id")])
def test_what_is_neither_a_file_nor_an_id_is_refused(cli, text, cause):
    assert cause in cli("compare", text, RAW, status=2).stderr
