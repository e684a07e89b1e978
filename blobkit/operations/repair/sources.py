"""Where in a store or a deployment a lost blob may still be: its own file, a stray, a twin, an inline copy."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial

from blobkit.copies import Candidate, Find, Origin, OtherStore, Place, Searched, embedded, is_secret
from blobkit.deployment import Deployment
from blobkit.errors import Corrupt, NotFound, ReadFailed
from blobkit.hashing.payload import Payload
from blobkit.ids import BlobId
from blobkit.operations.repair.matching import Match, Matcher
from blobkit.operations.repair.wanted import Wanted
from blobkit.scan.engine import scan
from blobkit.scan.fast import verify_fast
from blobkit.scan.plan import Plan
from blobkit.sessions.source import Unread
from blobkit.store.base import BlobStore
from blobkit.store.listing import Stray, StrayKind

_DIGEST = re.compile(r"[0-9a-f]{64}")
_NO_ID = BlobId.of("0" * 64)


def all_of(deployment: Deployment) -> Iterator[Find]:
    """All that another deployment or store can offer. Bind the argument to make a Source."""
    yield OtherStore(Origin.STORE, deployment.store)
    yield from beside_the_store(deployment)


def beside_the_store(deployment: Deployment) -> Iterator[Find]:
    """A deployment's own files, or where it has no folder, its sessions."""
    if deployment.home:
        yield from deployment.home.contents()
    elif deployment.sessions:
        for found in deployment.sessions.documents():
            if isinstance(found, Unread):
                yield found
            else:
                yield from embedded(found.document, Origin.INLINE, Place(found.location, session_id=found.session_id))
        yield Searched(deployment.sessions.location, "sessions")


def by_id(store: BlobStore, origin: Origin, wanted: Wanted) -> Iterator[Match]:
    """The wanted blobs that a store has in good order. It need not be listed."""
    for part in scan(store, verify_fast, Plan(ids=list(wanted.ids))):
        for good in part.result.values():
            if good.recipe:
                blob_id, opened = good.blob_id, partial(store.open_unverified, good.blob_id)
                proven = good.recipe, good.media_type or "", good.size or 0
                yield Match(blob_id, *proven, origin, Place(store.locate(blob_id)), opened)


def by_name(store: BlobStore, origin: Origin, wanted: Wanted) -> Iterator[Candidate | Unread]:
    """Every file that has a wanted id's name, in any case and state. Their types are all learnt first."""
    named = defaultdict[BlobId, list[Stray]](list)
    for page in store.pages():
        for blob_id in filter(wanted.ids.__contains__, map(BlobId.of, page.digests)):
            named.setdefault(blob_id, [])
        for stray in page.strays:
            if stray.kind is StrayKind.UNLISTED:
                yield Unread(store.location, stray.detail)
            elif (blob_id := _named(stray)) in wanted.ids:
                named[blob_id].append(stray)
    for blob_id, strays in named.items():
        wanted.learn(blob_id, store.surviving_types(blob_id, strays))
    for blob_id, strays in named.items():
        own = (Candidate(origin, Place(copy.location), copy.open, blob_id, False) for copy in store.copies_of(blob_id))
        for candidate in (*own, *(_stray(store, origin, stray) for stray in strays)):
            if blob_id in wanted.ids:
                yield candidate


def by_content(store: BlobStore, origin: Origin, matcher: Matcher, *, strays_only: bool) -> Iterator[Find]:
    """The same bytes under another id, or in a stray of any name."""
    strays = store.strays() if strays_only else []
    if not strays_only:
        twin = Origin.TWIN if origin is Origin.OWN_OBJECT else origin
        for part in scan(store, partial(_worth_trying, matcher)):
            yield from (replace(_stored(store, digest), origin=twin) for digest in part.result)
            strays += part.strays
    for stray in strays:
        if not any(map(is_secret, stray.key.split("/"))):
            yield _stray(store, origin, stray)
    yield Searched(store.location, "every blob and stray file")


def _named(stray: Stray) -> BlobId:
    digest = _DIGEST.search(stray.key.lower())
    return BlobId.of(digest[0]) if digest else _NO_ID


def _stray(store: BlobStore, origin: Origin, stray: Stray) -> Candidate:
    origin, blob_id = Origin.STRAY_FILE if origin is Origin.OWN_OBJECT else origin, _named(stray)
    opened = partial(store.open_stray, stray, blob_id)
    return Candidate(origin, Place(f"{store.location}/{stray.key}"), opened, blob_id, False)


def _stored(store: BlobStore, digest: str) -> Candidate:
    """Bytes that have lost their sidecar may be a twin as well."""
    blob_id = BlobId.of(digest)
    return Candidate(Origin.STORE, Place(store.locate(blob_id)), partial(_open_any, store, blob_id), blob_id)


@contextmanager
def _open_any(store: BlobStore, blob_id: BlobId) -> Iterator[Payload]:
    with ExitStack() as files:
        for copy in store.copies_of(blob_id):
            try:
                payload = files.enter_context(copy.open())
            except Corrupt, NotFound:
                continue
            yield payload
            return
    raise NotFound(blob_id)


def _worth_trying(matcher: Matcher, store: BlobStore, digests: list[str]) -> list[str]:
    """A scan's job: the blobs that match, and those that could not be read, which the caller then reports."""
    worth = []
    for digest in store.read_ahead(digests):
        try:
            with suppress(Corrupt, NotFound):
                if matcher.matches(_stored(store, digest)):
                    worth.append(digest)
        except ReadFailed:
            worth.append(digest)
    return worth
