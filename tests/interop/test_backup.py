"""Snapshots that were taken beside the real, running code resume on it, with nothing else left of the machine.

BLOBKIT_BACKUPS and BLOBKIT_BALLAST_MB shrink the runs, for a quick look.
"""

import itertools
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

import pytest
from gateways import eventually, gateway
from support import b64, image
from support.realms import held
from upstream import Sessions

from blobkit import open_deployment

BACKUPS, BALLAST_MB = int(os.environ.get("BLOBKIT_BACKUPS", 20)), int(os.environ.get("BLOBKIT_BALLAST_MB", 500))
MEMBERS = ["agent:alice", "agent:bob", "agent:carol"]


def blobkit(home, *arguments, status=0):
    """A process of its own, with the runtime's home folder."""
    environment = {name: value for name, value in os.environ.items() if name != "XDG_STATE_HOME"} | {"HOME": str(home)}
    line = [sys.executable, "-P", "-m", "blobkit", *map(str, arguments), "--json"]
    done = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def add_ballast(database, megabytes):
    """Rows that the runtime never reads, and that a backup takes as long to copy as any others."""
    row = random.Random(0).randbytes(1000) * 250
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("CREATE TABLE ballast (data)")
        db.executemany("INSERT INTO ballast VALUES (?)", [[row]] * 4 * megabytes)


def photo(number):
    picture = {"type": "image", "media_type": "image/png", "source": "inline", "data": b64(image(number, 20_000))}
    return [{"type": "text", "text": f"Photo {number}."}, picture]


def messages(folder, session_id):
    return open_deployment(folder).sessions.document(session_id)["messages"]


def is_answered(said, number):
    """Whether the model has answered the message with this photo."""
    asked = (at for at, message in enumerate(said) if f"Photo {number}." in repr(message))
    return any(message["role"] == "block_assistant" for message in said[next(asked, len(said)) :])


@contextmanager
def talking(session_ids, turn):
    """Each session takes turns without a pause. It gives the photos that each has had answered. A failure raises."""
    is_over, numbers, answered = threading.Event(), itertools.count(100), {each: [] for each in session_ids}

    def talk():
        while not is_over.is_set():
            for session_id, number in turn({each: next(numbers) for each in session_ids}):
                answered[session_id].append(number)

    with ThreadPoolExecutor(1) as pool:
        talker = pool.submit(talk)
        try:
            yield answered
        finally:
            is_over.set()
            talker.result()


def take_snapshots(home, folder, repository, answered):
    """Each snapshot, with the photos that were answered before it began."""
    taken = {}
    for _ in range(BACKUPS):
        before = {session_id: list(numbers) for session_id, numbers in answered.items()}
        taken[blobkit(home, "backup", folder, repository)["snapshot"]] = before
        eventually(lambda: answered != before)  # noqa: B023
    return taken


def restored(home, folder, repository, taken):
    """Yields each snapshot's transcripts, once it is all that there is of the folder and the home."""
    final = {session_id: messages(folder, session_id) for session_id in next(iter(taken.values()))}
    assert [each["status"] for each in blobkit(home, "verify", repository)["targets"][0]["snapshots"]] == [
        "ok"
    ] * BACKUPS
    for name, answered in taken.items():
        for lost in (folder, home):
            shutil.rmtree(lost, ignore_errors=True)
        blobkit(home, "restore", repository, folder, "--snapshot", name)
        assert max(path.stat().st_size for path in folder.iterdir()) >= BALLAST_MB * 1_000_000
        found, blobs = {session_id: messages(folder, session_id) for session_id in final}, held(folder / "blobs")
        for session_id, said in found.items():
            assert said == final[session_id][: len(said)]
            assert all(is_answered(said, number) for number in answered[session_id])
            assert all(("image/png", image(number, 20_000)) in blobs.values() for number in answered[session_id])
        yield found


def assert_goes_on(folder, session_id, before):
    after = messages(folder, session_id)
    assert after[: len(before)] == before and is_answered(after, 1)


