"""Changing copies of real deployments behind the runtime's back, to plant faults in them."""

import hashlib
import json
import sqlite3
from contextlib import closing

import msgspec

from support import EXPECTED


def sql(database, statement, *values):
    with closing(sqlite3.connect(database)) as db, db:
        return db.execute(statement, values).fetchall()


def insert(database, table, **values):
    """A row with these values, and a filler in each other column that must have one."""
    for _, name, kind, required, default, _ in sql(database, f"PRAGMA table_info({table})"):
        if required and default is None:
            values.setdefault(name, 1 if kind == "INTEGER" else "filler")
    values = [(name, text(value) if isinstance(value, dict) else value) for name, value in values.items()]
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("PRAGMA ignore_check_constraints = ON")
        names, row = zip(*values, strict=True)
        db.execute(f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(row))})", row)


def text(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def block(blob_id, media_type="image/png"):
    return {"type": "image", "media_type": media_type, "source": "blob", "blob_id": blob_id}


def user(*blocks):
    return {"role": "user", "content": list(blocks), "created_at": "2026-01-01T00:00:00Z"}


def document(session_id, *messages, **metadata):
    return {"version": 4, "id": session_id, "messages": list(messages), "metadata": metadata}


def file_realm(folder, *documents):
    """A realm whose sessions are files of the JSONL backend."""
    (folder / "sessions_jsonl").mkdir(parents=True)
    (folder / "realm_manifest.json").write_bytes(text({"realm_id": folder.name, "backend": "jsonl"}))
    for each in documents:
        (folder / "sessions_jsonl" / f"{each['id']}.jsonl").write_text(json.dumps(each, indent=2))
    return folder


def session_of(name, member=None, strict_fork=None):
    """The id of the session in a written deployment that has this member or verdict."""
    wanted = {"member": f"agent:{member}"} if member else {"strict_fork": strict_fork}
    return next(session_id for session_id, facts in EXPECTED[name].items() if wanted.items() <= facts.items())


def change_body(database, session_id, change, *, rehash=True):
    """Call `change` on a WholeBlob document, and store the result."""
    ((old, body),) = sql(
        database,
        "SELECT blob_sha256, session_snapshot FROM runtime_whole_blob_authority"
        " JOIN runtime_whole_blob_bodies USING (blob_sha256) WHERE session_id = ?",
        session_id,
    )
    change(stored := msgspec.json.Decoder(float_hook=msgspec.Raw).decode(body))  # Floats keep their spelling.
    body = msgspec.json.encode(stored)
    new = "row-sha256:" + hashlib.sha256(body).hexdigest() if rehash else old
    sql(database, "INSERT OR REPLACE INTO runtime_whole_blob_bodies VALUES (?, ?)", new, body)
    sql(database, "UPDATE runtime_whole_blob_authority SET blob_sha256 = ? WHERE session_id = ?", new, session_id)
