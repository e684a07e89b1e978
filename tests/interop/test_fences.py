"""Each side refuses a blob write while the other holds a realm's maintenance fence."""

import pytest
from cases import CONTENT_ID, PNG, b64
from compare import ask
from upstream import Driver, UpstreamError

from blobkit import MaintenanceFenceHeld
from blobkit.adapters import open_store
from blobkit.adapters.home.fences import exclusive_lock

IMAGE = {"media_type": "image/png", "data": b64(PNG)}


@pytest.fixture
def realm(tmp_path):
    (tmp_path / "realm_manifest.json").write_text('{"realm_id":"demo","backend":"jsonl","created_at":"1"}')
    return tmp_path


def test_blobkit_only_reads_while_meerkat_holds_the_fence(driver, realm):
    store = open_store(realm)
    store.put_image(**IMAGE)
    with Driver() as holder:
        holder.fence_realm(path=realm)
        theirs = ask(driver, "put_image", store={"meerkat": realm / "blobs"}, **IMAGE)
        for write in (lambda: store.put_image("image/png", ""), lambda: store.delete(CONTENT_ID)):
            with pytest.raises(MaintenanceFenceHeld) as caught:
                write()
            assert str(caught.value) == theirs["text"]
        assert list(store.ids()) == [CONTENT_ID]
        assert store.get_bytes(CONTENT_ID).data == PNG
    store.delete(CONTENT_ID)
    assert list(store.ids()) == []


def test_meerkat_does_not_write_while_blobkit_holds_the_fence(driver, realm):
    theirs = {"meerkat": realm / "blobs"}
    with exclusive_lock(realm / "realm.mfence"):
        assert ask(driver, "put_image", store=theirs, **IMAGE)["error"] == "MaintenanceFenceHeld"
        assert not open_store(realm).exists(CONTENT_ID)
        open_store(realm).put_image(**IMAGE)
        assert ask(driver, "delete", store=theirs, blob_id=CONTENT_ID)["error"] == "MaintenanceFenceHeld"
    assert driver.put_image(store=theirs, **IMAGE)["blob_id"] == CONTENT_ID


def test_a_write_in_progress_admits_meerkats_writes_but_not_its_maintenance(driver, realm):
    with Driver() as maintenance:
        with open_store(realm).writer():
            assert driver.put_image(store={"meerkat": realm / "blobs"}, **IMAGE)["blob_id"] == CONTENT_ID
            with pytest.raises(UpstreamError, match="fence"):
                maintenance.fence_realm(path=realm)
        maintenance.fence_realm(path=realm)


@pytest.mark.meta
def test_blobkit_does_not_write_while_meta_holds_its_fence(driver, tmp_path):
    (tmp_path / "runtime.sqlite").touch()
    with Driver() as holder:
        holder.fence_meta(path=tmp_path)
        with pytest.raises(MaintenanceFenceHeld):
            open_store(tmp_path).put_image(**IMAGE)
        assert not open_store(tmp_path).exists(CONTENT_ID)
        # Meta's own blob store takes no lock.
        assert driver.put_image(store={"meta": tmp_path / "blobs"}, **IMAGE)["blob_id"] == CONTENT_ID
    open_store(tmp_path).delete(CONTENT_ID)