@pytest.mark.parametrize("product", ["meta", "mobkit"])
def test_every_member_resumes_from_each_snapshot_of_a_running_gateway(tmp_path, product, tally):
    (folder := tmp_path / "state").mkdir()
    home, repository = Path(f"{folder}-home"), tmp_path / "repository"

    def turn(photos):
        for session_id, number in photos.items():
            running.call("send", identity=members[session_id], content=photo(number))
        for session_id, number in photos.items():
            eventually(lambda: is_answered(messages(folder, session_id), number))  # noqa: B023
        return photos.items()

    with gateway(product, folder, MEMBERS) as running:
        members = {running.call("status_identity", identity=member)["session_id"]: member for member in MEMBERS}
        turn(dict.fromkeys(members, 0))
        add_ballast(folder / "runtime.sqlite", BALLAST_MB)
        add_ballast(folder / f"{product}_console.sqlite3", BALLAST_MB // 10)
        with talking(members, turn) as answered:
            taken = take_snapshots(home, folder, repository, answered)
    with closing(sqlite3.connect(folder / f"{product}_console.sqlite3")) as db:
        kinds = {kind for (kind,) in db.execute("SELECT kind FROM console_frames")}
    assert "run_started" in kinds and not [kind for kind in kinds if "fail" in kind]
    tally[f"{product}: turns beside backups"] = sum(map(len, answered.values()))

    for transcripts in restored(home, folder, repository, taken):
        with gateway(product, folder, MEMBERS) as running:
            assert {running.call("status_identity", identity=each)["session_id"]: each for each in MEMBERS} == members
            turn(dict.fromkeys(members, 1))
        for session_id, before in transcripts.items():
            assert_goes_on(folder, session_id, before)
        tally[f"{product}: snapshots resumed"] += 1


@pytest.mark.parametrize(
    ("product", "is_killed", "resumes"), [("meta", False, False), ("mobkit", True, False), ("mobkit", False, True)]
)
def test_keys_are_missed_exactly_where_a_member_does_not_resume_without_them(tmp_path, product, is_killed, resumes):
    def turn(number):
        running.call("send", identity=MEMBERS[0], content=photo(number))
        session_id = running.call("status_identity", identity=MEMBERS[0])["session_id"]
        eventually(lambda: is_answered(messages(folder, session_id), number))

    (folder := tmp_path / "state").mkdir()
    with suppress(InterruptedError), gateway(product, folder, MEMBERS[:1]) as running:
        turn(0)
        if is_killed:
            raise InterruptedError("with no clean shutdown")
    shutil.rmtree(home := Path(f"{folder}-home"))
    assert ("member-keys-missing" in repr(blobkit(home, "doctor", folder)["findings"])) != resumes
    blobkit(home, "backup", folder, tmp_path / "repository", status=0 if resumes else 3)
    outcome = nullcontext() if resumes else pytest.raises(AssertionError, match="endpoint")
    with outcome, gateway(product, folder, MEMBERS[:1]) as running:
        turn(1)


@pytest.mark.meta
@pytest.mark.parametrize("backend", ["sqlite", "jsonl"])
def test_every_session_resumes_from_each_snapshot_of_a_live_realm(tmp_path, backend, tally):
    folder, home, repository = tmp_path / "realms/live", tmp_path / "home", tmp_path / "repository"
    sessions = Sessions.realm(folder, backend)
    session_ids = [sessions.new(photo(0)) for _ in range(2)]
    add_ballast(folder / ("sessions.sqlite3" if backend == "sqlite" else "runtime.sqlite3"), BALLAST_MB)

    def turn(photos):
        for session_id, number in photos.items():
            sessions.turn(session_id, photo(number))
            yield session_id, number

    with talking(session_ids, turn) as answered:
        taken = take_snapshots(home, folder, repository, answered)
    tally[f"{backend} realm: turns beside backups"] = sum(map(len, answered.values()))
    for transcripts in restored(home, folder, repository, taken):
        for session_id, before in transcripts.items():
            sessions.turn(session_id, photo(1))
            assert_goes_on(folder, session_id, before)
        blobkit(home, "doctor", folder)
        tally[f"{backend} realm: snapshots resumed"] += 1
