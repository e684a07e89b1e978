"""Writing a cure into a runtime store's tables, and taking it out again. The caller holds the transaction."""

import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blobkit.adapters.sessions.forms import RUNTIME_PREFIX, TABLES, WHOLE_BLOB, Row, body_digest, live_tables
from blobkit.adapters.sessions.ledger import ledger
from blobkit.sessions.history import well_formed
from blobkit.sessions.rewrite.chains import Record
from blobkit.sessions.rewrite.document import cure_document
from blobkit.sessions.rewrite.head import CuredHead, cure_head, head_token
from blobkit.sessions.rewrite.rehome import rehome, require_no_pending_compaction, require_no_realtime_image
from blobkit.sessions.source import Form
from blobkit.sessions.writer import Blocked, Cure, Resolve, require_reproduced, unfinished
from blobkit.transcript.document import Document, compact, parse

_AUTHORITY = {Form.HEAD_CANONICAL: TABLES[0], Form.WHOLE_BLOB: WHOLE_BLOB}
_TOKEN = {Form.HEAD_CANONICAL: "committed_head_token", Form.WHOLE_BLOB: "blob_sha256"}
_TAILS = {
    Form.HEAD_CANONICAL: "runtime_head_canonical_provisional_tails",
    Form.WHOLE_BLOB: "runtime_whole_blob_provisional_tails",
}
_SCHEMAS = {Form.HEAD_CANONICAL: {"runtime-store": 3, "session-store": 5}, Form.WHOLE_BLOB: {"runtime-store": 3}}
_BODIES = "runtime_whole_blob_bodies"


@dataclass(frozen=True)
class Change:
    """A proven cure. `write` leaves the state `after`. `parent` is a WholeBlob document, with any wedge healed."""

    cure: Cure
    after: str
    write: Callable[[], None]
    parent: Document | None = None


