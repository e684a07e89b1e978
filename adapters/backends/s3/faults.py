"""boto3's errors as the backend port's. No text of a server or of an HTTP client is passed on: it may quote a key."""

import errno
import re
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
    (boto.SSLError, "the TLS handshake failed: for a private certificate, set AWS_CA_BUNDLE"),
    (boto.ProxyConnectionError, "the proxy cannot be reached"),
    (boto.ConnectionError, "the server cannot be reached"),
    (boto.ReadTimeoutError, "the server stopped answering"),
    ((*CUT_OFF, boto.ConnectionClosedError), "the transfer was cut off"),
    (boto.HTTPClientError, "the request could not be sent: look for a line break in the AWS credentials"),
    (ResponseParserError, "the answer is not S3's"),
]
_CODE = re.compile(r"[A-Za-z][A-Za-z0-9.]{0,63}")
_KMS_ACTION = re.compile(r"kms:(Decrypt|GenerateDataKey)")
_BAD_SETTINGS = boto.ProfileNotFound, boto.PartialCredentialsError, boto.ConfigParseError, boto.InvalidRegionError
_SSO_FAULTS = boto.SSOError, boto.TokenRetrievalError
NEEDS = {
    "read": "reading needs s3:GetObject, and without s3:ListBucket an absent key is denied too",
    "list": "listing needs s3:ListBucket",
    "write": "writing needs s3:PutObject",
    "delete": "deleting needs s3:DeleteObject",
}


class BadConfiguration(Exception):
    """AWS settings with which no later attempt can do better. Its text holds no secret."""


class NoCredentials(Exception):
    """Credentials could not be found or renewed. Its text holds no secret."""


@contextmanager
def as_os_errors(url: str, action: str) -> Iterator[None]:
    """Raise whatever a block of boto3 calls raises as an OSError that names `url`. `action` is a key of NEEDS.

    Only the server's NoSuchKey becomes FileNotFoundError, and only a bad configuration has EINVAL.
    """
    try:
        yield
    except BadConfiguration as error:
        raise OSError(errno.EINVAL, str(error), url) from None
    except NoCredentials as error:
        raise OSError(errno.EACCES, str(error), url) from None
    except boto.ClientError as error:
        raise OSError(*_refusal(error, action), url) from None
    except Exception as error:
        raise OSError(errno.EIO, _failure(error), url) from None


@contextmanager
def configuration_faults() -> Iterator[None]:
    """Around what reads settings and asks no server."""
    try:
        yield
    except _BAD_SETTINGS as error:
        raise BadConfiguration(str(error)) from None
    except (ValueError, boto.BotoCoreError) as error:
        kind = type(error).__name__
        raise BadConfiguration(f"the AWS configuration has a bad endpoint URL, number or setting ({kind})") from None


@contextmanager
def credential_faults() -> Iterator[None]:
    """Around what finds or renews credentials. It opens files, runs programs and asks other servers than S3."""
    try:
        yield
    except (*_BAD_SETTINGS, boto.InvalidConfigError, boto.InfiniteLoopConfigError):
        raise
    except Exception as error:
        raise NoCredentials(f"the AWS credentials could not be loaded: {_credential_fault(error)}") from None


def _credential_fault(error: Exception) -> str:
    if isinstance(error, boto.ClientError):
        return f"{error.operation_name} was refused ({_answer(error)})"
    if isinstance(error, _SSO_FAULTS):
        return str(error)
    if isinstance(error, boto.CredentialRetrievalError):
        return f"the {error.kwargs['provider']} provider failed"
    if isinstance(error, OSError) and error.filename:  # The name may be the NAME=secret that starts a command.
        return f"credential_process or a token file cannot be opened ({error.strerror})"
    if isinstance(error, RuntimeError) and "expired" in str(error):
        return "they have expired, and their source has no newer ones"
    if isinstance(error, ValueError):
        return "their source gave something that cannot be parsed"
    return _failure(error)


def _failure(error: Exception) -> str:
    other = f"the AWS client failed ({type(error).__name__})"
    return next((text for kind, text in _FAILURES if isinstance(error, kind)), other)


def _refusal(error: boto.ClientError, action: str) -> tuple[int, str]:
    status, code = _status_and_code(error)
    if code.startswith("KMS."):
        return errno.EIO, f"the KMS key cannot be used ({_answer(error)})"
    number, text = _ANSWERS.get(code) or _ANSWERS.get(status) or (errno.EIO, "the server failed or refused")
    text = f"{text} ({_answer(error)})"
    if status != 403 or code in _ANSWERS:
        return number, text
    if denied := _KMS_ACTION.search(error.response.get("Error", {}).get("Message") or ""):
        return number, f"{text}; this needs {denied[0]} on the KMS key"
    return number, f"{text}; {NEEDS[action]}"


def _status_and_code(error: boto.ClientError) -> tuple[int, str]:
    code = error.response.get("Error", {}).get("Code") or ""
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0), code if _CODE.fullmatch(code) else ""


def _answer(error: boto.ClientError) -> str:
    status, code = _status_and_code(error)
    return f"HTTP {status} {code}".rstrip()
