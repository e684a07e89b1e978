"""Large blobs take bounded memory, and input past a limit is refused without being read."""

import hashlib
import os
import subprocess
import sys

import pytest
from support import PNG, content_id, flip, image, plant

SIZE = 120 << 20
CAP = 80 << 20

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

MEASURED = """import atexit, re, sys
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr))
from blobkit.cli.main import main
main()"""


def capped(*arguments, status=0):
    """Run a command, which must stay under the cap, and give its output."""
    done = subprocess.run([sys.executable, "-c", MEASURED, *arguments], capture_output=True, text=True, timeout=100)
    assert done.returncode == status, done.stderr
    assert int(done.stderr.split()[-1]) * 1024 < CAP
    return done.stdout


@pytest.mark.parametrize("layout", ["meerkat", "meta"])
def test_a_blob_larger_than_the_cap_passes_through_every_command(tmp_path, layout):
    source, store, out = tmp_path / "source", tmp_path / "store", tmp_path / "out"
    source.write_bytes(data := PNG + image(size=1 << 20) * (SIZE >> 20))
    blob_id = content_id(data)
    assert blob_id in capped("id", source)
    assert blob_id in capped("put", source, "--store", store, "--layout", layout)
    assert "1 ok" in capped("verify", store)
    capped("get", blob_id, "--store", store, "-o", out)
    assert hashlib.sha256(out.read_bytes()).digest() == hashlib.sha256(data).digest()
    stored = max(store.glob("*/*"), key=os.path.getsize)
    flip(stored)
    assert "1 corrupt" in capped("verify", store, status=1)
    os.truncate(stored, SIZE - 5)
    assert "1 corrupt" in capped("verify", store, status=1)
    for path in (source, stored, out):
        path.unlink()


def test_a_huge_file_in_another_json_spelling_is_unreadable(tmp_path):
    path = plant(tmp_path, "meerkat", content_id(PNG), PNG)
    path.write_text('{\n  "media_type": "image/png",\n  "data": "' + "A" * 5000)
    os.truncate(path, 8 << 30)
    assert "over 64 MiB" in capped("verify", tmp_path, status=3)


def test_a_huge_sidecar_is_unreadable(tmp_path):
    plant(tmp_path, "meta", content_id(PNG), PNG)
    os.truncate(next(tmp_path.glob("meta/*")), 8 << 30)
    assert "limit of 64 KiB" in capped("verify", tmp_path, status=3)


@pytest.mark.parametrize("layout", ["meerkat", "meta"])
def test_endless_nesting_is_corrupt(tmp_path, layout):
    plant(tmp_path, layout, content_id(PNG), PNG)
    next(tmp_path.glob("*/*.json")).write_text('{"x":' + "[" * 60_000)
    assert "1 corrupt" in capped("verify", tmp_path, status=1)
