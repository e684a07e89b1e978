"""Reading what a cure left."""

import json
import re
import sqlite3
from contextlib import closing

from blobkit.adapters import open_deployment
from blobkit.transcript.document import compact
from support import EXPECTED, content_id
from support.realms import held

WRITTEN = list(EXPECTED)
APPLY = ("--apply", "--writers-stopped")


def authority(folder):
    names = ["runtime.sqlite", "runtime.sqlite3", "sessions.sqlite3"]
    return next(folder / name for name in names if (folder / name).exists())


def sql(path, statement, *values):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, values).fetchall()


def rows(folder):
    """Every row of the authority's database."""
    with closing(sqlite3.connect(f"{authority(folder).as_uri()}?mode=ro", uri=True)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        names = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {name: set(db.execute(f"SELECT * FROM {name}")) for name in names}


def bodies(folder):
    """Each WholeBlob session's stored bytes."""
    tables = "runtime_whole_blob_authority JOIN runtime_whole_blob_bodies USING (blob_sha256)"
    return dict(sql(authority(folder), f"SELECT session_id, session_snapshot FROM {tables}"))


def session_of(name, member):
    return next(key for key, session in EXPECTED[name].items() if session["member"] == f"agent:{member}")


def with_legacy_ids(name):
    """The sessions that the real code could not fork strictly. In this data, each holds a legacy id."""
    return sorted(key for key, session in EXPECTED[name].items() if session["strict_fork"] != "ok")


def as_cured(messages, folder):
    """The messages with each typed reference under the content id of the bytes that the store has for it."""
    stored = held(folder / "blobs")

    def cured(found):
        media_type, data = stored[found["id"]]
        return (
            found[0].replace(found["id"], content_id(data, media_type.lower())).replace(media_type, media_type.lower())
        )

    text = json.dumps(messages, separators=(",", ":"))
    text = re.sub(r'"media_type":"[^"]+","source":"blob","blob_id":"(?P<id>[^"]+)"', cured, text)
    return json.loads(re.sub(r'"blob_ref":\{"blob_id":"(?P<id>[^"]+)","media_type":"[^"]+"', cured, text))


def transcripts(folder):
    found = open_deployment(folder).sessions.documents()
    return {each.session_id: json.loads(compact(each.document["messages"])) for each in found}


def without_locks(files):
    return {name: data for name, data in files.items() if not name.endswith((".mfence", ".mpresence"))}
