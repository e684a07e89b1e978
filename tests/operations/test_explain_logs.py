"""`blobkit explain` reads logs as they come."""

import gzip
import json
import os
import random
import threading

import pytest
from support import GIF, JPEG, b64, content_id, image, plant
from support.packing import COMPRESSORS, zipped
from support.stored import block, document, file_realm, user

A, B = content_id(image(1)), content_id(image(2))
SESSION = "01a2d7b0-0000-7552-8200-9cb3d957d83b"


def lost(blob_id):
    return f"ERROR blob not found: {blob_id}\n"


@pytest.fixture
def found(cli):
    """The id, count and first line of each diagnosis."""

    def run(*arguments, **options):
        diagnoses = cli("explain", *arguments, "--json", **options).json["diagnoses"]
        return [(each["blob_id"], each["count"], each["line"]) for each in diagnoses]

    return run


def test_several_logs_are_counted_together_and_each_failure_names_its_first(cli, found, tmp_path):
    (tmp_path / "meta.log").write_text("failed to hydrate\n" + lost(A).strip())
    (tmp_path / "meta.log.1").write_text(lost(B) + lost(A))
    assert found("meta.log", "meta.log.1", "-", input=lost(B)) == [(A, 2, 2), (B, 2, 1)]
    assert "1 time, first on line 1 of meta.log.1: " in cli("explain", "meta.log", "meta.log.1").stdout


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_compressed_log_is_read_from_a_file_or_a_pipe(found, tmp_path, suffix):
    packed = COMPRESSORS[suffix](b"start\n") + COMPRESSORS[suffix](lost(A).encode())
    for name in (f"meta.log.{suffix}", "rotated"):
        (tmp_path / name).write_bytes(packed)
        assert found(name) == [(A, 1, 2)]
    assert found("-", input=packed) == [(A, 1, 2)]


def test_a_log_that_only_its_name_calls_compressed_is_read(found, tmp_path):
    (tmp_path / "meta.log.gz").write_text(lost(A))
    assert found("meta.log.gz") == [(A, 1, 1)]


def test_a_compressed_log_that_is_cut_short_gives_what_it_has_and_says_so(cli, tmp_path):
    filler = random.Random(1).randbytes(200_000).hex("\n", 40)
    (tmp_path / "meta.log.gz").write_bytes(gzip.compress((lost(A) + filler + lost(B)).encode())[:-500])
    report = cli("explain", "meta.log.gz", "--json", status=3).json
    assert [each["blob_id"] for each in report["diagnoses"]] == [A]
    assert report["notes"] == ["meta.log.gz was not read to its end: it is cut short"]


def test_a_named_pipe_is_a_log(found, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[lost(A)], daemon=True).start()
    assert found("pipe") == [(A, 1, 1)]


@pytest.mark.parametrize("names", [["meat.log"], ["logs/*.gz"], ["my meta.log.2"], ["syslgo"], ["meta.log", "typo"]])
def test_a_mistyped_file_name_is_no_such_file(cli, tmp_path, names):
    (tmp_path / "meta.log").write_text(lost(A))
    assert f"{names[-1]}: no such file".lower() in cli("explain", *names, status=2).stderr.lower()


def test_a_folder_or_a_zip_is_refused_as_that(cli, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs.zip").write_bytes(zipped({"meta.log": lost(A)}))
    assert "logs: it is a folder" in cli("explain", "logs", status=2).stderr
    assert "Is a directory" in cli("explain", "./logs", status=2).stderr
    assert "unzip -p" in cli("explain", "logs.zip", status=2).stderr


def test_the_words_of_a_message_stay_words_though_a_file_has_the_name_of_one(found, tmp_path):
    (tmp_path / "blob").write_text(lost(B))
    assert found("ERROR", "-", "blob", "not", "found:", A) == [(A, 1, 1)]


@pytest.mark.parametrize("indent", [None, 4])
@pytest.mark.parametrize("piece", [1 << 20, 90])
def test_the_journals_arrays_of_bytes_are_text(found, monkeypatch, indent, piece):
    monkeypatch.setattr("blobkit.operations.explain.logs._PIECE", piece)
    coloured = f"\x1b[31mERROR\x1b[0m é\nblob not found: \x1b[1m{A}\x1b[0m"
    entries = [{"MESSAGE": list(coloured.encode()), "PORTS": [8080, 1]}, {"MESSAGE": lost(B)}]
    lines = "\n".join(json.dumps(entry, indent=indent, separators=(",", " : ")) for entry in entries).split("\n")
    first, second = (number for number, line in enumerate(lines, 1) if "MESSAGE" in line)
    assert found("-", input="\n".join(lines)) == [(A, 1, first), (B, 1, second)]


@pytest.mark.parametrize(
    ("encoding", "filler"), [("utf-16", "上午 č"), ("utf-16-be", "\ufeff上午 č"), ("utf-16-le", "plain")]
)
def test_a_utf_16_log_has_the_lines_that_an_editor_shows(found, encoding, filler):
    assert found("-", input=(f"{filler}\r\n" * 200 + lost(A)).encode(encoding)) == [(A, 1, 201)]


@pytest.mark.parametrize(
    ("words", "culprits"),
    [
        (
            "messages.2.content.0.image.source.base64.data: Image does not match the provided media type image/png",
            "abe",
        ),
        (
            "The image was specified using the image/png media type, but the image appears to be a image/jpeg image",
            "ae",
        ),
        ("The detected file MIME type image/png does not match the expected type image/gif. Reformat your input", "c"),
        ("You uploaded an unsupported image. Please make sure your image is valid.", "abce"),
    ],
)
def test_a_providers_words_lead_to_just_the_images_that_they_fit(cli, tmp_path, words, culprits):
    jpeg, gif = image(signature=JPEG), image(signature=GIF)
    stored = [(jpeg, "image/png"), (gif, "image/png"), (image(), "image/gif"), (gif, "image/gif")]
    blocks = [block(content_id(*each), each[1]) for each in stored]
    blocks.append({"type": "image", "media_type": "image/png", "source": "inline", "data": b64(jpeg)})
    home = file_realm(tmp_path / "home", document(SESSION, *map(user, blocks)))
    for data, media_type in stored:
        plant(home / "blobs", "meerkat", content_id(data, media_type), data, media_type)
    error = json.dumps({"error": {"type": "invalid_request_error", "message": words}})
    diagnoses = cli("explain", f"LLM error: 400 {error}", "--store", home, "--json").json["diagnoses"]
    assert "".join("abcde"[int(each["references"][0]["location"][9])] for each in diagnoses) == culprits
    assert {(each["cause"], each["proven"], each["fix"]) for each in diagnoses} == {
        ("media-type-mismatch", True, f"blobkit migrate {home} --convert")
    }
