"""The second copy that MobKit and early Meta keep of each session. It is never written.

The gateway replays a new rewrite into it, as long as it is not ahead.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from blobkit.adapters.home.layout import HomeFolder, MetaFolder
from blobkit.adapters.sessions.database import reading, unread
from blobkit.adapters.sessions.forms import SessionTables
from blobkit.adapters.sessions.forms.row import Order, Row, Stored
from blobkit.sessions.source import SecondCopy, SessionForm, Unread


class SecondCopies:
    """The databases stay open until `stack` closes."""

    def __init__(self, home: HomeFolder, stack: ExitStack) -> None:
        self._home, self._stack = home, stack

    @cached_property
    def _tables(self) -> list[SessionTables]:
        return [SessionTables(self._stack.enter_context(reading(path)), path) for path in self._paths]

    @cached_property
    def _paths(self) -> list[Path]:
        return [path for path in self._home.session_databases() if path != self._home.session_files()[0]]

    def unread(self, error: BaseException, session_id: str) -> Unread:
        """A fault of the second copy, which takes nothing from the session itself."""
        return unread(self._paths[0], error, place=f"the second copy of session {session_id}")

    def are_kept_of(self, authority: Stored) -> bool:
        return isinstance(self._home, MetaFolder) and authority.form is SessionForm.WHOLE_BLOB

    def find(self, session_id: str) -> Row | None:
        return next(filter(None, (tables.find(session_id) for tables in self._tables)), None)

    def standing(self, session_id: str, order: Order, revision: Callable[[], str]) -> SecondCopy:
        """How it stands to a session of this order and revision."""
        if (copy := self.find(session_id)) is None:
            return SecondCopy.ABSENT
        if copy.order() > order:
            return SecondCopy.AHEAD
        return SecondCopy.DIVERGED if copy.order() == order and copy.revision() != revision() else SecondCopy.FITS
