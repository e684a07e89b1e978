"""`blobkit repair` finds a copy in archives, in loose files, under odd names and in odd spellings."""

import base64
import errno
import gzip
import json
import os
import random
import shutil
import tarfile
import tempfile
import threading
import zipfile

import pytest
from support import DATA, b64, content_id, flip, image, plant, raw_id, tree
from support.packing import COMPRESSORS, pack, tar, zipped
from support.realms import held, pngs, realm
from support.stored import insert, user

pytestmark = pytest.mark.usefixtures("no_live_writer")

LOST = image(1, 301)
ID = content_id(LOST)
SVG = b'<svg xmlns="http://www.w3.org/2000/svg"/>'
ARCHIVES = ["tar", "tar.gz", "tar.zst", "tar.xz", "tar.bz2", "zip"]


@pytest.fixture
def damaged(tmp_path):
    flip(plant(tmp_path / "store", "meta", ID, LOST))
    return tmp_path / "store"


@pytest.fixture
def unsearched(cli, damaged, tmp_path):
    """The one thing that a repair from these bytes could not search."""

    def run(data, status=1):
        (tmp_path / "backup").write_bytes(data)
        (line,) = cli("repair", damaged, "--from", "backup", "--json", status=status).json["skipped"]
        return line.removeprefix(f"{tmp_path}/")

    return run


@pytest.mark.parametrize("kind", ARCHIVES)
@pytest.mark.parametrize("layout", ["meerkat", "meta"])
def test_an_archive_of_a_store_restores_it_with_nothing_unpacked(heals, damaged, tmp_path, monkeypatch, kind, layout):
    path = plant(tmp_path / "old/.local/blobs", layout, raw_id(LOST), LOST)
    (tmp_path / "backup").write_bytes(pack(kind, tree(tmp_path / "old")))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "nowhere"))
    member = path.relative_to(tmp_path / "old")
    assert heals(damaged, "--from", "backup", giving="source") == {ID: f"{tmp_path}/backup!{member}"}
    assert held(damaged) == pngs(LOST)


def test_an_archive_of_a_real_deployment_restores_its_emptied_store(heals, written):
    state = written("meta-0.9.7-upgraded")
    before = held(state / "blobs")
    shutil.rmtree(state / "blobs")
    assert set(heals(state, "--from", DATA / "written/meta-0.9.7-upgraded.tar.xz").values()) == {"file"}
    assert held(state / "blobs") == before


def test_a_database_and_a_log_in_nested_archives_are_searched(heals, written, damaged, tmp_path):
    other = image(2)
    flip(plant(damaged, "meta", content_id(other), other))
    database = written("realms-0.9.8-sqlite") / "sessions.sqlite3"
    insert(database, "session_strand_messages", message_json=user({"media_type": "image/png", "data": b64(LOST)}))
    log = gzip.compress(b"{}\n" + json.dumps({"media_type": "image/png", "data": b64(other)}).encode())
    inner = pack("tar.gz", {"db": database.read_bytes(), "e.jsonl.gz": log})
    (tmp_path / "all.zip").write_bytes(zipped({"in.tgz": inner}))
    assert heals(damaged, "--from", "all.zip", giving="source") == {
        ID: f"{tmp_path}/all.zip!in.tgz!db: session_strand_messages[filler, filler, 1]",
        content_id(other): f"{tmp_path}/all.zip!in.tgz!e.jsonl.gz!e.jsonl:2",
    }


@pytest.mark.parametrize("order", [1, -1])
def test_a_sidecar_in_an_archive_gives_the_type_wherever_it_stands(heals, tmp_path, order):
    blob_id = raw_id(LOST, "application/x-own")
    plant(tmp_path / "old", "meta", blob_id, LOST, "application/x-own")
    (tmp_path / "backup").write_bytes(tar(dict(sorted(tree(tmp_path / "old").items())[::order])))
    assert heals(home := realm(tmp_path / "home"), "--from", "backup", "--id", blob_id) == {blob_id: "file"}
    assert held(home / "blobs") == {blob_id: ("application/x-own", LOST)}


def test_a_blob_that_is_itself_an_archive_is_restored(heals, tmp_path):
    (tmp_path / "report.zip").write_bytes(data := zipped({"a": b"b"}))
    blob_id = raw_id(data, "application/zip")
    assert heals(realm(tmp_path / "home"), "--from", "report.zip", "--id", blob_id) == {blob_id: "file"}


@pytest.mark.parametrize("kind", ["tar.gz", "zip", "gz"])
def test_a_bomb_is_given_up_and_named(unsearched, monkeypatch, kind):
    monkeypatch.setattr("blobkit.adapters.formats.archives.ALLOWANCE", 1 << 16)
    files = {f"{number}": bytes(1 << 19) for number in range(8)} | {"photo": LOST}
    bomb = gzip.compress(bytes(4 << 20)) if kind == "gz" else pack(kind, files)
    assert unsearched(bomb).startswith("backup: not read to its end: it unpacks to more than 200 times its size")


