"""What else holds a session: the second copy of MobKit and early Meta, and a realm's event log.

Neither is ever written. The runtime replays a new rewrite into both, as long as they are not ahead of it.
"""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from blobkit.adapters.sessions.database import reading
from blobkit.adapters.sessions.forms import Row, sessions_in
from blobkit.adapters.sessions.homes import realms, session_databases
from blobkit.deployment import DeploymentKind
from blobkit.sessions.revision import revision
from blobkit.sessions.writer import Blocked
from blobkit.transcript.document import HISTORY_GRAPH, Document


class Copies:
    """The databases stay open until `stack` closes."""

    def __init__(self, folder: Path, kind: DeploymentKind, stack: ExitStack) -> None:
        self._folder, self._kind, self._stack = folder, kind, stack

    @cached_property
    def _rows(self) -> dict[str, Row]:
        seen: set[str] = set()
        return {
            row.session_id: row
            for path in session_databases(self._folder, self._kind)[1:]
            for row in sessions_in(self._stack.enter_context(reading(path)), path, seen)
        }

    def second_copy_fits(self, session_id: str, authority: Document) -> bool:
        """Whether the gateway takes this WholeBlob document for equal to the second copy, or newer than it."""
        if self._kind is not DeploymentKind.META:
            return True
        if (row := self._rows.get(session_id)) is None:
            raise Blocked(
                "its second copy is not in this directory, as when a host's continuity provider keeps it",
                "upgrade to Meta 0.9.4 or later, which keeps no second copy, and migrate again",
            )
        if row.table.rows:
            query = f"SELECT rewrite_count, message_count, head_revision FROM {row.table.name} WHERE session_id = ?"
            theirs = row.db.execute(query, (session_id,)).fetchone()
        else:
            theirs = _position(row.load().document)
        ours = _position(authority)
        return bool(theirs[:2] < ours[:2] or theirs == ours)

    def is_logged(self, session_id: str, rewrite_revision: str) -> bool:
        """Whether an event log has the audit receipt of a rewrite."""
        for realm in realms(self._folder, self._kind):
            if (path := realm / ".rkat" / "events" / f"{session_id}.jsonl").exists():
                with open(path, "rb") as lines:
                    if any(rewrite_revision.encode() in line for line in lines):
                        return True
        return False


def _position(document: Document) -> tuple[int, int, str]:
    """The gateway orders copies by the first two, and wants equal ones to share the third."""
    graph = document.get("metadata", {}).get(HISTORY_GRAPH)
    rewrites = graph["rewrite_prefix"]["occurrence_count"] if graph else 0
    return rewrites, len(document["messages"]), revision(document["messages"])
