"""Sessions of the real deployments with images of a test's own, and pictures for them."""

import base64
import io
import json
import random

from PIL import Image

from support import b64, plant, raw_id
from support.cures import authority, bodies, transcripts
from support.stored import block, change_body, user

SOUND = "01a2d7d1-0111-7750-94b4-2d30ee933c88"
"""The session of the jsonl realm that needs no cure."""


def picture(file_format, mode="RGB", size=(8, 6), seed=0, **options):
    noise = Image.frombytes("RGBA", size, random.Random(seed).randbytes(4 * size[0] * size[1])).convert(mode)
    noise.save(file := io.BytesIO(), file_format, **options)
    return file.getvalue()


def animation():
    frames = [Image.new("P", (8, 6), colour) for colour in ("red", "blue")]
    frames[0].save(file := io.BytesIO(), "GIF", save_all=True, append_images=frames[1:])
    return file.getvalue()


def stored(folder, data, media_type, blob_id=None, declared=None):
    """Plant an image in a realm, and give a block that refers to it."""
    blob_id = blob_id or raw_id(data, media_type)
    plant(folder / "blobs", "meerkat", blob_id, data, media_type)
    return block(blob_id, declared or media_type)


def say(folder, session_id, *blocks):
    """Append a user's message to a WholeBlob session."""
    change_body(authority(folder), session_id, lambda body: body["messages"].append(user(*blocks)))


def last_said(folder, session_id):
    return transcripts(folder)[session_id][-1]["content"]


def metadata(folder, session_id):
    return json.loads(bodies(folder)[session_id])["metadata"]


def wedge(folder, session_id, *, shorter=False):
    """Make a WholeBlob session's live transcript part from its history graph, and forget its event log."""

    def change(body):
        if shorter:
            del body["messages"][2:]
        else:
            body["messages"][0]["content"] = "edited"

    change_body(authority(folder), session_id, change)
    (folder / ".rkat/events" / f"{session_id}.jsonl").unlink(missing_ok=True)


def holding(folder, data):
    """The files with a telling piece of the bytes, or of their base64 in any alignment."""
    middle = data[len(data) // 2 :][:45]
    pieces = [middle, *(base64.b64encode(middle[skip : skip + 39]) for skip in range(3))]
    pieces += [",".join(map(str, each)).encode() for each in pieces]
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(str(path.relative_to(folder)) for path in files if any(map(path.read_bytes().__contains__, pieces)))


def inline(data, media_type="image/png"):
    return {"type": "image", "media_type": media_type, "source": "inline", "data": b64(data)}
