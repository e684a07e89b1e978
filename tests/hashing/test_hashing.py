"""The three recipes, against OpenSSL's vectors and the standard library."""

import base64
import json
import os
from itertools import pairwise

import pytest
from hypothesis import given, strategies as st
from support import DATA, ShortReads, b64, content_id, image, raw_id

import blobkit
from blobkit import BadInput, BlobId, InvalidBase64, InvalidId, Payload, Recipe
from blobkit.hashing import codec
from blobkit.hashing.digests import digest
from blobkit.hashing.payload import CHUNK
from blobkit.ids import pasted_digest

VECTORS = json.loads((DATA / "vectors.json").read_text())
HEX = "37ecc430eadc708f3fbefa16496b3303baced1942eb4ca298422a5b90d1b8f2d"
cuts = st.lists(st.integers(0, 400), max_size=8)


def cut(data, at):
    return [data[start:stop] for start, stop in pairwise([0, *sorted(at), None])]


@pytest.mark.parametrize("row", VECTORS, ids=range(len(VECTORS)))
def test_every_vector(row, tmp_path):
    media_type, text, data = row["media_type"], row["base64"], base64.b64decode(row["base64"])
    expected = {recipe: row[recipe] for recipe in Recipe}
    assert blobkit.canonical_media_type(media_type) == row["canonical"]
    assert blobkit.content_blob_id(media_type, text) == row["meerkat"]
    assert blobkit.meta_blob_id(media_type, data) == row["meta"]
    assert blobkit.meta_legacy_blob_id(media_type, text) == row["meta-legacy"]
    assert digest(Payload.of_text(media_type, text)).ids == expected
    (tmp_path / "file").write_bytes(data)
    assert blobkit.digest_file(tmp_path / "file", media_type).ids == expected


@given(st.binary(max_size=300), cuts, st.booleans())
def test_no_chunking_changes_an_id(data, at, as_text):
    found = digest(Payload("image/png", as_text, cut(base64.b64encode(data) if as_text else data, at)))
    assert (found.meerkat, found.meta, found.size) == (content_id(data), raw_id(data), len(data))


@given(st.binary(max_size=300), st.integers(1, 9), st.booleans())
def test_no_short_read_changes_an_id(data, most, as_text):
    file = ShortReads(base64.encodebytes(data) if as_text else data, most)
    found = digest(blobkit.stream_payload(file, "image/png", base64=as_text))
    assert (found.meerkat, found.meta) == (content_id(data), raw_id(data))


@pytest.mark.parametrize("chunks", [8, 9, 11, 12, 13, 40])
def test_a_long_stream_may_end_anywhere_in_the_second_threads_work(chunks):
    data = image(size=chunks * CHUNK + 1)
    assert digest(Payload.of_bytes("image/png", data)).meerkat == content_id(data)


def test_a_file_that_takes_two_threads(tmp_path):
    (tmp_path / "file").write_bytes(data := image(size=5_000_001))
    found = blobkit.digest_file(tmp_path / "file")
    assert (found.media_type, found.meerkat, found.meta) == ("image/png", content_id(data), raw_id(data))


@given(st.text("AQgw/=-\n", max_size=13), cuts)
def test_only_canonical_base64_decodes_whole_or_in_pieces(text, at):
    try:
        expected = base64.b64decode(text)
    except ValueError:
        expected = None
    pieces = Payload("", True, cut(text.encode(), at))
    for decode in (lambda: codec.decode(text), lambda: b"".join(pieces.as_bytes())):
        if expected is not None and b64(expected) == text:
            assert decode() == expected
        else:
            with pytest.raises(InvalidBase64):
                decode()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("iVBO-w0KGgo=", "URL-safe"), ("iVBORw0KGgo", "padding"), ("iVBORw0KGgp=", "trailing bits"), ("iVBO\n", "space")],
)
def test_the_gates_name_what_is_wrong_with_base64(text, cause):
    with pytest.raises(InvalidBase64, match=cause):
        blobkit.validate_image_blob_payload("image/png", text)


def test_the_library_hashes_text_exactly_as_given():
    assert blobkit.content_blob_id("image/png", "iVBORw0KGgo=\n") == raw_id(b"iVBORw0KGgo=\n")


def test_a_file_that_changes_while_it_is_hashed_gets_no_id(tmp_path):
    (path := tmp_path / "file").write_bytes(image(size=500_000))
    with blobkit.open_file(path) as payload, pytest.raises(BadInput, match="changed"):
        digest(payload.watched(lambda _: os.truncate(path, 400_000)))


@pytest.mark.parametrize(
    "text",
    ["", HEX, f"sha256:{HEX}\n", f"sha256:{HEX.upper()}", f"sha256:{HEX[1:]}", f" sha256:{HEX}", "sha256:../../x", 5],
)
def test_the_library_takes_one_spelling_of_an_id(text):
    with pytest.raises(InvalidId):
        BlobId(text)


@pytest.mark.parametrize(
    "text",
    [
        HEX,
        f"SHA256:{HEX.upper()}",
        f'"sha256:{HEX}",',
        f"\u201csha256:{HEX}\u201d\r\n",
        f"blob:sha256:{HEX}",
        f"/blobs/sha256:{HEX}",
        f"https://gateway.example/blobs/sha256%3A{HEX}?auth_token=x",
        f"/srv/realm/blobs/37/{HEX}.json",
        f"objects\\{HEX}.bin",
    ],
)
def test_an_id_is_understood_as_people_paste_it(text):
    assert pasted_digest(text) == HEX


@pytest.mark.parametrize("prefix", ["row-sha256:", "head-sha256:", "rewrite:sha256:"])
def test_another_digest_of_meerkats_is_named_for_what_it_is(prefix):
    with pytest.raises(BadInput, match="not a blob id"):
        pasted_digest(prefix + HEX)


@given(st.lists(st.sampled_from(["sha256:", "blob:", HEX, HEX[:9], "../", "/", ".json", '"', "\n", "\0", "\u0661"])))
def test_whatever_is_pasted_gives_hex_digits_or_a_clear_error(parts):
    try:
        found = pasted_digest("".join(parts))
    except BadInput, InvalidId:
        return
    assert 8 <= len(found) <= 64
    assert set(found) <= set("0123456789abcdef")
