"""The audited rewrite: one more edge in a session's history graph. Nothing stored earlier changes."""

import time
from collections.abc import Sequence

import msgspec

from blobkit.sessions.revision import hashed_row, revision_of_rows
from blobkit.sessions.rewrite import chains
from blobkit.sessions.rewrite.chains import Record
from blobkit.sessions.writer import Blocked, require_reproduced
from blobkit.transcript.document import ROLES, Message, compact, stamp

ACTOR = "blobkit"


class History(msgspec.Struct, frozen=True):
    """Where a graph ends: its last edge, and the prefix that binds all of it."""

    last_edge: Record
    graph_prefix: Record


class Rewrite(msgspec.Struct, frozen=True):
    """A new edge and the graph's prefix after it. A session's first edge brings the `anchor`."""

    edge: Record
    graph_prefix: Record
    anchor: Record | None

    @property
    def commit(self) -> Record:
        commit: Record = self.edge["commit"]
        return commit


def audited_rewrite(
    before: Sequence[Message], after: Sequence[Message], history: History | None, updated_at: Record, reason: str
) -> Rewrite:
    """The edge from `before` to `after`, which differ but have one length. Raises Blocked unless `history` fits."""
    if unknown := {message["role"] for message in before} - set(ROLES):
        raise Blocked(f"it has messages of the unknown role {min(unknown)}", "it needs a newer blobkit")
    changed = [index for index, (old, new) in enumerate(zip(before, after, strict=True)) if old != new]
    span = slice(changed[0], changed[-1] + 1)
    old_rows = list(map(hashed_row, before))
    new_rows = old_rows.copy()
    for index in changed:
        new_rows[index] = hashed_row(after[index])
    parent_revision, anchor = revision_of_rows(old_rows), None

    if history:
        last, graph_prefix = history.last_edge, history.graph_prefix
        base, base_revision = last["result_witness"]["message_count"], last["commit"]["revision"]
        require_reproduced(revision_of_rows(old_rows[:base]) == base_revision, "its audited endpoint")
        lineage = chains.after_append(last["result_witness"]["row_prefix"], map(compact, before[base:]))
        rewrites = last["rewrite_prefix"]
    else:
        base, base_revision, rewrites = len(before), parent_revision, chains.NO_REWRITES
        lineage = chains.after_append(chains.NO_ROWS, map(compact, before))
        anchor = {"revision": base_revision, "messages": before, "row_prefix": lineage, "created_at": updated_at}
        graph_prefix = chains.anchored(anchor)

    now = stamp(time.time_ns())
    commit = {
        "rewrite_generation": rewrites["occurrence_count"] + 1,
        "parent_revision": parent_revision,
        "revision": revision_of_rows(new_rows),
        "selection": {"type": "edit_message_range", "range": {"start": span.start, "end": span.stop}},
        "original_span_digest": revision_of_rows(old_rows[span]),
        "replacement_digest": revision_of_rows(new_rows[span]),
        "messages_before": len(before),
        "messages_after": len(after),
        "reason": {"kind": reason},
        "actor": ACTOR,
        "committed_at": now,
    }
    result = chains.after_splice(lineage, span.start, span.stop, list(map(compact, after[span])))
    edge = {
        "commit": commit,
        "rewrite_prefix": chains.after_commit(rewrites, commit),
        "base_revision": base_revision,
        "messages_before_base": base,
        "parent_advance": {"kind": "exact_append"} | ({"appended": before[base:]} if base < len(before) else {}),
        "parent_row_prefix": lineage,
        "rewrite": {"at": span.start, "replacement": after[span]},
        "result_witness": {"message_count": len(after), "row_prefix": result},
        "parent_created_at": updated_at,
        "revision_created_at": now,
    }
    return Rewrite(edge, chains.after_edge(graph_prefix, edge), anchor)
