"""Signatures, with OpenSSL as the other party."""

import codecs
import random
import subprocess

import pytest
from support import content_id, image, plant
from support.s3_fixtures import need

from blobkit import BadInput
from blobkit.adapters.formats.signatures import BadSignature
from blobkit.adapters.manifests import open_manifest

pytest_plugins = ["support.s3_fixtures"]
CREATE, CHECK = ("manifest", "create", "blobs", "-o", "m.parquet"), ("manifest", "check", "m.parquet")


def openssl(command):
    need("openssl")
    return subprocess.run(["openssl", *command.split()], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def signed(cli, tmp_path):
    for name in ("key", "other"):
        openssl(f"genpkey -algorithm ed25519 -out {name}.pem")
        openssl(f"pkey -in {name}.pem -pubout -out {name}.pub")
    plant(tmp_path / "blobs", "meta", content_id(image()), image())
    cli(*CREATE, "--sign", "key.pem")
    return tmp_path / "m.parquet"


def test_openssl_verifies_our_signature(signed):
    assert "Success" in openssl("pkeyutl -verify -pubin -inkey key.pub -rawin -in m.parquet -sigfile m.parquet.sig")


def test_we_verify_a_signature_of_openssl_s_with_either_half_of_its_key(cli, signed):
    openssl("pkeyutl -sign -inkey other.pem -rawin -in m.parquet -out m.parquet.sig")
    for key in ("other.pub", "other.pem"):
        assert cli(*CHECK, "--key", key, "--json").json["signature_verified"]


def test_the_wrong_key_fails_before_the_store_is_opened(cli, signed):
    assert "another key" in cli(*CHECK, "no-such-store", "--key", "other.pub", status=1).stderr
    cli("manifest", "diff", signed, signed, "--key", "other.pub", status=1)
    assert cli("manifest", "diff", signed, signed, "--key", "key.pub", "--json").json["signatures_verified"]


@pytest.mark.parametrize("name", ["m.parquet", "m.parquet.sig"])
def test_one_changed_byte_fails(cli, tmp_path, signed, name):
    good = (tmp_path / name).read_bytes()
    for at in (0, len(good) - 1, *random.Random(0).sample(range(len(good)), 20)):
        (tmp_path / name).write_bytes(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :])
        assert "cannot be trusted" in cli(*CHECK, "--key", "key.pub", status=1).stderr


def test_an_emptied_manifest_and_a_short_or_absent_signature_fail(cli, tmp_path, signed):
    signed.write_bytes(b"")
    with pytest.raises(BadSignature), open_manifest(signed, key="key.pub"):
        pass
    (tmp_path / "m.parquet.sig").write_bytes(b"short")
    assert "64 raw bytes" in cli(*CHECK, "--key", "key.pub", status=1).stderr
    (tmp_path / "m.parquet.sig").unlink()
    assert "has no signature" in cli(*CHECK, "--key", "key.pub", status=1).stderr


def test_a_manifest_that_changes_after_it_was_verified_is_refused(signed):
    with pytest.raises(BadInput, match="changed while"), open_manifest(signed, key="key.pub"):
        signed.write_bytes(signed.read_bytes() + b"x")


def test_a_signature_is_never_passed_over_silently(cli, signed):
    assert "--key" in cli(*CHECK, status=2).stderr
    assert "No signature was checked" in cli(*CHECK, "--ignore-signature").stdout


def test_replacing_a_manifest_leaves_no_stale_signature(cli, tmp_path, signed):
    cli(*CREATE, "--force", "--sign", "other.pem")
    cli(*CHECK, "--key", "other.pub")
    cli(*CREATE, "--force")
    assert not (tmp_path / "m.parquet.sig").exists()


def test_the_key_is_never_overwritten_by_the_manifest(cli, tmp_path, signed):
    key = (tmp_path / "key.pem").read_bytes()
    cli("manifest", "create", "blobs", "-o", "key.pem", "--sign", "key.pem", "--force", status=2)
    assert (tmp_path / "key.pem").read_bytes() == key


def test_a_key_saved_with_a_bom_and_crlf_is_the_same_key(cli, tmp_path, signed):
    for name in ("key.pem", "key.pub"):
        (tmp_path / name).write_bytes(codecs.BOM_UTF8 + (tmp_path / name).read_bytes().replace(b"\n", b"\r\n"))
        cli(*CHECK, "--key", name)


def test_an_encrypted_key_takes_its_passphrase_from_the_environment(cli, signed, monkeypatch):
    openssl("pkey -in key.pem -aes256 -passout pass:hunter2 -out locked.pem")
    sign = *CREATE, "--force", "--sign", "locked.pem"
    assert "is encrypted" in cli(*sign, status=2).stderr
    monkeypatch.setenv("BLOBKIT_KEY_PASSPHRASE", "wrong")
    assert "does not open" in cli(*sign, status=2).stderr
    monkeypatch.setenv("BLOBKIT_KEY_PASSPHRASE", "hunter2")
    cli(*sign)
    cli(*CHECK, "--key", "key.pub")


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("key.pub", "is a public key"),
        ("ed448.pem", "not an Ed25519"),
        ("m.parquet.sig", "no PEM key"),
        ("x", "No such"),
    ],
)
def test_a_key_that_cannot_sign_is_named_and_nothing_is_written(cli, tmp_path, signed, key, cause):
    openssl("genpkey -algorithm ed448 -out ed448.pem")
    assert cause in cli("manifest", "create", "blobs", "-o", "new.parquet", "--sign", key, status=2).stderr
    assert not list(tmp_path.glob("new*"))
