"""Detached Ed25519 signatures over whole files, as `openssl pkeyutl -rawin` makes and checks them."""

import mmap
import os
from typing import IO

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key

from blobkit.errors import BadInput, BadSignature
from blobkit.hashing.files import StrPath

PASSPHRASE_VARIABLE = "BLOBKIT_KEY_PASSPHRASE"
_KEY_LIMIT = 64 << 10
_SIGNATURE_SIZE = 64
_MAKE_ONE = "`openssl genpkey -algorithm ed25519` makes one"


def signature_path(path: StrPath) -> str:
    return f"{os.fspath(path)}.sig"


def signing_key(path: StrPath) -> Ed25519PrivateKey:
    if not isinstance(key := _load(path), Ed25519PrivateKey):
        raise BadInput(f"{os.fspath(path)} is a public key, and signing needs the private one")
    return key


def verifying_key(path: StrPath) -> Ed25519PublicKey:
    """From either half of a key pair."""
    key = _load(path)
    return key.public_key() if isinstance(key, Ed25519PrivateKey) else key


def _load(path: StrPath) -> Ed25519PrivateKey | Ed25519PublicKey:
    name = os.fspath(path)
    with open(path, "rb") as file:
        pem = file.read(_KEY_LIMIT)
    passphrase = None
    if b"ENCRYPTED" in pem and not (passphrase := os.fsencode(os.environ.get(PASSPHRASE_VARIABLE, ""))):
        raise BadInput(f"{name} is encrypted: put its passphrase in {PASSPHRASE_VARIABLE}")
    try:
        key = load_pem_private_key(pem, passphrase) if b"PRIVATE KEY-" in pem else load_pem_public_key(pem)
    except ValueError, TypeError, UnsupportedAlgorithm:
        if passphrase:
            raise BadInput(f"{PASSPHRASE_VARIABLE} does not open {name}") from None
        raise BadInput(f"{name} is no PEM key in ASCII or UTF-8: {_MAKE_ONE}") from None
    if not isinstance(key, Ed25519PrivateKey | Ed25519PublicKey):
        raise BadInput(f"{name} is not an Ed25519 key: {_MAKE_ONE}")
    return key


def sign(key: Ed25519PrivateKey, file: IO[bytes]) -> bytes:
    file.flush()
    with _mapped(file) as contents:
        return key.sign(contents)


def verify(key: Ed25519PublicKey, file: IO[bytes], path: StrPath) -> None:
    """Raises BadSignature unless the signature beside `path` is this key's, over exactly this open file."""
    name = os.fspath(path)
    try:
        with open(signature_path(path), "rb") as detached:
            signature = detached.read(_SIGNATURE_SIZE + 1)
    except FileNotFoundError:
        raise BadSignature(name, f"it has no signature at {signature_path(path)}") from None
    if len(signature) != _SIGNATURE_SIZE:
        raise BadSignature(name, f"{signature_path(path)} is not the {_SIGNATURE_SIZE} raw bytes of a signature")
    try:
        with _mapped(file) as contents:
            key.verify(signature, contents)
    except InvalidSignature:
        raise BadSignature(
            name, "the signature does not match: the file was changed, or another key signed it"
        ) from None


def _mapped(file: IO[bytes]) -> memoryview:
    """Ed25519 takes its message in one piece. A map keeps that off the heap, and goes when its view is released."""
    is_empty = os.fstat(file.fileno()).st_size == 0
    return memoryview(b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
