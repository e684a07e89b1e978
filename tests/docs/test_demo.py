"""`make demo`."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from PIL import Image
from support import b64, content_id, tree

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


def demo(folder, commands=Path(sys.executable).parent):
    environment = os.environ | {"PATH": f"{commands}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run([sys.executable, DEMO, folder], env=environment, capture_output=True, text=True)


def test_the_demo_finds_three_faults_loses_its_disk_and_ends_with_the_original_images_under_content_ids(tmp_path):
    result = demo(tmp_path / "demo")
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(f"\n{cause}: " in result.stdout for cause in ("legacy-reference", "corrupt-blob", "missing-blob"))
    assert result.stdout.index("$ rm -r demo\n") < result.stdout.index("Restored ")
    assert result.stdout.splitlines()[-1] == f"Open {(tmp_path / 'demo/report.html').as_uri()}"
    assert "4 deployments" in (tmp_path / "demo/report.html").read_text()
    with closing(sqlite3.connect(tmp_path / "demo/demo/runtime.sqlite3")) as database:
        query = "SELECT session_snapshot FROM runtime_whole_blob_bodies NATURAL JOIN runtime_whole_blob_authority"
        live = {json.loads(body)["messages"][1]["content"][1]["blob_id"] for (body,) in database.execute(query)}
    assert len(live) == 3
    for original in (tmp_path / "demo/backup").iterdir():
        with Image.open(original) as picture:
            blob_id = content_id(original.read_bytes(), picture.get_format_mimetype())
        assert blob_id in live
        stored = tmp_path / f"demo/demo/blobs/{blob_id[7:9]}/{blob_id[7:]}.json"
        assert json.loads(stored.read_text())["data"] == b64(original.read_bytes())


def test_the_demo_starts_afresh_each_time_and_fails_on_an_unexpected_status(tmp_path):
    (tmp_path / "blobkit").write_text("#!/bin/sh\nexit 0\n")
    (tmp_path / "blobkit").chmod(0o755)
    for _ in range(2):
        result = demo(tmp_path / "demo", tmp_path)
        assert (result.returncode, "exited with 0, not 1" in result.stderr) == (1, True)


def test_the_demo_deletes_no_folder_that_it_did_not_make(tmp_path):
    (tmp_path / "mine.txt").write_text("keep")
    result = demo(tmp_path)
    assert (result.returncode, "left alone" in result.stderr) == (1, True)
    assert tree(tmp_path) == {"mine.txt": b"keep"}
