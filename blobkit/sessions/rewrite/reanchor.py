"""meerkat's last resort for a wedge: keep the live messages, and drop the history graph that they do not continue."""

from dataclasses import dataclass, field
from typing import Literal

from blobkit.errors import BadInput
from blobkit.sessions.history import WEDGE_ERROR, Wedge, find_wedge, rewrite_count, well_formed
from blobkit.sessions.revision import revision
from blobkit.sessions.rewrite.document import require_known_envelope
from blobkit.sessions.writer import Blocked, Unproven
from blobkit.transcript.document import COMPACTION_INTENTS, HISTORY_GRAPH, HISTORY_KEYS, Document, unknown_roles


@dataclass(frozen=True)
class Divergence:
    kind: Literal["live_shorter_than_endpoint", "live_prefix_diverges"]
    endpoint_row_count: int
    live_row_count: int
    first_divergent_row: int
    endpoint_revision: str
    live_prefix_revision: str | None


@dataclass(frozen=True)
class Refusal:
    refused: Blocked


@dataclass
class Reanchoring:
    """The report of `rkat session repair-wholeblob`, field for field."""

    runtime_id: str
    session_id: str
    base_store_revision: int
    base_blob_sha256: str
    decode_error: str | None = None
    divergence: Divergence | None = None
    read_errors: list[str] = field(default_factory=list)
    live_row_count: int = 0
    graph_edges_dropped: int = 0
    dropped_intents: list[dict[str, str]] = field(default_factory=list)
    accepted_shorter: dict[str, int] | None = None
    action: Literal["no_repair_needed", "would_reanchor", "reanchored"] | Refusal = "no_repair_needed"
    committed_store_revision: int | None = None
    committed_blob_sha256: str | None = None

    @property
    def refusal(self) -> Blocked | None:
        return self.action.refused if isinstance(self.action, Refusal) else None

    @property
    def is_shorter(self) -> bool:
        return self.divergence is not None and self.divergence.kind == "live_shorter_than_endpoint"

    def accept_shorter(self, is_accepted: bool) -> None:
        """Raises Blocked where audited messages would be lost, unless the operator has accepted that."""
        if self.divergence and self.is_shorter:
            live, audited = self.divergence.live_row_count, self.divergence.endpoint_row_count
            if not is_accepted:
                reason = f"its {live} live messages are fewer than the {audited} of its history, which would be lost"
                raise Blocked(reason, "add --accept-shorter")
            self.accepted_shorter = {"live_row_count": live, "endpoint_row_count": audited}


def reanchored(document: Document, report: Reanchoring) -> Document | None:
    """The document without its history, or None if it is not wedged. The report gets what that drops.

    Raises Blocked unless a wedge is proven, and nothing else is seen to keep the session from loading.
    """
    report.live_row_count = len(document["messages"])
    require_known_envelope(document)
    if unknown := next(unknown_roles(document["messages"]), None):
        raise Unproven(unknown[1])
    try:
        if (wedge := find_wedge(document)) is None:
            return None
        with well_formed("its history"):
            _describe(document, wedge, report)
    except BadInput as error:
        report.read_errors.append(str(error))
        raise Unproven(str(error)) from None
    if wedge.healed is not None:
        raise Blocked("a legacy id is the cause, and can be healed without loss", "migrate without --reanchor")
    return document | {
        "metadata": {key: value for key, value in document["metadata"].items() if key not in HISTORY_KEYS}
    }


def _describe(document: Document, wedge: Wedge, report: Reanchoring) -> None:
    metadata, live = document["metadata"], document["messages"]
    commit = metadata[HISTORY_GRAPH]["edges"][-1]["commit"]
    count = commit["messages_after"]
    report.decode_error, report.graph_edges_dropped = WEDGE_ERROR, rewrite_count(document)
    report.divergence = Divergence(
        "live_shorter_than_endpoint" if wedge.is_shorter else "live_prefix_diverges",
        *(count, len(live), wedge.row, commit["revision"]),
        None if wedge.is_shorter else revision(live[:count]),
    )
    for intent in metadata.get(COMPACTION_INTENTS) or []:
        report.dropped_intents.append({key: intent["projection"][key] for key in ("parent_revision", "revision")})
