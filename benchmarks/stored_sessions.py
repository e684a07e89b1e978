"""Reading and curing sessions."""

import json
import os
import shutil
import sqlite3
import tarfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import curing
from harness import Row, blobkit, faster, headline, memory, race, slower
from setting import CHECKOUT, Setting, rclone
from stores import remove, scratch

from blobkit.adapters import open_deployment
from blobkit.sessions.source import Reference


def references(s: Setting) -> Iterator[Row]:
    """10,000 sessions of 100 messages, five of them with an image, in both stored forms."""
    with scratch(s.folder) as folder:
        curing.build(whole := folder / "whole", count := s.count(10_000), turns=50)
        for form, realm, database, rows in [
            ("a row each", _as_rows(whole, folder), "sessions.sqlite3", "message_json FROM session_strand_messages"),
            ("WholeBlob", whole, "runtime.sqlite3", "session_snapshot FROM runtime_whole_blob_bodies"),
        ]:
            t = race(
                {"ours": partial(_find, realm, 5 * count), "json": partial(_parse, realm / database, rows)}, s.rounds
            )
            yield faster(f"references of 10,000 x 100 messages, {form}", t["ours"], "`json.loads`", t["json"], 2)


def _find(realm: Path, expected: int) -> None:
    found = list(open_deployment(realm).sessions.references())
    if len(found) != expected or not all(isinstance(each, Reference) for each in found):
        raise RuntimeError(f"found {len(found)} references, not {expected}: {found[-1:]}")


def _parse(database: Path, rows: str) -> None:
    with closing(sqlite3.connect(database)) as db:
        for (text,) in db.execute(f"SELECT {rows}"):
            json.loads(text)


def _as_rows(whole: Path, folder: Path) -> Path:
    """The same sessions in a head-canonical realm. Only what a reader looks at is filled in."""
    with tarfile.open(CHECKOUT / "tests/data/written/realms-0.9.8-sqlite.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    realm = folder / "realms-0.9.8-sqlite/demo"
    with (
        closing(sqlite3.connect(whole / "runtime.sqlite3")) as source,
        closing(sqlite3.connect(realm / "sessions.sqlite3")) as db,
        db,
    ):
        (template,) = db.execute("SELECT boundary_head_json FROM runtime_session_authority").fetchone()
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if table != "meerkat_schema" and "profile" not in table:
                db.execute(f"DELETE FROM {table}")
        for (body,) in source.execute("SELECT session_snapshot FROM runtime_whole_blob_bodies"):
            session = json.loads(body)
            name, rows = session["id"], [json.dumps(each, separators=(",", ":")) for each in session["messages"]]
            head = json.dumps(json.loads(template) | {"id": name, "strand": "root", "message_count": len(rows)})
            authority = f"rt:session:{name}", name, head.encode()
            db.execute("INSERT INTO runtime_session_authority VALUES (?, 1, ?, 1, ?, 'token')", authority)
            db.execute(
                "INSERT INTO session_heads VALUES (?, 1, 'root', '', 0, 0, 0, 0, 0, '{}', ?, 'token')", authority[1:]
            )
            db.executemany(
                "INSERT INTO session_strand_messages VALUES (?, 'root', ?, ?, 0)",
                [(name, seq, row.encode()) for seq, row in enumerate(rows)],
            )
    shutil.rmtree(realm / ".rkat", ignore_errors=True)
    return realm


def cures(s: Setting) -> Iterator[Row]:
    """`migrate --apply` on 100 and 1,000 sessions."""
    timings = []
    for count in (s.count(100), s.count(1000)):
        with scratch(s.disk) as folder:
            curing.build(folder / "before", count)
            ours = blobkit("migrate", folder / "realm", "--apply", "--writers-stopped")
            reset = partial(_restore, folder / "before", folder / "realm")
            timings.append(race({"ours": ours}, s.rounds, reset)["ours"])
            reset()
            yield memory(f"`migrate` {count:,} sessions", ours)
    yield slower("`migrate` 1,000 sessions", timings[1], "100 sessions", timings[0], 10)


def checks(s: Setting) -> Iterator[Row]:
    """`doctor` on 20,000 WholeBlob sessions of 12 KB and 40,000 blobs, beside hashing the same folder."""
    with scratch(s.folder) as folder:
        curing.build(realm := folder / "realm", count := s.count(20_000), turns=10, image_every=5, legacy=False)
        t = race({"ours": blobkit("doctor", realm, says=f"{count:,} sessions"), "rclone": rclone(realm)}, s.rounds)
    row = faster("`doctor`: 20,000 sessions and 40,000 blobs", t["ours"], "rclone", t["rclone"], 1)
    yield headline(row.work, row)


def crowd(s: Setting) -> Iterator[Row]:
    """100,000 short sessions and 200,000 legacy blobs."""
    with scratch(s.folder) as folder:
        curing.build(realm := folder / "realm", s.count(100_000), turns=2, image_every=1)
        one = next(open_deployment(realm).store.ids())
        commands = {name: blobkit(name, realm, "--json") for name in ("doctor", "migrate", "du", "gc")}
        commands["where"] = blobkit("where", one, "--store", realm, "--json")
        t = race(commands, 1)
        for name, command in commands.items():
            work = f"`{name} --json`, 100,000 sessions and 200,000 legacy blobs"
            if seconds := {"doctor": 8, "migrate": 14}.get(name):
                yield Row(work, t[name], "CPU time", None, t[name].seconds * t[name].busy_cores, seconds, True, " s")
            else:
                yield slower(work, t[name], "`doctor`", t["doctor"], 2)
            yield memory(work, command, 400)


def _restore(original: Path, folder: Path) -> None:
    remove(folder)
    shutil.copytree(original, folder)
    os.sync()
