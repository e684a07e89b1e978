"""Where in a deployment a lost blob may still be: its own file, a stray, a twin, an inline copy."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial

from blobkit.deployment import Deployment
from blobkit.errors import Corrupt, NotFound, ReadFailed
from blobkit.hashing.payload import Payload
from blobkit.ids import BlobId
from blobkit.operations.repair.matching import Candidate, Origin, Wanted
from blobkit.scan.engine import scan
from blobkit.sessions.source import SessionSource, Unread
from blobkit.store.base import BlobStore
from blobkit.store.listing import StrayKind

Source = Callable[[Wanted], Iterator[Candidate | Unread]]
"""Gives what is worth trying, the likeliest first. The wanted ids shrink meanwhile."""

_DIGEST = re.compile(r"[0-9a-f]{64}")


def in_deployment(deployment: Deployment, wanted: Wanted) -> Iterator[Candidate | Unread]:
    """All that another deployment or store can offer. Bind the first argument to make a Source."""
    yield from by_name(deployment.store, Origin.STORE, wanted)
    if not wanted.guess:  # A stored blob's type is known, so guessing would find nothing new.
        yield from by_content(deployment, Origin.STORE, wanted)


def by_name(store: BlobStore, origin: Origin, wanted: Wanted) -> Iterator[Candidate | Unread]:
    """Every file that has a wanted id's name, whatever state it is in."""
    for blob_id in sorted(wanted.ids):
        for copy in store.copies_of(blob_id):
            if blob_id in wanted.ids:
                yield Candidate(origin, copy.location, copy.open, blob_id, False)
    origin = Origin.STRAY_FILE if origin is Origin.OWN_OBJECT else origin
    for stray in store.strays():
        if stray.kind is StrayKind.UNLISTED:
            yield Unread(store.location, stray.detail)
        elif (named := _DIGEST.search(stray.key)) and (blob_id := BlobId.of(named[0])) in wanted.ids:
            yield Candidate(
                origin, f"{store.location}/{stray.key}", partial(store.open_stray, stray, blob_id), blob_id, False
            )


def by_content(deployment: Deployment, origin: Origin, wanted: Wanted) -> Iterator[Candidate | Unread]:
    """The same bytes under another id, then inline in a session."""
    store = deployment.store
    for part in scan(store, partial(_worth_trying, replace(wanted, ids=set(wanted.ids)))):
        yield from (replace(_stored(store, digest), origin=origin) for digest in part.result)
    if deployment.sessions:
        yield from _inline(deployment.sessions)


def _stored(store: BlobStore, digest: str) -> Candidate:
    blob_id = BlobId.of(digest)
    return Candidate(Origin.STORE, store.locate(blob_id), partial(store.open_unverified, blob_id), blob_id)


def _worth_trying(wanted: Wanted, store: BlobStore, digests: list[str]) -> list[str]:
    """A scan's job: the blobs that match, and those that could not be read, which the caller then reports."""
    worth = []
    for digest in digests:
        try:
            with suppress(Corrupt, NotFound):
                if wanted.matches(_stored(store, digest)):
                    worth.append(digest)
        except ReadFailed:
            worth.append(digest)
    return worth


def _inline(sessions: SessionSource) -> Iterator[Candidate | Unread]:
    for found in sessions.documents():
        if isinstance(found, Unread):
            yield found
        else:
            yield from embedded(found.document, Origin.INLINE, f"session {found.session_id}")


def embedded(value: object, origin: Origin, location: str) -> Iterator[Candidate]:
    """Each object with a `media_type` and `data`, at any depth: an inline image, a blob file, a mirror's row."""
    pending = [value]
    while pending:
        match pending.pop():
            case {"media_type": str(media_type), "data": str(data), **others}:
                named = str(others.get("blob_id"))
                yield Candidate(origin, location, partial(_open_text, media_type, data), named)
            case dict(fields):
                pending += fields.values()
            case list(items):
                pending += items


def _open_text(media_type: str, data: str) -> AbstractContextManager[Payload]:
    return nullcontext(Payload.of_text(media_type, data))
