"""boto3's errors as the backend port's. No text of a server or of an HTTP client is passed on: it may quote a key."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions as boto
from botocore.parsers import ResponseParserError

CUT_OFF = (boto.IncompleteReadError, boto.ResponseStreamingError, boto.ReadTimeoutError, boto.FlexibleChecksumError)
"""What reading a body raises, after the call and its retries are over."""

_BAD_KEYS = errno.EACCES, "the server does not accept the AWS credentials"
_THROTTLED = errno.EAGAIN, "the server stayed busy through every retry"
# A code comes before its status: an archived object is a 403, and only NoSuchKey proves an object absent.
_ANSWERS: dict[str | int, tuple[int, str]] = {
    "NoSuchKey": (errno.ENOENT, "no such object"),
    "NoSuchBucket": (errno.ENXIO, "no such bucket"),
    "InvalidObjectState": (errno.ENODATA, "archived: restore it before it can be read"),
    "InvalidAccessKeyId": _BAD_KEYS,
    "SignatureDoesNotMatch": _BAD_KEYS,
    "InvalidToken": _BAD_KEYS,
    "ExpiredToken": (errno.EACCES, "the AWS credentials have expired"),
    "RequestTimeTooSkewed": (errno.EACCES, "this machine's clock is too far from the server's"),
    403: (errno.EACCES, "access denied"),
    409: (errno.EBUSY, "another write to the key was in progress"),
    412: (errno.ESTALE, "it was replaced while it was being read"),
    429: _THROTTLED,
    503: _THROTTLED,
}
_FAILURES: list[tuple[type[Exception] | tuple[type[Exception], ...], str]] = [
    (boto.NoCredentialsError, "no AWS credentials were found: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and its secret"),
    (boto.SSLError, "the TLS handshake failed: for a private certificate, set AWS_CA_BUNDLE"),
    (boto.ProxyConnectionError, "the proxy cannot be reached"),
    (boto.ConnectionError, "the server cannot be reached"),
    (boto.ReadTimeoutError, "the server stopped answering"),
    ((*CUT_OFF, boto.ConnectionClosedError), "the transfer was cut off"),
    (boto.HTTPClientError, "the request could not be sent: look for a line break in the AWS credentials"),
    (ResponseParserError, "the answer is not S3's"),
]
_QUOTABLE = (
    boto.ProfileNotFound,
    boto.PartialCredentialsError,
    boto.ConfigParseError,
    boto.InvalidRegionError,
    boto.SSOError,
    boto.TokenRetrievalError,
)
NEEDS = {
    "read": "reading needs s3:GetObject, and without s3:ListBucket an absent key is denied too",
    "list": "listing needs s3:ListBucket",
    "write": "writing needs s3:PutObject",
    "delete": "deleting needs s3:DeleteObject",
}


@contextmanager
def as_os_errors(url: str, action: str) -> Iterator[None]:
    """Raise the block's boto3 errors as OSErrors that name `url`. `action` is a key of NEEDS."""
    try:
        yield
    except boto.ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        number, text = _ANSWERS.get(code) or _ANSWERS.get(status) or (errno.EIO, "the server failed or refused")
        advice = f"; {NEEDS[action]}" if status == 403 and code not in _ANSWERS else ""
        answer = f"{status} {code}" if code.isalpha() else status
        raise OSError(number, f"{text} (HTTP {answer}){advice}", url) from None
    except (boto.BotoCoreError, ResponseParserError) as error:
        other = str(error) if isinstance(error, _QUOTABLE) else f"the AWS client failed ({type(error).__name__})"
        text = next((text for kind, text in _FAILURES if isinstance(error, kind)), other)
        raise OSError(errno.EIO, text, url) from None
