"""The typed images of a transcript: the positions that meerkat itself reads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from blobkit.errors import BadInput
from blobkit.store.values import BlobRef
from blobkit.transcript.document import Message

_NOTICES_WITH_CONTENT = ("comms", "external_event", "runtime_notice")


@dataclass(frozen=True)
class Image:
    """One image in a message. `fields` is the content block, or an assistant image's `blob_ref`, itself."""

    message: int
    role: str
    location: str
    fields: dict[str, Any]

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

    def inline(self, data: str) -> None:
        self._hold("inline", "data", data)

    def become_text(self, text: str) -> None:
        self.fields.clear()
        self.fields.update(type="text", text=text)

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
        for path, fields in _image_fields(message):
            yield Image(index, message["role"], f"messages[{index}].{path}", fields)


def objects(holder: dict[str, Any], key: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects in a list-valued field, with their positions."""
    if isinstance(items := holder.get(key), list):
        yield from ((index, item) for index, item in enumerate(items) if isinstance(item, dict))


def _image_fields(message: Message) -> Iterator[tuple[str, dict[str, Any]]]:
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
                    case {"block_type": "image", "data": {"blob_ref": dict(reference)}}:
                        yield f"blocks[{index}].data.blob_ref", reference


def _content(path: str, holder: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for index, block in objects(holder, "content"):
        if block.get("type") == "image":
            yield f"{path}content[{index}]", block
