"""The real gateway and a real realm go on after `gc` and `erase`, also where one of them was killed."""

import random
import subprocess
import sys
import time

import pytest
from gateways import eventually, gateway
from support import content_id, image, plant, raw_id
from support.deployments import APPLY
from support.histories import holding, inline
from support.realms import held
from test_cure import talk_until_compacted
from upstream import Sessions

from blobkit import open_deployment

pytestmark = pytest.mark.meta
SECRET, KEPT = image(1, 50_000), image(2, 50_000)
ORPHANS = [image(number) for number in range(10, 400)]


def run(cli, folder, command, *, killed):
    """With `killed`, the command first gets SIGKILL at some random moments of its work."""
    arguments = {
        "gc": ["gc", folder, "--older-than-days", "0", *APPLY],
        "erase": ["erase", folder.with_name("secret.png"), "--store", folder, *APPLY],
    }[command]
    folder.with_name("secret.png").write_bytes(SECRET)
    for data in ORPHANS:
        plant(folder / "blobs", "meta" if (folder / "blobs/objects").exists() else "meerkat", content_id(data), data)
    chance, begun = random.Random(0), folder / {"gc": "blobkit-garbage", "erase": "blobkit-erased"}[command]
    if killed:
        with subprocess.Popen([sys.executable, "-m", "blobkit", *arguments]) as process:
            while process.poll() is None and not begun.exists():
                time.sleep(0.001)
            time.sleep(chance.uniform(0.005, 0.03))
            process.kill()
        assert process.returncode < 0
    cli(*arguments)
    stored = held(folder / "blobs").keys()
    assert stored & {content_id(KEPT), raw_id(KEPT)}
    if command == "gc":
        assert not stored & set(map(content_id, ORPHANS))
    else:
        assert holding(folder, SECRET) == []
    assert {each["fork"] for each in cli("doctor", folder, "--json").json["sessions"]} <= {"as-is", "attesting-only"}


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("command", ["gc", "erase"])
@pytest.mark.parametrize("backend", ["sqlite", "jsonl"])
def test_a_realm_takes_turns_and_forks(cli, tmp_path, backend, command, killed):
    sessions = Sessions.realm(folder := tmp_path / "root/demo", backend)
    session_id = sessions.new([{"type": "text", "text": "Look."}, inline(SECRET)])
    sessions.turn(session_id, [inline(KEPT), inline(SECRET)])
    child = sessions.fork(session_id)
    run(cli, folder, command, killed=killed)
    for each in (session_id, child):
        sessions.turn(each, [{"type": "text", "text": "Afterwards."}, inline(KEPT)])
        assert len(sessions.load(sessions.fork(each))["messages"]) == len(sessions.load(each)["messages"])
    assert command == "gc" or holding(folder, SECRET) == []
    cli("doctor", folder)


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("command", ["gc", "erase"])
@pytest.mark.parametrize("product", ["meta", "mobkit"])
def test_a_gateways_members_resume_take_turns_and_fork(cli, tmp_path, product, command, killed):
    (folder := tmp_path / "state").mkdir()
    names = ["agent:alice", "agent:bob"]
    with gateway(product, folder, names) as running:
        members = {running.call("status_identity", identity=member)["session_id"]: member for member in names}
        for session_id, member in members.items():
            running.call(
                "send", identity=member, content=[{"type": "text", "text": "Look."}, inline(SECRET), inline(KEPT)]
            )
            eventually(lambda: "block_assistant" in repr(open_deployment(folder).sessions.document(session_id)))  # noqa: B023
    run(cli, folder, command, killed=killed)
    if product == "meta":
        for session_id in members:
            Sessions.meta(folder, strict=True).fork(session_id)
    talk_until_compacted(product, folder, members)
    assert command == "gc" or holding(folder, SECRET) == []
