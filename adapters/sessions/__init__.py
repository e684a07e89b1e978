"""Reading the sessions of a realm or a Meta state directory, beside a live runtime and without changing a byte."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from blobkit.deployment import DeploymentKind
from blobkit.sessions.source import Reference, SessionSource, StoredSession, Unread
from blobkit.transcript.document import Document


def open_sessions(folder: Path, kind: DeploymentKind) -> SessionSource:
    """A deployment's sessions. Nothing is read, or even imported, until they are asked for."""
    return _FolderSessions(folder, kind)


@dataclass(frozen=True)
class _FolderSessions:
    folder: Path
    kind: DeploymentKind

    def references(self) -> Iterator[Reference | Unread]:
        from blobkit.adapters.sessions import holders, live

        reported = set[Unread]()
        for found in chain(live.references(self.folder, self.kind), holders.references(self.folder, self.kind)):
            if not isinstance(found, Unread):
                yield found
            elif found not in reported:
                reported.add(found)
                yield found

    def documents(self) -> Iterator[StoredSession | Unread]:
        from blobkit.adapters.sessions import live

        return live.documents(self.folder, self.kind)

    def document(self, session_id: str) -> Document:
        from blobkit.adapters.sessions import live

        return live.document(self.folder, self.kind, session_id)
