"""Where blobkit does otherwise on purpose, with both sides' behaviour pinned. compare.py has the frequent ones."""

import pytest
from cases import CONTENT_ID, PNG, RAW_ID, b64, compact, envelope, pair, sha256_id
from compare import ask, compare
from golden.replay import lay_out

from blobkit import BlobkitError, Corrupt, WriteFailed, verify_stored_image_blob
from blobkit.adapters import open_store

meta = pytest.mark.meta
FILE = compact({"media_type": "image/png", "data": b64(PNG)})
SIDECAR = compact({"media_type": "image/png", "size": len(PNG), "created_at_ms": 1, "source": "meta"})
GATE = {"blob_id": CONTENT_ID, "media_type": "image/png", "limit": 1 << 20}


def with_file(name, content):
    return pytest.param("meerkat", envelope(CONTENT_ID, content), id=name)


def with_sidecar(name, content):
    return pytest.param("meta", pair(CONTENT_ID, "image/png", PNG, content), id=name, marks=meta)


def our_kind(store):
    with pytest.raises(BlobkitError) as caught:
        verify_stored_image_blob(store, CONTENT_ID, "image/png")
    return type(caught.value).__name__


@pytest.mark.parametrize(
    ("layout", "files"),
    [
        with_file("repeated key", FILE[:-1] + b',"media_type":"image/png"}'),
        with_sidecar("repeated key in a sidecar", SIDECAR[:-1] + b',"source":"meta"}'),
        with_sidecar("time past 64 bits", SIDECAR.replace(b":1,", b":%d," % 2**64)),
    ],
)
def test_a_file_that_upstream_cannot_parse_is_refused(driver, layout, files):
    verdict = compare(driver, {"op": "verify", "layout": layout, "args": GATE, "files": files})
    assert not verdict.disagreement


@pytest.mark.parametrize(
    ("layout", "files"),
    [
        with_file("array", compact(["image/png", b64(PNG)])),
        with_file("lone surrogate", FILE[:-1] + b',"note":"\\ud800"}'),
        with_sidecar("array as a sidecar", compact(["image/png", len(PNG), 1, "meta"])),
        with_sidecar("sidecar over 64 KiB", SIDECAR + b" " * 65536),
    ],
)
def test_json_that_no_writer_makes_is_refused_though_upstream_reads_it(driver, tmp_path, layout, files):
    lay_out(files, folder := tmp_path / "blobs")
    assert "ok" in ask(driver, "verify", store={layout: folder}, **GATE)
    assert our_kind(open_store(folder, layout)) == {"meerkat": "Corrupt", "meta": "ReadFailed"}[layout]


@pytest.mark.parametrize(
    ("layout", "name", "theirs", "ours"),
    [
        ("meerkat", *envelope(CONTENT_ID, b""), "ReadFailed", "Corrupt"),
        pytest.param("meta", f"meta/{CONTENT_ID[7:]}.json", "NotFound", "ReadFailed", marks=meta),
    ],
)
def test_a_folder_in_the_place_of_a_file_is_damage_that_a_put_heals(driver, tmp_path, layout, name, theirs, ours):
    (tmp_path / name).mkdir(parents=True)
    their_store, store = {layout: tmp_path}, open_store(tmp_path, layout)
    assert (ask(driver, "verify", store=their_store, **GATE)["error"], our_kind(store)) == (theirs, ours)
    assert ask(driver, "put_image", store=their_store, media_type="image/png", data=b64(PNG))["error"] == "WriteFailed"
    store.put_image("image/png", b64(PNG))
    assert "ok" in ask(driver, "verify", store=their_store, **GATE)


@meta
def test_only_meta_stores_bytes_under_an_id_that_is_not_theirs(driver, tmp_path):
    stored = driver.put_bytes(root=tmp_path / "theirs", blob_id=RAW_ID, media_type="image/png", data=b64(b"other"))
    assert stored["blob_id"] == RAW_ID
    with pytest.raises(Corrupt):
        open_store(tmp_path / "ours").put_bytes_addressed(RAW_ID, "image/png", b"other")
    assert ask(driver, "exists", store={"meta": tmp_path / "ours"}, blob_id=RAW_ID) == {"ok": False}


@meta
def test_only_meta_replaces_a_good_object_with_another_payload(driver, tmp_path):
    blob_id = sha256_id("text/plain", b"QUJD")  # The content id of ABC, and the raw-bytes id of QUJD.
    driver.put_image(store={"meta": tmp_path}, media_type="text/plain", data="QUJD")
    with pytest.raises(WriteFailed):
        open_store(tmp_path).put_bytes("text/plain", b"QUJD")
    assert driver.get_bytes(root=tmp_path, blob_id=blob_id)["data"] == b64(b"ABC")
    driver.put_bytes(root=tmp_path, media_type="text/plain", data=b64(b"QUJD"))
    assert driver.get_bytes(root=tmp_path, blob_id=blob_id)["data"] == b64(b"QUJD")


@pytest.mark.parametrize("layout", ["meerkat", pytest.param("meta", marks=meta)])
def test_only_blobkit_keeps_the_damaged_object_that_it_replaces(driver, tmp_path, layout):
    files = envelope(CONTENT_ID, b"damaged") if layout == "meerkat" else pair(CONTENT_ID, "image/png", b"damaged")
    for side in ("theirs", "ours"):
        lay_out(files, tmp_path / side)
    driver.put_image(store={layout: tmp_path / "theirs"}, media_type="image/png", data=b64(PNG))
    open_store(tmp_path / "ours").put_image("image/png", b64(PNG))
    kept = [path for path in tmp_path.glob("*/*/*") if path.read_bytes() == b"damaged"]
    assert [path.relative_to(tmp_path).parts[0] for path in kept] == ["ours"]
    assert "ok" in ask(driver, "verify", store={layout: tmp_path / "ours"}, **GATE)
