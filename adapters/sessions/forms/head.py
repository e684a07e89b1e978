"""Head-canonical sessions: one row for each message, under a head that has their digests."""

import time
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, Self

import msgspec

from blobkit.adapters.sessions.database import has_column, insert, marked, update
from blobkit.adapters.sessions.forms.cells import TABLES as CELL_TABLES, Cells
from blobkit.adapters.sessions.forms.row import DOCUMENT, AuthorityRow, Change, Order, Row
from blobkit.adapters.sessions.forms.strands import CONTINUITY_ROWS, ROWS, live_rows, spans
from blobkit.sessions.members import MEMBER_KEY, member_in
from blobkit.sessions.revision import with_sorted_keys
from blobkit.sessions.rewrite import lineage
from blobkit.sessions.source import Reference, ReferenceKind, SessionForm, StoredSession
from blobkit.sessions.walker import Walker
from blobkit.sessions.writer import Resolve
from blobkit.transcript.document import DEFERRED_TURN, compact, parse, parse_document
lazy from blobkit.sessions.rewrite.chains import Record
lazy from blobkit.sessions.rewrite.edits import edit_images
lazy from blobkit.sessions.rewrite.head import CuredHead, cure_head, head_token, require_known_head
lazy from blobkit.sessions.rewrite.metadata import value_digest


class _Head(msgspec.Struct):
    strand: str
    message_count: Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]
    head_revision: str
    version: int
    id: str
    created_at: msgspec.Raw
    updated_at: msgspec.Raw
    rewrite_count: int = 0
    usage: msgspec.Raw = msgspec.Raw()
    model_routing_control: msgspec.Raw = msgspec.Raw()
    metadata: dict[str, msgspec.Raw] = {}
    metadata_identity: dict[str, int | str] | None = None


_parse_head = msgspec.json.Decoder(_Head).decode


class HeadRow(Row):
    form = SessionForm.HEAD_CANONICAL
    rows: ClassVar[str] = ROWS

    @cached_property
    def head(self) -> _Head:
        return _parse_head(self.text())

    def load(self) -> StoredSession:
        head = self.head
        rows = live_rows(self.db, self.session_id, head.strand, head.message_count, self.rows)
        envelope = {"version": head.version, "id": head.id, "messages": list(map(msgspec.Raw, rows))}
        envelope |= {"created_at": head.created_at, "updated_at": head.updated_at, "metadata": self._metadata()}
        envelope |= {key: raw for key in ("usage", "model_routing_control") if (raw := getattr(head, key))}
        document = parse_document(compact(envelope), DOCUMENT)
        if len(document["messages"]) != len(rows):
            raise ValueError("one of its rows is not one message")
        stored = self._size(self.rows, "message_json") + self._size("session_rewrites", "graph_edge_json")
        return self._session(document, head.head_revision, sum(map(len, rows)), stored)

    def references(self) -> Iterator[Reference]:
        head, metadata = self.head, self._metadata(f"({marked('metadata_json')} OR metadata_key = '{MEMBER_KEY}')")
        walker = Walker(str(self.path), self.session_id, member_in(metadata))
        query = (
            f"SELECT strand, seq, CAST(message_json AS BLOB) FROM {self.rows}"
            f" WHERE session_id = ? AND {marked('message_json')} ORDER BY strand, seq"
        )
        live = spans(self.db, self.session_id, head.strand, head.message_count)
        count = f"SELECT count(*) FROM {self.rows} WHERE session_id = ? AND strand = ? AND seq >= ? AND seq < ?"
        if sum(self.first(count, self.session_id, *span[:3])[0] for span in live) != head.message_count:
            raise ValueError("some of its rows are gone")
        for strand, seq, data in self.db.execute(query, (self.session_id,)):
            at = [s.at + seq - s.start for s in live if s.strand == strand and s.start <= seq < s.stop]
            for index in at:
                yield from walker.message(data, index)
            if not at:
                is_uncommitted = strand == head.strand and seq >= head.message_count
                kind = ReferenceKind.OTHER if is_uncommitted else ReferenceKind.HISTORY
                yield from walker.value(data, kind, f"{self.rows}[{strand}, {seq}]")
        for key, value in metadata.items():
            yield from walker.metadata(key, bytes(value))

    def order(self) -> Order:
        return Order(self.head.rewrite_count, self.head.message_count)

    def revision(self) -> str:
        return self.head.head_revision

    @property
    def cells(self) -> Cells:
        return Cells(self.db, self.session_id)

    def _metadata(self, condition: str = "1") -> dict[str, msgspec.Raw]:
        if self.head.metadata_identity is None or self.rows != ROWS:
            return self.head.metadata
        return {key: msgspec.Raw(value) for key, value, _ in self.cells.rows(condition)}

    def _size(self, table: str, column: str) -> int:
        if not has_column(self.db, table, column):
            return 0
        return int(self.first(f"SELECT total(length({column})) FROM {table} WHERE session_id = ?", self.session_id)[0])


