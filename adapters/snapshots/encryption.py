"""age, through pyrage. No error quotes a key: a secret one may have been given in place of a public one."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

lazy import pyrage

from blobkit.errors import BadInput, FileFailed
from blobkit.hashing.files import StrPath

_IDENTITY_LIMIT = 1 << 20
_CHUNK, _TAG, _NONCE = 64 << 10, 16, 16


def checked_recipients(texts: Sequence[str]) -> list[str]:
    """The public keys, without an SSH key's comment. Raises BadInput."""
    keys = [" ".join(text.split()[:2]) for text in texts]
    for key in keys:
        _recipient(key)
    return list(dict.fromkeys(keys))


def _recipient(key: str) -> Any:
    try:
        return (pyrage.ssh if key.startswith("ssh-") else pyrage.x25519).Recipient.from_str(key)
    except pyrage.RecipientError, UnicodeError:
        raise BadInput(
            "--encrypt-to takes a public key: age1…, as `age-keygen -y KEY_FILE` prints it, or ssh-ed25519 or ssh-rsa"
        ) from None


def read_identities(path: StrPath) -> list[Any]:
    """The secret keys in a file of age-keygen's, or an SSH key without a passphrase. It may be a pipe."""
    with open(path, "rb") as file:
        data = file.read(_IDENTITY_LIMIT).removeprefix(b"\xef\xbb\xbf").strip()
    try:
        if data.startswith(b"-----BEGIN"):
            return [pyrage.ssh.Identity.from_buffer(data + b"\n")]
        lines = [line.strip() for line in data.decode().splitlines()]
        if found := [pyrage.x25519.Identity.from_str(line) for line in lines if line and not line.startswith("#")]:
            return found
    except pyrage.IdentityError, UnicodeError:
        pass
    raise BadInput(f"{os.fspath(path)} holds no secret key of age's, and no SSH key without a passphrase")


def encrypt(plain: Path, encrypted: Path, recipients: Sequence[str]) -> None:
    try:
        with open(plain, "rb") as reader, open(encrypted, "xb") as writer:
            pyrage.encrypt_io(reader, writer, list(map(_recipient, recipients)))
    except pyrage.EncryptError as error:
        raise FileFailed(f"{encrypted}: {error}") from None
    # pyrage passes over a failure of its last write, so the length must show that there was none.
    with open(encrypted, "rb") as file:
        has_header = any(line.startswith(b"--- ") for line in iter(file.readline, b""))
        size, body = plain.stat().st_size, encrypted.stat().st_size - file.tell()
    if not has_header or body != _NONCE + size + _TAG * max(-(-size // _CHUNK), 1):
        raise FileFailed(f"{encrypted}: it could not be written to its end")


def decrypt(encrypted: Path, plain: Path, identities: Sequence[Any], recipients: Sequence[str]) -> None:
    """For a file whose digest is proven. A last write that fails shows as a cut-off zstd frame."""
    with open(encrypted, "rb") as reader, open(plain, "xb") as writer:
        try:
            pyrage.decrypt_io(reader, writer, list(identities))
        except pyrage.DecryptError as error:
            if writer.tell():
                raise FileFailed(f"{plain}: {error}") from None
            raise BadInput(
                f"--identity does not open it ({error}). It was encrypted to {', '.join(recipients)}"
            ) from None
