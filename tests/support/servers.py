"""Servers on loopback, as plain context managers that tests and benchmarks share."""

import logging
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

ACCESS_KEY, SECRET_KEY, REGION = "dummy", "dummy-secret", "us-east-1"


@dataclass(frozen=True)
class Server:
    """An S3 server that takes the dummy keys."""

    url: str

    @property
    def environment(self):
        """What points boto3, blobkit and rclone's remote `s3:` at this server, and at nothing else."""
        return {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "RCLONE_CONFIG": os.devnull,
            "RCLONE_CONFIG_S3_TYPE": "s3",
            "RCLONE_CONFIG_S3_PROVIDER": "Minio",
            "RCLONE_CONFIG_S3_ENDPOINT": self.url,
            "RCLONE_CONFIG_S3_REGION": REGION,
            "RCLONE_CONFIG_S3_ACCESS_KEY_ID": ACCESS_KEY,
            "RCLONE_CONFIG_S3_SECRET_ACCESS_KEY": SECRET_KEY,
        }

    @cached_property
    def client(self):
        import boto3

        return boto3.Session(ACCESS_KEY, SECRET_KEY, region_name=REGION).client("s3", endpoint_url=self.url)

    def bucket(self):
        """The name of a new, empty bucket."""
        name = f"b{uuid.uuid4().hex}"
        self.client.create_bucket(Bucket=name)
        return name


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(*command, **options):
    """A process that is killed when the block is left."""
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def minio(parent=None):
    """A real MinIO from PATH, with its data in a temporary folder under `parent`."""
    address = f"127.0.0.1:{free_port()}"
    settings = {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY, "PATH": os.environ["PATH"]}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    with tempfile.TemporaryDirectory(dir=parent) as home:
        command = "minio", "server", f"{home}/data", "--address", address, "--certs-dir", f"{home}/certs", "--quiet"
        with running(*command, env=settings | {"HOME": home}, stdout=subprocess.DEVNULL) as process:
            _await_ready(f"http://{address}/minio/health/cluster", process)
            yield Server(f"http://{address}")


def _await_ready(url, process):
    direct, deadline = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(url, timeout=5):
            return
        time.sleep(0.05)
    raise RuntimeError(f"{process.args[0]} did not start")


@contextmanager
def moto():
    """moto's S3, on a thread. Its in-process mocks would not catch obstore's requests."""
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with serving(make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True)) as url:
        yield Server(url)


@contextmanager
def serving(server):
    """Runs an http.server on a thread, and gives its URL."""
    from threading import Thread

    thread = Thread(target=server.serve_forever, args=[0.01])
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        thread.join()
        server.server_close()
