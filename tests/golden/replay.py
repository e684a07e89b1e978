"""Run a case of tests/interop/cases.py through blobkit, and put its answer into the shape of upstream's."""

import base64
import dataclasses
from pathlib import Path

import blobkit
from blobkit.adapters import open_store
from blobkit.ids import is_blob_id

GOLDEN = Path(__file__).parent
# The rest of these errors' texts comes from a JSON parser, a base64 decoder or the operating system.
FREE_TEXT = {"InvalidBase64", "ReadFailed", "WriteFailed", "DeleteFailed"}


def lay_out(files, folder):
    folder.mkdir()
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode("latin-1"))


def new_files(case, folder):
    """The blob files that running a case added to a meerkat-layout folder."""
    files = {f"{path.parent.name}/{path.name}": path for path in sorted(folder.glob("*/*.json"))}
    return {name: path.read_bytes().decode("latin-1") for name, path in files.items() if name not in case["files"]}


def refusal(kind, text):
    """An error, with as much of its text as both sides must agree on."""
    if kind == "Corrupt":
        text = text.partition(": ")[0]
    return {"error": kind} if kind in FREE_TEXT else {"error": kind, "text": text}


def blobkit_answer(case, folder):
    """Lay the case's files out in `folder`, which must not exist, and run it."""
    store = None
    if case["layout"]:
        lay_out(case["files"], folder)
        store = open_store(folder, case["layout"].removesuffix("_strict"))
    try:
        value = _call(store, case)
    except blobkit.BlobkitError as error:
        # A subclass that upstream has no name for counts as the error that it refines.
        kind = next(kind.__name__ for kind in type(error).__mro__ if kind.__name__ in blobkit.__all__)
        return refusal(kind, str(error))
    return {"ok": dataclasses.asdict(value) if dataclasses.is_dataclass(value) else value}


def _call(store, case):
    arguments = case["args"]
    blob_id, media_type, data, limit, messages = map(
        arguments.get, ["blob_id", "media_type", "data", "limit", "messages"]
    )
    match case["op"]:
        case "canonical_type":
            return blobkit.canonical_media_type(media_type)
        case "content_id":
            return blobkit.content_blob_id(media_type, data)
        case "meta_id":
            return blobkit.meta_blob_id(media_type, base64.b64decode(data))
        case "is_canonical_id":
            return is_blob_id(blob_id)
        case "put_image":
            return store.put_image(media_type, data)
        case "get":
            return store.get(blob_id)
        case "get_limited":
            return store.get_with_encoded_limit(blob_id, limit)
        case "exists":
            return store.exists(blob_id)
        case "delete":
            return store.delete(blob_id)
        case "attest":
            answer = store.attest_address(blob_id, blobkit.BlobPayload(blob_id, media_type, data))
            return answer is blobkit.BlobAddressAttestation.StoreAddress
        case "validate":
            return blobkit.validate_image_blob_payload(media_type, data, limit)
        case "verify":
            return blobkit.verify_stored_image_blob(store, blob_id, media_type, limit)
        case "verify_accepting":
            return blobkit.verify_stored_image_blob_accepting_store_address(store, blob_id, media_type, limit)
        case "ensure":
            return blobkit.ensure_stored_image_blob(store, media_type, data, limit)
        case "preflight":
            attest = case["layout"] != "meta_strict"
            return blobkit.preflight_messages_for_durable_fork(store, messages, attest=attest).messages
        case "realtime":
            return blobkit.hydrate_user_images_for_realtime_projection(store, messages, limit)
        case "hydrate":
            return blobkit.hydrate_messages_for_execution(store, messages, placeholders=arguments["placeholders"])
        case op:
            raise ValueError(f"unknown operation {op}")
