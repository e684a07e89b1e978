"""Where a transcript can be cut, and the document of a fork's child."""

import os
import time
import uuid
from collections.abc import Iterator, Sequence

from blobkit.transcript.document import DEFERRED_TURN, HISTORY_KEYS, REALTIME_STATE, Document, Message, stamp
from blobkit.transcript.images import is_only_text, objects

_NOT_INHERITED = {
    *HISTORY_KEYS,
    REALTIME_STATE,
    "session_authored_cache_breakpoints_v1",
    "session_build_state",
    "session_checkpoint_stamp_v1",
    DEFERRED_TURN,
    "session_lifecycle_terminal",
    "session_metadata",
    "session_pending_callback_batch_v1",
    "session_run_cursor_v1",
    "session_runtime_checkpoint_provenance_v1",
    "session_system_context_state",
    "session_tool_visibility_state_v1",
    "session_transcript_history_checkpoint_digest_v1",
}
_CONTEXT_CONTROL = "meerkat.context_control.v1."


def tool_calls(message: Message) -> list[str]:
    """The ids of the tool calls that a message makes."""
    blocks = objects(message, "blocks") if message["role"] == "block_assistant" else ()
    calls = (block.get("data") for _, block in blocks if block.get("block_type") == "tool_use")
    return [str(call.get("id")) for call in calls if isinstance(call, dict)]


def broken_tool_calls(messages: Sequence[Message]) -> Iterator[tuple[int, str]]:
    """Each message at which tool calls and their results do not pair up, which meerkat refuses to fork."""
    for index, message in enumerate(messages):
        if message["role"] == "tool_results":
            calls = tool_calls(messages[index - 1]) if index else []
            answers = [str(result.get("tool_use_id")) for _, result in objects(message, "results")]
            if not calls or sorted(calls) != sorted(answers) or len(set(calls)) != len(calls):
                yield index, f"tool_results at message {index} do not answer the tool calls of the message before"
        elif message["role"] != "block_assistant" or is_only_text(message):
            continue
        elif tool_calls(message) and (index + 1 == len(messages) or messages[index + 1]["role"] != "tool_results"):
            yield index, f"assistant tool-use message {index} has no following tool_results"


def child_document(source: Document, messages: list[Message]) -> Document:
    """A new session with these messages, as meerkat's `Session::fork_at` makes it."""
    now = time.time_ns()
    made = stamp(now)
    metadata = {
        key: value
        for key, value in source.get("metadata", {}).items()
        if key not in _NOT_INHERITED and not key.startswith(_CONTEXT_CONTROL)
    }
    usage = {"input_tokens": 0, "output_tokens": 0, "cache_creation_tokens": None, "cache_read_tokens": None}
    child = source | {"id": _uuid7(now // 10**6), "messages": messages, "created_at": made, "updated_at": made}
    child.pop("model_routing_control", None)
    return child | {"metadata": metadata, "usage": usage}


def _uuid7(milliseconds: int) -> str:
    bits = bytearray(milliseconds.to_bytes(6) + os.urandom(10))
    bits[6], bits[8] = 0x70 | bits[6] & 0x0F, 0x80 | bits[8] & 0x3F
    return str(uuid.UUID(bytes=bytes(bits)))
