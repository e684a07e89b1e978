"""A lane as the kernels see it."""

import ctypes
from collections.abc import Callable
from functools import lru_cache

from blobkit.hashing.simd.constants import BLOCK

Run = Callable[["ctypes.Array[ctypes.c_void_p]"], int]
"""A compiled kernel. It takes the addresses of its lanes' registers, and gives a bit for each lane that ran dry."""


class Registers(ctypes.Structure):
    _fields_ = (("state", ctypes.c_uint32 * 8), ("data", ctypes.c_void_p), ("blocks", ctypes.c_uint64))


@lru_cache(1024)
def padding(length: int) -> bytes:
    """What SHA-256 appends to a message of this many bytes."""
    return b"\x80" + bytes((55 - length) % BLOCK) + (8 * length).to_bytes(8)
