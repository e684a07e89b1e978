"""Whether a deployment's databases are all there, and sound. Absence counts where something shows that one was."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from blobkit.adapters.disk import names_in, status_of
from blobkit.adapters.home.layout import (
    CUSTODY,
    FENCE,
    PRESENCE,
    SQLITE_SIBLINGS,
    HomeFolder,
    MetaFolder,
    is_database,
)
from blobkit.adapters.sessions.database import FAULTS, Damaged, has_rows, reading, require_sound, tables, unread
from blobkit.artifacts import ArtifactName
from blobkit.sessions.source import ReadFault, Unread

_SIGNS_OF_SESSIONS = {
    "continuity_records": "members",
    "continuity_session_heads": "second copies of sessions",
    "session_snapshots": "second copies of sessions",
    "session_heads": "second copies of sessions",
    "sessions": "second copies of sessions",
    "console_frames": "console frames",
}


def database_faults(home: HomeFolder) -> Iterator[Unread]:
    try:
        if lost := lost_authority(home):
            yield lost
        yield from _lost_others(home)
        for path in home.databases():
            if fault := structure_fault(path):
                yield fault
    except OSError as error:
        yield unread(Path(error.filename or home.path), error)


def structure_fault(path: Path) -> Unread | None:
    try:
        with reading(path) as db:
            require_sound(db)
            if path.stat().st_size % db.execute("PRAGMA page_size").fetchone()[0]:
                raise Damaged("it ends in the middle of a page")
    except FAULTS as error:
        return unread(path, error)
    return None


def lost_authority(home: HomeFolder) -> Unread | None:
    """A deployment that never had a session has lost nothing."""
    path = home.session_files()[0]
    if (state := _emptiness(path)) and (sign := _sibling_of(home, path) or _sign_of_sessions(home, path)):
        return Unread(
            str(path), f"the database of the sessions is {state}, but {sign}", fault=ReadFault.MISSING_DATABASE
        )
    return None


def _lost_others(home: HomeFolder) -> Iterator[Unread]:
    for folder in home.database_folders():
        names = names_in(folder)
        set_aside = {name.original for name in map(ArtifactName.parse, names) if name}
        roles = {_role(name) for name in names if is_database(folder / name)}
        for name in dict.fromkeys(map(_without_sibling_suffix, names)):
            path = folder / name
            was_renamed = name not in names and (name in set_aside or _role(name) in roles)
            if path == home.session_files()[0] or was_renamed or not is_database(path):
                continue
            if (state := _emptiness(path)) and (sign := _sibling_of(home, path)):
                yield Unread(str(path), f"it is {state}, but {sign}", fault=ReadFault.MISSING_RECORDS)


def _role(name: str) -> str:
    """What is left of a database's name through the renames of Meta's upgrades, which leave its old fence behind."""
    return re.sub(r"^(meta|mobkit|identity)_|\.\w+$", "", name)


def _without_sibling_suffix(name: str) -> str:
    return next((name.removesuffix(each) for each in (FENCE, *SQLITE_SIBLINGS) if name.endswith(each)), name)


def _emptiness(path: Path) -> str | None:
    """None for a file that has tables, and for one that cannot be read, which is another fault."""
    with suppress(*FAULTS):
        if (status := status_of(path)) is None:
            return "absent"
        if not status.st_size:
            return "empty"
        with reading(path) as db:
            return None if tables(db) else "empty"
    return None


def _sibling_of(home: HomeFolder, path: Path) -> str | None:
    """Maintenance of a realm fences every database that it could have, so its fences then show nothing."""
    suffixes = [CUSTODY]
    if not os.path.lexists(path):  # Reading an empty database leaves these too.
        suffixes += SQLITE_SIBLINGS
    realm = next(realm for realm in reversed(home.realms()) if path.is_relative_to(realm))
    if not os.path.lexists(realm / f"realm{PRESENCE}"):  # Only maintenance makes this file, before those fences.
        suffixes.append(FENCE)
    found = (f"{path.name}{suffix}" for suffix in suffixes if os.path.lexists(f"{path}{suffix}"))
    return next((f"{name} shows that it was in use" for name in found), None)


def _sign_of_sessions(home: HomeFolder, authority: Path) -> str | None:
    for name in filter(None, map(ArtifactName.parse, names_in(home.path))):
        if name.original == authority.name and not any(map(os.path.lexists, home.session_files()[1:])):
            return "there is a backup of it"
    if isinstance(home, MetaFolder):
        for path in home.databases():
            with suppress(*FAULTS), reading(path) as db:
                for table, what in _SIGNS_OF_SESSIONS.items():
                    if has_rows(db, table):
                        return f"{path.name} has {what}"
    elif not any(map(os.path.lexists, home.session_files()[1:])):
        in_files = {path.stem for path in home.session_documents()}
        if log := next((path for path in home.event_logs() if path.stem not in in_files), None):
            return f"session {log.stem} has an event log"
    return None
