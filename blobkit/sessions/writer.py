"""What a cure asks of the place where sessions are kept, and what it answers."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

import msgspec

from blobkit.errors import Refused
from blobkit.sessions.source import Tombstone
from blobkit.store.values import BlobRef
from blobkit.transcript.images import Image
lazy from blobkit.sessions.rewrite.reanchor import Reanchoring
lazy from blobkit.transcript.fork import Rehome


class NewImage(msgspec.Struct, frozen=True):
    """What an image is to refer to. A converted one has its size, if that is known."""

    ref: BlobRef
    is_converted: bool = False
    width: int | None = None
    height: int | None = None


Resolve = Callable[[Image], NewImage | str | None]
"""Gives the image or the text that takes an image's place, or None if it stays. Raises Blocked unless it is proven."""


class Blocked(Refused):
    """One session is left as it is. `remedy` says what the operator can do about `reason`."""

    template = "{0}: {1}"

    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(reason, remedy)
        self.reason, self.remedy = reason, remedy

    def __reduce__(self) -> tuple[type[Blocked], tuple[str, str]]:
        return Blocked, (self.reason, self.remedy)


class Unproven(Blocked):
    """What is stored is not as meerkat writes it."""

    def __init__(self, reason: str) -> None:
        remedy = "if the runtime cannot load it either, restore it from a backup; otherwise update blobkit"
        super().__init__(reason, remedy)


def unfinished(what: str) -> Blocked:
    return Blocked(f"it has {what}", "start the runtime, let it resume this session, stop it, and migrate again")


def cannot_roll_back(reason: str) -> Blocked:
    """Why a cure cannot be rolled back."""
    return Blocked(reason, "it stays as it is. The revision before the cure is still in its history or backup")


def require_reproduced(reproduced: bool, what: str) -> None:
    """Nothing is written on top of a digest that blobkit cannot compute itself."""
    if not reproduced:
        raise Unproven(f"{what} cannot be reproduced from what is stored")


class Placeholder(msgspec.Struct, frozen=True):
    """An image that became text."""

    blob_id: str
    location: str


class Cure(msgspec.Struct, frozen=True):
    """What curing one session changes. `revision` is that of its audited rewrite, if it gets one."""

    rehomed: list[Rehome]
    placeholders: list[Placeholder]
    revision: str | None
    healed: bool = False


class SessionPlace(NamedTuple):
    """A live session, and the file that holds it."""

    session_id: str
    location: str
    member: str | None = None


RewriteResult = tuple[SessionPlace, Cure | Blocked | None]
"""None where the session needs no cure."""


class Run(NamedTuple):
    name: str
    is_finished: bool


RUN_NAME = re.compile(r"[0-9]{8}T[0-9]{6}Z-[0-9a-f]{6}")


def new_run() -> str:
    """Names sort in the order in which they were made."""
    seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(seconds))}-{microseconds:06x}"


def started(run: str) -> float:
    """The Unix time in a run's name."""
    return datetime.fromisoformat(run.partition("-")[0]).timestamp()


class SessionWriter(Protocol):
    """Sessions that can be cured, each whole or not at all. The caller keeps their runtime out."""

    @property
    def location(self) -> str:
        """The folder that gets the backups."""

    def require_own_files(self, places: Sequence[SessionPlace]) -> None:
        """Raise Refused if a change to these sessions would also reach another deployment."""

    def backup_size(self, places: Sequence[SessionPlace]) -> int: ...

    def cure(
        self, places: Sequence[SessionPlace], resolve: Resolve, run: str | None, *, apply: bool, workers: int | None = 1
    ) -> Iterator[RewriteResult]:
        """Prove each cure, and with `apply` commit it. With the name of a `run`, it is backed up and journalled first.

        A dry run may use that many forked `workers`, and None is one for each CPU.

        Raises BlobkitError or OSError where the storage itself fails. What was yielded before that stays done.
        """

    def reanchor(self, place: SessionPlace, run: str, *, apply: bool, accept_shorter: bool) -> Reanchoring:
        """Drop a wedged session's history graph. Raises Blocked for a session that is no WholeBlob."""

    def bury(self, tombstones: Iterable[Tombstone]) -> None:
        """Record durably that these images were given up."""

    def finish(self, run: str) -> None:
        """Record that a run came to its end."""

    def runs(self) -> list[Run]:
        """Those that changed a session here, oldest first."""

    def restore(self, run: str, *, apply: bool) -> Iterator[tuple[SessionPlace, bool | Blocked]]:
        """Undo each cure of a run, and say whether there was anything to undo. It fails as `cure` does."""
