"""The lane scheduler: it feeds any kernels from any number of streams."""

import ctypes
import hashlib
import io
import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from blobkit.hashing import codec
from blobkit.hashing.simd import jit
from blobkit.hashing.simd.constants import BLOCK, INITIAL_STATE
from blobkit.hashing.simd.packed import hash_packed
from blobkit.hashing.simd.registers import Registers, Run, padding
from blobkit.hashing.streams import ROOM, OpenSSL, Stream

PIECE = 256 << 10
_AVX512, _SHA_NI = frozenset({"avx512f", "avx512bw"}), frozenset({"sha", "sse4.1"})


class Kernel(NamedTuple):
    """One of `kernels`' functions at one width. With fewer than `worth` streams, the next kernel is faster."""

    generator: str
    width: int
    features: frozenset[str]
    worth: int = 1


KERNELS = (
    Kernel("vector_lanes", 16, _AVX512, worth=10),
    Kernel("sha_ni_lanes", 2, _SHA_NI, worth=2),
    Kernel("sha_ni_lanes", 1, _SHA_NI),
)


class _Lane[AnyStream: Stream]:
    """One stream's state, and a buffer of its next whole blocks."""

    stream: AnyStream

    def __init__(self) -> None:
        self.registers = Registers()
        self.address = ctypes.addressof(self.registers)
        memory = bytearray(PIECE + 3 * BLOCK)  # Room to align it, and for the padding.
        unaligned = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self._buffer = memoryview(memory)[-unaligned % BLOCK :]
        self._data = unaligned + -unaligned % BLOCK

    def start(self, stream: AnyStream) -> None:
        self.stream, self._length, self._end, self._padded = stream, 0, 0, False
        self.registers.state[:] = INITIAL_STATE
        self.refill()

    def refill(self) -> bool:
        """False once the stream's last block has been hashed."""
        if self._padded:
            return False
        buffer, end = self._buffer, self._end % BLOCK
        if end:
            buffer[:end] = buffer[self._end - end : self._end]
        while end <= PIECE - ROOM:
            if not (count := self.stream.readinto(buffer[end:PIECE])):
                last = padding(self._length)
                buffer[end : (end := end + len(last))] = last
                self._padded = True
                break
            end += count
            self._length += count
        self._end = end
        self.registers.data, self.registers.blocks = self._data, end // BLOCK
        return True

    def hexdigest(self) -> str:
        return struct.pack(">8I", *self.registers.state).hex()


class Lanes:
    """An engine over kernels, the widest first. Threads may share it, and it hashes without the GIL.

    One lane of a wide kernel is slower than OpenSSL, which gets a lone stream unless there is a kernel for one.
    """

    def __init__(self, name: str, kernels: Sequence[Kernel], check_features: frozenset[str] = frozenset()) -> None:
        self.name = name
        self._fewest = 1 if kernels[-1].width == 1 else 2
        self._idle: list[_Lane[Any]] = []
        entry = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_void_p)
        self._kernels = [(kernel, entry(jit.address_of(*kernel[:3]))) for kernel in kernels]
        self._is_digits = ctypes.PYFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_uint64)(
            jit.address_of("alphabet_check", BLOCK, check_features)
        )

    def is_digits(self, text: memoryview) -> bool:
        if len(text) < BLOCK:
            return codec.is_digits(text)
        return bool(self._is_digits(ctypes.byref(ctypes.c_char.from_buffer(text)), len(text)))

    def hash_all[AnyStream: Stream](self, streams: Iterable[AnyStream]) -> Iterator[tuple[AnyStream, str]]:
        waiting, widest = iter(streams), self._kernels[0][0].width
        busy: list[_Lane[AnyStream]] = []
        while True:
            fresh = list(islice(waiting, widest - len(busy)))
            if not busy and len(fresh) < self._fewest:
                yield from OpenSSL().hash_all(fresh)
                return
            for stream in fresh:
                busy.append(self._idle_lane())
                busy[-1].start(stream)
            for lane in self._until_some_end(busy):
                busy.remove(lane)
                result = lane.stream, lane.hexdigest()
                self._idle.append(lane)
                yield result

    def hash_each(self, messages: Sequence[bytes]) -> list[str]:
        lengths = list(map(len, messages))
        if (streams := sum(lengths) // max([1, *lengths])) < self._fewest:
            return OpenSSL().hash_each(messages)
        kernel, run = self._kernel_for(streams)
        return hash_packed(run, kernel.width, messages)

    def _kernel_for(self, streams: int) -> tuple[Kernel, Run]:
        return next((each for each in self._kernels if streams >= each[0].worth), self._kernels[-1])

    def _idle_lane(self) -> _Lane[Any]:
        try:
            return self._idle.pop()
        except IndexError:
            return _Lane()

    def _until_some_end[AnyStream: Stream](self, busy: list[_Lane[AnyStream]]) -> list[_Lane[AnyStream]]:
        kernel, run = self._kernel_for(len(busy))
        addresses = [lane.address for lane in busy] * kernel.width  # Spare places repeat a lane.
        places, real = (ctypes.c_void_p * kernel.width)(*addresses[: kernel.width]), (1 << len(busy)) - 1
        ended: list[_Lane[AnyStream]] = []
        while not ended:
            dry = run(places) & real
            while dry:
                index = dry.bit_length() - 1
                dry ^= 1 << index
                if not busy[index].refill():
                    ended.append(busy[index])
        return ended

    def passes_self_test(self) -> bool:
        """Uneven streams, which use every kernel as they end, against hashlib."""
        messages = [hashlib.shake_128(bytes([seed])).digest(seed * 55) for seed in range(20)]
        hashed = list(self.hash_all(map(io.BytesIO, messages)))
        expected = OpenSSL().hash_each(messages)
        digits = bytearray(codec.ALPHABET * 2)
        return (
            sorted(found for _, found in hashed) == sorted(expected)
            and self.hash_each(messages) == expected
            and self.is_digits(memoryview(digits))
            and not self.is_digits(memoryview(digits + b'"'))
        )


def lanes_for_this_cpu() -> Lanes | None:
    present = jit.cpu_features()
    if not (kernels := [kernel for kernel in KERNELS if kernel.features <= present]):
        return None
    name = f"{kernels[0].width} {'AVX-512' if kernels[0].features == _AVX512 else 'SHA-NI'} lanes"
    lanes = Lanes(name, kernels, (_AVX512 | {"avx2"}) & present)
    return lanes if lanes.passes_self_test() else None
