"""Choosing a layout for a folder that no deployment surrounds."""

import errno
import re
from itertools import islice

from blobkit.errors import BadInput, BadTarget, ReadFailed, describe
from blobkit.store.backend import Backend
from blobkit.store.keyed import KeyedStore
from blobkit.store.listing import SHARD_NAMES, Stray, StrayKind
from blobkit.store.meerkat import MeerkatStore
from blobkit.store.meta import MetaStore

LAYOUTS: dict[str, type[KeyedStore]] = {"meerkat": MeerkatStore, "meta": MetaStore}
LITTER = re.compile(
    r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|lost\+found|@eaDir|#recycle|#snapshot|\.snapshots?|\.zfs|\.stfolder"
    r"|\.stignore|\.stversions|\.(git)?keep|\.gitignore|\.Trash(es|-\d+)|\.Spotlight-V100|\.fseventsd|\.nfs[0-9a-f]+"
    r"|System Volume Information|\$RECYCLE\.BIN|__MACOSX|\.blobkit-[0-9a-f]{16}\.tmp"
)
"""What operating systems, storage appliances, sync tools and a killed blobkit leave in any folder."""

_SAMPLE = 2000


def stored_layout(backend: Backend) -> str | None:
    """The layout that a folder's contents show, or None if it is empty. Raises BadTarget if it is no store."""
    if not (names := _root_names(backend)):
        return None
    folders = sorted(names.intersection(SHARD_NAMES))
    if {"objects", "meta"} <= names or any(
        folder in names and _holds(backend, folder, suffix, len(names) == 1)
        for folder, suffix in [("objects", ".bin"), ("meta", ".json")]
    ):
        return "meta"
    if any(_holds(backend, folder, ".json", len(names) == len(folders)) for folder in folders):
        return "meerkat"
    hint = f": its blobs may be in {backend.location}/blobs" if "blobs" in names else ""
    raise BadTarget(f"{backend.location} is no blob store, realm or state directory{hint}")


def is_new(backend: Backend) -> bool:
    """Whether the store is still to be created."""
    return not _root_names(backend)


def _root_names(backend: Backend) -> set[str]:
    """Raises BadTarget if there can be no store here, and ReadFailed if that cannot be told."""
    try:
        names = list(islice(backend.names(""), _SAMPLE))
    except FileNotFoundError:
        return set()
    except OSError as error:
        kind = BadTarget if error.errno in (errno.ENOTDIR, errno.ENXIO) else ReadFailed
        raise kind(describe(error)) from error
    return {name for name in names if not LITTER.fullmatch(name) and Stray.named(name).kind is not StrayKind.LEFTOVER}


def _holds(backend: Backend, folder: str, suffix: str, alone: bool) -> bool:
    """Whether a folder has a blob. With nothing foreign beside it, an empty or unreadable folder counts too."""
    is_empty = True
    try:
        for name in islice(backend.names(folder), _SAMPLE):
            if re.match("[0-9a-f]{64}" + re.escape(suffix), name):
                return True
            is_empty = False
    except OSError:
        return alone
    return alone and is_empty


def layout_store(backend: Backend, layout: str | None = None, known: str | None = None) -> KeyedStore:
    """The store on a backend. `known` is the layout that its deployment prescribes; a new bare store gets Meta's."""
    if layout is not None and layout not in LAYOUTS:
        raise BadInput(f"unknown layout {layout!r}: use meerkat or meta")
    present = known or stored_layout(backend)
    # Meta falls back to meerkat's layout, so a bare folder of meerkat's can be opened as Meta's. Nothing else can.
    if layout and present not in (None, layout) and (known or present == "meta"):
        raise BadTarget(f"{backend.location} has the {present} layout, so its runtime would not read a {layout} one")
    store = LAYOUTS[layout or present or "meta"](backend)
    store.layout_is_default = not (layout or present)
    return store