class ContinuityHeadRow(HeadRow):
    """A second copy. The gateway compares it by its columns."""

    rows = CONTINUITY_ROWS

    def order(self) -> Order:
        return Order(*self._columns("rewrite_count + 0, message_count + 0"))

    def revision(self) -> str:
        return str(self._columns("head_revision")[0])

    def _columns(self, names: str) -> Any:
        return self.first(f"SELECT {names} FROM {self.table.name} WHERE session_id = ?", self.key)


class CommittedHeadRow(HeadRow, AuthorityRow):
    """The head that the runtime loads. `session_heads` has a physical one, which an unfinished run leaves ahead."""

    token_column = "committed_head_token"
    unfinished_runs = "runtime_head_canonical_provisional_tails"
    schemas: ClassVar = {"runtime-store": 3, "session-store": 5}

    @cached_property
    def head(self) -> _Head:
        committed = _parse_head(text := self.text())
        query = "SELECT CAST(head_json AS BLOB), cas_token FROM session_heads WHERE session_id = ?"
        if not (row := self.first(query, self.session_id)):
            raise ValueError("its physical head is gone")
        physical, token = row
        if physical != text:
            try:
                _parse_head(physical or b"")
            except ValueError as error:
                raise ValueError(f"its physical head cannot be read: {error}") from None
            if token == self.authority()[1] and parse(physical) != parse(text):
                raise ValueError("its physical head and its committed one differ under one token")
        return committed

    def unreproduced(self) -> str | None:
        if self.head.metadata_identity is None:
            return None
        head: Record = parse(self.text())
        if head_token(head) != self.authority()[1]:
            return "its head's token"
        query = "SELECT CAST(head_json AS BLOB), cas_token FROM session_heads WHERE session_id = ?"
        physical, token = self.first(query, self.session_id)
        if head_token(parse(physical)) != token:
            return "its physical head's token"
        cells = self.cells.rows()
        if any(value_digest(value) != digest for _, value, digest in cells):
            return "the digests of its metadata"
        if len(cells) != parse(physical)["metadata_identity"]["entry_count"]:
            return "the count of its metadata"
        rewrites = self._rewrites()
        if any(rewrite is None for rewrite in rewrites) or not head.get("row_lineage_anchor"):
            return None
        if not lineage.commits_give(head, list(filter(None, rewrites)), self._retired()):
            return "the chain of its rewrites"
        rows_of = partial(live_rows, self.db, self.session_id)
        return None if lineage.rows_give(head, list(filter(None, rewrites)), rows_of) else "its row lineage"

    def _rewrites(self) -> list[lineage.StoredRewrite | None]:
        """The committed ones that are kept. None for one from before rewrites had edges."""
        query = (
            "SELECT parent_strand, parent_len, CAST(commit_json AS BLOB), CAST(graph_edge_json AS BLOB)"
            " FROM session_rewrites WHERE session_id = ? AND rewrite_idx < ? ORDER BY rewrite_idx"
        )
        return [
            lineage.StoredRewrite(strand, length, parse(commit), parse(edge)) if edge else None
            for strand, length, commit, edge in self.db.execute(query, (self.session_id, self.head.rewrite_count))
        ]

    def _retired(self) -> Record | None:
        if not has_column(self.db, "session_transcript_retirements", "base_json"):
            return None
        query = "SELECT CAST(base_json AS BLOB) FROM session_transcript_retirements WHERE session_id = ?"
        row = self.first(query, self.session_id)
        return dict(parse(row[0])["retired"]) if row else None

    def has_unfinished_run(self) -> bool:
        physical = self.first("SELECT cas_token FROM session_heads WHERE session_id = ?", self.session_id)
        return super().has_unfinished_run() or physical != self.authority()[1:]

    def plan(self, resolve: Resolve) -> Change | None:
        """Its realtime state is left as it is. meerkat's next rewrite retires the key of an image that changed."""
        document = self.load().document
        if (edits := edit_images(document, resolve)) is None:
            return None
        head, (revision, token) = dict(parse(self.text())), self.authority()
        require_known_head(head, token)
        rewritten, deferred = None, None
        if edits.messages != document["messages"]:
            rewritten = cure_head(head, document["messages"], edits.messages, self._edge, edits.reason)
            head = rewritten.head
        if edits.deferred != document["metadata"].get(DEFERRED_TURN):
            deferred = compact(with_sorted_keys(edits.deferred))
            head = head | {"metadata_identity": self.cells.identity_with(head, DEFERRED_TURN, deferred)}

        def write() -> None:
            now = time.time_ns() // 1_000_000
            if rewritten:
                self._write_rewrite(rewritten, now)
            if deferred:
                self.cells.change(DEFERRED_TURN, deferred, head["metadata_identity"], (token, head_token(head)), now)
            self._write_head(head, revision + 1)

        cure = edits.cure(head["head_revision"] if rewritten else None)
        return Change(cure, f"{revision + 1}:{head_token(head)}", write)

    def _edge(self, generation: int) -> Record | None:
        query = "SELECT CAST(graph_edge_json AS BLOB) FROM session_rewrites WHERE session_id = ? AND rewrite_idx = ?"
        (edge,) = self.first(query, self.session_id, generation - 1) or (None,)
        return dict(parse(edge)) if edge else None

    def _write_rewrite(self, cured: CuredHead, now: int) -> None:
        head, commit = cured.head, cured.rewrite.commit
        start, end = commit["selection"]["range"].values()
        own = {"session_id": self.session_id, "strand": head["strand"], "created_at_ms": now}
        size, parent_strand = head["message_count"], self.head.strand
        for seq, row in cured.rows.items():
            insert(self.db, ROWS, **own, seq=seq, message_json=row)
        if cured.linked:
            splice = {"splice_start": start, "splice_end": end, "successor_end": end}
            insert(self.db, "session_strand_links", **own, **splice, successor=parent_strand, strand_len=size)
        insert(
            self.db,
            "session_rewrites",
            **own,
            rewrite_idx=head["rewrite_count"] - 1,
            parent_strand=parent_strand,
            parent_len=size,
            strand_len=size,
            commit_json=compact(commit),
            graph_edge_json=compact(cured.rewrite.edge),
        )

    def _write_head(self, head: Record, store_revision: int) -> None:
        updated = head["updated_at"]
        columns = {key: head[key] for key in ("strand", "head_revision", "rewrite_count")} | {
            "updated_at_ms": updated["secs_since_epoch"] * 1000 + updated["nanos_since_epoch"] // 1_000_000,
            "head_json": compact(head),
            "cas_token": head_token(head),
        }
        update(self.db, "session_heads", "session_id", self.session_id, columns)
        self.advance(store_revision, boundary_head_json=compact(head), committed_head_token=head_token(head))

    def restore(self, backup: Self) -> None:
        if self.head.strand != backup.head.strand:
            for table in (ROWS, "session_strand_links", "session_rewrites"):
                query = f"DELETE FROM {table} WHERE session_id = ? AND strand = ?"
                self.db.execute(query, (self.session_id, self.head.strand))
        if self.head.metadata_identity != backup.head.metadata_identity:
            for table in CELL_TABLES:
                self.db.execute(f"DELETE FROM {table} WHERE session_id = ?", (self.session_id,))
                for row in backup.db.execute(f"SELECT * FROM {table} WHERE session_id = ?", (self.session_id,)):
                    self.db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' for _ in row)})", row)
        self.take_row(backup, "session_heads", "session_id", self.session_id)
        self.take_row(backup, self.table.name, "runtime_id", self.key)
