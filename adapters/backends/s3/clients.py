"""The clients of one process, built from the usual AWS configuration."""

import os
import re
import threading
from collections.abc import Hashable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from xml.etree import ElementTree

import boto3
import botocore.session
from botocore.config import Config
from botocore.configprovider import ConfiguredEndpointProvider
from botocore.exceptions import ClientError
from botocore.httpsession import get_cert_path
lazy from obstore.auth.boto3 import Boto3CredentialProvider
lazy from obstore.store import S3Store

from blobkit.adapters.backends.s3.bulk import Bulk
from blobkit.adapters.backends.s3.faults import NoCredentials, configuration_faults, credential_faults
from blobkit.adapters.backends.s3.pace import CONCURRENCY, PLAIN_CONCURRENCY, Pace, Turns

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

# Machines and load balancers that AWS rents out have names in its domains too, and may run any server.
_AWS_S3_HOST = re.compile(r"(?!.*\.elb\.)(.+\.)?s3([.-].+)?\.(amazonaws\.(com|com\.cn|eu)|api\.aws)\.?")
_SETTINGS_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
_CONNECT_SECONDS, _READ_SECONDS = 10, 60
_ATTEMPTS = 5
_CREDENTIAL_LIFE = timedelta(minutes=9)  # How long obstore may keep what botocore hands it.


class Clients:
    """Threads share it. `endpoint` is None unless the caller or the configuration names a server."""

    def __init__(self, endpoint: str | None) -> None:
        self.process, self.pace = os.getpid(), Pace(PLAIN_CONCURRENCY)
        self.uploads, self.large_uploads = count(), Turns()
        self._bulk: dict[str, Bulk] = {}
        self._answered_at: dict[str, str] = {}
        self._core = botocore.session.get_session()
        if region := os.environ.get("AWS_REGION"):  # As in the AWS CLI. botocore reads only AWS_DEFAULT_REGION.
            self._core.set_config_variable("region", region)
        with configuration_faults():
            self.endpoint = endpoint or self._configured_endpoint()
            self._load_credentials()
            self.plain = self._client()

    def inherit(self) -> None:
        """Keep the credentials and settings in a forked process, but not its parent's connections."""
        self.plain.close()
        self.process, self._bulk = os.getpid(), {}

    def _configured_endpoint(self) -> str | None:
        if self._core.get_config_variable("ignore_configured_endpoint_urls"):
            return None
        provider = ConfiguredEndpointProvider(self._core.full_config, self._core.get_scoped_config(), "s3")
        endpoint: str | None = provider.provide()
        return endpoint

    def _load_credentials(self) -> None:
        """botocore renews them inside any request, where their faults would pass for the object's."""
        with credential_faults():
            credentials: Any = self._core.get_credentials()
        if credentials is None:
            raise NoCredentials("no AWS credentials were found: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and its secret")
        credentials.get_frozen_credentials = credential_faults()(credentials.get_frozen_credentials)

    def _client(self) -> S3Client:
        # Object Lock needs the checksums that botocore adds unasked. Some other servers reject or store them.
        on_aws = self.endpoint is None or _AWS_S3_HOST.fullmatch(urlsplit(self.endpoint).hostname or "")
        checksums: dict[str, Any] = {
            name: (self._chosen(name) or ("when_supported" if on_aws else "when_required")).lower()
            for name in ("request_checksum_calculation", "response_checksum_validation")
        }
        self.sends_checksums = checksums["request_checksum_calculation"] == "when_supported"
        retries: Any = {
            "mode": self._chosen("retry_mode") or "standard",
            "total_max_attempts": self._core.get_config_variable("max_attempts") or _ATTEMPTS,
        }
        config = Config(
            retries=retries,
            max_pool_connections=CONCURRENCY,  # A body that is being read holds its connection.
            connect_timeout=_CONNECT_SECONDS,
            read_timeout=_READ_SECONDS,
            **checksums,
        )
        client = boto3.Session(botocore_session=self._core).client("s3", endpoint_url=self.endpoint, config=config)
        client.meta.events.register("after-call.s3.HeadBucket", self._note_address)
        client.meta.events.register_first("before-parse.s3.ListObjectsV2", _take_keys)
        return client

    def _chosen(self, setting: str) -> str | None:
        """What the user set, without botocore's default."""
        return os.environ.get(f"AWS_{setting.upper()}") or self._core.get_scoped_config().get(setting)

    def bulk(self, bucket: str) -> Bulk:
        if bucket not in self._bulk:
            self._bulk.setdefault(bucket, Bulk(bucket, partial(self._bulk_client, bucket)))
        return self._bulk[bucket]

    def _bulk_client(self, bucket: str) -> S3Store:
        """It takes its address, region, certificates and credentials from boto3, and leaves retries to it."""
        address, region = self._locate(bucket)
        options: Any = {
            "allow_http": address.startswith("http:"),
            "connect_timeout": timedelta(seconds=_CONNECT_SECONDS),
            "read_timeout": timedelta(seconds=_READ_SECONDS),
            "timeout": timedelta(days=1),
        }
        if address.startswith("https:"):
            bundle = self._core.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
            options["root_certificate"] = Path(str(bundle or get_cert_path(True))).read_bytes()
        # obstore reads the environment itself, and would let this variable override the address that it is given.
        override: Any = {"aws_endpoint_url_s3": address} if "AWS_ENDPOINT_URL_S3" in os.environ else None
        checksum: Any = {"checksum_algorithm": "SHA256"} if self.sends_checksums else {}
        return S3Store(
            bucket,
            config=override,
            endpoint=address,
            virtual_hosted_style_request=True,  # The address has the bucket in it, in its host or in its path.
            region=region,
            client_options=options,
            retry_config={"max_retries": 0},
            credential_provider=Boto3CredentialProvider(self._core, ttl=_CREDENTIAL_LIFE),
            **checksum,
        )

    def _locate(self, bucket: str) -> tuple[str, str]:
        """Where boto3 finds a bucket after any redirect, and its region, which AWS names even in a denial."""
        try:
            headers = self.plain.head_bucket(Bucket=bucket)["ResponseMetadata"]["HTTPHeaders"]
        except ClientError as error:
            headers = error.response["ResponseMetadata"]["HTTPHeaders"]
        return self._answered_at[bucket], headers.get("x-amz-bucket-region") or self.plain.meta.region_name

    def _note_address(self, http_response: Any, context: dict[str, Any], **_: object) -> None:
        self._answered_at[context["s3_redirect"]["bucket"]] = http_response.url.rstrip("/")


