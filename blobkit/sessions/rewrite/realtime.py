"""A document's realtime state, which binds each image of a live call to the key under which the caller sent it."""

import hashlib
from collections.abc import Mapping
from typing import Any

from blobkit.hashing.media import FORKABLE_SIGNATURES
from blobkit.sessions.writer import NewImage, unfinished
from blobkit.transcript.document import compact, copied

_IDENTITIES, _TOMBSTONES = "user_content_identities", "user_content_tombstones"


def following(state: dict[str, Any], outcomes: Mapping[str, NewImage | str]) -> dict[str, Any]:
    """The state after these images changed. A key follows its image, and is retired with one that became text."""
    state = copied(state)
    for key, identity in list(state.get(_IDENTITIES, {}).items()):
        if (new := outcomes.get(identity["blob_id"])) is None:
            continue
        if isinstance(new, NewImage) and new.ref.media_type in FORKABLE_SIGNATURES:
            identity.update(blob_id=str(new.ref.blob_id), media_type=new.ref.media_type)
            fingerprints = state["items"][identity["item_id"]]["user_content_segment_fingerprints"]
            fingerprints[str(identity["content_index"])] = _fingerprint(new)
        else:
            del state[_IDENTITIES][key]
            retired = sorted([key, *(each["idempotency_key"] for each in state.get(_TOMBSTONES, []))])
            state[_TOMBSTONES] = [{"idempotency_key": each} for each in retired]
    waiting = compact({key: value for key, value in state.items() if key != _IDENTITIES})
    if any(old.encode() in waiting for old in outcomes):
        raise unfinished("a realtime image that is not yet in its transcript")
    return state


def _fingerprint(image: NewImage) -> str:
    block = {"type": "image", "media_type": image.ref.media_type, "source": "blob", "blob_id": image.ref.blob_id}
    return "sha256:" + hashlib.sha256(compact([block])).hexdigest()
