"""The search for copies, the cheapest place first. It writes nothing, and ends once all are found."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from blobkit.copies import Candidate, Declared, Find, Hidden, Origin, OtherStore, Searched, Source
from blobkit.deployment import Deployment
from blobkit.errors import BlobkitError, Corrupt, InvalidBase64, NotFound, describe
from blobkit.operations.repair.matching import Match, Matcher
from blobkit.operations.repair.sources import beside_the_store, by_content, by_id, by_name
from blobkit.operations.repair.wanted import Wanted
from blobkit.sessions.source import Unread
from blobkit.store.backend import NotAFile


@dataclass
class Coverage:
    """Where a search has looked, and where it has not. Each is named once."""

    searched: dict[Searched, None] = field(default_factory=dict)
    unread: dict[Unread, None] = field(default_factory=dict)
    hidden: dict[Hidden, None] = field(default_factory=dict)


class Search:
    """`shortcut` is shown each other store first, and takes out of `wanted` what it has dealt with."""

    def __init__(
        self,
        deployment: Deployment,
        sources: Sequence[Source],
        wanted: Wanted,
        shortcut: Callable[[OtherStore], None] | None = None,
    ) -> None:
        self.coverage = Coverage()
        self._own = OtherStore(Origin.OWN_OBJECT, deployment.store)
        self._stores = [self._own]
        self._given = sources
        self._sources: list[Source] = [*sources, partial(beside_the_store, deployment)]
        self._wanted, self._shortcut = wanted, shortcut
        self._guess = self._untyped_only = False
        self._first_types: frozenset[str] | None = None

    def matches(self) -> Iterator[Match]:
        """The first copy of each wanted blob. A second round tries the types that came late, or the usual ones."""
        wanted = self._wanted
        for source in self._given:
            yield from self._through(partial(self._in_its_store, source), "a source")
        yield from self._round()
        if wanted.ids:
            self._guess = wanted.lacks_a_type
            self._untyped_only = self._first_types in (None, wanted.media_types)
            if self._guess or not self._untyped_only:
                yield from self._round()

    def _in_its_store(self, source: Source) -> Iterator[Match]:
        """A backup gives its store first, and that has most blobs under their own ids."""
        if isinstance(first := next(source(), None), OtherStore) and self._is_new(first):
            yield from self._by_id(first)

    def _is_new(self, other: OtherStore) -> bool:
        return not any(other.store.is_same(known.store) for known in self._stores)

    def _round(self) -> Iterator[Match]:
        for known in list(self._stores):
            yield from self._through(partial(by_name, known.store, known.origin, self._wanted), known.store.location)
        for source in self._sources:
            yield from self._through(source, "a source")
        for known in self._stores:
            yield from self._through(partial(self._by_content, known), known.store.location)

    def _by_content(self, known: OtherStore) -> Iterator[Find]:
        matcher = replace(self._matcher(), ids=frozenset(self._wanted.ids))  # It crosses to other processes.
        return by_content(known.store, known.origin, matcher, strays_only=self._untyped_only)

    def _matcher(self) -> Matcher:
        media_types = self._wanted.media_types
        if self._first_types is None:
            self._first_types = media_types
        return Matcher(self._wanted.ids, media_types, self._guess)

    def _through(self, source: Callable[[], Iterator[Find | Match]], location: str) -> Iterator[Match]:
        if not self._wanted.ids:
            return
        try:
            for find in source():
                yield from self._follow(find)
                if not self._wanted.ids:
                    return
        except (BlobkitError, OSError) as error:
            self.coverage.unread[Unread(location, describe(error))] = None

    def _follow(self, find: Find | Match) -> Iterator[Match]:
        match find:
            case Match() if find.blob_id in self._wanted.ids:
                self._wanted.ids.remove(find.blob_id)
                yield find
            case Candidate() if not (find.typed and self._untyped_only):
                for found in self._tried(find):
                    yield from self._follow(found)
            case OtherStore() if self._is_new(find):
                yield from self._through(partial(self._by_id, find), find.store.location)
                yield from self._through(partial(by_name, find.store, find.origin, self._wanted), find.store.location)
            case Declared():
                self._wanted.learn(find.blob_id, [find.media_type])
            case Searched():
                self.coverage.searched[find] = None
            case Hidden():
                self.coverage.hidden[find] = None
            case Unread():
                self.coverage.unread[find] = None

    def _by_id(self, other: OtherStore) -> Iterator[Match]:
        self._stores.append(other)
        if self._shortcut:
            self._shortcut(other)
        return by_id(other.store, other.origin, self._wanted)

    def _tried(self, candidate: Candidate) -> Sequence[Match | Unread]:
        try:
            return self._matcher().matches(candidate)
        except Corrupt, NotFound, InvalidBase64, FileNotFoundError, NotAFile:
            return []
        except (BlobkitError, OSError) as error:
            return [Unread(str(candidate.place), describe(error))]
