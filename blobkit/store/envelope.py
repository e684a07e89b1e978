"""meerkat's blob file: `{"media_type":…,"data":…}`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
lazy import json

import msgspec

from blobkit.errors import Corrupt, InvalidBase64, ReadFailed
from blobkit.hashing.codec import decode, is_plain
from blobkit.hashing.payload import CHUNK, Payload, read_chunks
from blobkit.ids import BlobId
from blobkit.store.backend import HEAD, Ends, Reader
from blobkit.store.values import Slice

PARSE_LIMIT = 64 << 20
"""The largest file that a JSON parser gets. A larger one must be spelled as meerkat writes it, and is streamed."""

_OPENING = re.compile(rb'\{"media_type":"([ !#-\[\]-~]{0,1024})","data":"')
_CLOSING = b'"}'
TAIL = 4 + len(_CLOSING)
_PLAIN = bytes(set(range(0x20, 0x80)) - set(b'"\\'))
_COULD_BE_JSON = re.compile(rb'\\["\\/bfnrtu]|"\s*,|[\xc2-\xf4][\x80-\xbf]')
_OTHER_OPENING = re.compile(rb'\s*\{?\s*\Z|\s*\{\s*"')


class _Envelope(msgspec.Struct):
    media_type: str
    data: str


_parse = msgspec.json.Decoder(_Envelope).decode


def refuse_repeats[Parsed: msgspec.Struct](parsed: Parsed, text: bytes) -> Parsed:
    """Rust's parser refuses an object that gives a field twice, where ours takes the last. This raises ValueError."""
    fields = msgspec.structs.asdict(parsed)
    if text.count(b'"') > 2 * (len(fields) + sum(isinstance(value, str) for value in fields.values())):
        keys = [key for key, _ in json.loads(text.decode(errors="replace"), object_pairs_hook=list, parse_int=str)]
        if repeated := [name for name in fields if keys.count(name) > 1]:
            raise ValueError(f"it has the field {repeated[0]} twice")
    return parsed


def wrap(payload: Payload) -> Iterator[bytes]:
    """The file, byte for byte as meerkat writes it."""
    yield b'{"media_type":%s,"data":"' % msgspec.json.encode(payload.media_type)
    for text in payload.as_text():
        yield msgspec.json.encode(text.decode())[1:-1] if payload.is_text and not is_plain(text) else text
    yield _CLOSING


def unwrap(blob_id: BlobId, file: Reader) -> Payload:
    """The plain path: the payload that a JSON parser finds. Raises Corrupt if there is none."""
    if file.size > PARSE_LIMIT:
        return _streamed(blob_id, read_chunks(file.read))
    data = b"".join(iter(lambda: file.read(file.size + 1), b""))
    try:
        envelope = refuse_repeats(_parse(data), data)
    except (ValueError, RecursionError) as error:
        raise Corrupt(blob_id, f"not a blob file: {error}" if data else "the file is empty") from None
    return Payload.of_text(envelope.media_type, envelope.data)


def _streamed(blob_id: BlobId, chunks: Iterator[bytes]) -> Payload:
    too_large = ReadFailed(f"{blob_id} is over {PARSE_LIMIT >> 20} MiB and not in meerkat's compact JSON spelling")

    def at_least(start: bytes, length: int) -> bytes:
        while len(start) < length and (chunk := next(chunks, b"")):
            start += chunk
        return start

    def text(first: bytes) -> Iterator[bytes]:
        for chunk in chain([first], chunks):
            if not (odd := chunk.translate(None, _PLAIN)):
                yield chunk
                continue
            end = chunk.index(odd[0])
            yield chunk[:end]
            tail = at_least(chunk[end:], CHUNK)
            if len(tail) < CHUNK and re.fullmatch(rb'"[ \t\r\n]*\}[ \t\r\n]*', tail):
                return
            raise too_large if _COULD_BE_JSON.match(tail) else Corrupt(blob_id, "not a blob file: malformed JSON")
        raise Corrupt(blob_id, "not a blob file: it is truncated")

    head = at_least(b"", HEAD)
    if opening := _OPENING.match(head):
        return Payload(opening[1].decode(), True, text(head[opening.end() :]))
    raise too_large if _OTHER_OPENING.match(head) else Corrupt(blob_id, "not a blob file: it starts with other bytes")


def cut(head: bytes, rest: Reader | None) -> Slice | None:
    """The fast path: the text between the exact opening and closing that meerkat writes."""
    if opening := _OPENING.match(head):
        start = opening.end()
        if rest:
            return Slice(opening[1].decode(), True, rest.size - start - 2, head[start:], rest, _CLOSING, None)
        if head.endswith(_CLOSING, start):
            text = head[start:-2]
            return Slice(opening[1].decode(), True, len(text), text, None, b"", None)
    elif rest:
        rest.close()
    return None


def glance(ends: Ends) -> tuple[str, int] | None:
    """The media type and the size in bytes, if the file's ends are those of base64 that meerkat wrote."""
    if not (opening := _OPENING.match(ends.head)) or not ends.tail.endswith(_CLOSING):
        return None
    length = ends.size - opening.end() - len(_CLOSING)
    if length < 4 or length % 4 or not is_plain(ends.head[opening.end() :][:length]):
        return None
    with suppress(InvalidBase64):
        return opening[1].decode(), (length - 4) // 4 * 3 + len(decode(ends.tail[: -len(_CLOSING)]))
    return None
