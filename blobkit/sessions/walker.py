"""Finding references in any JSON, by their keys. Many digests look like blob ids, so never by their shape."""

from collections.abc import Iterator
from sys import intern
from typing import Any

import msgspec

from blobkit.ids import is_blob_id
from blobkit.sessions.members import member_in
from blobkit.sessions.source import Reference, ReferenceKind
from blobkit.transcript.document import HISTORY_GRAPH, REWRITE_PREFIX, Message, parse
from blobkit.transcript.images import images

MARKS = ("blob", '_ref"')
"""JSON text that has none of these holds no reference, and need not be parsed."""

_ID_KEYS = {"blob_id", "text_artifact_ref", "runner_specification_ref", "result_ref", "detail_ref"}
_BLOB, _REF = (mark.encode() for mark in MARKS)
_METADATA_KINDS = {
    HISTORY_GRAPH: ReferenceKind.HISTORY,
    "session_deferred_turn_state": ReferenceKind.QUEUED_INPUT,
    "session_pending_callback_batch_v1": ReferenceKind.QUEUED_INPUT,
}


class Outline(msgspec.Struct):
    """A document whose messages and metadata are still text."""

    messages: list[msgspec.Raw]
    metadata: dict[str, msgspec.Raw] = {}

    @property
    def live_bytes(self) -> int:
        return sum(map(len, self.messages))

    @property
    def rewrites(self) -> int:
        prefix = self.metadata.get(REWRITE_PREFIX)
        return 0 if prefix is None else msgspec.json.decode(prefix, type=_Prefix).occurrence_count


class _Prefix(msgspec.Struct):
    occurrence_count: int


outline = msgspec.json.Decoder(Outline).decode


def may_refer(data: bytes) -> bool:
    return _BLOB in data or _REF in data


class Walker(msgspec.Struct, frozen=True):
    """Finds the references of one session, or of none, in the file at `path`.

    Its methods take JSON text, and raise ValueError or RecursionError where that must be parsed and cannot be.
    """

    path: str
    session_id: str | None
    member: str | None = None

    def value(self, data: bytes, kind: ReferenceKind, location: str) -> Iterator[Reference]:
        if may_refer(data):
            for place, holder, blob_id in _mentions(parse(data)):
                yield self._reference(blob_id, holder, kind, (location + place).removeprefix("."))

    def message(self, data: bytes, index: int) -> Iterator[Reference]:
        """A live message's typed images, and the ids in its free JSON."""
        if not isinstance(message := parse(data), dict):
            raise ValueError(f"messages[{index}] is not an object")
        typed = {id(image.fields) for image in images([message]) if not image.is_inline}
        for place, holder, blob_id in _mentions(message):
            location = intern(f"messages[{index}]{place}")  # Many sessions have the same.
            if id(holder) in typed:
                yield self.live(blob_id, holder, location, message)
            else:
                yield self._reference(blob_id, holder, ReferenceKind.TOOL_ARGUMENT, location)

    def live(self, blob_id: str, image: dict[str, Any], location: str, message: Message) -> Reference:
        """The reference of a typed image in a message that has been parsed."""
        where = self.session_id, location, self.path
        media_type, whose = _text(image, "media_type"), (self.member, _text(message, "created_at"))
        return Reference(blob_id, media_type and intern(media_type), ReferenceKind.LIVE, *where, *whose)

    def metadata(self, key: str, data: bytes) -> Iterator[Reference]:
        return self.value(data, _METADATA_KINDS.get(key, ReferenceKind.METADATA), f"metadata.{key}")

    def document(self, parts: Outline) -> Iterator[Reference]:
        walker = Walker(self.path, self.session_id, member_in(parts.metadata))
        for index, message in enumerate(map(bytes, parts.messages)):
            if may_refer(message):
                yield from walker.message(message, index)
        for key, value in parts.metadata.items():
            yield from self.metadata(key, bytes(value))

    def _reference(self, blob_id: str, holder: dict[str, Any], kind: ReferenceKind, location: str) -> Reference:
        return Reference(blob_id, _text(holder, "media_type"), kind, self.session_id, location, self.path)


def _text(holder: dict[str, Any], key: str) -> str | None:
    return value if isinstance(value := holder.get(key), str) else None


def _mentions(node: Any, key: str | int = "") -> list[tuple[str, dict[str, Any], str]]:
    """Each id below a node: the path to the object that holds it, that object, and the id.

    A malformed id counts only in an image, since a tool may have a `blob_id` of its own that means something else.
    """
    found: list[tuple[str, dict[str, Any], str]] = []
    if type(node) not in (dict, list):
        return found
    for name, child in node.items() if type(node) is dict else enumerate(node):
        if type(child) in (dict, list):
            for place, holder, blob_id in _mentions(child, name):
                found.append((f"[{name}]{place}" if type(name) is int else f".{name}{place}", holder, blob_id))
        elif type(child) is not str:
            continue
        elif name in _ID_KEYS:
            if (name == "blob_id" and (node.get("type") == "image" or key == "blob_ref")) or is_blob_id(child):
                found.append(("", node, child))
        elif name == "handle" and child.startswith("blob:") and is_blob_id(bare := child.removeprefix("blob:")):
            found.append(("", node, bare))
    return found
