"""Fixtures for S3 and for outside tools. A test module names this one in `pytest_plugins`."""

import json
import os
import shutil
import time
import uuid
from types import SimpleNamespace

import pytest

from support import content_id, plant, servers
from support.faulty_s3 import faulty_proxy


def need(tool):
    if not shutil.which(tool):
        (pytest.fail if os.environ.get("BLOBKIT_REQUIRE_TOOLS") == "1" else pytest.skip)(f"{tool} is not on PATH")


@pytest.fixture(scope="session")
def moto():
    with servers.moto() as server:
        yield server, server.bucket()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    need("minio")
    with servers.minio(tmp_path_factory.mktemp("minio")) as server:
        yield server, server.bucket()


class Prefix:
    """A new prefix in a bucket, reached without blobkit."""

    def __init__(self, server, bucket):
        self.server, self.bucket, self.prefix = server, bucket, uuid.uuid4().hex
        self.url = f"s3://{bucket}/{self.prefix}"

    def put(self, key, data, **options):
        self.server.client.put_object(Bucket=self.bucket, Key=f"{self.prefix}/{key}", Body=data, **options)

    def get(self, key):
        return self.server.client.get_object(Bucket=self.bucket, Key=f"{self.prefix}/{key}")["Body"].read()

    def delete(self, key):
        self.server.client.delete_object(Bucket=self.bucket, Key=f"{self.prefix}/{key}")

    def listed(self):
        found = self.server.client.list_objects_v2(Bucket=self.bucket, Prefix=f"{self.prefix}/").get("Contents", [])
        return [entry["Key"].removeprefix(f"{self.prefix}/") for entry in found]

    def upload(self, folder):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(path.relative_to(folder).as_posix(), path.read_bytes())


def prefix_on(request, name):
    """A new prefix on "moto" or "minio", with the AWS environment pointing at that server."""
    prefix = Prefix(*request.getfixturevalue(name))
    request.getfixturevalue("monkeypatch").setenv("AWS_ENDPOINT_URL", prefix.server.url)
    return prefix


@pytest.fixture(params=["moto", "minio"])
def s3(request):
    return prefix_on(request, request.param)


@pytest.fixture
def on_moto(request):
    return prefix_on(request, "moto")


@pytest.fixture
def on_minio(request):
    return prefix_on(request, "minio")


@pytest.fixture
def stored(tmp_path, on_moto):
    """Puts images under their content ids on `on_moto`, and gives its URL."""

    def store(layout, *images):
        for data in images:
            plant(tmp_path / "blobs", layout, content_id(data), data)
        on_moto.upload(tmp_path / "blobs")
        return on_moto.url

    return store


@pytest.fixture
def profile(tmp_path, monkeypatch):
    """Takes the keys out of the environment. It gives a function that writes the default profile."""
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
    return lambda *lines: (tmp_path / "aws-config").write_text("\n".join(["[default]", *lines]))


def key_program(path, key="dummy", **more):
    """Writes a credential_process, and gives the profile's line for it."""
    answer = json.dumps({"Version": 1, "AccessKeyId": key, "SecretAccessKey": "dummy-secret", **more})
    path.write_text(f"#!/bin/sh\necho '{answer}'\n")
    path.chmod(0o700)
    return f"credential_process = {path}"


@pytest.fixture(scope="session")
def _proxy(moto):
    with faulty_proxy(moto[0].url) as proxy:
        yield proxy


@pytest.fixture
def proxy(_proxy, on_moto, monkeypatch):
    """Stands between blobkit and `on_moto`. botocore retries as it would, but without its waits."""
    _proxy.reset()
    monkeypatch.setenv("AWS_ENDPOINT_URL", _proxy.url)
    monkeypatch.setattr("botocore.endpoint.time", SimpleNamespace(sleep=lambda _: None, time=time.time))
    return _proxy
