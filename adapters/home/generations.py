"""Telling the layout of a state directory, as Meta does."""

import os
import sqlite3

from blobkit.adapters.home.layout import (
    ADOPTION,
    CONTINUITY,
    META_SESSIONS,
    UPGRADE_JOURNAL,
    HomeFolder,
    MetaFolder,
    entries,
    is_database,
    read_leniently,
)
from blobkit.adapters.sessions.database import has_rows, reading, refusing_faults
from blobkit.adapters.sessions.ledger import RETIRED, is_pinned, ledger
from blobkit.home import Generation


def generation(home: HomeFolder) -> Generation | None:
    """None for a realm. Raises Refused or OSError if a session database cannot be read."""
    if not isinstance(home, MetaFolder):
        return None
    adoption = home.path / ADOPTION
    is_half_adopted = os.path.lexists(adoption) and read_leniently(adoption).get("status") != "complete"
    if is_half_adopted or os.path.lexists(home.path / UPGRADE_JOURNAL):
        return Generation.UPGRADING
    if any(path.name.startswith("mobkit_") and is_database(path) for path in entries(home.path)):
        return Generation.MOBKIT
    found = Generation.NATIVE
    for path in home.session_databases():
        with refusing_faults(path), reading(path) as db:
            if any(domain.startswith("mobkit-") for domain in ledger(db) or ()):
                return Generation.MOBKIT
            if _awaits_migration(path.name, db):
                found = Generation.EARLY_META
    return found


def _awaits_migration(name: str, db: sqlite3.Connection) -> bool:
    if name in CONTINUITY:
        return has_rows(db, "session_snapshots") or has_rows(db, "continuity_session_heads")
    if name in META_SESSIONS:
        return RETIRED not in (ledger(db) or {}).values()
    return (
        (has_rows(db, "runtime_whole_blob_authority") and not is_pinned(db))
        or has_rows(db, "runtime_head_canonical_activation_queue")
        or has_rows(db, "runtime_head_canonical_activations", "state = 'in_progress'")
    )
