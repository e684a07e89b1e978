"""The store contract on every layout and backend, and on a user's own store."""

from contextlib import closing, contextmanager
from unittest import SkipTest

import pytest
from support import b64, image
from support.custom_backend import DictBackend
from support.custom_store import DictStore

from blobkit import BlobAddressAttestation, Corrupt, Payload
from blobkit.adapters import open_store
from blobkit.adapters.backends.memory import MemoryBackend

pytest.register_assert_rewrite("blobkit.conformance")
from blobkit.conformance import BackendConformance, BlobStoreConformance  # noqa: E402

pytest_plugins = ["support.s3_fixtures"]


class OnEveryBackend(BlobStoreConformance):
    @pytest.fixture(params=["local", "memory", "moto", "minio"])
    def store(self, request, tmp_path):
        from support.s3_fixtures import prefix_on

        location = {"local": tmp_path, "memory": "memory://"}.get(request.param)
        return open_store(location or prefix_on(request, request.param).url, self.layout)

    def damage(self, store, blob_id):
        key = store.locate(blob_id).removeprefix(f"{store.location}/")
        with closing(store.backend.open(key)) as file:
            data = bytearray(file.read(file.size))
        data[-12] = ord("A") if data[-12] != ord("A") else ord("B")
        with store.backend.stage() as staged:
            staged.write(bytes(data))
            staged.commit(key)


class TestMeerkatLayout(OnEveryBackend):
    layout = "meerkat"


class TestMetaLayout(OnEveryBackend):
    layout, attests = "meta", True


class TestCustomStore(BlobStoreConformance):
    @pytest.fixture
    def store(self):
        return DictStore()

    def damage(self, store, blob_id):
        store.blobs[blob_id] = "image/png", b64(image(99))


class AttestsByLookup(DictStore):
    def attest_address(self, blob_id, payload):
        return BlobAddressAttestation.StoreAddress if self.exists(blob_id) else BlobAddressAttestation.Unattested


class NeverDeletes(DictStore):
    def _delete(self, blob_id):
        pass


class IgnoresShards(DictStore):
    def pages(self, shards=None):
        return super().pages()


class KeepsTheFirstCopy(DictStore):
    @contextmanager
    def _stage(self, payload):
        with super()._stage(payload) as commit:
            yield lambda blob_id: blob_id in self.blobs or commit(blob_id)


class LowersTypes(DictStore):
    def _stage(self, payload):
        return super()._stage(Payload(payload.media_type.lower(), payload.is_text, payload.chunks))


@pytest.mark.parametrize(
    ("broken", "caught_by"),
    [
        (AttestsByLookup, "test_attestation_recomputes_and_never_looks_up"),
        (NeverDeletes, "test_delete_removes_one_blob_and_is_idempotent"),
        (IgnoresShards, "test_listing_is_sorted_and_shards_split_it"),
        (KeepsTheFirstCopy, "test_a_put_heals_damage"),
        (LowersTypes, "test_bytes_keep_their_type_as_given"),
    ],
)
def test_the_suite_fails_a_store_that_breaks_the_contract(broken, caught_by):
    with pytest.raises((AssertionError, Corrupt)):
        getattr(TestCustomStore(), caught_by)(broken())


def test_the_tests_of_damage_skip_without_a_hook():
    with pytest.raises(SkipTest):
        BlobStoreConformance().test_a_put_heals_damage(DictStore())


class TestEveryBackend(BackendConformance):
    @pytest.fixture(params=["local", "memory", "moto", "minio"])
    def backend(self, request, tmp_path):
        from support.s3_fixtures import prefix_on

        location = {"local": tmp_path, "memory": "memory://"}.get(request.param)
        return open_store(location or prefix_on(request, request.param).url).backend


class TestCustomBackend(BackendConformance):
    @pytest.fixture
    def backend(self):
        return DictBackend()


class ListsBackwards(MemoryBackend):
    def names(self, *arguments):
        return reversed(list(super().names(*arguments)))


class DeletesNothing(MemoryBackend):
    def delete(self, key):
        pass


@pytest.mark.parametrize(
    ("broken", "caught_by"),
    [
        (ListsBackwards, "test_names_are_in_order_and_within_their_bounds"),
        (DeletesNothing, "test_delete_removes_one_key_and_ignores_an_absent_one"),
    ],
)
def test_the_suite_fails_a_backend_that_breaks_the_contract(broken, caught_by):
    with pytest.raises(AssertionError):
        getattr(BackendConformance(), caught_by)(broken())
