"""Curing a head-canonical session: the head, rows and link that one more rewrite gives it."""

import hashlib
from collections.abc import Callable, Sequence

import msgspec

from blobkit.sessions.rewrite import chains
from blobkit.sessions.rewrite.chains import Record
from blobkit.sessions.rewrite.document import require_known_envelope
from blobkit.sessions.rewrite.edge import History, Rewrite, audited_rewrite
from blobkit.sessions.writer import Blocked, require_reproduced
from blobkit.transcript.document import Message, compact

_ALWAYS_HASHED = (
    *("id", "version", "strand", "head_revision", "message_count", "message_row_prefix", "row_lineage_anchor"),
    *("rewrite_count", "rewrite_prefix", "graph_prefix", "realtime_event_prefix", "created_at", "updated_at"),
    *("usage", "metadata_identity"),
)
_ROUTING = "model_routing_control"
_KEYS = (*_ALWAYS_HASHED, "metadata", _ROUTING)
_REWRITES_PER_ANCHOR = 32
EdgeOf = Callable[[int], Record | None]
"""Gives the stored edge of a rewrite generation. Old ones are retired."""


class CuredHead(msgspec.Struct, frozen=True):
    """`rows` are the new strand's own, by position. If `linked`, it takes all others from the old strand."""

    head: Record
    rewrite: Rewrite
    rows: dict[int, bytes]
    linked: bool


def head_token(head: Record) -> str:
    """The token by which meerkat checks a head with `metadata_identity` at every load."""
    hashed = {"format_version": 5, **dict.fromkeys(_ALWAYS_HASHED), "rewrite_prefix": chains.NO_REWRITES}
    hashed |= {key: head[key] for key in (*_ALWAYS_HASHED, _ROUTING) if key in head}
    return "head-v5-sha256:" + hashlib.sha256(compact(hashed)).hexdigest()


def require_known_head(head: Record, token: str) -> None:
    """Raise Blocked unless blobkit knows the whole head, and reproduces its token."""
    require_known_envelope(head)
    if unknown := head.keys() - set(_KEYS):
        raise Blocked(f"its head has the unknown key {min(unknown)}", "it needs a newer blobkit")
    if not head.keys() >= {"metadata_identity", "message_row_prefix", "row_lineage_anchor"}:
        raise Blocked("its head is in an older form", "let meerkat 0.9 take one turn in it, and migrate again")
    require_reproduced(head_token(head) == token, "its head token")


def cure_head(
    head: Record, before: Sequence[Message], after: Sequence[Message], edge_of: EdgeOf, reason: str
) -> CuredHead:
    """Rewrite `before` to `after`. Raises Blocked unless the head's revision and row lineage are reproduced first."""
    count = head["rewrite_count"]
    history = History(last, head["graph_prefix"]) if (last := edge_of(count)) else None
    require_reproduced(bool(history) or not count, f"its rewrite {count}")
    rewrite = audited_rewrite(before, after, history, head["updated_at"], reason)
    commit, edge = rewrite.commit, rewrite.edge
    require_reproduced(commit["parent_revision"] == head["head_revision"], "its transcript revision")
    require_reproduced(edge["parent_row_prefix"] == head["message_row_prefix"], "its row lineage")
    require_reproduced(commit["rewrite_generation"] == count + 1, "its count of rewrites")

    strand, lineage = f"rewrite:{count + 1}:{commit['revision']}", edge["result_witness"]["row_prefix"]
    cured = head | {
        "strand": strand,
        "head_revision": commit["revision"],
        "message_row_prefix": lineage,
        "rewrite_count": count + 1,
        "rewrite_prefix": edge["rewrite_prefix"],
        "graph_prefix": rewrite.graph_prefix,
        "updated_at": commit["committed_at"],
    }
    if linked := _anchor_lasts(head, edge_of):
        rows = dict(enumerate(map(compact, edge["rewrite"]["replacement"]), edge["rewrite"]["at"]))
    else:
        rows = dict(enumerate(map(compact, after)))
        cured["row_lineage_anchor"] = {
            "rewrite_count": count + 1,
            "rewrite_prefix": edge["rewrite_prefix"],
            "strand": strand,
            "message_count": len(after),
            "materialized_prefix": chains.after_append(chains.NO_ROWS, rows.values()),
            "prefix": lineage,
        }
    return CuredHead({key: cured[key] for key in _KEYS if key in cured}, rewrite, rows, linked)


def _anchor_lasts(head: Record, edge_of: EdgeOf) -> bool:
    """A load replays the rows from the anchor. meerkat moves one that is far back, or not seen to end its edge."""
    anchor = head["row_lineage_anchor"]
    generation = anchor["rewrite_count"]
    if head["rewrite_count"] + 1 - generation >= _REWRITES_PER_ANCHOR:
        return False
    edge = edge_of(generation)
    return bool(edge["commit"]["messages_after"] == anchor["message_count"]) if edge else not generation
