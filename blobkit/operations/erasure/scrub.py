"""Taking an image out of a JSON record. The rest keeps its values and their spelling."""

from contextlib import suppress
from typing import Any

from blobkit.hashing import codec
from blobkit.operations.erasure.image import TracedImage
from blobkit.transcript.document import compact, parse
from blobkit.transcript.images import unavailable


def scrubbed(image: TracedImage, label: str, text: bytes) -> bytes:
    """Its image blocks become text, and any other copy empty. What is no JSON, or has no copy, stays as it is."""
    with suppress(ValueError, RecursionError):
        if image.is_in(text) or image.is_named_in(text):
            old = parse(text)
            if (new := _without(image, label, old)) != old:
                return compact(new)
    return text


def _without(image: TracedImage, label: str, value: Any) -> Any:
    match value:
        case {"type": "image", "data": str(data)} if image.is_spelled(data):
            return {"type": "text", "text": unavailable(label)}
        case {"type": "image", "blob_id": str(blob_id)} if blob_id in image.ids:
            return {"type": "text", "text": unavailable(blob_id)}
        case dict():
            return {key: _without(image, label, each) for key, each in value.items()}
        case list() if value and all(type(each) is int and 0 <= each < 256 for each in value):
            inner = scrubbed(image, label, bytes(value))
            return [] if image.is_in(inner) else list(inner)
        case list():
            return [_without(image, label, each) for each in value]
        case str() if image.is_in(text := value.encode()):
            return _without_in_text(image, label, text).decode()
    return value


def _without_in_text(image: TracedImage, label: str, text: bytes) -> bytes:
    """A string may be more JSON, or hold a data URL among other words."""
    text = scrubbed(image, label, text)
    for picture in image.pictures:
        text = text.replace(codec.encode(picture.data), b"")
    return b"" if image.is_in(text) else text
