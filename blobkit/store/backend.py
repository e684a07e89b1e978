"""The backend port: bytes under keys, with no notion of a recipe or a layout.

A key is a relative path with `/` between its parts. A backend reports faults as OSError. FileNotFoundError means
that the key is certainly absent, NotAFile that it holds something other than bytes, and any other that nothing is
known.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import partial
from typing import NamedTuple, Protocol

from blobkit.hashing.payload import read_chunks


class NotAFile(OSError):
    """A folder, FIFO, device or broken link stands where an object should be."""


class Reader(Protocol):
    """One open object. A read may be short. It is empty only at the true end: a cut-off transfer raises."""

    size: int
    modified: float

    def read(self, count: int, /) -> bytes: ...

    def readinto(self, buffer: memoryview, /) -> int: ...

    def close(self) -> None: ...


PRIVATE, PUBLIC = 0o700, 0o777
WHOLE = 64 << 10
HEAD = 1101  # Whole base64 groups, and room for the longest opening of a blob file.
Skimmed = tuple[bytes, Reader | None]
"""All of a small object, as is any of up to WHOLE bytes. Or at most HEAD bytes, and a reader of the rest."""


class Ends(NamedTuple):
    """An object's size, up to HEAD of its first bytes, and as many of its last ones as were asked for."""

    size: int
    head: bytes
    tail: bytes


def skimmed(file: Reader) -> Skimmed:
    """What `skim` gives, from an object that was just opened."""
    with ExitStack() as stack:
        stack.callback(file.close)
        if file.size <= WHOLE:
            return b"".join(iter(partial(file.read, WHOLE), b"")), None
        head = file.read(HEAD)
        stack.pop_all()
        return head, file


class Staged(Protocol):
    """Bytes that no reader can see yet."""

    def write(self, chunk: bytes, /) -> object: ...

    def commit(self, key: str, /) -> None:
        """Make the bytes durable, then put them under `key` in one step, in place of what was there."""


class Usage(NamedTuple):
    """What an object takes. Objects with an equal `identity` take it once. `names` counts those that reach it."""

    identity: Hashable
    size: int
    modified: float
    names: int = 1


class Backend(ABC):
    """A backend of your own sets `location` and implements the four abstract methods. Both layouts then work on it."""

    location: str
    """A path or URL, for people."""
    is_persistent = True
    """Whether the objects outlive this process. If so, a pickled backend reaches the same ones."""
    can_share = False
    """Whether `share` usually succeeds within this backend."""
    concurrency = 1
    """The most requests to keep in flight."""

    @property
    def survives_fork(self) -> bool:
        """Whether it would be as fast in a process that is forked now."""
        return True

    @abstractmethod
    def open(self, key: str, /) -> Reader: ...

    @abstractmethod
    def names(self, folder: str, start: str = "", stop: str | None = None, /) -> Iterator[str]:
        """The names in a folder ("" is the root), subfolders too, from `start` and before `stop`.

        They are in order at least by their first two characters. An absent folder is empty.
        """

    @abstractmethod
    def stage(self, label: str = "", /) -> AbstractContextManager[Staged]:
        """Leaving the block without a commit leaves nothing behind. What a kill leaves starts with `label`."""

    @abstractmethod
    def delete(self, key: str, /) -> None:
        """An absent key is ignored."""

    def skim(self, key: str, /) -> Skimmed:
        """For bulk reads. It may raise any OSError for any reason, as the caller then asks `open`."""
        return skimmed(self.open(key))

    def ends(self, key: str, tail: int, /) -> Ends:
        """For a look without a download. Like `skim`, it may raise any OSError for any reason."""
        with closing(self.open(key)) as file:
            head = last = file.read(HEAD)
            for chunk in read_chunks(file.read) if tail else ():
                last = last[-tail:] + chunk
            return Ends(file.size, head, last[-tail:] if tail else b"")

    def is_cold(self, key: str, /) -> bool:
        """Whether a read would have to wait, and less so after `prefetch`."""
        return False

    def prefetch(self, key: str, /) -> None:
        """Begin to fetch an object, if that helps, without waiting for it. It never raises."""
        return

    def writing(self) -> AbstractContextManager[object]:
        """Held around all changes. Raises MaintenanceFenceHeld while they are forbidden."""
        return nullcontext()

    def sync(self, committed: Collection[str], found: Collection[str], /) -> None:  # noqa: B027
        """Make keys survive a power cut, where a commit does not: those committed here, and those that were found."""

    def batched(self) -> AbstractContextManager[Backend]:
        """For many writes, within `writing`. Its commits may be neither durable nor seen by others before `sync`."""
        return nullcontext(self)

    def preserve(self, key: str, copy: str, /) -> None:
        """Keep what is under `key` as `copy` too, so that a commit can replace it. An absent key is ignored."""
        try:
            original = self.open(key)
        except FileNotFoundError:
            return
        copy_into(self, original, copy)

    def share(self, original: Reader, /) -> AbstractContextManager[Staged] | None:
        """An open object's bytes, staged without a copy. None where that cannot be done."""
        return None

    def usage(self, key: str, /) -> Usage:
        with closing(self.open(key)) as file:
            return Usage(key, file.size, file.modified)

    def identity(self) -> object:
        """Equal for two backends that reach the same objects."""
        return self.location if self.is_persistent else id(self)

    def permissions(self, keys: Collection[str], /) -> int:
        """Who can reach these objects, as the mode of a folder. Where that is unknown, only the owner can."""
        return PRIVATE

    def restrict(self, permissions: int, /) -> None:  # noqa: B027
        """Make a store that is still to be created no more open than this."""


def copy_into(backend: Backend, original: Reader, key: str) -> None:
    """Commit an open object's bytes under another key, and close it."""
    with closing(original), (shared := backend.share(original)) or backend.stage() as staged:
        if not shared:
            for chunk in read_chunks(original.read):
                staged.write(chunk)
        staged.commit(key)
