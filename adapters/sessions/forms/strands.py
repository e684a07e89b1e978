"""Head-canonical transcripts. After a rewrite, a strand stores only the rows that differ, and links to the rest."""

import sqlite3
from typing import NamedTuple

from blobkit.adapters.sessions.database import has_column

ROWS = "session_strand_messages"
CONTINUITY_ROWS = "continuity_strand_messages"


class Span(NamedTuple):
    """The stored rows `start` to `stop` of a strand, which are the transcript's messages from `at` on."""

    strand: str
    start: int
    stop: int
    at: int


def spans(db: sqlite3.Connection, session_id: str, strand: str, count: int) -> list[Span]:
    """Where a strand's first `count` messages are stored, in order. Raises ValueError if the links are broken."""
    links = _links(db, session_id)
    found, pending = [], [(Span(strand, 0, count, 0), 0)]
    while pending:
        span, hops = pending.pop()
        if span.strand not in links:
            found.append(span)
            continue
        successor, length, start, end, successor_end = links[span.strand]
        if hops >= len(links) or not 0 <= start <= end <= length:
            raise ValueError(f"the links of strand {strand} are broken")
        for low, high, shift in [(0, start, 0), (start, end, None), (end, length, successor_end - end)]:
            if part := _within(span, low, high):
                if shift is None:
                    found.append(part)
                else:
                    pending.append((Span(successor, part.start + shift, part.stop + shift, part.at), hops + 1))
        if part := _within(span, length, span.stop):
            found.append(part)
    return sorted(found, key=lambda span: span.at)


def live_rows(db: sqlite3.Connection, session_id: str, strand: str, count: int, table: str = ROWS) -> list[bytes]:
    """The exact bytes of a strand's first `count` messages. Raises ValueError if one is missing."""
    query = (
        f"SELECT CAST(message_json AS BLOB) FROM {table} WHERE session_id = ? AND strand = ? AND seq >= ? AND seq < ?"
        " AND message_json NOT NULL ORDER BY seq"
    )
    stored = spans(db, session_id, strand, count)
    rows = [row for span in stored for (row,) in db.execute(query, (session_id, span.strand, span.start, span.stop))]
    if len(rows) != count:
        raise ValueError(f"its head counts {count} messages, and only {len(rows)} are stored")
    return rows


def _within(span: Span, low: int, high: int) -> Span | None:
    start, stop = max(span.start, low), min(span.stop, high)
    return Span(span.strand, start, stop, span.at + start - span.start) if start < stop else None


def _links(db: sqlite3.Connection, session_id: str) -> dict[str, tuple[str, int, int, int, int]]:
    """Realms of 0.7 and Meta's continuity store have no such table."""
    if not has_column(db, "session_strand_links", "successor"):
        return {}
    query = (
        "SELECT strand, successor, strand_len + 0, splice_start + 0, splice_end + 0, successor_end + 0"
        " FROM session_strand_links WHERE session_id = ?"
    )
    return {row[0]: row[1:] for row in db.execute(query, (session_id,))}
