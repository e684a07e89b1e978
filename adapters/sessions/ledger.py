"""A database's schema ledger, and the newest versions that blobkit has been checked against."""

import sqlite3

from blobkit.adapters.sessions.database import has_rows, tables

RETIRED = 999_999
"""The version with which Meta stamps a session database that it no longer reads."""

SESSION_DOMAINS = {"session-store": 5, "runtime-store": 3, "meta-continuity": 3, "mobkit-continuity": 3}
DOMAINS = SESSION_DOMAINS | {
    "schedule-store": 3,
    "runtime-delivery": 3,
    "runtime-service-call-audit": 1,
    "workgraph": 4,
    "jobs": 4,
    "memory": 3,
    "mob": 12,
    "tools-tasks": 1,
    "jsonl-index": 1,
    "meta-console": 3,
    "meta-memory": 3,
    "meta-mob-announcements": 3,
    "meta-metadata": 1,
    "meta-extension-state": 1,
}


def ledger(db: sqlite3.Connection) -> dict[str, int] | None:
    """Each domain's version. None for a database from before the ledger."""
    if "meerkat_schema" not in tables(db):
        return None
    return dict(db.execute("SELECT CAST(domain AS TEXT), CAST(version AS INTEGER) FROM meerkat_schema ORDER BY 1"))


def too_new(versions: dict[str, int], known: dict[str, int]) -> list[str]:
    """One message for each of the known domains that a newer release has written."""
    return [
        f"{domain} is at version {version}, and blobkit knows up to {known[domain]}"
        for domain, version in versions.items()
        if known.get(domain, version) < version != RETIRED
    ]


def is_pinned(db: sqlite3.Connection) -> bool:
    """Whether the file is head-canonical for good. Any WholeBlob rows in it are then frozen copies."""
    return has_rows(db, "runtime_head_canonical_profile_pin")
