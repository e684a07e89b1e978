"""The clients of one process, built from the usual AWS configuration."""

import os
import sys
import threading
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import boto3
import botocore.session
from botocore.config import Config
from botocore.exceptions import ClientError
from botocore.utils import parse_timestamp

from blobkit.adapters.backends.s3.pace import CONCURRENCY, Pace

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from obstore.store import S3Store

_AWS_HOSTS = (".amazonaws.com", ".amazonaws.com.cn", ".api.aws")
_CONNECT_SECONDS, _READ_SECONDS = 10, 60
_ATTEMPTS = 5
_CREDENTIAL_LIFE = timedelta(minutes=9)  # botocore hands out none with less than ten minutes left.

# obstore's threads do not survive a fork, and a request in the child would wait for them for ever.
_forks_after_obstore: list[bool] = []
os.register_at_fork(after_in_child=lambda: _forks_after_obstore.append("obstore" in sys.modules))


class Clients:
    """Threads share it. `endpoint` is None on AWS itself."""

    def __init__(self, endpoint: str | None) -> None:
        self.process, self.pace = os.getpid(), Pace()
        self._lock = threading.Lock()
        self._bulk: dict[str, S3Store | None] = {}
        self._core = botocore.session.get_session()
        self._core.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_timestamp)
        self._session = boto3.Session(botocore_session=self._core)
        self.plain = self._client(endpoint, on_aws=endpoint is None)
        url = self.plain.meta.endpoint_url
        self.endpoint = None if endpoint is None and (urlsplit(url).hostname or "").endswith(_AWS_HOSTS) else url
        if self.endpoint and endpoint is None:
            self.plain = self._client(url, on_aws=False)

    def _client(self, endpoint: str | None, *, on_aws: bool) -> "S3Client":
        # Some other servers reject the checksums that botocore adds unasked, and one stored their framing.
        checksums: dict[str, Any] = {
            name: self._chosen(name) or ("when_supported" if on_aws else "when_required")
            for name in ("request_checksum_calculation", "response_checksum_validation")
        }
        retries: Any = {
            "mode": self._chosen("retry_mode") or "standard",
            "total_max_attempts": self._core.get_config_variable("max_attempts") or _ATTEMPTS,
        }
        config = Config(
            retries=retries,
            max_pool_connections=4 * CONCURRENCY,  # A body that is being read holds its connection.
            connect_timeout=_CONNECT_SECONDS,
            read_timeout=_READ_SECONDS,
            **checksums,
        )
        return self._session.client("s3", endpoint_url=endpoint, config=config)

    def _chosen(self, setting: str) -> str | None:
        """What the user set, without botocore's default."""
        return os.environ.get(f"AWS_{setting.upper()}") or self._core.get_scoped_config().get(setting)

    def bulk(self, bucket: str) -> "S3Store | None":
        """obstore's client for a bucket, or None if this configuration allows none."""
        if bucket not in self._bulk:
            with self._lock:
                if bucket not in self._bulk:
                    found = None
                    with suppress(Exception):  # The plain client then reads, and names any fault that matters.
                        found = None if any(_forks_after_obstore) else self._bulk_client(bucket)
                    self._bulk[bucket] = found
        return self._bulk[bucket]

    def _bulk_client(self, bucket: str) -> "S3Store":
        """It takes its address, region and credentials from boto3, and leaves retries to it."""
        from obstore.auth.boto3 import Boto3CredentialProvider
        from obstore.store import S3Store

        address = self.plain.generate_presigned_url("get_object", {"Bucket": bucket, "Key": "-"}).partition("/-?")[0]
        options: Any = {
            "allow_http": address.startswith("http:"),
            "connect_timeout": timedelta(seconds=_CONNECT_SECONDS),
            "read_timeout": timedelta(seconds=_READ_SECONDS),
            "timeout": timedelta(days=1),
        }
        if bundle := self._core.get_config_variable("ca_bundle"):
            options["root_certificate"] = Path(bundle).read_bytes()
        # obstore reads the environment itself, and would let this variable override the address that it is given.
        override: Any = {"aws_endpoint_url_s3": address} if "AWS_ENDPOINT_URL_S3" in os.environ else None
        return S3Store(
            bucket,
            config=override,
            endpoint=address,
            virtual_hosted_style_request=True,  # The address has the bucket in it, in its host or in its path.
            region=self._region(bucket),
            client_options=options,
            retry_config={"max_retries": 0},
            credential_provider=Boto3CredentialProvider(self._core, ttl=_CREDENTIAL_LIFE),
        )

    def _region(self, bucket: str) -> str:
        """AWS names a bucket's region even when it denies the request."""
        try:
            answer = self.plain.head_bucket(Bucket=bucket)["ResponseMetadata"]["HTTPHeaders"]
        except ClientError as error:
            answer = error.response["ResponseMetadata"]["HTTPHeaders"]
        return answer.get("x-amz-bucket-region") or self.plain.meta.region_name


def _timestamp(text: str) -> datetime:
    """botocore's own parser takes most of the time of a listing."""
    try:
        return datetime.fromisoformat(text)
    except (ValueError, TypeError):
        return parse_timestamp(text)


def clients_for(endpoint: str | None) -> Clients:
    """One for each process, endpoint and AWS environment, however many backends a worker is sent."""
    environment = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _cached(os.getpid(), endpoint, environment)


@lru_cache(maxsize=16)
def _cached(process: int, endpoint: str | None, environment: frozenset[tuple[str, str]]) -> Clients:
    return Clients(endpoint)
