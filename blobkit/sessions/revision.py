"""A transcript's revision: the digest by which meerkat names a list of messages."""

import hashlib
from collections.abc import Iterable
from typing import Any

from blobkit.hashing.recipes import content_blob_id
from blobkit.store.values import BlobRef
from blobkit.transcript.document import Message, compact, copied
from blobkit.transcript.images import images, is_only_text, objects

_EPOCH = "1970-01-01T00:00:00Z"
_BOOKKEEPING = {
    "user": ("identity",),
    "block_assistant": ("identity", "assistant_message_id"),
    "system_notice": ("runtime_origin",),
}


def revision(messages: Iterable[Message]) -> str:
    """meerkat's digest of messages that are spelled as meerkat writes them. Blob ids count as written."""
    return revision_of_rows(map(hashed_row, messages))


def revision_of_rows(rows: Iterable[bytes]) -> str:
    """The revision of messages that `hashed_row` has prepared, so that several spans share that work."""
    return "sha256:" + hashlib.sha256(b"[" + b",".join(rows) + b"]").hexdigest()


def hashed_row(message: Message) -> bytes:
    return compact(hashed_form(message))


def hashed_form(message: Message) -> Message:
    """The message without times and delivery records, with each inline image under its content id."""
    form = message | {"created_at": _EPOCH}
    for key in _BOOKKEEPING.get(form["role"], ()):
        form.pop(key, None)
    if is_only_text(form):
        return form
    form = copied(form)
    for image in images([form]):
        if image.is_inline:
            image.refer_to(BlobRef(content_blob_id(image.media_type, image.data), image.media_type))
    parts = [part for key in ("results", "blocks") for _, part in objects(form, key)]
    for part in parts:
        match part:
            case {"type": "comms"}:
                part.pop("delivery_id", None)
                part.pop("in_reply_to", None)
            case {"block_type": "tool_use", "data": {"args": arguments} as call}:
                call["args"] = with_sorted_keys(arguments)
    for holder in (form, *parts):
        for _, block in objects(holder, "content"):
            if block.get("type") == "structured":
                block["data"] = with_sorted_keys(block.get("data"))
    return form


def with_sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: with_sorted_keys(value[key]) for key in sorted(value)}
    return list(map(with_sorted_keys, value)) if isinstance(value, list) else value
