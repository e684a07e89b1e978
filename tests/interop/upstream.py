"""The real meerkat and Meta, reached through the Rust driver that `tests/interop/build` compiles."""

import json
import os
import re
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


class UpstreamError(Exception):
    """An error of upstream's, in its Display and its Debug form."""

    def __init__(self, display, debug):
        super().__init__(display)
        self.display, self.debug = display, debug

    @property
    def kind(self):
        """The variant's name, without the variants that only wrap a store error."""
        return re.match(r"(?:(?:Blob)?Store\()?(\w*)", self.debug)[1]


class Driver:
    """One driver process. `driver.verify(store={"meerkat": path}, ...)` sends the request `verify` of blobs.rs."""

    def __init__(self):
        binary = os.environ.get("BLOBKIT_DRIVER")
        if not binary:
            raise RuntimeError("BLOBKIT_DRIVER is not set: run these tests with `make interop`")
        self._home = tempfile.TemporaryDirectory()
        self.home = self._home.name
        # An environment of its own, so that upstream finds none of the developer's keys or realms.
        env = {"HOME": self.home, "RUST_MIN_STACK": str(256 << 20)}
        self._process = subprocess.Popen(
            [binary], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, cwd=self.home
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """End the process, which releases its fences."""
        self._process.kill()
        self._process.communicate()
        self._home.cleanup()

    def __getattr__(self, operation):
        return lambda **arguments: self.call(operation, arguments)

    def call(self, operation, arguments):
        """Return upstream's result, or raise its error."""
        self._process.stdin.write(json.dumps({operation: arguments}, default=os.fspath).encode() + b"\n")
        self._process.stdin.flush()
        match json.loads(self._process.stdout.readline() or "null"):
            case {"ok": value}:
                return value
            case {"error": error}:
                raise UpstreamError(**error)
            case reply:
                raise RuntimeError(f"the driver could not serve {operation}: {reply or 'it exited'}")


@dataclass(frozen=True)
class Sessions:
    """meerkat's session service on one deployment. Each call is a process of its own, so no lock outlives it."""

    target: dict

    @classmethod
    def realm(cls, path: Path, backend=None):
        """The realm in the folder `path`. A new one needs a backend: "sqlite" or "jsonl"."""
        return cls({"realm": {"root": path.parent, "id": path.name, "backend": backend}})

    @classmethod
    def meta(cls, path: Path, *, strict=False):
        """A state directory of Meta 0.9.4 or later, which opening changes. `strict` hides attestation."""
        return cls({"meta": {"path": path, "strict": strict}})

    def _act(self, action, **arguments):
        with Driver() as driver:
            return driver.session(target=self.target, scratch=driver.home, action={action: arguments})

    def new(self, content):
        """Start a session with one turn (a string or content blocks), and return its id."""
        return self._act("new", content=content)

    def turn(self, session_id, content):
        """Resume the session and run one turn on the fake model."""
        self._act("turn", id=session_id, content=content)

    def defer(self, content):
        """Start a session whose first prompt waits for its first turn, and return its id."""
        return self._act("defer", content=content)

    def speak(self, session_id, key, picture):
        """Send an image as a live call does, under an idempotency key."""
        event = {"type": "user_content_final", "idempotency_key": key, "item_id": key, "previous_item_id": None}
        event |= {"content_index": 0, "content": [picture]}
        with suppress(UpstreamError):  # In a head-canonical realm, meerkat 0.9.8 only stages the first try.
            self._act("speak", id=session_id, event=event)
        self._act("speak", id=session_id, event=event)

    def repair(self, session_id, database, *, apply, accept_shorter=False):
        """The report of `rkat session repair-wholeblob`."""
        return self._act("repair", id=session_id, database=database, apply=apply, accept_shorter=accept_shorter)

    def document(self, session_id):
        """The whole session document, as the text that meerkat would store."""
        return self._act("load", id=session_id)

    def load(self, session_id):
        """The whole session document, parsed."""
        return json.loads(self.document(session_id))

    def fork(self, session_id, at=None):
        """Fork durably, keeping `at` messages or all of them, and return the child's id."""
        return self._act("fork", id=session_id, at=at)

    def realtime(self, session_id):
        """The messages after realtime hydration."""
        return self._act("realtime", id=session_id)

    def rewrite(self, session_id, start, end, messages):
        """Replace messages[start:end] by an audited rewrite; the result has `revision` and `parent_revision`."""
        selection = {"type": "message_range", "start": start, "end": end}
        request = {"selection": selection, "replacement": messages, "reason": {"kind": "operator_edit"}}
        return self._act("rewrite", id=session_id, request=request)

    def revisions(self, session_id):
        """The audited rewrites, oldest first, each with `revision`, `parent_revision`, `reason` and `actor`."""
        return self._act("revisions", id=session_id)["entries"]

    def revision(self, session_id, revision):
        """The messages of a retained revision, or None."""
        return self._act("revision", id=session_id, revision=revision)
