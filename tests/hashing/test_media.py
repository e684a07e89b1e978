"""`id` and `put` give a file the media type that its upload has."""

import io
import subprocess
import sys

import pytest
from PIL import Image
from support import content_id, image, raw_id

SVG = b'<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"/>'


def saved(file_format, **options):
    Image.new("RGB", (16, 16)).save(file := io.BytesIO(), file_format, **options)
    return file.getvalue()


def branded(*brands):
    """The start of an ISO media file."""
    box = b"ftyp" + brands[0] + bytes(4) + b"".join(brands)
    return (len(box) + 4).to_bytes(4) + box + b"\0\0\0\x21meta" + bytes(40)


FILES = {
    "svg": (SVG, "image/svg+xml"),
    "svg, declared": (b'<?xml version="1.0"?>\n<!DOCTYPE svg PUBLIC "a" "b">\n' + SVG, "image/svg+xml"),
    "svg, from Windows": (b"\xef\xbb\xbf\r\n<!-- a\r\nlicence -->\r\n" + SVG, "image/svg+xml"),
    "heif": (branded(b"mif1", b"miaf"), "image/heif"),
    "heic": (branded(b"heic", b"mif1"), "image/heic"),
    "heic, ten bits": (branded(b"heix", b"mif1"), "image/heic"),
    "avif": (branded(b"avif", b"mif1"), "image/avif"),
    "bigtiff": (saved("TIFF", big_tiff=True), "image/tiff"),
    "jpeg 2000": (saved("JPEG2000"), "image/jp2"),
    "animated png": (saved("PNG", save_all=True, append_images=[Image.new("RGB", (16, 16), "red")]), "image/png"),
    "icon": (saved("ICO"), "image/x-icon"),
    **{name: (saved(name), f"image/{name}") for name in ("jpeg", "gif", "webp", "bmp", "tiff")},
    "pdf": (saved("PDF"), "application/pdf"),
    "html with an svg": (b"<!DOCTYPE html><html><body>" + SVG, "application/octet-stream"),
    "text": (b"BMW is a car\n", "application/octet-stream"),
    "json": (b'{"a": 1}', "application/octet-stream"),
    "empty": (b"", "application/octet-stream"),
}


@pytest.mark.parametrize("name", FILES)
def test_the_content_gives_the_type_and_so_the_ids(cli, tmp_path, name):
    data, media_type = FILES[name]
    (tmp_path / "file.txt").write_bytes(data)
    (ids,) = cli("id", "file.txt", "--json").json
    assert (ids["media_type"], ids["meta"]) == (media_type, raw_id(data, media_type))
    assert cli("put", "file.txt", "--store", "store", "--json").json[0]["blob_id"] == content_id(data, media_type)


def test_a_png_needs_no_database_of_types(tmp_path):
    (tmp_path / "photo").write_bytes(image())
    command = [sys.executable, "-X", "importtime", "-m", "blobkit", "id", "photo"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ("image/png" in done.stdout, "magic" in done.stderr) == (True, False)
