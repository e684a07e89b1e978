"""The library: one function for each command, and a store that behaves as Python users expect."""

import io
import json
import subprocess
import sys
from unittest.mock import ANY

import pytest
from support import content_id, image
from support.deployments import META, SQLITE

import blobkit
from blobkit import BlobkitError, open_deployment, open_store

LEGACY = "sha256:528c2441"
CALLS = {
    "verify {}": blobkit.verify,
    "doctor {}": blobkit.doctor,
    "migrate {}": blobkit.migrate,
    "repair {}": blobkit.repair,
    "prune {}": blobkit.prune,
    f"explain {LEGACY} --store {{}}": lambda target: blobkit.explain(LEGACY, target),
    f"compare {LEGACY} {LEGACY} --store {{}}": lambda target: blobkit.compare(LEGACY, LEGACY, target),
    "preflight agent:erin --store {}": lambda target: blobkit.preflight(target, "agent:erin"),
    f"get {LEGACY} --store {{}}": lambda target: blobkit.get_blob(target, LEGACY),
}


@pytest.mark.parametrize("line", CALLS)
def test_a_report_is_the_whole_of_its_commands_json_from_a_path_or_an_open_object(cli, written, line):
    folder = written(META)
    printed = json.loads(cli(*line.format(folder).split(), "--json").stdout)
    for target in (folder, str(folder), open_deployment(folder)):
        assert CALLS[line](target).as_json() == printed | {"started_at": ANY}


def test_the_library_has_the_guards_of_the_command_line(written, tmp_path):
    folder = written(META)
    with pytest.raises(blobkit.BadInput, match="never written over"):
        blobkit.get_blob(folder, LEGACY, folder / "runtime.sqlite")
    blobkit.copy_store(folder, tmp_path / "backup")
    assert blobkit.migrate(folder, apply=True, blobs=str(tmp_path / "backup")).sessions_cured == []
    (tmp_path / "a").mkdir()
    copies = [written(SQLITE).rename(tmp_path / "a/demo"), written(SQLITE)]
    report = blobkit.migrate(copies, apply=True)
    assert (len(report.split_brain), report.sessions_cured) == (1, [])


def test_put_takes_bytes_a_path_or_a_binary_file(tmp_path):
    store, path = open_store("memory://"), tmp_path / "photo"
    path.write_bytes(data := image())
    for source in (data, bytearray(data), memoryview(data), path, str(path), io.BytesIO(data)):
        assert store.put(source).blob_id == content_id(data)
    assert store.put(b"words", media_type="text/plain").blob_id == content_id(b"words", "text/plain")


def test_a_store_is_a_collection_of_ids(tmp_path):
    store = open_store(tmp_path / "blobs")
    ref = store.put(image())
    assert (ref in store, ref.blob_id in store, content_id(image(1)) in store, "nonsense" in store) == (
        True,
        True,
        False,
        False,
    )
    assert (list(store), repr(store)) == ([ref.blob_id], f"<MetaStore at {tmp_path / 'blobs'}>")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda store: store.put(7), "not int"),
        (lambda store: store.put(io.StringIO("text")), "binary mode"),
        (lambda store: store.put(b"1", "image/png"), "media_type="),
        (lambda store: store.put("no such file"), "No such file"),
        (lambda store: store.put_image("image/png", b"bytes"), "not bytes"),
        (lambda store: store.put_bytes("image/png", "text"), "not str"),
        (lambda store: store.get(None), "invalid"),
        (lambda store: 7 in store, "not int"),
        (lambda store: blobkit.digest_file("no such file"), "No such file"),
        (lambda store: blobkit.verify(7), "not int"),
        (lambda store: blobkit.verify(store, realms="typo"), "no option realms"),
        (lambda store: blobkit.doctor("no such folder"), "no such folder"),
        (lambda store: blobkit.hydrate(store, 7), "not int"),
        (lambda store: blobkit.check_manifest("no such file", store), "No such file"),
    ],
)
def test_every_failure_is_a_blobkit_error_that_names_the_cause(call, cause):
    with pytest.raises(BlobkitError, match=cause):
        call(open_store("memory://"))


def test_every_public_name_is_there_and_none_is_imported_before_its_use():
    assert all(getattr(blobkit, name) for name in blobkit.__all__)
    program = "import sys, blobkit; print(sorted(name for name in sys.modules if name.startswith('blobkit')))"
    assert subprocess.check_output([sys.executable, "-P", "-c", program], text=True) == "['blobkit']\n"