class Stored:
    """A session that a runtime store has the authority for. Raises Blocked for one that is kept in any other way."""

    def __init__(self, db: sqlite3.Connection, path: Path, session_id: str) -> None:
        self._db, self._id = db, session_id
        present = live_tables(db)
        for form, table in _AUTHORITY.items():
            for key in (RUNTIME_PREFIX + session_id, session_id) if table.name in present else ():
                if self._first(f"SELECT 1 FROM {table.name} WHERE runtime_id = ?", key):
                    self.form, self._row = form, Row(session_id, path, db, table, key)
                    self._require_known_schema()
                    return
        raise Blocked(
            f"{path.name} keeps it in an older form, or only as a second copy",
            "let a current meerkat or Meta resume it once, and migrate again",
        )

    def _require_known_schema(self) -> None:
        versions = ledger(self._db) or {}
        for domain, known in _SCHEMAS[self.form].items():
            if (version := versions.get(domain, 0)) != known:
                remedy = "update blobkit" if version > known else "let meerkat 0.9 open it once, and migrate again"
                raise Blocked(f"its {domain} schema is at version {version}, and blobkit writes {known}", remedy)

    def _first(self, query: str, *values: object) -> Any:
        return self._db.execute(query, values).fetchone()

    def _authority(self) -> tuple[int, str]:
        query = f"SELECT store_revision, {_TOKEN[self.form]} FROM {self._row.table.name} WHERE runtime_id = ?"
        revision, token = self._first(query, self._row.key)
        return revision, token

    @property
    def state(self) -> str:
        """It changes with every commit."""
        return "{}:{}".format(*self._authority())

    def document(self) -> Document:
        return self._row.load().document

    def require_at_rest(self) -> None:
        if self._first(f"SELECT 1 FROM {_TAILS[self.form]} WHERE runtime_id = ?", self._row.key):
            raise unfinished("an unfinished run")
        outbox = "SELECT 1 FROM runtime_compaction_projection_outbox WHERE runtime_id = ? AND state = 'pending'"
        if self._first(outbox, self._row.key):
            raise unfinished("a compaction that is not yet finalised")
        if self.form is Form.HEAD_CANONICAL:
            physical = self._first("SELECT cas_token FROM session_heads WHERE session_id = ?", self._id)
            if physical != self._authority()[1:]:
                raise unfinished("an unfinished run")

    def plan(self, resolve: Resolve) -> Change | None:
        """Prove the cure without writing. None if the session needs none."""
        with well_formed("the session"):
            change = (self._plan_body if self.form is Form.WHOLE_BLOB else self._plan_head)(self.document(), resolve)
        if change:
            self.require_at_rest()
        return change

    def _plan_body(self, document: Document, resolve: Resolve) -> Change | None:
        if (cured := cure_document(document, resolve, is_stored=True)) is None:
            return None
        revision, old = self._authority()
        require_reproduced(body_digest(compact(document)) == old, "its document's spelling")
        body = compact(cured.document)
        new = body_digest(body)

        def write() -> None:
            self._insert(_BODIES, blob_sha256=new, session_snapshot=body)
            self._advance(revision + 1, blob_sha256=new)
            self._db.execute(f"DELETE FROM {_BODIES} WHERE blob_sha256 = ?", (old,))

        return Change(cured.cure, f"{revision + 1}:{new}", write, document | {"messages": cured.parent})

    def _plan_head(self, document: Document, resolve: Resolve) -> Change | None:
        after, rehomed = rehome(document["messages"], resolve)
        if not rehomed:
            return None
        require_no_pending_compaction(document)
        events = "SELECT CAST(event_json AS BLOB) FROM session_component_events WHERE session_id = ?"
        require_no_realtime_image((event for (event,) in self._db.execute(events, (self._id,))), rehomed)
        revision, token = self._authority()
        head = self._head()
        cured = cure_head(head, token, document["messages"], after, self._edge)
        return Change(
            Cure(rehomed, cured.head["head_revision"]),
            f"{revision + 1}:{head_token(cured.head)}",
            lambda: self._write_head(cured, head["strand"], revision + 1),
        )

    def _head(self) -> Record:
        query = "SELECT CAST(boundary_head_json AS BLOB) FROM runtime_session_authority WHERE runtime_id = ?"
        return dict(parse(self._first(query, self._row.key)[0]))

    def _edge(self, generation: int) -> Record | None:
        query = "SELECT CAST(graph_edge_json AS BLOB) FROM session_rewrites WHERE session_id = ? AND rewrite_idx = ?"
        (edge,) = self._first(query, self._id, generation - 1) or (None,)
        return dict(parse(edge)) if edge else None

    def _write_head(self, cured: CuredHead, parent_strand: str, store_revision: int) -> None:
        head, commit, now = cured.head, cured.rewrite.commit, time.time_ns() // 1_000_000
        start, end = commit["selection"]["range"].values()
        own = {"session_id": self._id, "strand": head["strand"], "created_at_ms": now}
        size = head["message_count"]
        for seq, row in cured.rows.items():
            self._insert("session_strand_messages", **own, seq=seq, message_json=row)
        if cured.linked:
            splice = {"splice_start": start, "splice_end": end, "successor_end": end}
            self._insert("session_strand_links", **own, **splice, successor=parent_strand, strand_len=size)
        self._insert(
            "session_rewrites",
            **own,
            rewrite_idx=head["rewrite_count"] - 1,
            parent_strand=parent_strand,
            parent_len=size,
            strand_len=size,
            commit_json=compact(commit),
            graph_edge_json=compact(cured.rewrite.edge),
        )
        updated = head["updated_at"]
        columns = {key: head[key] for key in ("strand", "head_revision", "rewrite_count")} | {
            "updated_at_ms": updated["secs_since_epoch"] * 1000 + updated["nanos_since_epoch"] // 1_000_000,
            "head_json": compact(head),
            "cas_token": head_token(head),
        }
        self._update("session_heads", "session_id", self._id, columns)
        self._advance(store_revision, boundary_head_json=compact(head), committed_head_token=head_token(head))

    def restore(self, backup: "Stored") -> None:
        """Put back the rows that the cure replaced, and remove those that it added."""
        if self.form is Form.WHOLE_BLOB:
            self._insert(_BODIES, **backup._columns(_BODIES, "blob_sha256", backup._authority()[1]))
            self._db.execute(f"DELETE FROM {_BODIES} WHERE blob_sha256 = ?", self._authority()[1:])
        else:
            strand = self._head()["strand"]
            for table in ("session_strand_messages", "session_strand_links", "session_rewrites"):
                self._db.execute(f"DELETE FROM {table} WHERE session_id = ? AND strand = ?", (self._id, strand))
            self._take(backup, "session_heads", "session_id", self._id)
        self._take(backup, self._row.table.name, "runtime_id", self._row.key)

    def _columns(self, table: str, key: str, value: str) -> dict[str, object]:
        cursor = self._db.execute(f"SELECT * FROM {table} WHERE {key} = ?", (value,))
        return dict(zip([column[0] for column in cursor.description], cursor.fetchone(), strict=True))

    def _take(self, backup: "Stored", table: str, key: str, value: str) -> None:
        columns = backup._columns(table, key, value)
        del columns[key]  # Triggers watch the key.
        self._update(table, key, value, columns)

    def _advance(self, store_revision: int, **columns: object) -> None:
        self._update(self._row.table.name, "runtime_id", self._row.key, columns | {"store_revision": store_revision})

    def _insert(self, table: str, **columns: object) -> None:
        marks = ", ".join(f":{name}" for name in columns)
        self._db.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", columns)

    def _update(self, table: str, key: str, value: str, columns: dict[str, object]) -> None:
        settings = ", ".join(f"{name} = ?" for name in columns)
        self._db.execute(f"UPDATE {table} SET {settings} WHERE {key} = ?", (*columns.values(), value))
