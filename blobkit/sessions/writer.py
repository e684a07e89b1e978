"""What a cure asks of the place where sessions are kept, and what it answers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from blobkit.errors import Refused
from blobkit.sessions.source import StoredSession, Unread
from blobkit.store.values import BlobRef
from blobkit.transcript.fork import Rehome

Resolve = Callable[[str], BlobRef]
"""Gives the content id and canonical type of the image under any id. Raises Blocked unless it is proven."""


class Blocked(Refused):
    """One session is left as it is. `remedy` says what the operator can do about `reason`."""

    template = "{0}: {1}"

    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(reason, remedy)
        self.reason, self.remedy = reason, remedy


class Unproven(Blocked):
    """What is stored is not as meerkat writes it."""

    def __init__(self, reason: str) -> None:
        remedy = "if the runtime cannot load it either, restore it from a backup; otherwise update blobkit"
        super().__init__(reason, remedy)


def unfinished(what: str) -> Blocked:
    return Blocked(f"it has {what}", "start the runtime, let it resume this session, stop it, and migrate again")


def advanced(reason: str) -> Blocked:
    """Why a cure cannot be rolled back."""
    return Blocked(reason, "it stays as it is. The revision before the cure is still in its history or backup")


def require_reproduced(reproduced: bool, what: str) -> None:
    """Nothing is written on top of a digest that blobkit cannot compute itself."""
    if not reproduced:
        raise Unproven(f"{what} cannot be reproduced from what is stored")


@dataclass(frozen=True)
class Cure:
    """What curing one session changes. `revision` is that of its audited rewrite, if it gets one."""

    rehomed: list[Rehome]
    revision: str | None
    healed: bool = False


class Place(NamedTuple):
    """A live session, and the file that holds it."""

    session_id: str
    location: str
    member: str | None = None


Outcome = tuple[Place, Cure | Blocked | None]
"""None where the session needs no cure."""


class SessionWriter(Protocol):
    """Sessions that can be cured, each whole or not at all."""

    location: str
    """The folder that gets the backups."""

    def documents(self) -> Iterator[StoredSession | Unread]: ...

    def exclusive(self, wait_seconds: float) -> AbstractContextManager[None]:
        """Keep every runtime out, or raise Refused."""

    def locks_reveal_runtime(self) -> bool:
        """Whether `exclusive` also proves that no idle runtime is there."""

    def backup_size(self, places: Sequence[Place]) -> int: ...

    def caveats(self) -> list[str]:
        """What an operator must know about any cure here."""

    def cure(self, places: Sequence[Place], resolve: Resolve, run: str | None) -> Iterator[Outcome]:
        """Prove each cure. With the name of a `run`, also back it up, journal it and commit it.

        Raises BlobkitError or OSError where the storage itself fails. What was yielded before that stays done.
        """

    def restore(self, run: str, *, apply: bool) -> Iterator[tuple[Place, bool | Blocked]]:
        """Undo each cure of a run, and say whether there was anything to undo. It fails as `cure` does."""
