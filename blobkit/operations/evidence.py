"""What a deployment knows of some ids: its blobs, hashed, and the sessions that hold them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from blobkit.deployment import Deployment
from blobkit.errors import BadInput, BlobStoreError, NotFound, ReadFailed
from blobkit.hashing.addresses import Addresses
from blobkit.ids import MIN_PREFIX, SCHEME, BlobId, is_blob_id
from blobkit.scan.verdicts import Status, Verdict, judge
from blobkit.sessions.source import Reference, ReferenceKind, StoredSession, Unread

_KEY = len(SCHEME) + MIN_PREFIX
_MOST_TYPES = 8


class Ambiguous(BadInput):
    """A prefix that several blobs have."""


class Site:
    """One deployment, asked about the `wanted` ids or prefixes. Its sessions are searched once for all of them."""

    def __init__(self, deployment: Deployment, wanted: Iterable[str]) -> None:
        self.deployment = deployment
        self.location, self.store, self.sessions = deployment.location, deployment.store, deployment.sessions
        self.unread: dict[str, None] = {}
        """What could not be searched, each once."""
        self._wanted = {named[:_KEY] for named in wanted}
        self._verdicts: dict[str, Verdict] = {}

    @cached_property
    def _references(self) -> dict[str, list[Reference]]:
        found = defaultdict(list)
        for reference in self.sessions.references() if self.sessions and self._wanted else ():
            if isinstance(reference, Unread):
                self._note(reference)
            elif (key := reference.blob_id[:_KEY]) in self._wanted:
                found[key].append(reference)
        return found

    def _note(self, unread: Unread) -> None:
        session = f"session {unread.session_id} in " if unread.session_id else ""
        self.unread[f"{session}{unread.location} could not be searched: {unread.detail}"] = None

    def documents(self) -> Iterator[StoredSession]:
        for session in self.sessions.documents() if self.sessions else ():
            if isinstance(session, Unread):
                self._note(session)
            else:
                yield session

    def references(self, named: str) -> list[Reference]:
        """Those to a wanted id or prefix, the live ones first."""
        found = (each for each in self._references.get(named[:_KEY], []) if each.blob_id.startswith(named))
        return sorted(found, key=lambda reference: reference.kind is not ReferenceKind.LIVE)

    def verdict(self, named: str) -> Verdict | None:
        """None if the store has no trace of it and nothing refers to it. Raises Ambiguous, listing the candidates."""
        if named not in self._verdicts:
            self._verdicts[named] = self._judge(named)
        verdict = self._verdicts[named]
        return None if verdict.status is Status.ABSENT and not self.references(named) else verdict

    def _judge(self, named: str) -> Verdict:
        try:
            return judge(self.store, self.store.resolve(named).digest)
        except BadInput as error:
            raise Ambiguous(str(error)) from None
        except ReadFailed as error:
            self.unread[str(error)] = None
        except NotFound:
            referred = sorted({each.blob_id for each in self.references(named) if is_blob_id(each.blob_id)})
            if len(referred) > 1:
                raise Ambiguous(f"the prefix {named} is ambiguous: {', '.join(referred)}") from None
            if referred:
                return judge(self.store, BlobId(referred[0]).digest)
        return Verdict(named.removeprefix(SCHEME), Status.ABSENT)

    def declared(self, named: str) -> list[str]:
        """The media types that references give it."""
        return list(dict.fromkeys(each.media_type for each in self.references(named) if each.media_type))[:_MOST_TYPES]

    def addresses(self, verdict: Verdict, declared: Collection[str] = (), seeking: str = "") -> Addresses | None:
        """The ids of the object as it is now, intact or not. It is read again unless its proof has `seeking`."""
        source = self.store.locate(verdict.blob_id)
        if verdict.proof and (known := Addresses.of(source, [verdict.proof.digests])).find(seeking):
            return known
        try:
            with self.store.open_unverified(verdict.blob_id) as payload:
                return Addresses.of_payload(source, payload, [*declared, *self.declared(verdict.blob_id)])
        except BlobStoreError:
            return None


def live(references: Iterable[Reference]) -> list[Reference]:
    """Those that a fork or a model call reads."""
    return [reference for reference in references if reference.kind is ReferenceKind.LIVE]
