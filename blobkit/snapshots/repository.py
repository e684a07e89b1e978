"""A repository's files, and the order in which they change.

    blobkit-repository          empty: it says what the folder is
    blobs/                      an ordinary store, which all snapshots share
    snapshots/NAME.tar.zst      the archive, with `.age` if it is encrypted
    snapshots/NAME.index        written last and deleted first: a snapshot exists while this does
    running/NAME                empty: a run is at work. With `.dropping`, a snapshot is being deleted

Invariants: all that an index names is durable before the index is. An archive without an index has a file in
`running/`, or else its index was lost. No run changes another's files, so none needs a lock.
"""

import hashlib
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain

from blobkit.errors import ReadFailed, StorageFailed, faults_as, without_passwords
from blobkit.hashing.payload import read_chunks
from blobkit.scan.forking import Ticker
from blobkit.scan.pools import in_order, thread_pool
from blobkit.snapshots import MARKER, RUNNING, SNAPSHOTS, index
from blobkit.snapshots.index import DamagedSnapshot, NewerSnapshot, Snapshot, SnapshotGone
from blobkit.snapshots.stores import MeerkatBlobs, MetaBlobs
from blobkit.store.backend import Backend, NotAFile

RENEW_SECONDS, ABANDONED_SECONDS = 60, 1800
SNAPSHOT_FAULTS = (DamagedSnapshot, NewerSnapshot, ReadFailed, SnapshotGone)
SnapshotFault = DamagedSnapshot | NewerSnapshot | ReadFailed | SnapshotGone

_INDEX, _PLAIN, _ENCRYPTED = ".index", ".tar.zst", ".tar.zst.age"
_DROPPING = ".dropping"
_HEAD_LIMIT = 64 << 20


