"""The backend port on `s3://bucket/prefix`."""

import errno
import os
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self

from blobkit.adapters.backends import checked_endpoint
from blobkit.adapters.backends.s3.bulk import is_spoiled_by_fork
from blobkit.adapters.backends.s3.clients import Clients, clients_for
from blobkit.adapters.backends.s3.faults import as_os_errors
from blobkit.adapters.backends.s3.listing import Walk, folder_names
from blobkit.adapters.backends.s3.pace import CONCURRENCY
from blobkit.adapters.backends.s3.reading import Download, ends, skim
from blobkit.adapters.backends.s3.writing import Upload
from blobkit.errors import BadTarget, ReadFailed, describe
from blobkit.scan.pools import spare_descriptors
from blobkit.store.backend import Backend, Ends, Skimmed, Usage
from blobkit.store.listing import SHARD_NAMES

_BUCKET = re.compile(r"[A-Za-z0-9._-]{1,255}")
_DESCRIPTORS = 4  # For one blob in flight: two connections, and the files that it is copied from or to.


class S3Backend(Backend):
    """Pickles as its settings, never with credentials: each process finds its own."""

    def __init__(self, bucket: str, prefix: str = "", endpoint: str | None = None) -> None:
        self._bucket, self._endpoint = bucket, endpoint
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        self.location = f"s3://{bucket}/{self._prefix}".rstrip("/")
        self.concurrency = min(CONCURRENCY, spare_descriptors() // _DESCRIPTORS)
        self._built: Clients | None = None
        self._thread = threading.local()

    @classmethod
    def from_url(cls, url: str, endpoint_url: str | None = None) -> Self:
        """The prefix is taken as written, as `aws s3` takes it. No error quotes a password.

        Raises BadTarget for a bad URL or configuration, and ReadFailed if there are no credentials to be had.
        """
        bucket, _, prefix = url.partition("://")[2].partition("/")
        if "@" in bucket or (":" in bucket and "@" in prefix):
            raise BadTarget("an s3:// URL holds no credentials: use AWS_PROFILE, or AWS_ACCESS_KEY_ID and its secret")
        if not _BUCKET.fullmatch(bucket):
            raise BadTarget(f"{url} names no bucket: write s3://BUCKET/PREFIX, and give a server with --endpoint-url")
        if not prefix.isprintable():
            raise BadTarget(f"{url} has a character in its prefix that cannot be printed")
        backend = cls(bucket, prefix, checked_endpoint(endpoint_url))
        try:
            # The endpoint that the configuration gives is pinned, so that every worker reads the same server.
            backend._endpoint = checked_endpoint(backend._clients.endpoint)
        except OSError as error:
            kind = BadTarget if error.errno == errno.EINVAL else ReadFailed
            raise kind(describe(error)) from None
        return backend

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._bucket, self._prefix, self._endpoint)

    @property
    def _clients(self) -> Clients:
        if self._built is None or self._built.process != os.getpid():
            with as_os_errors(self.location, "list"):
                self._built = clients_for(self._endpoint)
        return self._built

    def open(self, key: str) -> Download:
        return Download(self._clients, self._bucket, self._prefix + key)

    def skim(self, key: str) -> Skimmed:
        return skim(self._clients.bulk(self._bucket), self._bucket, self._prefix + key)

    def ends(self, key: str, tail: int) -> Ends:
        return ends(self._clients.bulk(self._bucket), self._prefix + key, tail)

    @property
    def survives_fork(self) -> bool:
        return not is_spoiled_by_fork()

    def usage(self, key: str) -> Usage:
        """A HEAD's 404 does not say what is absent, so only a read can."""
        with suppress(OSError), self._clients.pace, as_os_errors(f"{self.location}/{key}", "read"):
            answer = self._clients.plain.head_object(Bucket=self._bucket, Key=self._prefix + key)
            return Usage(key, answer["ContentLength"], answer["LastModified"].timestamp())
        return super().usage(key)

    def names(self, folder: str, start: str = "", stop: str | None = None) -> Iterator[str]:
        if not folder:
            return self._root(start, stop)
        walk: Walk | None = getattr(self._thread, "walk", None)
        if walk and not walk.is_over and folder in SHARD_NAMES and not start and stop is None:
            return iter(walk.names(folder))
        return folder_names(self._clients, self._bucket, f"{self._prefix}{folder}/", start, stop)

    def _root(self, start: str, stop: str | None) -> Iterator[str]:
        """While a thread goes through the root, the two-digit folders that it opens share one listing."""
        self._thread.walk = walk = Walk(self._clients, self._bucket, self._prefix, to_the_end=stop is None)
        try:
            yield from folder_names(self._clients, self._bucket, self._prefix, start, stop)
        finally:
            walk.is_over = True

    @contextmanager
    def stage(self, label: str = "") -> Iterator[Upload]:
        with ExitStack() as stack:
            yield Upload(self._clients, self._bucket, self._prefix, stack)

    def delete(self, key: str) -> None:
        """One request for each key: some servers refuse the checksum that a batch must carry."""
        with suppress(FileNotFoundError), as_os_errors(f"{self.location}/{key}", "delete"):
            self._clients.plain.delete_object(Bucket=self._bucket, Key=self._prefix + key)
