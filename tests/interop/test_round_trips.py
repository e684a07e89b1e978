"""Each side reads what the other wrote: blobs in both layouts, and session documents."""

import json
import random
import re
import tarfile
from pathlib import Path

import pytest
from cases import SIGNATURES, b64, generate
from golden.replay import lay_out
from upstream import Sessions, UpstreamError

import blobkit
from blobkit.adapters import open_store
from blobkit.transcript.child import child_document
from blobkit.transcript.document import compact, parse_document

meta = pytest.mark.meta
LAYOUTS = ["meerkat", pytest.param("meta", marks=meta)]
WRITTEN = Path(__file__).parents[1] / "data/written"
LIMIT = 20 << 20
SET_BY_THE_SERVICE = {"session_build_state", "session_fork_seed_v1", "session_metadata"}


def images():
    """Each remainder of base64, sizes around blobkit's chunks, and spellings of the type."""
    rng = random.Random(0)
    for size in [8, 9, 10, 4096, 65535, 65536, 65537, 196607, 196608, 196609, 3 << 20]:
        for canonical, spelt in [("image/png", "image/png"), ("image/jpeg", " Image/JPEG; q=1")]:
            yield spelt, (SIGNATURES[canonical] + rng.randbytes(size))[:size]


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("streamed", [False, True])
def test_upstream_verifies_what_blobkit_wrote(driver, tmp_path, layout, streamed):
    store, theirs = open_store(tmp_path, layout), {layout: tmp_path}
    for media_type, data in images():
        ref = (
            store.put(blobkit.Payload.of_bytes(media_type, data))
            if streamed
            else store.put_image(media_type, b64(data))
        )
        verified = driver.verify(store=theirs, blob_id=ref.blob_id, media_type=media_type, limit=LIMIT)
        assert verified["blob_ref"] == {"blob_id": ref.blob_id, "media_type": ref.media_type}
        assert driver.get(store=theirs, blob_id=ref.blob_id)["data"] == b64(data)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_blobkit_verifies_what_upstream_wrote(driver, tmp_path, layout):
    put = {
        driver.put_image(store={layout: tmp_path}, media_type=media_type, data=b64(data))["blob_id"]: data
        for media_type, data in images()
    }
    store = open_store(tmp_path)
    assert (store.layout, list(store.ids())) == (layout, sorted(put))
    for blob_id, data in put.items():
        found = store.get_bytes(blob_id)
        assert found.data == data
        assert blobkit.verify_stored_image_blob(store, blob_id, found.media_type).decoded_bytes == len(data)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_both_sides_write_the_same_files(driver, tmp_path, layout):
    blobs = [(media_type, b64(data)) for media_type, data in images()] + [("", ""), ('é/"\\\x01\x7f', "")]
    if layout == "meerkat":
        blobs += [("application/vnd.meerkat.job+json", "".join(map(chr, range(0x2100))) + "😀\ufeff")]
    store = open_store(tmp_path / "ours", layout)
    for media_type, data in blobs:
        store.put_image(media_type, data)
        driver.put_image(store={layout: tmp_path / "theirs"}, media_type=media_type, data=data)
    ours, theirs = (
        {name: re.sub(rb'(?<="created_at_ms":)\d{13}', b"now", data) for name, data in tree(tmp_path / side).items()}
        for side in ("ours", "theirs")
    )
    assert ours.keys() == theirs.keys()
    assert [name for name in ours if ours[name] != theirs[name]] == []
    assert len(ours) == len(blobs) * (2 if layout == "meta" else 1)


@meta
def test_raw_bytes_ids_go_both_ways(driver, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for media_type, data in images():
        blob_id = open_store(ours).put_bytes(media_type, data).blob_id
        assert driver.put_bytes(root=theirs, media_type=media_type, data=b64(data))["blob_id"] == blob_id
        served = {"media_type": media_type, "size": len(data), "data": b64(data)}
        assert driver.get_bytes(root=ours, blob_id=blob_id) == served
        assert driver.attest(store={"meta": ours}, blob_id=blob_id, media_type=media_type, data=b64(data))
        assert open_store(theirs).prove(blob_id).recipe is blobkit.Recipe.META
        assert open_store(theirs).get_bytes(blob_id).data == data


def decoded(driver, document, path, store=None):
    """What meerkat's decoder makes of a document that blobkit wrote."""
    path.write_bytes(compact(document))
    return driver.document(path=path, store=store)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_meerkat_loads_the_children_and_hydrated_documents_of_generated_sessions(driver, tmp_path, layout):
    stamp = {"secs_since_epoch": 1, "nanos_since_epoch": 0}
    envelope = {"version": 4, "id": "01900000-0000-7000-8000-000000000001", "created_at": stamp, "updated_at": stamp}
    strict, forked = "meta_strict" if layout == "meta" else layout, 0
    for number, case in enumerate(generate("preflight", layout, 300, seed="documents")):
        lay_out(case["files"], folder := tmp_path / str(number))
        store, source = open_store(folder, layout), envelope | case["args"]
        try:
            messages = blobkit.preflight_messages_for_durable_fork(store, source["messages"]).messages
        except blobkit.BlobkitError:
            continue
        forked += 1
        child = child_document(source, messages)
        loaded = decoded(driver, child, tmp_path / "child.json", {strict: folder})
        assert (loaded["id"], loaded["messages"]) == (child["id"], messages)
        for hydrate in blobkit.hydrate_messages_for_execution, blobkit.hydrate_user_images_for_realtime_projection:
            hydrated = child | {"messages": hydrate(store, messages)}
            assert decoded(driver, hydrated, tmp_path / "hydrated.json")["messages"] == hydrated["messages"]
    assert forked > 100


def real_sessions(name, scratch):
    """Unpack a deployment that upstream wrote, and give its folder, its session service and its session ids."""
    with tarfile.open(WRITTEN / f"{name}.tar.xz") as archive:
        archive.extractall(scratch, filter="data")
    folder = next(scratch.rglob("blobs")).parent
    sessions = Sessions.meta(folder) if name.startswith("meta") else Sessions.realm(folder)
    return folder, sessions, list(json.loads((WRITTEN / "expected.json").read_text())[name])


@meta
@pytest.mark.parametrize("name", ["meta-0.9.7-upgraded", "realms-0.9.8-sqlite", "realms-0.9.8-jsonl"])
def test_a_real_sessions_child_is_the_one_that_meerkat_makes(driver, tmp_path, name):
    folder, sessions, ids = real_sessions(name, tmp_path / "deployment")
    store, children = open_store(folder), 0
    strict = {"meta_strict" if store.layout == "meta" else "meerkat": folder / "blobs"}
    for session_id in ids:
        source = parse_document(sessions.document(session_id).encode(), session_id)
        try:
            messages = blobkit.preflight_messages_for_durable_fork(store, source["messages"]).messages
        except blobkit.BlobkitError as error:
            with pytest.raises(UpstreamError, match=re.escape(str(error))):
                sessions.fork(session_id)
            continue
        children += 1
        child = child_document(source, messages)
        ours = decoded(driver, child, tmp_path / "ours.json", strict)
        (tmp_path / "theirs.json").write_text(text := sessions.document(sessions.fork(session_id)))
        theirs = driver.document(path=tmp_path / "theirs.json")
        assert (ours["messages"], ours["revision"]) == (theirs["messages"], theirs["revision"])
        assert child["metadata"].keys() == json.loads(text)["metadata"].keys() - SET_BY_THE_SERVICE
    assert children
