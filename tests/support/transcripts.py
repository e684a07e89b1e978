"""Sessions with images in each position that meerkat reads, made without blobkit."""

import json

from support import JPEG, b64, image, plant, raw_id

SESSION_ID = "01900000-0000-7000-8000-000000000001"
TIME = "2026-01-01T00:00:00Z"
IMAGES = [
    (image(1), "image/png"),
    (image(2, signature=JPEG), "image/jpeg"),
    (image(3), "image/png"),
    (image(4), "image/png"),
]


def block(blob_id, media_type="image/png"):
    return {"type": "image", "media_type": media_type, "source": "blob", "blob_id": blob_id}


def inline(data, media_type="image/png"):
    return {"type": "image", "media_type": media_type, "source": "inline", "data": b64(data)}


def user(*blocks):
    return {"role": "user", "content": list(blocks), "created_at": TIME}


def assistant(block_type="text", **data):
    blocks = [{"block_type": block_type, "data": data or {"text": "ok"}}]
    return {"role": "block_assistant", "blocks": blocks, "stop_reason": "end_turn", "created_at": TIME}


def call(tool_id="t1"):
    return assistant("tool_use", id=tool_id, name="look", args={})


def results(*blocks, tool_id="t1"):
    answer = {"tool_use_id": tool_id, "content": list(blocks), "is_error": False}
    return {"role": "tool_results", "results": [answer], "created_at": TIME}


def everywhere(id_of):
    """IMAGES, in a user message (0), a tool result (2), a notice (3) and an assistant image (4)."""
    first, second, third, fourth = (block(id_of(*each), each[1]) for each in IMAGES)
    event = {"type": "external_event", "source": "hook", "event_type": "photo", "content": [third]}
    generated = assistant(
        "image",
        image_id=SESSION_ID,
        blob_ref={"blob_id": fourth["blob_id"], "media_type": "image/png"},
        media_type="image/png",
        width=1,
        height=1,
        revised_prompt={"disposition": "not_requested"},
        meta={"provider": "not_emitted"},
    )
    notice = {"role": "system_notice", "kind": "external_event", "blocks": [event], "created_at": TIME}
    return [user(first), call(), results(second), notice, generated]


def plant_images(blobs, layout="meta", id_of=raw_id):
    """Store IMAGES, and give the files that hold them."""
    return [plant(blobs, layout, id_of(data, media_type), data, media_type) for data, media_type in IMAGES]


def document(messages, **fields):
    stamp = {"secs_since_epoch": 1790000000, "nanos_since_epoch": 0}
    envelope = {"version": 4, "id": SESSION_ID, "messages": messages, "created_at": stamp, "updated_at": stamp}
    return envelope | {"metadata": {}} | fields


def save(path, messages, **fields):
    path.write_text(json.dumps(document(messages, **fields)))
    return path