def test_sizes_that_an_archive_only_claims_are_refused_unread(unsearched):
    (huge := tarfile.TarInfo("huge")).size = 1 << 40
    assert "200 times" in unsearched(huge.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    huge.type = tarfile.GNUTYPE_LONGNAME
    assert "header" in unsearched(gzip.compress(huge.tobuf(tarfile.GNU_FORMAT) + b"a" * (4 << 20)))


def test_archives_within_archives_end_at_a_limit(unsearched):
    data = LOST
    for _ in range(4):
        data = zipped({"in": data})
    assert unsearched(data) == "backup!in!in!in: it is inside 3 other archives: unpack them"


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_a_file_past_the_size_limit_is_named_and_the_rest_searched(unsearched, monkeypatch, kind):
    monkeypatch.setattr("blobkit.adapters.formats.archives.SIZE_LIMIT", 1 << 20)
    data = pack(kind, {"film": image(3, (1 << 20) + 1), "photo": LOST})
    assert unsearched(data, status=0).startswith("backup!film: it is over the limit of 1 MiB")


def test_each_damage_to_an_archive_is_named(unsearched):
    files = {"a": image(2, 3000), "b": image(3, 3000)}
    whole, packed = tar(files), bytearray(zipped({"a": files["a"]}))
    assert unsearched(whole[:3584]).endswith("it is cut short")
    assert "unexpected end" in unsearched(whole[:5000])
    assert "a header is damaged" in unsearched(whole[:3584] + b"x" * 512 + whole[4096:])
    assert unsearched(gzip.compress(whole)[:-300]).endswith("it is cut short")
    assert "not read to its end" in unsearched(packed[:-30])
    assert "not compressed by deflate" in unsearched(zipped({"a": LOST}, zipfile.ZIP_BZIP2))
    packed[99] ^= 1
    assert unsearched(packed).startswith("backup!a: it is damaged")
    packed[packed.rindex(b"PK\1\2") + 8] |= 1
    assert unsearched(packed) == "backup!a: it is encrypted"


def test_mangled_archives_never_crash_or_hide_the_next_source(cli, damaged, tmp_path):
    chance = random.Random(3)
    whole = [pack(kind, {"a" * 120: image(2, 600), "b.json": b'{"media_type": 1}'}) for kind in ARCHIVES]
    (tmp_path / "heap").mkdir()
    for number in range(300):
        data = bytearray(chance.choice(whole))
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(min(len(data), 1600))] = chance.choice([0, 255, chance.randrange(256)])
        (tmp_path / f"heap/{number}").write_bytes(data)
    (tmp_path / "heap/last").write_bytes(LOST)
    assert len(cli("repair", damaged, "--from", "heap", "--json").json["skipped"]) > 100


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_compressed_mirror_restores_it(heals, damaged, tmp_path, suffix):
    row = json.dumps({"blob_id": ID, "media_type": "image/png", "data": b64(LOST)})
    (tmp_path / f"blobs.jsonl.{suffix}").write_bytes(COMPRESSORS[suffix](f"{row}\n".encode()))
    assert heals(damaged, "--from", f"blobs.jsonl.{suffix}") == {ID: "mirror"}


