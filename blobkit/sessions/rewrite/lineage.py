"""Whether a head-canonical session's rows give the digests that its head has. meerkat checks that at every load."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from blobkit.sessions.rewrite import chains
from blobkit.sessions.rewrite.chains import Record
from blobkit.transcript.document import compact


class StoredRewrite(NamedTuple):
    parent_strand: str
    parent_length: int
    commit: Record
    edge: Record


def commits_give(head: Record, rewrites: Sequence[StoredRewrite], retired: Record | None) -> bool:
    """`rewrites` are all that are kept, and `retired` is what remains of the earlier ones."""
    start = retired["rewrite_prefix"] if retired else chains.NO_REWRITES
    prefix = reduce(chains.after_commit, (each.commit for each in rewrites), start)
    agree = all(each.commit == each.edge["commit"] for each in rewrites)
    return agree and prefix == head.get("rewrite_prefix", chains.NO_REWRITES)


def rows_give(head: Record, rewrites: Sequence[StoredRewrite], rows_of: Callable[[str, int], list[bytes]]) -> bool:
    """Replay the rows from the head's anchor. A history that blobkit cannot replay passes."""
    anchor, live = head["row_lineage_anchor"], rows_of(head["strand"], head["message_count"])
    later = [each for each in rewrites if each.commit["rewrite_generation"] > anchor["rewrite_count"]]
    if len(later) != head["rewrite_count"] - anchor["rewrite_count"]:
        return True
    if any(each.edge["parent_advance"]["kind"] != "exact_append" for each in later):
        return True
    rows = rows_of(later[0].parent_strand, later[0].parent_length) if later else list(live)
    anchored = anchor["message_count"]
    if chains.after_append(chains.NO_ROWS, rows[:anchored]) != anchor["materialized_prefix"]:
        return False
    lineage = chains.after_append(anchor["prefix"], rows[anchored:])
    for rewrite, following in pairwise([*later, None]):
        assert rewrite, "only the last of the list is None"
        start, replacement = rewrite.edge["rewrite"]["at"], rewrite.edge["rewrite"].get("replacement", [])
        stop = start + len(replacement) + len(rows) - rewrite.commit["messages_after"]
        rows[start:stop] = spliced = list(map(compact, replacement))
        if following:
            appended = list(map(compact, following.edge["parent_advance"].get("appended", [])))
        else:
            appended = live[len(rows) :]
        lineage = chains.after_append(chains.after_splice(lineage, start, stop, spliced), appended)
        rows += appended
    return rows == live and bool(lineage == head["message_row_prefix"])
