"""The hash chains that bind a session's rows, rewrites and history graph."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from blobkit.transcript.document import compact

Record = dict[str, Any]
"""An object of meerkat's, with its keys in the order in which they are hashed."""

_ROWS = "session-message-row-lineage.v1"


def _hash(domain: str, parts: Iterable[bytes | int], previous: Record | None = None) -> str:
    """A number counts as eight bytes, and bytes follow their length."""
    start = f"meerkat.{domain}\0".encode()
    hasher = hashlib.sha256(start + bytes.fromhex(previous["digest"].rpartition(":")[2]) if previous else start)
    for part in parts:
        hasher.update(part.to_bytes(8) if isinstance(part, int) else len(part).to_bytes(8) + part)
    return hasher.hexdigest()


def _lineage(count: int, digest: str) -> Record:
    return {"version": 1, "row_count": count, "digest": f"row-lineage-v1-sha256:{digest}"}


def _prefix(count: int, digest: str) -> Record:
    return {"occurrence_count": count, "digest": f"sha256:{digest}"}


NO_ROWS = _lineage(0, _hash(f"{_ROWS}.empty", ()))
NO_REWRITES = _prefix(0, _hash("transcript-rewrite-prefix.chain.v1", ()))


def after_append(lineage: Record, rows: Iterable[bytes]) -> Record:
    for row in rows:
        count = lineage["row_count"]
        lineage = _lineage(count + 1, _hash(f"{_ROWS}.append", (count, row), lineage))
    return lineage


def after_splice(lineage: Record, start: int, stop: int, rows: Sequence[bytes]) -> Record:
    """The lineage after `rows` took the place of those from `start` to `stop`."""
    count = lineage["row_count"]
    digest = _hash(f"{_ROWS}.splice", (count, start, stop, len(rows), *rows), lineage)
    return _lineage(count - (stop - start) + len(rows), digest)


def after_commit(rewrite_prefix: Record, commit: Record) -> Record:
    digest = _hash("transcript-rewrite-prefix.step.v1", [compact(commit)], rewrite_prefix)
    return _prefix(rewrite_prefix["occurrence_count"] + 1, digest)


def anchored(anchor: Record) -> Record:
    """The prefix of a graph that has this anchor and no edge yet."""
    return _prefix(0, _hash("transcript-history.anchor.v1", _fields(anchor)))


def after_edge(graph_prefix: Record, edge: Record) -> Record:
    digest = _hash("transcript-history.edge.v1", _fields(edge), graph_prefix)
    return _prefix(graph_prefix["occurrence_count"] + 1, digest)


def _fields(record: Record) -> Iterable[bytes]:
    for name, value in record.items():
        yield name.encode()
        yield compact(value)
