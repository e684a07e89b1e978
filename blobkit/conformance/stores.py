"""The BlobStore contract as tests. Run them on a store of your own with pytest:

    class TestMyStore(BlobStoreConformance):
        @pytest.fixture
        def store(self, tmp_path):
            return MyStore(tmp_path)  # New and empty for each test.

Every expected id is computed here, from the standard library.
"""

import base64
import hashlib
import io
import pickle
import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from unittest import SkipTest, TestCase

from blobkit.errors import Corrupt, InvalidId, NotFound, ReadLimitExceeded, WriteFailed, WriteLimitExceeded
from blobkit.hashing.payload import Payload
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId
from blobkit.scan.fast import verify_batch
from blobkit.scan.verdicts import Status
from blobkit.store.base import BlobStore
from blobkit.store.values import BinaryBlobPayload, BlobAddressAttestation, BlobInfo, BlobPayload, BlobRef

_raises = TestCase().assertRaises
_PNG = "image/png"
_LARGE = 700_001  # Several chunks, and no whole number of base64 groups.


def _image(seed: int = 0, size: int = 100) -> bytes:
    return b"\x89PNG\r\n\x1a\n" + random.Random(seed).randbytes(size - 8)


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _raw_id(data: bytes, media_type: str = _PNG) -> BlobId:
    return BlobId.of(hashlib.sha256(media_type.encode() + b"\0" + data).hexdigest())


def _content_id(data: bytes, media_type: str = _PNG) -> BlobId:
    return _raw_id(base64.b64encode(data), media_type)


_DATA, _OTHER = _image(0), _image(1)
_TEXT, _ID, _RAW_ID = _text(_DATA), _content_id(_DATA), _raw_id(_DATA)


