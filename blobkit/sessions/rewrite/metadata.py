"""A head-canonical session's metadata: one cell for each key, under the root of a sparse Merkle tree."""

import hashlib
from collections.abc import Mapping
from functools import cache

from blobkit.sessions.rewrite.chains import Record

_DEPTH = 256


def _hash(domain: str, *parts: bytes) -> bytes:
    return hashlib.sha256(b"".join([f"rkat:session-head-metadata:{domain}:v1\0".encode(), *parts])).digest()


def value_digest(value: bytes) -> str:
    """What a cell is kept under."""
    return "head-metadata-value-sha256:" + _hash("value-exact", value).hex()


def route(key: str) -> bytes:
    """The path to a key's leaf, a bit for each level."""
    return _hash("key-route", key.encode())


def identity(cells: Mapping[str, bytes]) -> Record:
    """The `metadata_identity` of a head that has these values."""
    level = {int.from_bytes(route(key)): _leaf(key, value) for key, value in cells.items()}
    for depth in reversed(range(_DEPTH)):
        empty = _empty(depth + 1)
        level = {
            parent: _node(depth, level.get(2 * parent, empty), level.get(2 * parent + 1, empty))
            for parent in {position // 2 for position in level}
        }
    root = level.get(0, _empty(0)).hex()
    return {"format_version": 1, "entry_count": len(cells), "exact_root_digest": f"head-metadata-smt-sha256:{root}"}


def _leaf(key: str, value: bytes) -> bytes:
    name = key.encode()
    return _hash("leaf-exact", len(name).to_bytes(8), name, route(key), _hash("value-exact", value))


def _node(depth: int, left: bytes, right: bytes) -> bytes:
    return _hash("node-exact", depth.to_bytes(2), left, right)


@cache
def _empty(depth: int) -> bytes:
    return _hash("empty-leaf-exact") if depth == _DEPTH else _node(depth, _empty(depth + 1), _empty(depth + 1))