@pytest.mark.parametrize("name", ["photo.png", "saved/photo.png", "objects/old/a"])
@pytest.mark.parametrize("source", ["backup", "backup/blobs"])
def test_a_loose_file_in_a_state_directory_or_store_restores_it(heals, damaged, tmp_path, name, source):
    plant(tmp_path / "backup/blobs", "meta", content_id(image(2)), image(2))
    (tmp_path / "backup/meta_console.sqlite3").touch()
    (path := tmp_path / source / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(LOST)
    assert heals(damaged, "--from", source, giving="source") == {ID: str(path)}


@pytest.mark.parametrize("name", ["photo.png", "saved/photo.png", "objects/photo.png", f"objects/{ID[7:].upper()}.bin"])
def test_a_file_of_any_name_in_the_store_itself_restores_it(heals, damaged, name):
    (damaged / name).parent.mkdir(exist_ok=True)
    (damaged / name).write_bytes(LOST)
    assert heals(damaged, giving="source") == {ID: str(damaged / name)}


def test_a_store_whose_names_are_all_capitals_gives_its_bytes_and_their_type(heals, tmp_path):
    blob_id = raw_id(LOST, "application/x-own")
    plant(store := tmp_path / "store", "meta", blob_id, LOST, "application/x-own")
    for path in list(store.glob("*/*")):
        path.rename(path.with_stem(path.stem.upper()))
    assert heals(store, "--id", blob_id) == {blob_id: "stray-file"}


def test_a_whole_temporary_file_of_meerkats_restores_it(heals, tmp_path):
    path = plant(tmp_path / "store", "meerkat", ID, LOST)
    shutil.copy(path, path.with_suffix(".0f1e.tmp"))
    flip(path)
    assert heals("store") == {ID: "stray-file"}


@pytest.mark.parametrize("named", [content_id, raw_id])
def test_the_wrong_layout_restores_it_under_either_id(heals, tmp_path, named):
    plant((home := realm(tmp_path / "home")) / "blobs", "meta", named(LOST), LOST)
    assert heals(home, "--id", ID)[ID] == "stray-file"
    assert json.loads((home / f"blobs/{ID[7:9]}/{ID[7:]}.json").read_text())["data"] == b64(LOST)


def test_a_backups_twin_that_has_lost_its_sidecar_restores_it(heals, damaged, tmp_path):
    plant(tmp_path / "backup", "meta", raw_id(LOST), LOST)
    (tmp_path / f"backup/meta/{raw_id(LOST)[7:]}.json").unlink()
    assert heals(damaged, "--from", "backup") == {ID: "store"}


@pytest.mark.parametrize("media_type", ["image/svg+xml", "application/x-drawing"])
@pytest.mark.parametrize(("layout", "spoil"), [("meta", os.unlink), ("meerkat", lambda path: os.truncate(path, 55))])
def test_the_type_that_survives_in_a_sidecar_or_a_torn_file_is_tried(heals, tmp_path, media_type, layout, spoil):
    blob_id = content_id(SVG, media_type)
    spoil(plant(tmp_path / "store", layout, blob_id, SVG, media_type))
    (tmp_path / "drawing").write_bytes(SVG)
    assert heals("store", "--from", "drawing") == {blob_id: "file"}
    assert held(tmp_path / "store") == {blob_id: (media_type, SVG)}


def test_an_svg_with_no_declared_type_is_restored(heals, tmp_path):
    (tmp_path / "drawing").write_bytes(SVG)
    blob_id = content_id(SVG, "image/svg+xml")
    assert heals(realm(tmp_path / "home"), "--from", "drawing", "--id", blob_id) == {blob_id: "file"}


@pytest.mark.parametrize(
    "wrapper", ["%s", "\ufeff%s\r\n", "data:image/png;base64,%s", '{"media_type":"image/png","data":"%s"}']
)
@pytest.mark.parametrize(("alphabet", "padding"), [(b"-_", ""), (b"-_", "="), (b"+/", "=")])
def test_url_safe_and_unpadded_base64_restore_it(heals, damaged, tmp_path, wrapper, alphabet, padding):
    spelt = base64.b64encode(LOST, alphabet).decode().rstrip(padding)
    assert spelt != b64(LOST)
    (tmp_path / "saved").write_text(wrapper % spelt)
    assert heals(damaged, "--from", "saved") == {ID: "file"}
    assert held(damaged) == pngs(LOST)


def test_lax_base64_of_many_pieces_restores_it(heals, tmp_path):
    large = image(4, 500_000)
    (tmp_path / "saved").write_bytes(base64.encodebytes(large).replace(b"+", b"-").replace(b"=", b""))
    assert heals(realm(tmp_path / "home"), "--from", "saved", "--id", raw_id(large)) == {raw_id(large): "file"}


@pytest.fixture
def many_lost(tmp_path):
    """Forty damaged blobs, whose copies are in the store `backup` and in `backup.tar`."""
    images = [image(seed) for seed in range(40)]
    for data in images:
        flip(plant(tmp_path / "store", "meerkat", content_id(data), data))
        plant(tmp_path / "backup", "meta", content_id(data), data)
    (tmp_path / "backup.tar").write_bytes(tar(tree(tmp_path / "backup")))
    return images


@pytest.mark.parametrize("source", ["backup", "backup.tar"])
def test_blobs_are_written_side_by_side(cli, many_lost, tmp_path, monkeypatch, source):
    replace, together = os.replace, threading.Barrier(4, timeout=20)
    first = threading.Semaphore(together.parties)

    def meeting(*paths):
        if first.acquire(blocking=False):
            together.wait()
        replace(*paths)

    monkeypatch.setattr(os, "replace", meeting)
    assert len(cli("repair", "store", "--from", source, "--apply", "--json").json["restored"]) == 40
    assert held(tmp_path / "store") == pngs(*many_lost)


@pytest.mark.parametrize("source", ["backup", "backup.tar"])
def test_a_full_disk_is_never_called_no_copy(cli, many_lost, monkeypatch, source):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "replace", full)
    report = cli("repair", "store", "--from", source, "--apply", "--json", status=1).json
    assert (report["restored"], report["unrecoverable"], len(report["errors"])) == ([], [], 40)
    assert all("No space left" in error for error in report["errors"])


def test_a_blob_that_does_not_read_back_is_not_restored(cli, many_lost, tmp_path, monkeypatch):
    replace = os.replace
    monkeypatch.setattr(os, "replace", lambda staged, path: (os.truncate(staged, 9), replace(staged, path)))
    report = cli("repair", "store", "--from", "backup", "--apply", "--json", status=1).json
    assert (report["restored"], sum("read back, it is corrupt" in error for error in report["errors"])) == ([], 40)
