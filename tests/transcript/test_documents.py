"""Session files as people save them, and the limits on them."""

import json
import subprocess
import sys

import pytest
from support import content_id, image, plant
from support.transcripts import block, document, user

from blobkit.transcript.document import DEPTH_LIMIT, SIZE_LIMIT

SESSION = document([user({"type": "text", "text": "räv \u2028 😀"}, block(content_id(image())))])
COMPACT = json.dumps(SESSION, separators=(",", ":"), ensure_ascii=False)


@pytest.fixture
def hydrated(cli, tmp_path):
    plant(tmp_path / "blobs", "meerkat", content_id(image()), image())

    def run(contents, name="session.json", status=0):
        (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        result = cli("hydrate", name, "--store", "blobs", status=status)
        return result.stderr if status else result.stdout

    return run


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + COMPACT,
        "\n\n" + json.dumps(SESSION, indent=2).replace("\n", "\r\n\r\n") + "\r\n",
        json.dumps(SESSION, indent="\t").replace("/", "\\/"),
    ],
)
def test_every_way_of_saving_gives_the_same_result(hydrated, text):
    assert hydrated(text, "01900000-0000-7000-8000-000000000001.jsonl") == hydrated(COMPACT)


def test_standard_input_is_read_as_a_file_is(cli, hydrated):
    assert cli("hydrate", "-", "--store", "blobs", input=COMPACT.encode()).stdout == hydrated(COMPACT)


def test_unknown_fields_and_numbers_keep_their_spelling_and_order(hydrated):
    odd = '"z":[1e-7,1.50,1E+400,-0.0,18446744073709551616123,0.1000000000000000055],"a":{"y":null,"b":true}'
    assert odd + ',"version":4' in hydrated("{" + odd + "," + COMPACT[1:])
    assert odd + ',"source":"inline"' in hydrated(COMPACT.replace('"source"', odd + ',"source"'))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("", "not one JSON document"),
        (COMPACT[:-9], "not one JSON document"),
        (f"{COMPACT}\n{COMPACT}", "not one JSON document"),
        (COMPACT.encode("utf-16"), "not UTF-8"),
        ("[]", "not a session"),
        (COMPACT.replace('"user"', '"User"'), "message 0 has the role User"),
        ('{"messages":[7]}', "messages[0] is not an object"),
        (COMPACT.replace("blob_id", "id"), "messages[0].content[1] has no blob_id"),
    ],
)
def test_a_file_that_is_no_session_is_refused_with_the_cause(hydrated, contents, cause):
    assert cause in hydrated(contents, status=2)


def nested(depth):
    return '{"messages":[{"role":"user","x":' + "[" * (depth - 3) + "]" * (depth - 3) + "}]}"


def test_the_depth_limit_is_exact(hydrated):
    assert hydrated(nested(DEPTH_LIMIT)) == nested(DEPTH_LIMIT) + "\n"
    assert "nested deeper" in hydrated(nested(DEPTH_LIMIT + 1), status=2)


def capped(folder, *arguments, memory=256 << 20):
    """The real command, with little memory and ten seconds of CPU."""
    limits = f"setrlimit(RLIMIT_DATA, ({memory},) * 2); setrlimit(RLIMIT_CPU, (10, 10))"
    program = f"from resource import *; {limits}; from blobkit.cli.main import main; main()"
    plant(folder / "blobs", "meerkat", content_id(image(size=1 << 20)), image(size=1 << 20))
    command = [sys.executable, "-c", program, *arguments, "--store", "blobs"]
    return subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def test_a_document_past_the_size_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.json", "wb") as file:
        file.truncate(SIZE_LIMIT + 1)
    result = capped(tmp_path, "preflight", "huge.json")
    assert (result.returncode, "limit of 512 MiB" in result.stderr) == (2, True)


def test_an_endless_log_line_is_refused_quickly(tmp_path):
    with open(tmp_path / "zeros.log", "wb") as file:
        file.truncate(1 << 30)
    result = capped(tmp_path, "explain", "zeros.log")
    assert (result.returncode, "line 1 of zeros.log is over the limit of 64 MiB" in result.stderr) == (2, True)


def test_an_endless_stream_is_refused_at_the_size_limit(cli, monkeypatch):
    monkeypatch.setattr("blobkit.transcript.document.SIZE_LIMIT", 1 << 20)
    assert "limit of 1 MiB" in cli("preflight", "/dev/zero", status=2).stderr


def test_a_million_levels_are_refused_quickly(tmp_path):
    (tmp_path / "deep.json").write_text(nested(1_000_000))
    result = capped(tmp_path, "preflight", "deep.json")
    assert (result.returncode, "nested deeper" in result.stderr) == (2, True)


def test_hydration_holds_a_repeated_image_once(tmp_path):
    messages = [user(block(content_id(image(size=1 << 20))))] * 300
    (tmp_path / "long.json").write_text(json.dumps(document(messages)))
    result = capped(tmp_path, "hydrate", "long.json")
    assert (result.returncode, result.stderr) == (0, "")
