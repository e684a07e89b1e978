"""obstore reads wherever it can, and costs next to nothing where it cannot."""

import time
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from support import image
from support.faulty_s3 import faulty_proxy, refusal

from blobkit.adapters.backends.s3 import S3Backend
from blobkit.adapters.backends.s3.pace import CONCURRENCY

pytest_plugins = ["support.s3_fixtures"]


def self_signed(folder, *, is_authority):
    """A server's PEM file with its key, and one without. `openssl req -x509` marks its certificates as authorities."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .add_extension(x509.BasicConstraints(is_authority, None), critical=True)
        .sign(key, hashes.SHA256())
        .public_bytes(Encoding.PEM)
    )
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (folder / "server.pem").write_bytes(certificate + secret)
    (folder / "bundle.pem").write_bytes(certificate)
    return folder / "server.pem", str(folder / "bundle.pem")


def readers(proxy):
    """The client of each read of a blob."""
    return ["boto3" if "Boto" in headers["user-agent"] else "obstore" for headers in proxy.seen(r"GET .*\.json$")]


@pytest.mark.parametrize("variable", ["AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"])
def test_obstore_trusts_the_certificates_that_boto3_does(cli, tmp_path, on_moto, stored, monkeypatch, variable):
    url, (certificate, bundle) = stored("meerkat", image()), self_signed(tmp_path, is_authority=False)
    monkeypatch.setenv(variable, bundle)
    with faulty_proxy(on_moto.server.url, certificate) as proxy:
        assert cli("verify", url, "--endpoint-url", proxy.url, "--json").json["ok"] == 1
    assert readers(proxy) == ["obstore"]


def test_a_certificate_that_only_boto3_accepts_is_tried_a_few_times(
    cli, tmp_path, on_moto, stored, monkeypatch, caplog
):
    url, (certificate, bundle) = stored("meerkat", *map(image, range(30))), self_signed(tmp_path, is_authority=True)
    monkeypatch.setenv("AWS_CA_BUNDLE", bundle)
    with faulty_proxy(on_moto.server.url, certificate) as proxy:
        assert cli("verify", url, "--endpoint-url", proxy.url, "--json").json["ok"] == 30
    assert readers(proxy) == ["boto3"] * 30
    assert 0 < len(proxy.failed_handshakes) < 15
    assert caplog.text.count("through boto3, which is slower") == 1


@pytest.fixture
def backend(proxy, on_moto, monkeypatch):
    """With clients of its own, and one object."""
    monkeypatch.setenv("AWS_EXECUTION_ENV", on_moto.prefix)
    on_moto.put("key.json", b"value")
    return S3Backend.from_url(on_moto.url)


def fail_to_skim(backend, key, times):
    for _ in range(times):
        with pytest.raises(OSError):
            backend.skim(key)


def test_a_fault_of_obstore_leaves_the_pace_of_boto3_alone(proxy, backend):
    backend._clients.pace.limit = CONCURRENCY
    proxy.spoil(r"GET .*\.json", refusal(400, "IllegalLocationConstraintException"))
    fail_to_skim(backend, "key.json", 3)
    assert backend._clients.pace.limit == CONCURRENCY


@pytest.mark.parametrize("fault", [refusal(500, "InternalError"), refusal(404, None)], ids=["broken", "bare-404"])
def test_obstore_pauses_after_faults_in_a_row_and_is_tried_again_later(proxy, backend, monkeypatch, fault):
    proxy.spoil(r"GET .*\.json", fault, times=8)
    fail_to_skim(backend, "key.json", 20)
    assert readers(proxy) == ["obstore"] * 8
    monkeypatch.setattr(
        "blobkit.adapters.backends.s3.bulk.time", SimpleNamespace(monotonic=lambda: time.monotonic() + 601)
    )
    assert backend.skim("key.json")[0] == b"value"


def test_absent_objects_and_scattered_faults_do_not_pause_obstore(proxy, backend):
    fail_to_skim(backend, "absent.json", 10)
    proxy.spoil("archived", refusal(403, "InvalidObjectState"))
    for _ in range(3):
        fail_to_skim(backend, "archived.json", 5)
        assert backend.skim("key.json")[0] == b"value"


def test_an_obstore_that_cannot_be_set_up_is_named_once(proxy, backend, monkeypatch, caplog):
    monkeypatch.setattr("blobkit.adapters.backends.s3.clients.S3Store", None)
    fail_to_skim(backend, "key.json", 3)
    assert caplog.text.count("obstore could not be set up") == 1
    assert backend.open("key.json").read(9) == b"value"


def test_a_busy_server_slows_obstore_down_and_does_not_pause_it(proxy, backend):
    pace = backend._clients.bulk(backend._bucket)._pace
    pace.limit = CONCURRENCY
    proxy.spoil(r"GET .*\.json", refusal(503, "SlowDown"), times=20)
    fail_to_skim(backend, "key.json", 20)
    assert (pace.limit, backend.skim("key.json")[0], readers(proxy)) == (4, b"value", ["obstore"] * 21)