def _take_keys(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object) -> None:
    """botocore's own parser takes most of a listing's CPU, so it gets the page without its objects."""
    with suppress(ElementTree.ParseError):
        page = ElementTree.fromstring(response_dict["body"])
        namespace = page.tag.removesuffix("ListBucketResult")
        objects = page.findall(f"{namespace}Contents")
        keys = [each.findtext(f"{namespace}Key") for each in objects]
        if keys and all(keys):
            customized_response_dict["Contents"] = [{"Key": key} for key in keys]
            page[:] = [each for each in page if each.tag != objects[0].tag]
            response_dict["body"] = ElementTree.tostring(page)


def clients_for(endpoint: str | None) -> Clients:
    """One for each process and endpoint, however many backends a worker is sent, until the settings change."""
    environment = frozenset(item for item in os.environ.items() if item[0].startswith(("AWS_", "REQUESTS_CA_")))
    settings = environment, *(_stamp(os.environ.get(variable, path)) for variable, path in _SETTINGS_FILES.items())
    with _cache.lock:
        if _cache.settings != settings:
            _cache.settings, _cache.clients = settings, {}
        if endpoint not in _cache.clients:
            _cache.clients[endpoint] = built = Clients(endpoint)
            _cache.clients[built.endpoint] = built
        return _cache.clients[endpoint]


def forget_clients() -> None:
    """Backends that have no clients yet will look up their credentials anew, wherever those come from."""
    _cache.settings = None


def _stamp(path: str) -> Hashable:
    with suppress(OSError):
        status = os.stat(os.path.expanduser(path))
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


class _Cache:
    def __init__(self) -> None:
        self.clients: dict[str | None, Clients] = {}
        self.settings: Hashable = None
        self.lock, self._was_alone = threading.Lock(), False

    def before_fork(self) -> None:
        self._was_alone = threading.active_count() == 1

    def after_fork(self) -> None:
        """If there was another thread, it may have held one of the clients' locks."""
        self.lock, self.clients = threading.Lock(), self.clients if self._was_alone else {}
        for clients in self.clients.values():
            clients.inherit()


_cache = _Cache()
os.register_at_fork(before=_cache.before_fork, after_in_child=_cache.after_fork)
