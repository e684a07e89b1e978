"""The tables that keep a head-canonical session's metadata: its cells, and the states through which they went."""

import sqlite3

import msgspec

from blobkit.adapters.sessions.database import insert
from blobkit.sessions.rewrite import metadata
from blobkit.sessions.writer import require_reproduced
from blobkit.transcript.document import compact
lazy from blobkit.sessions.rewrite.chains import Record

_PREFIX = "session_head_metadata_"
TABLES = [_PREFIX + name for name in ("cells", "current", "states", "state_deltas", "refs", "head_lineage")]


class Cells(msgspec.Struct, frozen=True):
    db: sqlite3.Connection
    session_id: str

    def rows(self, condition: str = "1") -> list[tuple[str, bytes, str]]:
        """The key, value and digest of each current cell that meets a condition."""
        query = (
            f"SELECT metadata_key, CAST(metadata_json AS BLOB), exact_value_digest FROM {_PREFIX}current"
            f" JOIN {_PREFIX}cells USING (session_id, metadata_key, exact_value_digest)"
            f" WHERE session_id = ? AND {condition} ORDER BY metadata_key"
        )
        return self.db.execute(query, (self.session_id,)).fetchall()

    def identity_with(self, head: Record, key: str, value: bytes) -> Record:
        """The head's `metadata_identity` once a key has this value. Raises Blocked unless today's is reproduced."""
        values = {name: data for name, data, _ in self.rows()}
        require_reproduced(metadata.identity(values) == head["metadata_identity"], "the root of its metadata")
        return metadata.identity(values | {key: value})

    def change(self, key: str, value: bytes, identity: Record, tokens: tuple[str, str], now: int) -> None:
        """Give a key another value, as the head goes from one token to the next. The runtime prunes the old state."""
        (old_token, token), own = tokens, {"session_id": self.session_id}
        old_digest = next(digest for name, _, digest in self.rows() if name == key)
        query = f"SELECT state_id FROM {_PREFIX}refs WHERE session_id = ? AND owner = 'physical_head'"
        (old_state,) = self.db.execute(query, (self.session_id,)).fetchone()
        state, digest = f"head-metadata-state:{token}", metadata.value_digest(value)
        cell = own | {"metadata_key": key, "key_route": metadata.route(key)}
        step = own | {"predecessor_state_id": old_state, "transition_id": token, "created_at_ms": now}

        self.db.execute(
            f"DELETE FROM {_PREFIX}cells WHERE session_id = ? AND metadata_key = ? AND exact_value_digest = ?",
            (self.session_id, key, digest),
        )
        insert(self.db, f"{_PREFIX}cells", **cell, exact_value_digest=digest, metadata_json=value, created_at_ms=now)
        insert(self.db, f"{_PREFIX}states", **step, state_id=state, identity_json=compact(identity))
        digests = {"predecessor_exact_value_digest": old_digest, "successor_exact_value_digest": digest}
        insert(self.db, f"{_PREFIX}state_deltas", **cell, **digests, state_id=state, ordinal=0)
        heads = {"predecessor_head_cas_token": old_token, "successor_head_cas_token": token}
        insert(self.db, f"{_PREFIX}head_lineage", **step, **heads, successor_state_id=state)
        self.db.execute(
            f"UPDATE {_PREFIX}current SET exact_value_digest = ? WHERE session_id = ? AND metadata_key = ?",
            (digest, self.session_id, key),
        )
        self.db.execute(
            f"UPDATE {_PREFIX}refs SET head_cas_token = ?, state_id = ? WHERE session_id = ?",
            (token, state, self.session_id),
        )
