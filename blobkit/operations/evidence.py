"""What a deployment knows of some ids: its blobs, hashed, and the sessions that hold them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from blobkit.deployment import Deployment
from blobkit.errors import BadInput, BlobStoreError, NotFound, ReadFailed
from blobkit.hashing.addresses import Addresses
from blobkit.ids import MIN_PREFIX, SCHEME, BlobId, is_blob_id
from blobkit.scan.problems import misplaced, settle
from blobkit.scan.verdicts import Status, Verdict, verify_one
from blobkit.sessions.references import ReferenceIndex
from blobkit.sessions.source import Reference, ReferenceKind, StoredSession, Unread
from blobkit.store.listing import Stray, StrayKind

_KEY = len(SCHEME) + MIN_PREFIX
_MOST_TYPES = 8


class Ambiguous(BadInput):
    """A prefix that several blobs have."""


class DeploymentEvidence:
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
        index = ReferenceIndex.of(self.sessions if self._wanted else None, lambda named: named[:_KEY] in self._wanted)
        for unread in index.unread:
            self._note(unread)
        found = defaultdict[str, list[Reference]](list)
        for blob_id, references in index.holders.items():
            found[blob_id[:_KEY]] += references
        return found

    @cached_property
    def _strays(self) -> list[Stray]:
        """Listed only once a blob is not where it should be."""
        try:
            return [stray for stray in self.store.strays() if stray.kind is StrayKind.MISPLACED]
        except ReadFailed as error:
            self.unread[str(error)] = None
            return []

    def _note(self, unread: Unread) -> None:
        session = f"session {unread.session_id} in " if unread.session_id else ""
        self.unread[f"{session}{unread.location} could not be searched: {unread.detail}"] = None

    def documents(self) -> Iterator[StoredSession]:
        if self.sessions is None:
            return
        for session in self.sessions.documents():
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
        digest = named.removeprefix(SCHEME)
        try:
            digest = self.store.resolve(named).digest
        except BadInput as error:
            raise Ambiguous(str(error)) from None
        except (NotFound, ReadFailed) as error:
            known = {each.blob_id for each in self.references(named)} | misplaced(self._strays).keys()
            if len(matches := sorted(each for each in known if each.startswith(named) and is_blob_id(each))) > 1:
                raise Ambiguous(f"the prefix {named} is ambiguous: {', '.join(matches)}") from None
            if not matches:
                if isinstance(error, ReadFailed):
                    raise
                return Verdict(digest, Status.ABSENT)
            digest = BlobId(matches[0]).digest
        verdict = verify_one(self.store, digest)
        if verdict.status is Status.ABSENT:
            strays = [stray for stray in self._strays if stray.detail == digest]
            for problem in settle(self.store, {}, strays, {}).values():
                return Verdict(digest, Status(problem.status), detail=problem.detail)
        return verdict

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
