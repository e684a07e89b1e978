"""`preflight` and `hydrate`."""

import os
from dataclasses import dataclass
from typing import IO, Unpack

from blobkit.adapters.outputs import Output, output_file
from blobkit.adapters.targets import Target, Where, find_session, open_deployment, open_deployments, open_store
from blobkit.deployment import Deployment
from blobkit.errors import BadInput, WrongType, file_faults
from blobkit.hashing.files import StrPath
from blobkit.operations import hydrate as hydrating, preflight as preflighting
from blobkit.sessions.source import Closed
from blobkit.transcript.document import Document, load_document, read_document, write_document

AnySession = Document | StrPath | IO[bytes]
"""A document, a session file, or the id, id prefix or member of a stored session."""


@file_faults()
def preflight(
    target: Target | None,
    session: AnySession,
    *,
    at: int | None = None,
    strict: bool = False,
    apply: bool = False,
    output: StrPath | None = None,
    **where: Unpack[Where],
) -> preflighting.PreflightReport:
    """Whether the first `at` messages of a session, or all, can be forked, and all that stops it.

    `strict` acts as a runtime that never asks for attestation. With `apply`, unless something blocks the fork, its
    images are stored under their content ids, and the report has the child, which `output` gets too.
    """
    source = _open_session(target, session, where)
    file = None if output is None else source.output(output)
    store = source.deployment.store
    report = preflighting.preflight(store, source.document, at=at, strict=strict, apply=apply, closed=source.closed)
    report.child_path = None if output is None else os.fspath(output)
    if file and report.child:
        _save(report.child, file)
    report.next_steps += preflighting.next_steps(report, source.deployment, source.name, strict)
    return report


@file_faults()
def hydrate(
    target: Target | None,
    session: AnySession,
    *,
    realtime: bool = False,
    placeholders: bool = False,
    output: StrPath | None = None,
    **where: Unpack[Where],
) -> hydrating.HydrationReport:
    """A copy of a session with its images inline, each proven. The first image that fails raises its error."""
    source = _open_session(target, session, where)
    file = None if output is None else source.output(output)
    report = hydrating.hydrate(source.deployment.store, source.document, realtime=realtime, placeholders=placeholders)
    if file:
        report.path = _save(report.document, file)
    return report


@dataclass(frozen=True)
class _Session:
    """A session, and the deployment that has its images. `name` is as it was given."""

    name: str
    deployment: Deployment
    document: Document
    file: str | None = None
    closed: Closed | None = None

    def output(self, path: StrPath) -> Output:
        return output_file(path, [self.deployment], [self.file] if self.file else [])


def _open_session(target: Target | None, session: AnySession, where: Where) -> _Session:
    if isinstance(session, dict):
        return _Session(str(session.get("id")), _store_of_file(target, where), session)
    if hasattr(session, "read") and not isinstance(session, str | os.PathLike):
        return _Session("-", _store_of_file(target, where), load_document(session, "standard input"), "/dev/stdin")
    if not isinstance(session, str | os.PathLike):
        raise WrongType.of(session, "a session", "a document, a path, an id or a member's name")
    if os.path.lexists(name := os.fspath(session)):
        document = read_document(name)
        return _Session(name, _store_of_file(target, where), document, name)
    if isinstance(session, os.PathLike) or os.sep in name or name.endswith((".json", ".jsonl")):
        raise BadInput(f"{name}: no such file, and not a session id")
    deployment, stored = find_session(open_deployments(target, **where).whole(), name)
    return _Session(name, deployment, stored.document, closed=stored.closed)


def _store_of_file(target: Target | None, where: Where) -> Deployment:
    """A file's session may have no image in a store, so an empty folder will do."""
    if isinstance(target, str | os.PathLike) and os.path.isdir(target) and not os.listdir(target):
        return Deployment.of(open_store(target))
    return open_deployment(target, **where)


def _save(document: Document, output: Output) -> str:
    with output.open() as file:
        write_document(document, file)
    return os.fspath(output.path)
