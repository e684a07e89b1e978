"""The typed images of a transcript: the positions that meerkat itself reads."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from blobkit.errors import BadInput
from blobkit.store.values import BlobRef
from blobkit.transcript.document import DEFERRED_TURN, Document, Message

_NOTICES_WITH_CONTENT = ("comms", "external_event", "runtime_notice")


class Image(msgspec.Struct, frozen=True):
    """One image. `block` is its block itself, and `fields` the same, or an assistant image's `blob_ref`."""

    message: int
    role: str
    location: str
    fields: dict[str, Any]
    block: dict[str, Any]

    @property
    def is_inline(self) -> bool:
        return self.fields.get("source") == "inline"

    @property
    def is_generated(self) -> bool:
        """An assistant's image, which a fork checks and hydration leaves alone."""
        return self.role == "block_assistant"

    @property
    def media_type(self) -> str:
        return self._text("media_type")

    @property
    def blob_id(self) -> str:
        return self._text("blob_id")

    @property
    def data(self) -> str:
        return self._text("data")

    def _text(self, key: str) -> str:
        if not isinstance(value := self.fields.get(key), str):
            raise BadInput(f"the image at {self.location} has no {key}")
        return value

    def refer_to(self, ref: BlobRef) -> None:
        self.fields["media_type"] = ref.media_type
        self._hold("blob", "blob_id", str(ref.blob_id))

    def describe_as(self, media_type: str, width: int | None, height: int | None) -> None:
        """An assistant's block gives its image's type and size beside the reference."""
        if self.is_generated:
            facts = {"media_type": media_type, "width": width, "height": height}
            self.block["data"].update((key, value) for key, value in facts.items() if value)

    def inline(self, data: str) -> None:
        self._hold("inline", "data", data)

    def become_text(self, text: str) -> None:
        self.block.clear()
        if self.is_generated:
            self.block.update(block_type="text", data={"text": text})
        else:
            self.block.update(type="text", text=text)

    def _hold(self, source: str, key: str, value: str) -> None:
        """Set the payload's key in the place of the old one. Every other field keeps its value and order."""
        before = list(self.fields.items())
        self.fields.clear()
        self.fields.update((key, value) if name in ("data", "blob_id") else (name, old) for name, old in before)
        if not self.is_generated:
            self.fields["source"] = source


def images(messages: Iterable[Message]) -> Iterator[Image]:
    """Every typed image, in meerkat's order: by message, then by result or notice block, then by content block."""
    for index, message in enumerate(messages):
        if is_only_text(message):
            continue
        for path, block in _image_blocks(message):
            fields = block["data"]["blob_ref"] if message["role"] == "block_assistant" else block
            yield Image(index, message["role"], f"messages[{index}].{path}", fields, block)


def deferred_images(state: object) -> Iterator[Image]:
    """The images of a prompt or of tool results that wait in a session's metadata for its next turn."""
    if not isinstance(state, dict):
        return
    place = f"metadata.{DEFERRED_TURN}"
    if isinstance(prompt := state.get("pending_initial_prompt"), dict):
        for path, block in _content("", prompt, "prompt"):
            yield Image(-1, "user", f"{place}.pending_initial_prompt.{path}", block, block)
    for index, pending in objects(state, "pending_tool_results"):
        for path, block in _image_blocks({"role": "tool_results", "results": pending.get("results")}):
            yield Image(-1, "tool_results", f"{place}.pending_tool_results[{index}].{path}", block, block)


def session_images(document: Document) -> Iterator[Image]:
    """Every image that a session's next turn or fork reads."""
    yield from images(document["messages"])
    yield from deferred_images(document.get("metadata", {}).get(DEFERRED_TURN))


def unavailable(blob_id: str) -> str:
    """The text that meerkat puts in the place of a missing image."""
    return f"[image unavailable: {blob_id}]"


def objects(holder: dict[str, Any], key: str) -> list[tuple[int, dict[str, Any]]]:
    """The objects in a list-valued field, with their positions."""
    if isinstance(items := holder.get(key), list):
        return [(index, item) for index, item in enumerate(items) if isinstance(item, dict)]
    return []


def is_only_text(message: Message) -> bool:
    """A quick look, which spares most messages a search. False may be said of any."""
    if (blocks := message.get("blocks")) is None:
        return type(message.get("content")) is str and "results" not in message
    if type(blocks) is list and len(blocks) == 1 and "content" not in message and "results" not in message:
        return (
            type(block := blocks[0]) is dict
            and block.get("block_type") == "text"
            and "data" in block
            and len(block) == 2
        )
    return False


def _image_blocks(message: Message) -> Iterator[tuple[str, dict[str, Any]]]:
    match message.get("role"):
        case "user":
            yield from _content("", message)
        case "tool_results":
            for index, result in objects(message, "results"):
                yield from _content(f"results[{index}].", result)
        case "system_notice":
            for index, block in objects(message, "blocks"):
                if block.get("type") in _NOTICES_WITH_CONTENT:
                    yield from _content(f"blocks[{index}].", block)
        case "block_assistant":
            for index, block in objects(message, "blocks"):
                match block:
                    case {"block_type": "image", "data": {"blob_ref": dict()}}:
                        yield f"blocks[{index}].data.blob_ref", block


def _content(path: str, holder: dict[str, Any], key: str = "content") -> Iterator[tuple[str, dict[str, Any]]]:
    for index, block in objects(holder, key):
        if block.get("type") == "image":
            yield f"{path}{key}[{index}]", block