class BlobStoreConformance:
    """Subclass it, and give a `store` fixture. Override `damage` to have the tests of damage and healing run too."""

    attests = False
    """Whether the store answers StoreAddress for a raw-bytes id, as Meta's does."""

    def damage(self, store: BlobStore, blob_id: BlobId) -> None:
        """Change a stored blob's payload behind the store's back."""
        raise SkipTest("this store gives no way to damage a blob")

    # meerkat's face

    def test_an_image_comes_back_under_its_content_id(self, store: BlobStore) -> None:
        assert store.put_image(_PNG, _TEXT) == BlobRef(_ID, _PNG)
        assert store.get(_ID) == store.get_unverified(_ID) == BlobPayload(_ID, _PNG, _TEXT)
        assert store.exists(_ID)
        assert store.info(_ID) == BlobInfo(_ID, _PNG, len(_DATA))
        assert store.prove(_ID).recipe is Recipe.MEERKAT

    def test_a_put_makes_the_type_canonical_and_knows_no_aliases(self, store: BlobStore) -> None:
        assert store.put_image(" Image/PNG; x=1", _TEXT) == BlobRef(_ID, _PNG)
        assert store.get(_ID).media_type == _PNG
        assert store.put_artifact("image/jpg", _TEXT) == BlobRef(_content_id(_DATA, "image/jpg"), "image/jpg")

    def test_an_empty_payload_is_a_blob(self, store: BlobStore) -> None:
        assert store.put_image(_PNG, "").blob_id == _raw_id(b"")
        assert store.get_bytes(_raw_id(b"")).data == b""

    def test_text_that_is_no_base64_is_kept_exactly_or_refused(self, store: BlobStore) -> None:
        text = '{"note": "caf\u00e9\\n"}'
        try:
            blob_id = store.put_artifact("application/json", text).blob_id
        except WriteFailed:
            assert list(store.ids()) == []
        else:
            assert (blob_id, store.get(blob_id).data) == (_raw_id(text.encode(), "application/json"), text)

    def test_an_absent_blob_is_not_found(self, store: BlobStore) -> None:
        assert not store.exists(_ID)
        for read in _reads(store):
            _raises(NotFound, read, _ID)

    def test_a_malformed_id_is_refused(self, store: BlobStore) -> None:
        store.put_image(_PNG, _TEXT)
        for malformed in ("sha256:../../x", _ID.digest, _ID.upper(), _ID + "\n", _ID[:-1], ""):
            for call in (*_reads(store), store.exists, store.delete):
                _raises(InvalidId, call, malformed)

    def test_delete_removes_one_blob_and_is_idempotent(self, store: BlobStore) -> None:
        store.put_image(_PNG, _TEXT)
        kept = store.put_image(_PNG, _text(_OTHER)).blob_id
        store.delete(_ID)
        store.delete(_ID)
        assert (store.exists(_ID), list(store.ids())) == (False, [kept])

    def test_limits_count_encoded_bytes(self, store: BlobStore) -> None:
        store.max_blob_bytes = len(_TEXT) - 1
        _raises(WriteLimitExceeded, store.put_image, _PNG, _TEXT)
        assert list(store.ids()) == []
        store.max_blob_bytes = len(_TEXT)
        store.put_image(_PNG, _TEXT)
        assert store.get_with_encoded_limit(_ID, len(_TEXT)).data == _TEXT
        _raises(ReadLimitExceeded, store.get_with_encoded_limit, _ID, len(_TEXT) - 1)

    # Meta's binary face

    def test_bytes_get_the_raw_id_and_both_faces_read_both_ids(self, store: BlobStore) -> None:
        assert store.put_bytes(_PNG, _DATA) == BlobRef(_RAW_ID, _PNG)
        store.put_image(_PNG, _TEXT)
        for blob_id in (_ID, _RAW_ID):
            assert store.get_bytes(blob_id) == BinaryBlobPayload(blob_id, _PNG, len(_DATA), _DATA)
            assert store.get(blob_id).data == _TEXT
        assert store.prove(_RAW_ID).recipe is Recipe.META

    def test_bytes_keep_their_type_as_given(self, store: BlobStore) -> None:
        assert store.put_bytes("Image/PNG", _DATA).blob_id == _raw_id(_DATA, "Image/PNG")
        legacy = store.put_bytes_addressed(_content_id(_DATA, "Image/PNG"), "Image/PNG", _DATA).blob_id
        assert (store.prove(legacy).recipe, store.get(legacy).media_type) == (Recipe.META_LEGACY, "Image/PNG")

    def test_an_addressed_put_needs_proof(self, store: BlobStore) -> None:
        _raises(Corrupt, store.put_bytes_addressed, _ID, _PNG, _OTHER)
        _raises(Corrupt, store.put_bytes_addressed, _ID, _PNG, _TEXT.encode())  # Encoded twice.
        assert list(store.ids()) == []
        assert store.put_bytes_addressed(_ID, _PNG, _DATA) == BlobRef(_ID, _PNG)

    def test_a_good_blob_is_never_replaced_by_another_payload_with_its_id(self, store: BlobStore) -> None:
        blob_id = store.put_artifact("text/plain", _TEXT).blob_id
        _raises(WriteFailed, store.put_bytes, "text/plain", _TEXT.encode())
        assert store.get_bytes(blob_id).data == _DATA

    # Attestation

    def test_attestation_recomputes_and_never_looks_up(self, store: BlobStore) -> None:
        def attested(blob_id: BlobId, media_type: str, data: str) -> bool:
            answer = store.attest_address(blob_id, BlobPayload(blob_id, media_type, data))
            return answer is BlobAddressAttestation.StoreAddress

        assert attested(_RAW_ID, _PNG, _TEXT) == self.attests
        store.put_bytes(_PNG, _DATA)
        assert attested(_RAW_ID, _PNG, _TEXT) == self.attests
        assert not attested(_RAW_ID, _PNG, _text(_OTHER))
        assert not attested(_RAW_ID, "image/jpeg", _TEXT)
        assert not attested(_RAW_ID, _PNG, _TEXT + "\n")
        assert not attested(_content_id(_DATA, "Image/PNG"), "Image/PNG", _TEXT)

    # Streams

    def test_a_stream_may_be_cut_anywhere(self, store: BlobStore) -> None:
        data, cuts = _image(2, _LARGE), [0, 1, 1, 5, 70_000, 500_001, _LARGE]
        blob_id = store.put(Payload(_PNG, False, (data[start:stop] for start, stop in pairwise(cuts)))).blob_id
        assert blob_id == _content_id(data)
        assert store.get_into(blob_id, file := io.BytesIO()) == BlobInfo(blob_id, _PNG, _LARGE)
        with store.open(blob_id) as opened:
            assert opened.read() == file.getvalue() == data

    def test_a_stream_that_fails_stores_nothing(self, store: BlobStore) -> None:
        def chunks() -> Iterator[bytes]:
            yield _DATA
            raise KeyboardInterrupt

        _raises(KeyboardInterrupt, store.put, Payload(_PNG, False, chunks()))
        assert not any(page.digests or page.strays for page in store.pages())

    def test_threads_may_put_the_same_blobs_through_one_writer(self, store: BlobStore) -> None:
        images = [_image(seed % 3) for seed in range(6)]
        with store.writer() as writer, ThreadPoolExecutor(4) as threads:
            puts = list(threads.map(writer.put, [Payload.of_bytes(_PNG, data) for data in images]))
            assert not writer.put(Payload.of_bytes(_PNG, _DATA)).written
        assert [store.get_bytes(put.ref.blob_id).data for put in puts] == images

    # Listing and scanning

    def test_listing_is_sorted_and_shards_split_it(self, store: BlobStore) -> None:
        assert list(store.ids()) == []
        stored = sorted(store.put_bytes(_PNG, _image(seed)).blob_id for seed in range(5))
        assert list(store.ids()) == stored
        cut = int(stored[2].digest[:2], 16)
        pages = [page for part in (range(cut), range(cut, cut + 1), range(cut + 1, 256)) for page in store.pages(part)]
        assert [page.shard for page in pages] == list(range(256))
        assert [(page.shard, found) for page in pages for found in page.digests] == [
            (int(blob_id.digest[:2], 16), blob_id.digest) for blob_id in stored
        ]
        assert store.resolve(stored[2].digest[:8]) == stored[2]

    def test_a_scan_names_each_recipe_and_size(self, store: BlobStore) -> None:
        ids = [store.put_image(_PNG, _TEXT).blob_id, store.put_bytes(_PNG, _image(2, _LARGE)).blob_id, _RAW_ID]
        found = [
            (each.status, each.recipe, each.size) for each in verify_batch(store, [blob_id.digest for blob_id in ids])
        ]
        assert found == [
            (Status.OK, Recipe.MEERKAT, len(_DATA)),
            (Status.OK, Recipe.META, _LARGE),
            (Status.ABSENT, None, None),
        ]

    def test_a_store_that_crosses_processes_reaches_the_same_blobs_when_pickled(self, store: BlobStore) -> None:
        if not store.crosses_processes:
            raise SkipTest("this store stays in one process")
        copy = pickle.loads(pickle.dumps(store))
        store.put_image(_PNG, _TEXT)
        assert copy.get(_ID).data == _TEXT

    # Damage

    def test_damage_is_corrupt_and_no_byte_of_it_is_handed_over(self, store: BlobStore) -> None:
        store.put_image(_PNG, _TEXT)
        self.damage(store, _ID)
        for read in _reads(store):
            _raises(Corrupt, read, _ID)
        _raises(Corrupt, store.get_into, _ID, file := io.BytesIO())
        assert (file.getvalue(), store.exists(_ID), list(store.ids())) == (b"", True, [_ID])
        assert verify_batch(store, [_ID.digest])[0].status is Status.CORRUPT

    def test_a_put_heals_damage(self, store: BlobStore) -> None:
        store.put_image(_PNG, _TEXT)
        self.damage(store, _ID)
        store.put_image(_PNG, _TEXT)
        assert (store.get(_ID).data, list(store.ids())) == (_TEXT, [_ID])


def _reads(store: BlobStore) -> list[Callable[[str], object]]:
    limited = partial(store.get_with_encoded_limit, max_encoded_bytes=1 << 20)
    return [store.get, limited, store.get_bytes, store.open, store.prove]
