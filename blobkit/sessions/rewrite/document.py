"""Curing a whole session document: a WholeBlob body or a standalone file."""

from functools import reduce

import msgspec

from blobkit.sessions.history import GRAPH_FORMAT, Graph, find_wedge, is_current, well_formed
from blobkit.sessions.rewrite import chains
from blobkit.sessions.rewrite.edge import History, Rewrite, audited_rewrite
from blobkit.sessions.rewrite.edits import Edits, edit_images
from blobkit.sessions.rewrite.realtime import following
from blobkit.sessions.writer import Blocked, Cure, Resolve, require_reproduced
from blobkit.transcript.document import (
    DEFERRED_TURN,
    HISTORY_GRAPH,
    REALTIME_STATE,
    REWRITE_PREFIX,
    Document,
    Message,
    UnwritableVersion,
    require_writable,
)


class CuredDocument(msgspec.Struct, frozen=True):
    """`parent` is the transcript that the rewrite starts from: the live one, with any wedge healed."""

    document: Document
    parent: list[Message]
    cure: Cure


def cure_document(document: Document, resolve: Resolve, *, is_stored: bool) -> CuredDocument | None:
    """The document with its images as `resolve` gives them, or None if they all stay.

    A store needs every change audited. In a file, only the messages that its graph covers are: no digest shows that
    later ones are spelled as meerkat would hash them, and nothing checks them. Raises Blocked or BadInput.
    """
    if (edits := edit_images(document, resolve)) is None:
        return None
    require_known_envelope(document)
    metadata, after = dict(document.get("metadata", {})), edits.messages
    graph = metadata.get(HISTORY_GRAPH)
    with well_formed("the session"):
        history = None if graph is None else _proven_history(graph)
        unwedged = _unwedged(document, edits)
        parent = edits.without_erased_bytes(unwedged)
        cured, revision = document | {"messages": after}, None
        if edits.deferred is not None:
            metadata[DEFERRED_TURN] = edits.deferred
        if realtime := metadata.get(REALTIME_STATE):
            metadata[REALTIME_STATE] = following(realtime, edits.outcomes)
        audited = len(after)
        if not is_stored:
            audited = history.last_edge["commit"]["messages_after"] if history else 0
        if parent[:audited] != after[:audited]:
            rewrite = audited_rewrite(parent[:audited], after[:audited], history, document["updated_at"], edits.reason)
            metadata |= {HISTORY_GRAPH: _extended(graph, rewrite), REWRITE_PREFIX: rewrite.edge["rewrite_prefix"]}
            cured["updated_at"], revision = rewrite.commit["committed_at"], rewrite.commit["revision"]
    if metadata:
        cured["metadata"] = metadata
    return CuredDocument(cured, parent, edits.cure(revision, healed=unwedged is not document["messages"]))


def require_known_envelope(document: Document) -> None:
    """Raise Blocked for a document or head of a version that is never rewritten."""
    try:
        require_writable(document)
    except UnwritableVersion as error:
        raise Blocked(error.reason, error.remedy) from None


def _proven_history(graph: Graph) -> History:
    if not is_current(graph):
        raise Blocked("its history graph has an unknown format", "let a current meerkat load and save it first")
    start = graph["retired"]["graph_prefix"] if graph.get("retired") else chains.anchored(graph["anchor"])
    require_reproduced(reduce(chains.after_edge, graph["edges"], start) == graph["graph_prefix"], "its history graph")
    return History(graph["edges"][-1], graph["graph_prefix"])


def _unwedged(document: Document, edits: Edits) -> list[Message]:
    live: list[Message] = document["messages"]
    if (wedge := find_wedge(document)) is None:
        return live
    if wedge.healed is None:
        raise Blocked(
            f"it is wedged, and no legacy id is the cause ({wedge.detail})",
            "restore it from a backup, or let `migrate --reanchor SESSION` drop its audit history, and migrate again",
        )
    if not all(each.old in edits.outcomes for each in wedge.legacy):
        raise Blocked("it is wedged by a legacy id", "heal it with `blobkit migrate` first")
    return wedge.healed


def _extended(graph: Graph | None, rewrite: Rewrite) -> Graph:
    end = {
        "edges": [*(graph["edges"] if graph else []), rewrite.edge],
        "rewrite_prefix": rewrite.edge["rewrite_prefix"],
        "graph_prefix": rewrite.graph_prefix,
    }
    if graph:
        return graph | end
    return {"format": GRAPH_FORMAT["format"], "anchor": rewrite.anchor} | end | GRAPH_FORMAT
