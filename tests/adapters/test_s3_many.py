"""Many blobs at once, on forked workers. No fast path changes an answer."""

import json
import os
import subprocess
import sys

import pytest
from support import content_id, image, plant
from support.faulty_s3 import refusal, truncated
from support.realms import held

pytest_plugins = ["support.s3_fixtures"]
IMAGES = [*map(image, range(24)), image(24, 300_000)]
DIGESTS = [content_id(data)[7:] for data in IMAGES]
FAST = """
from blobkit.scan import engine, pools, sizing
from blobkit.adapters.backends.s3 import listing, writing
sizing.WORTH_FORKING = sizing._WORTH_TIMING = writing._WORTH_OBSTORE = 0
listing._PAGE, listing._RANGES_AT_ONCE, listing._CUTS, pools.usable_cpus = 8, 2, list("48cg"), lambda: 2
threaded = engine.on_threads
engine.on_threads = lambda *given: [open("workers", "a").close(), threaded(*given)][1]
"""
PLAIN = """
from blobkit.adapters.backends.s3 import bulk
from blobkit.store import meerkat, meta
bulk._forks_after_obstore.append(True)
meerkat.MeerkatStore.slice = meta.MetaStore.slice = lambda *_: None
"""


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(setup, *arguments):
    """In a new process, as a test runner has threads, under which nothing forks."""
    program = f"{setup}\nfrom blobkit.cli.main import run\nrun()"
    environment = os.environ | {"AWS_MAX_ATTEMPTS": "1"}
    command = [sys.executable, "-c", program, *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=100)
    assert "Traceback" not in done.stderr
    report = json.loads(done.stdout)
    return done.returncode, report | {"started_at": None}


@pytest.mark.parametrize("layout", ["meerkat", "meta"])
def test_verdicts_are_the_same_without_any_fast_path(tmp_path, on_moto, proxy, stored, layout):
    url = stored(layout, *IMAGES)
    key = next(key for key in on_moto.listed() if DIGESTS[0] in key and not key.startswith("meta/"))
    on_moto.put(key, on_moto.get(key)[:-9] + b"A" + on_moto.get(key)[-8:])
    for digest, fault in [(DIGESTS[1], refusal(503, "SlowDown")), (DIGESTS[2], refusal(403, "AccessDenied"))]:
        proxy.spoil(f"GET .*{digest}[.a-z]*$", fault)
    proxy.spoil(f"GET .*{DIGESTS[-1]}[.a-z]*$", truncated)
    status, report = run(FAST, "verify", url)
    assert (status, report["ok"], report["corrupt"], report["unreadable"]) == (1, 21, 1, 3)
    assert run(PLAIN, "verify", url) == (status, report)
    assert (tmp_path / "workers").exists()
    fast, plain = (run(setup, "copy", url, name)[1] for setup, name in [(FAST, "fast"), (PLAIN, "plain")])
    assert (fast["copied"], fast["problems"], held(tmp_path / "fast")) == (
        21,
        plain["problems"],
        held(tmp_path / "plain"),
    )


def test_an_upload_that_obstore_fails_goes_through_boto3_and_none_is_looked_for_first(tmp_path, on_moto, proxy):
    for data in IMAGES:
        plant(tmp_path / "source", "meerkat", content_id(data), data)
    proxy.spoil(f"PUT .*{DIGESTS[3]}", refusal(500, "InternalError"), times=1)
    assert run(FAST, "copy", "source", on_moto.url)[1]["copied"] == len(IMAGES)
    assert sum("Boto" in headers["user-agent"] for headers in proxy.seen("PUT ")) == 1
    assert len(proxy.seen(r"GET .*\.json$")) <= 5  # Those that time the server.
    assert {key: on_moto.get(key) for key in on_moto.listed()} == {
        f"{path.parent.name}/{path.name}": path.read_bytes() for path in tmp_path.glob("source/*/*")
    }


def test_a_fault_in_a_worker_stops_the_copy_and_is_named(tmp_path, on_moto, proxy):
    for data in IMAGES:
        plant(tmp_path / "source", "meerkat", content_id(data), data)
    proxy.spoil(f"PUT .*{DIGESTS[3]}", refusal(403, "AccessDenied"))
    status, report = run(FAST, "copy", "source", on_moto.url)
    assert (status, "s3:PutObject" in report["stopped"], report["copied"]) == (1, True, len(on_moto.listed()))


@pytest.mark.parametrize("layout", ["meerkat", "meta"])
def test_ls_downloads_no_blob(cli, proxy, stored, layout):
    images = [image(size, 300_000 + size) for size in range(3)]
    listed = cli("ls", stored(layout, *images), "--json").json
    assert {each["blob_id"]: each["size"] for each in listed} == {content_id(data): len(data) for data in images}
    assert all("range" in headers for headers in proxy.seen(r"GET (?!.*/meta/).*\.(json|bin)$"))