class Repository:
    """Reading raises ReadFailed where nothing is known, and writing raises StorageFailed."""

    def __init__(self, backend: Backend, store: MeerkatBlobs | MetaBlobs) -> None:
        self.backend, self.store, self.location = backend, store, backend.location

    def __repr__(self) -> str:
        return f"<Repository at {without_passwords(self.location)}>"

    # Reading

    def names(self) -> list[str]:
        """Of the snapshots, oldest first."""
        return self._named(SNAPSHOTS, _INDEX)

    def archived(self) -> list[str]:
        """The names that have an archive."""
        return self._named(SNAPSHOTS, _PLAIN, _ENCRYPTED)

    def _named(self, folder: str, *suffixes: str) -> list[str]:
        with faults_as(ReadFailed):
            files = [(index.NAME.match(name), name) for name in self.backend.names(folder)]
        return sorted(found[0] for found, name in files if found and name[found.end() :] in suffixes)

    def snapshots(self) -> dict[str, Snapshot | SnapshotFault]:
        """Each snapshot by its name, oldest first, or why its index cannot be used. It reads no list of blobs."""

        def read(name: str) -> tuple[str, Snapshot | SnapshotFault]:
            try:
                with self._index(name) as (snapshot, _):
                    return name, snapshot
            except SNAPSHOT_FAULTS as fault:
                return name, fault

        with ExitStack() as stack:
            at_once = self.backend.concurrency
            threads = stack.enter_context(thread_pool(at_once)) if at_once > 1 else None
            found = in_order(threads, read, self.names(), at_once)
            return {name: each for name, each in found if not isinstance(each, SnapshotGone)}

    def blobs_of(self, name: str) -> list[str]:
        """The digests of a snapshot's blobs, in order. It needs no key.

        Raises SnapshotGone if it has been dropped, and another of SNAPSHOT_FAULTS if its blobs are unknown.
        """
        with self._index(name) as (snapshot, rest):
            return index.parse_ids(snapshot, b"".join(rest))

    @contextmanager
    def _index(self, name: str) -> Iterator[tuple[Snapshot, Iterable[bytes]]]:
        with self._reading(name, _INDEX) as chunks:
            start = b""
            while b"\n" not in start and len(start) < _HEAD_LIMIT and (chunk := next(chunks, b"")):
                start += chunk
            line, newline, rest = start.partition(b"\n")
            yield index.parse_head(name, line + newline), chain([rest], chunks)

    def read_archive(self, snapshot: Snapshot) -> Iterator[bytes]:
        """What it gives counts only if it ends without raising one of SNAPSHOT_FAULTS."""
        hasher, size = hashlib.sha256(), 0
        with self._reading(snapshot.name, _archive_suffix(snapshot)) as chunks:
            for chunk in chunks:
                if (size := size + len(chunk)) > snapshot.archive.size:
                    break
                hasher.update(chunk)
                yield chunk
        if (size, hasher.hexdigest()) != (snapshot.archive.size, snapshot.archive.sha256):
            raise DamagedSnapshot("its archive does not match the digest in its index")

    @contextmanager
    def _reading(self, name: str, suffix: str) -> Iterator[Iterator[bytes]]:
        with faults_as(ReadFailed):
            try:
                file = self.backend.open(_key(name, suffix))
            except FileNotFoundError:
                raise SnapshotGone(_key(name, suffix)) from None
            except NotAFile:
                raise DamagedSnapshot(f"{_key(name, suffix)} is not a regular file") from None
            with closing(file):
                yield read_chunks(file.read)

    def begun(self) -> dict[str, bool]:
        """Each run or drop that has not ended, and whether it still gives signs of life."""
        found = {}
        for name in [*self._named(RUNNING, ""), *(name + _DROPPING for name in self._named(RUNNING, _DROPPING))]:
            with faults_as(ReadFailed), suppress(FileNotFoundError), closing(self.backend.open(_mark(name))) as file:
                found[name] = time.time() - file.modified < ABANDONED_SECONDS
        return found

    def in_progress(self) -> list[str]:
        """The runs that may rely on any blob here, whether or not a snapshot names it."""
        return [name for name, is_alive in self.begun().items() if is_alive and not name.endswith(_DROPPING)]

    # Writing

    def create(self) -> None:
        self._put(MARKER, [])

    @contextmanager
    def running(self, run: str) -> Iterator[Callable[[], None]]:
        """Held from before a run looks at the blobs until its indexes are written.

        It gives a function that raises StorageFailed if others may have taken the run for abandoned.
        """
        renewed = time.time()

        def require_alive() -> None:
            if time.time() - renewed > ABANDONED_SECONDS / 2:
                raise StorageFailed(f"{self.location} has not heard from this run for {ABANDONED_SECONDS // 120} min")

        def renew() -> None:
            nonlocal renewed
            with suppress(StorageFailed):
                require_alive()
                self._put(_mark(run), [])
                renewed = time.time()

        self._put(_mark(run), [])
        try:
            with Ticker(RENEW_SECONDS, renew):
                yield require_alive
        finally:
            with suppress(StorageFailed, ReadFailed):  # A later run clears what this one cannot.
                self._clear(run)

    def add(self, snapshot: Snapshot, archive: Iterable[bytes], ids: bytes, ready: Callable[[], None]) -> None:
        """Make a snapshot exist, within `running`, unless `ready` raises. Its blobs must be durable."""
        self._put(_key(snapshot.name, _archive_suffix(snapshot)), archive, f"{snapshot.run}.")
        ready()
        self._put(_key(snapshot.name, _INDEX), [index.head_line(snapshot), ids], f"{snapshot.run}.")

    def drop(self, snapshot: Snapshot) -> None:
        """Delete a snapshot. Its blobs stay."""
        self._put(mark := _mark(snapshot.name + _DROPPING), [])
        self._delete([_key(snapshot.name, _INDEX), _key(snapshot.name, _archive_suffix(snapshot)), mark])

    def clear_abandoned(self) -> None:
        for name, is_alive in self.begun().items():
            if not is_alive:
                self._clear(name)

    def _clear(self, begun: str) -> None:
        """Delete what a run or a drop left unfinished, and then its file in `running/`."""
        unfinished = [name for name in set(self.archived()) - set(self.names()) if covers(begun, name)]
        with faults_as(ReadFailed):
            temporaries = [name for name in self.backend.names("") if name.startswith(f"{begun}.")]
        archives = [_key(name, suffix) for name in unfinished for suffix in (_PLAIN, _ENCRYPTED)]
        self._delete([*archives, *temporaries, _mark(begun)])

    def _put(self, key: str, chunks: Iterable[bytes], label: str = "") -> None:
        with faults_as(StorageFailed):
            with self.backend.stage(label) as staged:
                for chunk in chunks:
                    staged.write(chunk)
                staged.commit(key)
            self.backend.sync([key], ())

    def _delete(self, keys: Collection[str]) -> None:
        with faults_as(StorageFailed):
            for key in keys:
                self.backend.delete(key)


def covers(begun: str, name: str) -> bool:
    """Whether one of `Repository.begun` accounts for an archive that has no index."""
    return begun in (index.run_of(name), name + _DROPPING)


def _key(name: str, suffix: str) -> str:
    return f"{SNAPSHOTS}/{name}{suffix}"


def _mark(name: str) -> str:
    return f"{RUNNING}/{name}"


def _archive_suffix(snapshot: Snapshot) -> str:
    return _ENCRYPTED if snapshot.archive.recipients else _PLAIN
