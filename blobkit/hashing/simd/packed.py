"""Small messages, packed into one buffer. A stream of its own would cost each more than the lanes save."""

import ctypes
from array import array
from collections.abc import Sequence
from itertools import accumulate, chain

from blobkit.hashing.simd.constants import BLOCK, INITIAL_STATE
from blobkit.hashing.simd.registers import Registers, Run, padding

_FRESH = bytes(Registers(tuple(INITIAL_STATE)))
_SIZE = len(_FRESH)


def hash_packed(run: Run, width: int, messages: Sequence[bytes]) -> list[str]:
    """The SHA-256 of each of one or more messages, in hex."""
    paddings = list(map(padding, map(len, messages)))
    packed = b"".join(chain.from_iterable(zip(messages, paddings, strict=True)))
    sizes = [len(message) + len(end) for message, end in zip(messages, paddings, strict=True)]
    starts = list(accumulate(sizes[:-1], initial=ctypes.cast(ctypes.c_char_p(packed), ctypes.c_void_p).value or 0))
    order = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)

    # Spare lanes repeat the longest message. They start last, so none ends while a real one is still running.
    order += range(len(sizes), len(sizes) + width - 1)
    starts += [starts[order[0]]] * (width - 1)
    sizes += [sizes[order[0]]] * (width - 1)
    table = array("Q", _FRESH) * len(order)
    table[Registers.data.offset // 8 :: _SIZE // 8] = array("Q", starts)
    table[Registers.blocks.offset // 8 :: _SIZE // 8] = array("Q", [size // BLOCK for size in sizes])
    base = table.buffer_info()[0]
    _drain(run, width, [base + index * _SIZE for index in order])

    words = array("I", table.tobytes())
    words.byteswap()
    digits = words.tobytes().hex()
    return [digits[start : start + 64] for start in range(0, 2 * _SIZE * len(messages), 2 * _SIZE)]


def _drain(run: Run, width: int, lanes: list[int]) -> None:
    """Give each place that runs dry the next lane, until there is none."""
    places, dry = (ctypes.c_void_p * width)(*lanes[:width]), 0
    for lane in lanes[width:]:
        dry = dry or run(places)
        places[index := dry.bit_length() - 1] = lane
        dry ^= 1 << index
    if not dry:
        run(places)
