"""The fast path confirms what it should, and never what the plain path rejects."""

import base64
import json
import os
import random
from operator import itemgetter
from types import SimpleNamespace

import pytest
from hypothesis import given, settings, strategies as st
from msgspec.structs import astuple
from support import ShortReads, b64, content_id, image, raw_id

from blobkit import BlobId, Corrupt, ReadFailed
from blobkit.adapters import open_store
from blobkit.adapters.backends.memory import MemoryBackend
from blobkit.hashing.streams import OpenSSL, fastest_engine
from blobkit.scan.fast import verify_fast
from blobkit.scan.verdicts import Status, verify_one
from blobkit.store import envelope
from blobkit.store.backend import skimmed
from blobkit.store.layouts import LAYOUTS

SIZES = [20, 21, 22, 49_000, 65_536, 65_537, 200_000, 200_001, 200_002, 700_000]
engines = pytest.mark.parametrize("engine", [OpenSSL, fastest_engine])


def store_of(layout, files):
    backend = MemoryBackend()
    backend.objects = {key: (data, 0.0) for key, data in files.items()}
    return LAYOUTS[layout](backend)


def blob_file(text):
    """A compact file around any bytes, and the id that those bytes would have as text."""
    digest = raw_id(text)[7:]
    return digest, {f"{digest[:2]}/{digest}.json": b'{"media_type":"image/png","data":"%s"}' % text}


@engines
@pytest.mark.parametrize(("layout", "recipes"), [("meerkat", ["meerkat"]), ("meta", ["meerkat", "meta"])])
def test_it_confirms_good_blobs_of_any_size_and_recipe(layout, recipes, engine):
    store, expected = open_store("memory://", layout), {}
    for seed, size in enumerate(SIZES * 4):
        data, recipe = image(seed, size), random.Random(seed).choice(recipes)
        blob_id = content_id(data) if recipe == "meerkat" else raw_id(data)
        store.put_bytes_addressed(blob_id, "image/png", data)
        expected[blob_id[7:]] = (blob_id[7:], "ok", recipe, "image/png", size)
    assert {
        digest: astuple(found)[:5] for digest, found in verify_fast(store, list(expected), engine()).items()
    } == expected


def test_lanes_get_uneven_objects_largest_first():
    store, started = open_store("memory://", "meerkat"), []
    sizes = random.Random(0).sample(range(60_000, 600_000, 15_000), 30)
    digests = [store.put_image("image/png", b64(image(size, size))).blob_id.digest for size in [*sizes, 50, 60]]

    def hash_all(streams):
        for stream, found in OpenSSL().hash_all(streams):
            started.append(stream.size)
            yield stream, found

    lanes = SimpleNamespace(hash_all=hash_all, hash_each=OpenSSL().hash_each, is_digits=OpenSSL.is_digits)
    assert set(verify_fast(store, digests, lanes)) == set(digests)
    assert started == sorted(sizes, reverse=True)


@engines
@pytest.mark.parametrize("layout", LAYOUTS)
def test_short_reads_never_confirm_a_damaged_blob(layout, engine):
    store = open_store("memory://", layout)
    digests = [store.put_image("image/png", b64(image(size, size))).blob_id.digest for size in SIZES]
    objects = store.backend.objects
    store.backend.skim = lambda key: skimmed(ShortReads(objects[key][0], most=1 << 16))
    assert set(verify_fast(store, digests, engine())) >= set(digests[-4:])
    objects |= {key: (data + b"x", 0.0) for key, (data, _) in objects.items()}
    assert verify_fast(store, digests, engine()) == {}


@engines
@pytest.mark.parametrize("size", [30, 300_000])
@pytest.mark.parametrize("place", [0, 0.5, 0.99999])
@pytest.mark.parametrize("odd", [b'"', b"\\", b"\n", b"=", b"\xff"])
def test_sliced_text_must_be_strict_base64_even_where_its_hash_matches(engine, size, place, odd):
    text = bytearray(base64.b64encode(image(size=size) + b"\xff\xff\xff"))
    text[int(place * len(text))] = odd[0]
    digest, files = blob_file(bytes(text))
    assert verify_fast(store_of("meerkat", files), [digest], engine()) == {}


@engines
@pytest.mark.parametrize("size", [4, 31, 300_000])
def test_a_double_encoded_image_is_never_confirmed(engine, size):
    text = base64.b64encode(image(size=max(size, 8))[:size])
    digest = raw_id(text)[7:]
    sidecar = {"media_type": "image/png", "size": len(text), "created_at_ms": 1, "source": "meta"}
    store = store_of("meta", {f"objects/{digest}.bin": text, f"meta/{digest}.json": json.dumps(sidecar).encode()})
    assert verify_fast(store, [digest], engine()) == {}
    assert "double-encoded" in verify_one(store, digest).detail


edits = st.lists(
    st.tuples(
        st.integers(-60, 60),
        st.integers(0, 2),
        st.sampled_from([b"", b'"', b"\\", b"\\/", b"\\u0041", b" ", b"=", b"}", b",", b"A", b"AAAA", b"\xff", b"\0"]),
    ),
    max_size=2,
)


def edited(data, changes):
    data = bytearray(data)
    for place, removed, added in changes:
        start = place % len(data)
        data[start : start + removed] = added
    return bytes(data)


@settings(max_examples=300)
@given(st.sampled_from([10, 70_000]), edits, st.booleans())
def test_a_confirmed_file_is_one_that_a_json_parser_reads_as_that_blob(size, changes, id_follows):
    digest, files = blob_file(base64.b64encode(image(size=size)))
    text = edited(*files.values(), changes)
    digest = raw_id(text[34:-2])[7:] if id_follows else digest
    store = store_of("meerkat", {f"{digest[:2]}/{digest}.json": text})
    good = verify_fast(store, [digest], fastest_engine())
    assert good or changes
    if good:
        parsed = json.loads(text)
        assert raw_id(parsed["data"].encode(), parsed["media_type"])[7:] == digest
        assert astuple(verify_one(store, digest))[:5] == astuple(good[digest])[:5]


@settings(max_examples=300)
@given(edits)
def test_the_streaming_reader_of_huge_files_agrees_with_a_json_parser(changes):
    digest, files = blob_file(base64.b64encode(image(size=60)))
    (key,), text = files, edited(*files.values(), changes)
    try:
        _, expected = itemgetter("media_type", "data")(json.loads(text.decode()))
    except ValueError, KeyError:
        expected = Corrupt
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(envelope, "PARSE_LIMIT", 10)
        try:
            found = store_of("meerkat", {key: text}).get_unverified(BlobId.of(digest)).data
        except Corrupt:
            found = Corrupt
        except ReadFailed:
            assert changes
            return
    assert found == expected


@engines
def test_no_file_is_left_open(tmp_path, engine):
    store = open_store(tmp_path / "blobs")
    types = ["image/png", "image/PNG"] * 20
    digests = [store.put_bytes(kind, image(seed, 70_000)).blob_id.digest for seed, kind in enumerate(types)]
    os.truncate(tmp_path / "blobs" / "objects" / f"{digests[0]}.bin", 69_000)
    engine, before = engine(), len(os.listdir("/dev/fd"))
    assert set(verify_fast(store, digests, engine)) == set(digests[2::2])
    assert len(os.listdir("/dev/fd")) == before
    assert verify_one(store, digests[0]).status is Status.CORRUPT
