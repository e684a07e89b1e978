"""The SESSION argument, and the file that a command makes from it."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import click

from blobkit.adapters.disk import replacing
from blobkit.cli.options import Location, StoreChoice
from blobkit.deployment import Deployment
from blobkit.errors import BadInput, BadTarget
from blobkit.transcript.document import Document, load_document, read_document, write_document

argument = click.argument("session", type=Location())
_SESSION_ID = re.compile(r"[0-9a-f][0-9a-f-]{3,35}")


@dataclass(frozen=True)
class Session:
    """A session, and the deployment that has its images. `name` is as it was given."""

    name: str
    deployment: Deployment
    document: Document

    def check_output(self, path: str) -> None:
        """Raise BadInput unless writing this file leaves the source and its deployment as they are."""
        if not os.path.isdir(os.path.dirname(os.path.realpath(path))):
            raise BadInput(f"{path}: its folder does not exist")
        if not os.path.exists(path):
            return
        if not os.path.isfile(path):
            raise BadInput(f"{path} is not a regular file")
        source = "/dev/stdin" if self.name == "-" else self.name
        if os.path.exists(source) and os.path.samefile(path, source):
            raise BadInput(f"{path} is the source session, which is never written: name another file")
        for folder in (self.deployment.location, self.deployment.store.location):
            if Path(path).resolve().is_relative_to(Path(folder).resolve()):
                raise BadInput(f"{path} is a file of {folder}, and is never written over: name another file")


def open_session(name: str, store: StoreChoice) -> Session:
    """A session file, `-` for standard input, or the id or prefix of a session in one of the store's deployments."""
    session_id = name.strip(" \"'").lower()
    if os.path.exists(name) or not _SESSION_ID.fullmatch(session_id):
        if name != "-" and not os.path.lexists(name):
            raise BadInput(f"{name}: no such file, and not a session id")
        document = load_document(sys.stdin.buffer, "standard input") if name == "-" else read_document(name)
        return Session(name, store.open(), document)
    holders, faults = [], []
    for deployment in store.open_all():
        try:
            if deployment.sessions is None:
                raise BadInput(f"{deployment.location} holds blobs alone: give --store the realm or state directory")
            holders.append(Session(name, deployment, deployment.sessions.document(session_id)))
        except BadInput as error:
            faults.append(str(error))
    if len(holders) > 1:
        places = ", ".join(holder.deployment.location for holder in holders)
        raise BadTarget(f"session {session_id} is in several deployments, so give --store one of them: {places}")
    if not holders:
        raise BadInput("; ".join(dict.fromkeys(faults)))
    return holders[0]


def save(document: Document, path: str) -> None:
    """Write a session file, whole or not at all."""
    with replacing(path) as file:
        write_document(document, file)
