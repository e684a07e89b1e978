"""A session's history graph, and the wedge: a live transcript that does not begin with the graph's last state.

That last state is the audited endpoint. meerkat refuses to load a wedged session.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from blobkit.errors import BadInput
from blobkit.hashing.digests import digest
from blobkit.hashing.payload import Payload
from blobkit.sessions.revision import hashed_form, revision
from blobkit.store.values import BlobRef
from blobkit.transcript.document import HISTORY_GRAPH, Document, Message, copied
from blobkit.transcript.fork import Rehome
from blobkit.transcript.images import images

Graph = dict[str, Any]
GRAPH_FORMAT = {"format": "anchor_occurrence_edges_v1", "digest_format": 3}

WEDGE_ERROR = "live transcript does not preserve the graph-proved audited endpoint"
"""meerkat's words for it."""


class Wedge(msgspec.Struct, frozen=True):
    """`row` is the first live message that differs from the endpoint.

    `legacy` is empty unless legacy ids are proven to be the whole cause. Then `healed` is the live transcript with
    content ids in their places, which begins with the endpoint.
    """

    row: int
    detail: str
    legacy: tuple[Rehome, ...] = ()
    healed: list[Message] | None = None
    is_shorter: bool = False


def find_wedge(document: Document) -> Wedge | None:
    """Whether a document is wedged, and whether a legacy id is the cause. It needs no blob store.

    None if it is sound, or has no graph of today's format. Raises BadInput if its graph is malformed or proves nothing.
    """
    graph = document.get("metadata", {}).get(HISTORY_GRAPH)
    if not is_current(graph):
        return None
    with well_formed("its history graph"):
        endpoint, named = audited_endpoint(graph), graph["edges"][-1]["commit"]["revision"]
        live, count = document["messages"], len(endpoint)
        pairs = enumerate(zip(endpoint, live, strict=False))
        differing = [row for row, (old, new) in pairs if old != new and hashed_form(old) != hashed_form(new)]
        if len(live) >= count and (not differing or revision(live[:count]) == named):
            return None
        if revision(endpoint) != named:
            raise BadInput("its history graph does not give the revision that it names")
        if len(live) < count:
            detail = f"its {len(live)} live messages are fewer than the {count} of its audited endpoint"
            return Wedge(min(differing, default=len(live)), detail, is_shorter=True)
        detail = f"live message {differing[0]} differs from its audited endpoint"
        healed = copied(live)
        legacy = tuple(_take_content_ids(endpoint, healed))
        if revision(healed[:count]) != named:
            return Wedge(differing[0], detail)
        return Wedge(differing[0], f"{detail} only by a legacy id", legacy, healed)


def rewrite_count(document: Document) -> int:
    graph = document.get("metadata", {}).get(HISTORY_GRAPH)
    return int(graph["rewrite_prefix"]["occurrence_count"]) if graph else 0


def is_current(graph: object) -> bool:
    """Whether this is a history graph of the one format that blobkit follows."""
    return isinstance(graph, dict) and all(graph.get(key) == value for key, value in GRAPH_FORMAT.items())


def audited_endpoint(graph: Graph) -> list[Message]:
    """The transcript after the graph's last rewrite, replayed from its anchor."""
    messages = list(graph["anchor"]["messages"])
    for edge in graph["edges"]:
        advance, replacement = edge["parent_advance"], edge["rewrite"].get("replacement", [])
        if spliced := advance.get("replacement"):
            messages[advance["at"] : advance["at"] + len(spliced)] = spliced
        messages += advance.get("appended", [])
        start, growth = edge["rewrite"]["at"], edge["commit"]["messages_after"] - len(messages)
        messages[start : start + len(replacement) - growth] = replacement
    return messages


def _take_content_ids(endpoint: list[Message], live: list[Message]) -> Iterator[Rehome]:
    """Give its content id to each live image whose legacy id is that of the endpoint's inline image in its place."""
    inline = {image.location: image for image in images(endpoint) if image.is_inline}
    for image in images(live):
        if not image.is_inline and (audited := inline.get(image.location)):
            digests = digest(Payload.of_text(audited.media_type, audited.data))
            if image.blob_id != digests.meerkat and digests.recipe_of(image.blob_id):
                yield Rehome(image.blob_id, digests.meerkat, image.location)
                image.refer_to(BlobRef(digests.meerkat, audited.media_type))


@contextmanager
def well_formed(what: str) -> Iterator[None]:
    """Raise BadInput where the block meets stored JSON of another shape than meerkat writes."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError) as error:
        raise BadInput(f"{what} is malformed ({type(error).__name__}: {error})") from error
