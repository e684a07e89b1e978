"""The files in tests/golden are what the real code answers. With INTEROP_UPDATE=1, they are written afresh."""

import json
import os
import tempfile
import tomllib
from pathlib import Path

import pytest
from cases import CONTENT_ID, PNG, RAW_ID, b64, compact, envelope, generate, pair, sha256_id, user_image
from compare import WRITES, deliberate, upstream_answer
from golden.replay import GOLDEN, lay_out, new_files
from test_differential import BATCHES
from upstream import Driver, Sessions, UpstreamError

pytestmark = pytest.mark.meta
SHOWN_FOLDER = "/srv/meerkat"
"""Stands for the temporary folder in a recorded text."""


def check(name, rows):
    pins = tomllib.loads((Path(__file__).parent / "driver/Cargo.toml").read_text())["dependencies"]
    header = {"version": 1, "meerkat": pins["meerkat-core"][1:], "meta": pins["meerkat-meta"]["version"][1:]}
    lines = [json.dumps(row, separators=(",", ":")) + "\n" for row in [header, *rows]]
    if os.environ.get("INTEROP_UPDATE"):
        (GOLDEN / name).write_text("".join(lines))
    assert (GOLDEN / name).read_text().splitlines(keepends=True) == lines


def samples(driver, op, layout):
    """The first few short cases for each kind of answer."""
    kinds = {}
    for case in generate(op, layout, 400, seed="golden", large=False):
        if len(json.dumps(case)) > 1000:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "blobs")
            answer = upstream_answer(driver, case, folder)
            if deliberate(driver, case, folder, answer):
                continue
            row = case | {"answer": answer}
            if op in WRITES and layout == "meerkat":
                row["written"] = new_files(case, folder)
        if "messages" in case["args"] and "ok" in answer:
            # Transcripts that come back changed, by the place of the image.
            (message,) = answer["ok"]
            kind = message["role"], message.get("blocks", [{}])[0].get("type")
            kind, room = (kind, 1) if answer["ok"] != case["args"]["messages"] else ("unchanged", 1)
        elif "ok" in answer:
            value = answer["ok"]
            kind, room = str(sorted(value) if type(value) is dict else value is True), 2 if layout else 12
        else:
            kind, room = answer["error"], 1 if layout else 3
        if len(kept := kinds.setdefault(kind, [])) < room:
            kept.append(row)
    return [row for kept in kinds.values() for row in kept]


def test_the_golden_cases_hold_upstreams_answers(driver):
    check("cases.jsonl", [row for op, layout, *_ in BATCHES for row in samples(driver, op, layout)])


def stored(blob_id, media_type, data):
    return envelope(blob_id, compact({"media_type": media_type, "data": b64(data)}))


GIF = b"GIF89a one small image"
GIF_ID, SHOUTED_ID = sha256_id("image/gif", b64(GIF).encode()), sha256_id("image/PNG", PNG)
# What is wrong, the layout, the reference, and the store's files.
FAULTS = [
    ("legacy", "meta_strict", RAW_ID, "image/png", pair(RAW_ID, "image/png", PNG)),
    ("legacy", "meerkat", RAW_ID, "image/png", stored(RAW_ID, "image/png", PNG)),
    ("altered", "meerkat", CONTENT_ID, "image/png", stored(CONTENT_ID, "image/png", PNG + b"!")),
    ("altered", "meta", RAW_ID, "image/png", pair(RAW_ID, "image/png", PNG + b"!")),
    ("truncated", "meerkat", CONTENT_ID, "image/png", envelope(CONTENT_ID, b'{"media_type":"image/png","data":"iV')),
    ("missing", "meerkat", CONTENT_ID, "image/png", stored(GIF_ID, "image/gif", GIF)),
    ("missing", "meta", RAW_ID, "image/png", pair(GIF_ID, "image/gif", GIF)),
    ("stored as image/PNG", "meta_strict", SHOUTED_ID, "image/png", pair(SHOUTED_ID, "image/PNG", PNG)),
    ("gif", "meerkat", GIF_ID, "image/gif", stored(GIF_ID, "image/gif", GIF)),
    ("malformed id", "meerkat", CONTENT_ID[:-1], "image/png", stored(CONTENT_ID, "image/png", PNG)),
]


def text_of(fault, call, layout, files, error, folder):
    texts = {form: getattr(error, form).replace(str(folder), SHOWN_FOLDER) for form in ("display", "debug")}
    return {"fault": fault, "call": call, "layout": layout.removesuffix("_strict"), "files": files, **texts}


def gate_errors(driver, scratch):
    for number, (fault, layout, blob_id, media_type, files) in enumerate(FAULTS):
        lay_out(files, folder := scratch / str(number))
        arguments = {"store": {layout: folder}, "messages": user_image(media_type, blob_id=blob_id)}
        with pytest.raises(UpstreamError) as caught:
            driver.preflight(**arguments)
        yield text_of(fault, "preflight", layout, files, caught.value, scratch)
        if fault in ("legacy", "altered", "truncated", "missing", "malformed id"):
            with pytest.raises(UpstreamError) as caught:
                driver.realtime(**arguments, limit=1 << 20)
            yield text_of(fault, "realtime", layout, files, caught.value, scratch)


def service_errors(driver, scratch):
    """The same faults, in the wrappers that the session service puts around them."""
    realm = scratch / "demo"
    sessions = Sessions.realm(realm, "sqlite")
    session = sessions.new(user_image("image/png", data=b64(PNG))[0]["content"])
    with Driver() as holder, pytest.raises(UpstreamError) as caught:
        holder.fence_realm(path=realm)
        driver.put_image(store={"meerkat": realm / "blobs"}, media_type="image/png", data=b64(PNG))
    yield text_of("fence", "put_image", "meerkat", stored(CONTENT_ID, "image/png", PNG), caught.value, scratch)
    (path,) = realm.glob("blobs/*/*.json")
    altered, other = stored(CONTENT_ID, "image/png", PNG + b"!"), stored(GIF_ID, "image/gif", GIF)
    path.write_text(*altered.values())
    with pytest.raises(UpstreamError) as caught:
        sessions.fork(session)
    yield text_of("altered", "fork", "meerkat", altered, caught.value, scratch)
    path.unlink()
    for call, act in [("fork", sessions.fork), ("turn", lambda session: sessions.turn(session, "and now?"))]:
        with pytest.raises(UpstreamError) as caught:
            act(session)
        yield text_of("missing", call, "meerkat", other, caught.value, scratch)


def test_the_golden_errors_are_upstreams_texts(driver, tmp_path):
    check("errors.jsonl", [*gate_errors(driver, tmp_path), *service_errors(driver, tmp_path)])
