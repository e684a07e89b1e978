"""Give one case to both sides. They must agree, unless docs/compatibility.md lists the difference."""

import base64
import binascii
import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cases import b64, sha256_id
from golden.replay import blobkit_answer, lay_out, new_files, refusal
from upstream import UpstreamError

WRITES = {"put_image", "delete", "ensure", "preflight"}
# Ids, gates, the preflight and realtime hydration are not among these: there, no difference is allowed.
STORE_CALLS = {"get", "get_limited", "exists", "delete", "attest", "hydrate"}


@dataclass(frozen=True)
class Verdict:
    upstream: str
    """The kind of upstream's error, or `ok`."""
    difference: str | None = None
    """The name of a deliberate difference."""
    disagreement: str | None = None


def ask(driver, op, **arguments):
    try:
        return {"ok": driver.call(op, arguments)}
    except UpstreamError as error:
        return refusal(error.kind, error.display)


def upstream_answer(driver, case, folder):
    """As `blobkit_answer`, from the real code."""
    if not case["layout"]:
        return ask(driver, case["op"], **case["args"])
    lay_out(case["files"], folder)
    return ask(driver, case["op"], store={case["layout"]: folder}, **case["args"])


def compare(driver, case):
    with tempfile.TemporaryDirectory() as scratch:
        their_folder, our_folder = Path(scratch, "upstream"), Path(scratch, "blobkit")
        theirs, ours = upstream_answer(driver, case, their_folder), blobkit_answer(case, our_folder)
        kind = theirs.get("error", "ok")
        difference, theirs = deliberate(driver, case, their_folder, theirs) or (None, theirs)
        if ours == theirs and case["op"] in WRITES:
            theirs, ours = (_contents(driver, case, folder) for folder in (their_folder, our_folder))
    if ours == theirs:
        return Verdict(kind, difference)
    return Verdict(kind, None, f"expected: {theirs!s:.600}\nblobkit:  {ours!s:.600}\ncase: {json.dumps(case):.3000}")


def _contents(driver, case, folder):
    """What upstream reads from a folder after a write, and the bytes of each new meerkat-layout file."""
    paths = [path for path in folder.glob("*/*") if re.fullmatch(r"[0-9a-f]{64}\.(json|bin)", path.name)]
    store = {case["layout"]: folder}
    found = {stem: ask(driver, "get", store=store, blob_id=f"sha256:{stem}") for stem in {path.stem for path in paths}}
    return found | (new_files(case, folder) if case["layout"] == "meerkat" else {})


def _strict_base64(text):
    """The decoded bytes, or None."""
    try:
        data = base64.b64decode(text)
    except binascii.Error, ValueError:
        return None
    return data if b64(data) == text else None


def _double_encoded(driver, media_type, data):
    is_image = driver.canonical_type(media_type=media_type).startswith("image/")
    return is_image and bool(data) and _strict_base64(data.decode("latin-1")) is not None


def _proven(driver, blob_id, media_type, data):
    """Whether a recipe gives the payload this id, worked out without blobkit."""
    if blob_id in (driver.content_id(media_type=media_type, data=data), sha256_id(media_type, data.encode())):
        return True
    raw = _strict_base64(data)
    return raw is not None and blob_id == sha256_id(media_type, raw) and not _double_encoded(driver, media_type, raw)


def deliberate(driver, case, folder, theirs):
    """The difference that applies to this case, if one does, and the answer that blobkit must then give."""
    op, arguments = case["op"], case["args"]
    if op not in STORE_CALLS:
        return None
    if op == "attest":
        data = _strict_base64(arguments["data"])
        if theirs == {"ok": True} and _double_encoded(driver, arguments["media_type"], data):
            return "double-encoded images are not attested", {"ok": False}
        return None
    for blob_id in _hydrated_ids(arguments["messages"]) if op == "hydrate" else [arguments["blob_id"]]:
        if case["layout"] == "meta" and not driver.is_canonical_id(blob_id=blob_id):
            return "a malformed id is InvalidId", refusal("InvalidId", f"invalid non-canonical blob id: {blob_id}")
        corrupt = refusal("Corrupt", f"blob {blob_id} is corrupt")
        try:
            payload = driver.get(store={case["layout"]: folder}, blob_id=blob_id)
        except UpstreamError as error:
            if error.kind == "NotFound" and arguments.get("placeholders"):
                continue
            if error.kind not in ("Corrupt", "ReadFailed") or op == "delete":
                return None
            if op == "exists":
                return "a damaged object exists", {"ok": True}
            if "invalid legacy blob base64" in error.display:
                return "text in Meta's fallback is read", _as_meerkat_reads(driver, case, folder)
            return ("an unparseable file is Corrupt", corrupt) if case["layout"] == "meta" else None
        reads = op == "hydrate" or (op.startswith("get") and "ok" in theirs)
        if reads and not _proven(driver, **payload):
            return "reads verify", corrupt
    return None


def _as_meerkat_reads(driver, case, folder):
    theirs = ask(driver, case["op"], store={"meerkat": folder}, **case["args"])
    return (deliberate(driver, case | {"layout": "meerkat"}, folder, theirs) or (None, theirs))[1]


def _hydrated_ids(messages):
    for message in messages:
        for holder in [message, *message.get("results", []), *message.get("blocks", [])]:
            content = holder.get("content")
            yield from (block["blob_id"] for block in content if "blob_id" in block) if type(content) is list else ()
