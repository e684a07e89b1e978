"""Credentials that fail, or a server that is away, make a run incomplete. They never make an object absent."""

import pickle
from datetime import UTC, datetime, timedelta

import pytest
from support import content_id, image, plant
from support.faulty_s3 import after, answering
from support.s3_fixtures import key_program
from support.servers import free_port

from blobkit import ReadFailed
from blobkit.adapters.backends.s3 import S3Backend

pytest_plugins = ["support.s3_fixtures"]
ROLE = "role_arn = arn:aws:iam::123456789012:role/reader"


def in_minutes(count):
    """With less than ten minutes left, botocore renews credentials for each request."""
    return (datetime.now(UTC) + timedelta(minutes=count)).isoformat()


@pytest.fixture
def corrupt(tmp_path, on_moto):
    """The URL of three corrupt blobs."""
    for seed in range(3):
        plant(tmp_path / "blobs", "meerkat", content_id(image(seed)), image(9))
    on_moto.upload(tmp_path / "blobs")
    return on_moto.url


def assert_all_unreadable(result, cause):
    assert [result.json[name] for name in ("checked", "unreadable", "complete")] == [3, 3, False]
    assert all(cause in problem["detail"] for problem in result.json["problems"])
    assert "hunter2" not in result.output


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda program: program.unlink(missing_ok=True), "credential_process or a token file cannot be opened"),
        (lambda program: program.write_text("#!/bin/sh\necho hunter2 >&2; exit 1"), "provider failed"),
        (lambda program: program.write_text("#!/bin/sh\necho hunter2"), "cannot be parsed"),
        (lambda program: program.write_text("#!/bin/sh\necho []"), "credentials could not be loaded"),
    ],
    ids=["vanishes", "fails", "prints-text", "prints-a-list"],
)
def test_a_credential_process_that_breaks_during_a_run(cli, tmp_path, proxy, corrupt, profile, spoil, cause):
    profile(key_program(tmp_path / "keys", Expiration=in_minutes(5)))
    proxy.spoil(r"GET .*\.json", after(lambda: spoil(tmp_path / "keys")), times=1)
    assert_all_unreadable(cli("verify", corrupt, "--workers", 1, "--json", status=3), cause)


def test_credentials_that_expire_during_a_run(cli, proxy, corrupt, monkeypatch):
    monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", in_minutes(5))
    proxy.spoil(r"GET .*\.json", after(lambda: monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", in_minutes(-1))))
    assert_all_unreadable(cli("verify", corrupt, "--workers", 1, "--json", status=3), "expired")


@pytest.mark.parametrize(
    "operation",
    [lambda backend: backend.open("key"), lambda backend: backend.preserve("key", "copy"), lambda b: b.delete("key")],
    ids=["open", "preserve", "delete"],
)
def test_an_absent_token_file_is_not_an_absent_object(tmp_path, proxy, on_moto, profile, operation):
    profile(ROLE, f"web_identity_token_file = {tmp_path / 'token'}")
    with pytest.raises(PermissionError, match="token file"):
        operation(S3Backend.from_url(on_moto.url))


def test_a_denial_by_sts_is_not_blamed_on_the_bucket(tmp_path, proxy, on_moto, profile):
    (tmp_path / "token").write_text("token")
    profile(ROLE, f"web_identity_token_file = {tmp_path / 'token'}")
    denial = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>hunter2</Message></Error></ErrorResponse>"
    proxy.spoil("POST /$", answering(403, denial))
    with pytest.raises(PermissionError) as raised:
        list(S3Backend.from_url(on_moto.url).names(""))
    cause = "the AWS credentials could not be loaded: AssumeRoleWithWebIdentity was refused (HTTP 403 AccessDenied)"
    assert raised.value.strerror == cause


@pytest.mark.parametrize(
    ("line", "cause"), [("", "no AWS credentials"), ("credential_process = TOKEN=hunter2 keys", "cannot be opened")]
)
def test_opening_without_credentials_is_a_failed_read(on_moto, profile, line, cause):
    profile(line)
    with pytest.raises(ReadFailed, match=cause) as raised:
        S3Backend.from_url(on_moto.url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"AWS_CREDENTIAL_EXPIRATION": "2020-01-01T00:00:00Z"}, "expired"),
        ({"AWS_SESSION_TOKEN": "hunter2\r\nx"}, "line break"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no AWS credentials"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:{}"}, "cannot be reached"),
    ],
    ids=["expired", "malformed", "none", "unreachable"],
)
@pytest.mark.parametrize("command", ["verify", "doctor", "ls"])
def test_a_bucket_that_cannot_be_opened_now_is_exit_status_3(cli, on_moto, monkeypatch, command, changes, cause):
    for name, value in ({"AWS_MAX_ATTEMPTS": "1"} | changes).items():
        monkeypatch.setenv(name, value.format(free_port()))
    output = cli(command, on_moto.url, status=3).output
    assert cause in output
    assert "hunter2" not in output


def test_keys_that_the_server_rejects_are_exit_status_3(cli, on_minio, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    output = cli("verify", on_minio.url, status=3).output
    assert "does not accept the AWS credentials" in output
    assert "hunter2" not in output


@pytest.mark.parametrize("variable", ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"])
def test_a_task_uses_the_keys_that_are_in_the_file_now(tmp_path, proxy, on_moto, profile, monkeypatch, variable):
    monkeypatch.setenv(variable, str(tmp_path / "keys"))
    task = pickle.dumps(S3Backend(on_moto.bucket))
    for key in ("old", "rotated"):
        (tmp_path / "keys").write_text(f"[default]\naws_access_key_id = {key}\naws_secret_access_key = dummy-secret")
        proxy.reset()
        assert list(pickle.loads(task).names(on_moto.prefix)) == []
        assert proxy.access_keys() == {key}
