"""The forms in which a session is stored. Each loads itself and lists its references, and an authority is rewritten."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

from blobkit.adapters.disk import read_file
from blobkit.adapters.sessions.database import tables
from blobkit.adapters.sessions.forms.head import CommittedHeadRow, ContinuityHeadRow, HeadRow
from blobkit.adapters.sessions.forms.row import RUNTIME_PREFIX, Row, Stored, Table
from blobkit.adapters.sessions.forms.whole_blob import WholeBlobRow
from blobkit.adapters.sessions.ledger import is_pinned
from blobkit.sessions.source import ALL_IDS, IdRange

_WHOLE_BLOB = Table("runtime_whole_blob_authority", "runtime_id", "blob_sha256")
FORMS: dict[Table, type[Row]] = {
    Table("runtime_session_authority", "runtime_id", "boundary_head_json"): CommittedHeadRow,
    _WHOLE_BLOB: WholeBlobRow,
    Table("session_heads", "session_id", "head_json"): HeadRow,
    Table("runtime_session_snapshots", "runtime_id", "session_snapshot"): Row,
    Table("sessions", "session_id", "session_json"): Row,
    Table("continuity_session_heads", "session_id", "head_json"): ContinuityHeadRow,
    Table("session_snapshots", "session_id", "data"): Row,
}
"""In order of authority: the first that has a session holds the live one."""


class SessionFile(Stored):
    """A session file of the JSONL backend, which holds one JSON document."""

    def text(self) -> bytes:
        return read_file(self.path)


class SessionTables:
    """The tables of an open database that hold live sessions: all but the WholeBlob ones that an upgrade froze."""

    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self._db, self.path, present = db, path, tables(db)
        self.is_pinned = is_pinned(db)
        self._tables = [table for table in FORMS if table.name in present]
        if self.is_pinned and _WHOLE_BLOB in self._tables:
            self._tables.remove(_WHOLE_BLOB)

    def rows(self, seen: set[str], ids: IdRange = ALL_IDS) -> Iterator[Row]:
        """The sessions that are not in `seen`, to which they are added."""
        for table in self._tables:
            query = f"SELECT {table.key} FROM {table.name} WHERE {table.key} >= ? AND {table.key} < ? ORDER BY 1"
            for prefix in (RUNTIME_PREFIX, ""):  # A bare id is an old alias of a runtime id.
                for (key,) in self._db.execute(query, (prefix + ids.start, prefix + ids.stop)):
                    session_id = str(key).removeprefix(RUNTIME_PREFIX)
                    if session_id not in seen and ids.start <= session_id < ids.stop:
                        seen.add(session_id)
                        yield FORMS[table](session_id, self.path, self._db, table, key)

    def ids(self) -> list[str]:
        """In order, with any that are no live session's."""
        rows = (row for table in self._tables for row in self._db.execute(f"SELECT {table.key} FROM {table.name}"))
        return sorted(str(key).removeprefix(RUNTIME_PREFIX) for (key,) in rows)

    def find(self, session_id: str) -> Row | None:
        for table in self._tables:
            for key in (RUNTIME_PREFIX + session_id, session_id):
                if self._db.execute(f"SELECT 1 FROM {table.name} WHERE {table.key} = ?", (key,)).fetchone():
                    return FORMS[table](session_id, self.path, self._db, table, key)
        return None
