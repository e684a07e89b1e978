"""Session documents as JSON in which every value keeps its spelling and every key its place."""

import gc
import os
from collections.abc import Iterator
from typing import IO, Any

import msgspec

from blobkit.errors import BadInput, Refused, file_faults
from blobkit.hashing.files import StrPath
from blobkit.hashing.payload import read_chunks

Document = dict[str, Any]
Message = dict[str, Any]

SIZE_LIMIT = 512 << 20
DEPTH_LIMIT = 256
WRITABLE_VERSIONS = (3, 4)
ROLES = ("system", "user", "block_assistant", "tool_results", "system_notice")
HISTORY_GRAPH = "session_transcript_history_state_v1"
REWRITE_PREFIX = "session_transcript_rewrite_prefix_authority_v1"
COMPACTION_INTENTS = "session_compaction_projection_intents"
HISTORY_KEYS = (HISTORY_GRAPH, REWRITE_PREFIX, COMPACTION_INTENTS)
DEFERRED_TURN = "session_deferred_turn_state"
REALTIME_STATE = "realtime_transcript_state"

# Rust and Python spell floats differently, and meerkat hashes the spelling, so floats stay raw text.
parse = msgspec.json.Decoder(float_hook=msgspec.Raw).decode
compact = msgspec.json.Encoder(enc_hook=str).encode


@file_faults()
def read_document(path: StrPath) -> Document:
    """A session file, compact or pretty-printed, with or without a BOM. Raises BadInput, naming the fault."""
    with open(path, "rb") as file:
        _require_size(os.fstat(file.fileno()).st_size, os.fspath(path))
        return load_document(file, os.fspath(path))


def load_document(file: IO[bytes], name: str) -> Document:
    """As `read_document`, from a stream."""
    data = bytearray()
    for chunk in read_chunks(file.read):
        data += chunk
        _require_size(len(data), name)
    return parse_document(data, name)


def _require_size(size: int, name: str) -> None:
    if size > SIZE_LIMIT:
        raise BadInput(f"{name} is over the limit of {SIZE_LIMIT >> 20} MiB for a session document")


def write_document(document: Document, file: IO[bytes]) -> None:
    """Compact JSON and a newline. Only one message is encoded at a time."""
    for position, (key, value) in enumerate(document.items()):
        file.write((b"," if position else b"{") + compact(key) + b":")
        if key == "messages" and value:
            for index, message in enumerate(value):
                file.writelines([b"," if index else b"[", compact(message)])
            file.write(b"]")
        else:
            file.write(compact(value))
    file.write(b"}\n")


def parse_document(data: bytes | bytearray, name: str) -> Document:
    too_deep = f"{name} is nested deeper than the limit of {DEPTH_LIMIT} levels"
    try:
        document = parse(data.decode().removeprefix("\ufeff"))
    except UnicodeDecodeError:
        raise BadInput(f"{name} is not UTF-8: save it as UTF-8") from None
    except RecursionError:
        raise BadInput(too_deep) from None
    except ValueError as error:
        raise BadInput(f"{name} is not one JSON document: {error}") from None
    messages = document.get("messages") if isinstance(document, dict) else None
    if not isinstance(messages, list) or not isinstance(document.get("metadata", {}), dict):
        raise BadInput(f'{name} is not a session: that is an object with a "messages" list')
    for index, message in enumerate(messages):
        if not isinstance(message, dict) or not isinstance(message.get("role"), str):
            raise BadInput(f"{name}: messages[{index}] is not an object with a role")
    level: list[Any] = [document]
    for _ in range(DEPTH_LIMIT):
        if not (level := gc.get_referents(*level)):  # All that its lists and objects hold, at the speed of C.
            break
    if any(isinstance(value, dict | list) for value in level):
        raise BadInput(too_deep)
    return dict(document)


class UnwritableVersion(Refused):
    template = "{0}: {1}"

    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(reason, remedy)
        self.reason, self.remedy = reason, remedy


def require_writable(document: Document) -> None:
    """Raise UnwritableVersion for an envelope that blobkit reads but does not write."""
    version = document.get("version", WRITABLE_VERSIONS[-1])
    if version not in WRITABLE_VERSIONS:
        remedy = "let meerkat import it first" if version in (1, 2) else "it needs a newer blobkit"
        remedy = remedy if type(version) is int else "meerkat's versions are whole numbers"
        raise UnwritableVersion(f"a session of version {compact(version).decode()} is read but never rewritten", remedy)


def unknown_roles(messages: list[Message]) -> Iterator[tuple[int, str]]:
    """Each message whose role keeps meerkat from loading the session. Its images cannot be found."""
    for index, message in enumerate(messages):
        if message["role"] not in ROLES:
            yield index, f"message {index} has the role {message['role']}, and meerkat's are {', '.join(ROLES)}"


def stamp(nanoseconds: int) -> dict[str, int]:
    """A Unix time as meerkat writes it."""
    return dict(zip(("secs_since_epoch", "nanos_since_epoch"), divmod(nanoseconds, 10**9), strict=True))


def copied[Value](value: Value) -> Value:
    """A copy that shares no list or object with the original."""
    result: Any = value
    if isinstance(value, dict):
        result = dict(value)
        for key, inner in value.items():
            if type(inner) is not str:
                result[key] = copied(inner)
    elif isinstance(value, list):
        result = list(map(copied, value))
    return result  # type: ignore[no-any-return]
