"""The fork preflight and hydration, as library calls."""

import copy

import pytest
from support import b64, content_id, flip, image, raw_id, tree
from support.transcripts import IMAGES, block, everywhere, inline, plant_images, user

import blobkit
from blobkit.adapters import open_store


def test_raw_references_in_all_four_positions_give_a_child_that_passes_the_strict_gate(tmp_path):
    plant_images(tmp_path)
    store, source, before = open_store(tmp_path), everywhere(raw_id), tree(tmp_path)
    result = blobkit.preflight_messages_for_durable_fork(store, source)
    assert result.messages == everywhere(content_id)
    assert [(each.old, each.new) for each in result.rehomed] == [(raw_id(*i), content_id(*i)) for i in IMAGES]
    assert blobkit.preflight_messages_for_durable_fork(store, result.messages, attest=False).rehomed == []
    assert source == everywhere(raw_id)
    assert before.items() <= tree(tmp_path).items()


@pytest.mark.parametrize(("layout", "attest"), [("meerkat", True), ("meta", False)])
def test_without_attestation_a_raw_reference_is_an_identity_mismatch(tmp_path, layout, attest):
    plant_images(tmp_path, layout)
    with pytest.raises(blobkit.BlobIdentityMismatch) as error:
        blobkit.preflight_messages_for_durable_fork(open_store(tmp_path), everywhere(raw_id), attest=attest)
    assert error.value.args == (raw_id(*IMAGES[0]), content_id(*IMAGES[0]))


@pytest.mark.parametrize("position", range(4))
def test_one_flipped_bit_in_any_position_is_an_identity_mismatch(tmp_path, position):
    data, media_type = IMAGES[position]
    flipped = data[:-1] + bytes([data[-1] ^ 1])
    plant_images(tmp_path)[position].write_bytes(flipped)
    with pytest.raises(blobkit.BlobIdentityMismatch) as error:
        blobkit.preflight_messages_for_durable_fork(open_store(tmp_path), everywhere(raw_id))
    assert error.value.args == (raw_id(data, media_type), content_id(flipped, media_type))


def test_externalizing_and_hydrating_undo_each_other():
    store, source = open_store("memory://"), [user(inline(image(1))), user(inline(image(2)))]
    before = copy.deepcopy(source)
    stored = blobkit.externalize_messages_from(store, source, 1)
    assert stored == [source[0], user(block(content_id(image(2))))]
    assert blobkit.hydrate_messages_for_execution(store, stored) == source == before


def test_a_repeated_image_counts_again_in_the_realtime_budget():
    store = open_store("memory://")
    messages = [user(block(store.put_image("image/png", b64(image(size=99))).blob_id))] * 2
    assert (
        blobkit.hydrate_user_images_for_realtime_projection(store, messages, 198) == [user(inline(image(size=99)))] * 2
    )
    with pytest.raises(blobkit.CumulativeBudgetExceeded):
        blobkit.hydrate_user_images_for_realtime_projection(store, messages, 197)


def test_a_placeholder_never_hides_damage(tmp_path):
    flip(plant_images(tmp_path)[0])
    with pytest.raises(blobkit.Corrupt):
        blobkit.hydrate_messages_for_execution(open_store(tmp_path), everywhere(raw_id), placeholders=True)


def test_a_gate_opens_each_file_of_a_meta_blob_once(monkeypatch):
    store, opened = open_store("memory://", "meta"), []
    blob_id = store.put_image("image/png", b64(image())).blob_id
    monkeypatch.setattr(store.backend, "open", lambda key, real=store.backend.open: opened.append(key) or real(key))
    assert blobkit.verify_stored_image_blob(store, blob_id, "image/png").blob_ref.blob_id == blob_id
    assert opened == [f"meta/{blob_id.digest}.json", f"objects/{blob_id.digest}.bin"]
