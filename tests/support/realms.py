"""Small realms, made and read without blobkit."""

import base64
import fcntl
import json
from contextlib import contextmanager

from support import content_id, plant


def realm(folder, *images, realm_id="home"):
    folder.mkdir(parents=True)
    (folder / "realm_manifest.json").write_text(json.dumps({"realm_id": realm_id, "backend": "sqlite"}))
    for data in images:
        plant(folder / "blobs", "meerkat", content_id(data), data)
    return folder


def held(blobs):
    """The type and bytes under each id that the runtime would find."""
    found = {}
    for path in blobs.glob("??/*.json"):
        envelope = json.loads(path.read_bytes())
        if path.name.startswith(path.parent.name):
            found[f"sha256:{path.stem}"] = envelope["media_type"], base64.b64decode(envelope["data"])
    for path in blobs.glob("meta/*.json"):
        if (stored := blobs / "objects" / f"{path.stem}.bin").exists():
            sidecar, data = json.loads(path.read_bytes()), stored.read_bytes()
            assert sidecar["size"] == len(data)
            found[f"sha256:{path.stem}"] = sidecar["media_type"], data
    return found


def pngs(*images):
    """What `held` gives for these images under their content ids."""
    return {content_id(data): ("image/png", data) for data in images}


@contextmanager
def locked(path, mode=fcntl.LOCK_EX):
    with open(path, "a") as file:
        fcntl.flock(file, mode)
        yield
