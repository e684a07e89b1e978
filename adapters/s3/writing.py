"""Uploads. A blob's key is known only once it is hashed, so its bytes wait here, in memory or in a temporary file."""

import errno
import time
from typing import IO

from boto3.s3.transfer import TransferConfig

from blobkit.adapters.s3.clients import Clients
from blobkit.adapters.s3.faults import as_os_errors

PART = 5 << 20
"""S3's smallest part. s3transfer takes larger ones where 10,000 would not do."""
_PARTS_IN_FLIGHT = 3
_CONFLICT_WAITS = (0.05, 0.2, 1.0)


class Upload:
    """A commit is one PUT, or one multipart upload that is aborted if it fails or is interrupted."""

    def __init__(self, clients: Clients, bucket: str, prefix: str, spool: IO[bytes]) -> None:
        self._clients, self._bucket, self._prefix, self._spool = clients, bucket, prefix, spool

    def write(self, chunk: bytes) -> int:
        return self._spool.write(chunk)

    def commit(self, key: str) -> None:
        """botocore never retries a 409, after which a multipart upload must start over."""
        size = self._spool.tell()
        for wait in _CONFLICT_WAITS:
            try:
                return self._send(self._prefix + key, size)
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
            time.sleep(wait)
        return self._send(self._prefix + key, size)

    def _send(self, key: str, size: int) -> None:
        self._spool.seek(0)
        with self._clients.pace, as_os_errors(f"s3://{self._bucket}/{key}", "write"):
            if size <= PART:
                self._clients.plain.put_object(Bucket=self._bucket, Key=key, Body=self._spool.read())
            else:
                self._clients.plain.upload_fileobj(self._spool, self._bucket, key, Config=_multipart())


def _multipart() -> TransferConfig:
    """The CRT client is left off, as it ignores a custom endpoint."""
    config = TransferConfig(PART, _PARTS_IN_FLIGHT, PART, preferred_transfer_client="classic")
    config.max_in_memory_upload_chunks = _PARTS_IN_FLIGHT
    return config
