"""Whatever call fails, and wherever the process dies, all that was readable stays so and a second run finishes."""

import os
import shutil
import sqlite3
from contextlib import suppress

import pytest
from support import EXPECTED, content_id, image, mishaps, plant, raw_id, tree
from support.cures import WRITTEN, as_cured, rows, transcripts, with_legacy_ids, without_locks
from support.histories import SOUND, picture, say, stored, wedge
from support.realms import held
from support.stored import block

from blobkit import doctor, migrate
from blobkit.adapters import open_deployment
from blobkit.adapters.cure import Migration
from blobkit.adapters.sessions.database import _Connection
from blobkit.scan.plan import Plan

*_, SQLITE, JSONL = WRITTEN


def failing_statement(number, operation):
    def fail():
        error = sqlite3.OperationalError("disk I/O error")
        error.sqlite_errorcode = sqlite3.SQLITE_IOERR
        raise error

    with mishaps._at_call(number, [(_Connection, "execute"), (_Connection, "backup")], fail) as struck:
        operation()
    return bool(struck)


def small(folder, name):
    """The realm with little more than the session that needs a cure, whose images but one have twins."""
    twins = Migration().migrate(open_deployment(folder)).twins
    Migration(apply=True).migrate(open_deployment(folder), blobs_only=True)
    (session_id,) = with_legacy_ids(name)
    kept = {twin.new for twin in twins[1:]} | {each["blob_id"] for each in EXPECTED[name][session_id]["images"]}
    for path in folder.glob("blobs/*/*.json"):
        if f"sha256:{path.stem}" not in kept:
            path.unlink()
            with suppress(OSError):
                path.parent.rmdir()
    for path in [*folder.glob("jobs*"), *folder.glob("workgraph*"), *folder.glob("*.json.lock")]:
        path.unlink()
    shutil.rmtree(folder / ".rkat")
    with sqlite3.connect(next(folder.glob("*.sqlite3"))) as db:
        for table in ("runtime_session_authority", "runtime_whole_blob_authority", "session_heads"):
            if db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (table,)).fetchone():
                db.execute(f"DELETE FROM {table} WHERE session_id != ?", (session_id,))
    db.close()
    return folder


def migration():
    return Migration(apply=True, plan=Plan(workers=1))


def is_new(folder, seen, *more):
    """Most mishaps leave the same bytes behind, which need to be judged only once."""
    state = (frozenset(without_locks(tree(folder)).items()), *more)
    return state not in seen and not seen.add(state)


@pytest.mark.parametrize(
    ("name", "mishap"),
    [
        (SQLITE, mishaps.failing),
        (SQLITE, failing_statement),
        (JSONL, failing_statement),
        (SQLITE, mishaps.killed),
    ],
)
def test_a_migration_that_is_struck_at_any_call_loses_nothing(written, name, mishap):
    folder = small(written(name), name)
    blobs, before = held(folder / "blobs"), transcripts(folder)
    after = {key: as_cured(messages, folder) for key, messages in before.items()}
    deployment, reports, seen = open_deployment(folder), [], set()
    for _ in mishaps.after_each(mishap, folder, lambda: reports.append(migration().migrate(deployment))):
        is_done = bool(reports) and not reports.pop().failed
        if is_new(folder, seen, is_done):
            assert blobs.items() <= held(folder / "blobs").items()
            now = transcripts(folder)
            assert now in ([after] if is_done else [before, after])
            assert as_cured(now, folder) == after
            assert not migration().migrate(deployment).failed
            assert transcripts(folder) == after
    assert len(seen) > 3


@pytest.mark.parametrize("name", [SQLITE, JSONL])
def test_a_rollback_that_is_struck_at_any_statement_is_finished_by_another(written, name):
    folder = small(written(name), name)
    before, deployment, first = rows(folder), open_deployment(folder), migration()
    first.migrate(deployment)
    cured = rows(folder)
    seen = set()
    for _ in mishaps.after_each(failing_statement, folder, lambda: migration().roll_back(first.run, [deployment])):
        if is_new(folder, seen):
            assert rows(folder) in (before, cured)
            assert not migration().roll_back(first.run, [deployment])[0].failed
            assert rows(folder) == before


def test_a_twin_that_was_killed_between_its_two_files_is_finished(tmp_path):
    plant(blobs := tmp_path / "blobs", "meta", raw_id(image()), image())
    deployment = open_deployment(blobs)
    for _ in mishaps.after_each(mishaps.killed, blobs, lambda: migration().migrate(deployment)):
        assert not migration().migrate(deployment).failed
        assert held(blobs) == dict.fromkeys([raw_id(image()), content_id(image())], ("image/png", image()))


def with_a_lost_image(folder):
    say(folder, SOUND, block(content_id(image(7))))


def with_a_gif(folder):
    gif = picture("GIF", "P")
    say(folder, SOUND, stored(folder, gif, "image/gif", content_id(gif, "image/gif")))


@pytest.mark.parametrize(
    ("prepare", "options"),
    [
        (with_a_lost_image, {"placeholders": True}),
        (with_a_gif, {"convert": True}),
        (lambda folder: wedge(folder, SOUND), {"reanchor": SOUND}),
    ],
    ids=["placeholders", "convert", "reanchor"],
)
def test_each_other_cure_survives_a_kill_at_any_change_and_rolls_back(written, prepare, options):
    folder = written(JSONL)
    migrate(folder, apply=True)
    shutil.rmtree(folder / "blobkit-backups")
    prepare(folder)
    blobs, before, seen = held(folder / "blobs"), rows(folder), set()
    for _ in mishaps.after_each(mishaps.killed, folder, lambda: migrate(folder, apply=True, **options)):
        if is_new(folder, seen):
            assert blobs.items() <= held(folder / "blobs").items()
            assert not migrate(folder, apply=True, **options).failed
            report = doctor(folder)
            assert ({each.fork for each in report.sessions}, report.failed) == ({"as-is"}, False)
            assert not migrate(folder, rollback=max(os.listdir(folder / "blobkit-backups")), apply=True).failed
            assert rows(folder) == before
    assert len(seen) > 3
