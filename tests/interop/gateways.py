"""The real `rpc_gateway` of MobKit or Meta, on its built-in fake model, spoken to over its standard streams."""

import itertools
import json
import os
import queue
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest

_MOB = """
mob.id = "support"

[profiles.default]
model = "gpt-5.5"
runtime_mode = "turn_driven"
external_addressable = true
tools.comms = true
"""
_PATIENCE = 180


class Gateway:
    """`gateway.call("send", ...)` calls `mobkit/send` or `meta/send`. Meanwhile it answers requests for the roster."""

    def __init__(self, process, product, members):
        self._process, self._product, self._members = process, product, members
        self._numbers, self._heard = itertools.count(1), queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        for message in map(json.loads, self._process.stdout):
            if message.get("method") == "callback/roster_provider/roster":
                self._say(id=message["id"], result=list(map(_member, self._members)))
            elif "method" not in message:
                self._heard.put(message)
        self._heard.put({"error": "the gateway exited"})

    def _say(self, **message):
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        self._process.stdin.flush()

    def call(self, method, **params):
        self._say(id=f"call-{next(self._numbers)}", method=f"{self._product}/{method}", params=params)
        answer = self._heard.get(timeout=_PATIENCE)
        assert "error" not in answer, f"{method}: {answer['error']}"
        return answer["result"]


def _member(identity):
    blank = {"display_name": None, "labels": {}, "context": None, "additional_instructions": []}
    return {"identity": identity, "profile": "default", "addressability": "addressable"} | blank


def _program(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")


def _environment(state):
    return {"HOME": f"{state}-home", "RUST_MIN_STACK": str(256 << 20)}


def upgrade(state, verb):
    """Apply one of the storage verbs of the `meta_gateway` that BLOBKIT_META_UPGRADER names."""
    arguments = [_program("BLOBKIT_META_UPGRADER"), verb, "--state-dir", state, "--apply"]
    subprocess.run(arguments, env=_environment(state), check=True)


@contextmanager
def gateway(product, state, members, **options):
    """One boot, and a clean shutdown. BLOBKIT_MOBKIT_GATEWAY and BLOBKIT_META_GATEWAY name the programs."""
    program, environment = _program(f"BLOBKIT_{product.upper()}_GATEWAY"), _environment(state)
    options |= {"demo_llm": True, "identity_bootstrap_mode": {"mode": "eager_materialize"}}
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        open(f"{state}.log", "a") as log,
        subprocess.Popen(
            [program, "--persistent"], stderr=log, env=environment, cwd=state.parent, **streams
        ) as process,
    ):
        try:
            running = Gateway(process, product, members)
            settings = {"mob_config": _MOB, "has_roster_provider": True, "runtime_options": options}
            running.call("init", persistent_state=str(state), **settings)
            yield running
            running.call("shutdown")
            process.stdin.close()
            process.wait(_PATIENCE)
        finally:
            process.kill()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the gateway did not get there"
        time.sleep(0.2)
