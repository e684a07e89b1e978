"""Uploads. A blob's key is known only once it is hashed, so its bytes wait here, in memory or in a temporary file."""

import errno
import re
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import Any

from blobkit.adapters.backends.s3.clients import Clients
from blobkit.adapters.backends.s3.faults import as_os_errors
from blobkit.scan.pools import in_order, thread_pool

PART = 5 << 20
"""S3's smallest part. Up to this size, an object is one request and never touches the disk."""
_SMALL = 256 << 10
_WORTH_OBSTORE = 16  # Setting it up takes a request.
_MOST_PARTS = 10_000
_PARTS_IN_FLIGHT = 3
_WAITS = (0.05, 0.2, 1.0)
_PLAIN_KEY = re.compile(r"[\w-][\w.-]*(/[\w-][\w.-]*)*", re.ASCII)
"""obstore may spell any other key in its own way."""


class Upload:
    """A commit is one PUT, or one multipart upload that is aborted if it fails or is interrupted."""

    def __init__(self, clients: Clients, bucket: str, prefix: str, stack: ExitStack) -> None:
        self._clients, self._bucket, self._prefix, self._stack = clients, bucket, prefix, stack
        self._spool = stack.enter_context(SpooledTemporaryFile(PART))  # noqa: SIM115

    def write(self, chunk: bytes) -> int:
        if self._spool.tell() <= _SMALL < self._spool.tell() + len(chunk):
            self._stack.enter_context(self._clients.large_uploads.turn())
        return self._spool.write(chunk)

    def commit(self, key: str) -> None:
        """botocore never retries a 409, after which a multipart upload must start over."""
        size = self._spool.tell()
        send = self._whole if size <= PART else partial(self._in_parts, max(PART, -(-size // _MOST_PARTS)))
        _repeated(partial(send, self._prefix + key), lambda error: error.errno == errno.EBUSY)

    def _call(self, operation: str, key: str, **request: Any) -> Any:
        with self._clients.pace, as_os_errors(f"s3://{self._bucket}/{key}", "write"):
            return getattr(self._clients.plain, operation)(Bucket=self._bucket, Key=key, **request)

    def _whole(self, key: str) -> None:
        """Through obstore if that works, as it takes a fifth of the CPU. Only boto3 can say why a PUT fails."""
        self._spool.seek(0)
        data = self._spool.read()
        if next(self._clients.uploads) >= _WORTH_OBSTORE and _PLAIN_KEY.fullmatch(key):
            with suppress(OSError):
                self._clients.bulk(self._bucket).request(lambda store: store.put(key, data, use_multipart=False))
                return
        self._call("put_object", key, Body=data)

    def _in_parts(self, part_size: int, key: str) -> None:
        """Not s3transfer's, which gives up after one failed abort."""
        self._spool.seek(0)
        # An upload whose parts carry checksums must declare them at its start, and repeat them at its end.
        checksum = {"ChecksumAlgorithm": "CRC32"} if self._clients.sends_checksums else {}
        call = partial(self._call, key=key, UploadId=self._call("create_multipart_upload", key, **checksum)["UploadId"])

        def send(part: tuple[int, bytes]) -> dict[str, object]:
            answer = call("upload_part", PartNumber=part[0], Body=part[1], **checksum)
            receipt = {"PartNumber": part[0], "ETag": answer["ETag"]}
            if checksum and "ChecksumCRC32" in answer:
                receipt["ChecksumCRC32"] = answer["ChecksumCRC32"]
            return receipt

        try:
            # Leaving the pool waits for the parts in flight, so none can land after the abort.
            with thread_pool(_PARTS_IN_FLIGHT) as threads:
                parts = enumerate(iter(partial(self._spool.read, part_size), b""), 1)
                sent = list(in_order(threads, send, parts, _PARTS_IN_FLIGHT))
            call("complete_multipart_upload", MultipartUpload={"Parts": sent})
        except BaseException:
            with suppress(OSError):  # The first fault is the one to report.
                _repeated(partial(call, "abort_multipart_upload"), lambda error: not isinstance(error, PermissionError))
            raise


def _repeated(attempt: Callable[[], object], may_pass: Callable[[OSError], bool]) -> object:
    for wait in _WAITS:
        try:
            return attempt()
        except OSError as error:
            if not may_pass(error):
                raise
        time.sleep(wait)
    return attempt()
