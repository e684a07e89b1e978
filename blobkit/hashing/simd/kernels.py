"""The machine code, as LLVM IR.

A kernel is `uint32 run(Lane *lanes[width])`, where a lane is `{uint32 state[8]; uint8 *data; uint64 blocks}`. It
hashes as many blocks as the shortest lane has, moves every lane on, and returns one bit for each lane that ran dry.
One lane may fill several places, since all is read before anything is written.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

from llvmlite import ir

from blobkit.hashing.simd.constants import BLOCK, ROUND_CONSTANTS

Value = Any
_I8, _I32, _I64 = map(ir.IntType, (8, 32, 64))
_LANE = ir.LiteralStructType([ir.ArrayType(_I32, 8), _I8.as_pointer(), _I64])


class _Builder(ir.IRBuilder):  # type: ignore[misc]
    def __init__(self, result: Value, *arguments: Value) -> None:
        module = ir.Module()
        super().__init__(ir.Function(module, ir.FunctionType(result, arguments), "run").append_basic_block())

    def intrinsic(self, name: str, result: Value, *arguments: Value) -> Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.call(self.module.globals.get(name) or ir.Function(self.module, signature, name), arguments)

    def place(self, pointer: Value, offset: Value, kind: Value) -> Value:
        return self.bitcast(self.gep(pointer, [offset]), kind.as_pointer())

    def shuffle(self, first: Value, second: Value, order: Iterable[int]) -> Value:
        return self.shuffle_vector(first, second, _vector(*order))

    def big_endian(self, pointer: Value, offset: Value, count: int) -> Value:
        words = self.load(self.place(pointer, offset, ir.VectorType(_I32, count)), align=1)
        return self.intrinsic(f"llvm.bswap.v{count}i32", words.type, words)

    def pack(self, words: Sequence[Value]) -> Value:
        vector = ir.VectorType(_I32, len(words))(ir.Undefined)
        for index, word in enumerate(words):
            vector = self.insert_element(vector, word, _I32(index))
        return vector

    def unpack(self, vector: Value) -> list[Value]:
        return [self.extract_element(vector, _I32(index)) for index in range(vector.type.count)]

    def least(self, first: Value, second: Value) -> Value:
        return self.intrinsic("llvm.umin.i64", _I64, first, second)

    @contextmanager
    def each_block(self, length: Value, carried: list[Value]) -> Iterator[Value]:
        """A loop over the offsets below a positive length. What its body puts in `carried` goes to the next round."""
        before, body, after = self.block, self.append_basic_block(), self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        starts = [_I64(0), *carried]
        offset, *inputs = phis = [self.phi(start.type) for start in starts]
        carried[:] = inputs
        yield offset
        following = self.add(offset, _I64(BLOCK))
        for phi, start, end in zip(phis, starts, [following, *carried], strict=True):
            phi.add_incoming(start, before)
            phi.add_incoming(end, self.block)
        self.cbranch(self.icmp_unsigned("<", following, length), body, after)
        self.position_at_end(after)


def _vector(*words: int) -> Value:
    return ir.VectorType(_I32, len(words))(list(words))


_States = list[list[Value]]
_Compress = Callable[[_Builder, _States, list[Value], Value], _States]


def _kernel(width: int, compress: _Compress) -> str:
    b = _Builder(_I32, _LANE.as_pointer().as_pointer())
    lanes = [b.load(b.gep(b.function.args[0], [_I32(index)])) for index in range(width)]
    words = [[b.gep(lane, [_I32(0), _I32(0), _I32(index)]) for index in range(8)] for lane in lanes]
    data_fields, block_fields = ([b.gep(lane, [_I32(0), _I32(field)]) for lane in lanes] for field in (1, 2))
    data, blocks = list(map(b.load, data_fields)), list(map(b.load, block_fields))
    count = reduce(b.least, blocks)
    length = b.mul(count, _I64(BLOCK))
    states = compress(b, [list(map(b.load, state)) for state in words], data, length)
    dry = _I32(0)
    for index in range(width):
        for word, field in zip(states[index], words[index], strict=True):
            b.store(word, field)
        b.store(b.gep(data[index], [length]), data_fields[index])
        b.store(b.sub(blocks[index], count), block_fields[index])
        dry = b.or_(dry, b.select(b.icmp_unsigned("==", blocks[index], count), _I32(1 << index), _I32(0)))
    b.ret(dry)
    return str(b.module)


def vector_lanes(width: int, features: Set[str]) -> str:
    """Plain SHA-256 on vectors, in which each lane is one stream."""
    return _kernel(width, partial(_compress_vectors, "avx512f" in features and width == 16))


def _compress_vectors(
    has_ternary_logic: bool, b: _Builder, states: _States, data: list[Value], length: Value
) -> _States:
    width = len(data)

    def rotate(x: Value, bits: int) -> Value:
        return b.intrinsic(f"llvm.fshr.v{width}i32", x.type, x, x, _vector(*[bits] * width))

    def sigma(x: Value, *rotations: int, shift: int = 0) -> Value:
        terms = [rotate(x, bits) for bits in rotations] + ([b.lshr(x, _vector(*[shift] * width))] if shift else [])
        return reduce(b.xor, terms)

    def majority(x: Value, y: Value, z: Value) -> Value:
        if has_ternary_logic:  # LLVM finds this instruction for the other functions, but takes two for this one.
            return b.intrinsic("llvm.x86.avx512.pternlog.d.512", x.type, z, y, x, _I32(0b11101000))
        return b.xor(b.and_(x, b.xor(y, z)), b.and_(y, z))

    def total(*terms: Value) -> Value:
        return reduce(b.add, terms)

    # As a variable, because LLVM would move the addition of a constant to the end of its sum.
    constants = ir.GlobalVariable(b.module, ir.ArrayType(_I32, 64), "constants")
    constants.initializer = constants.value_type(ROUND_CONSTANTS)
    state = [b.pack(word) for word in zip(*states, strict=True)]
    with b.each_block(length, state) as offset:
        w = []
        for start in range(0, BLOCK, 4 * width):
            w += _transposed(b, [b.big_endian(lane, b.add(offset, _I64(start)), width) for lane in data])
        s0, s1, s2, s3, s4, s5, s6, s7 = state
        for t in range(64):
            constant = b.pack([b.load(b.gep(constants, [_I32(0), _I32(t)]))])
            choice = b.xor(s6, b.and_(s4, b.xor(s5, s6)))
            # Each sum takes its slowest term last.
            mixed = total(w[t], b.shuffle(constant, constant, [0] * width), s7, choice, sigma(s4, 6, 11, 25))
            a, e = total(majority(s0, s1, s2), sigma(s0, 2, 13, 22), mixed), b.add(s3, mixed)
            s0, s1, s2, s3, s4, s5, s6, s7 = a, s0, s1, s2, e, s4, s5, s6
            if t < 48:
                w.append(total(w[t], sigma(w[t + 1], 7, 18, shift=3), w[t + 9], sigma(w[t + 14], 17, 19, shift=10)))
        state[:] = map(b.add, list(state), (s0, s1, s2, s3, s4, s5, s6, s7), strict=True)
    return [list(lane) for lane in zip(*map(b.unpack, state), strict=True)]


def _transposed(b: _Builder, rows: list[Value]) -> list[Value]:
    """Each pass zips the upper half of the rows with the lower, which rotates a word's row and column bits by one."""
    width, half = len(rows), len(rows) // 2
    zips = [[start + index // 2 + index % 2 * width for index in range(width)] for start in (0, half)]
    for _ in range(width.bit_length() - 1):
        rows = [b.shuffle(rows[index], rows[index + half], order) for index in range(half) for order in zips]
    return rows


def sha_ni_lanes(width: int, features: Set[str]) -> str:
    """The CPU's SHA instructions, on interleaved streams that hide each other's latency."""
    return _kernel(width, _compress_sha_ni)


_HALVES = ((5, 4, 1, 0), (7, 6, 3, 2))  # The words of the state, as the instructions hold them in two registers.


def _compress_sha_ni(b: _Builder, states: _States, data: list[Value], length: Value) -> _States:
    def sha(name: str, *arguments: Value) -> Value:
        return b.intrinsic(f"llvm.x86.sha256{name}", arguments[0].type, *arguments)

    state = [b.pack([words[index] for index in half]) for words in states for half in _HALVES]
    with b.each_block(length, state) as offset:
        work, schedules = list(state), [[] for _ in data]  # type: list[Value], list[list[Value]]
        for step in range(16):
            for lane, w in enumerate(schedules):
                if step < 4:
                    w.append(b.big_endian(data[lane], b.add(offset, _I64(16 * step)), 4))
                else:
                    mixed = b.add(sha("msg1", w[-4], w[-3]), b.shuffle(w[-2], w[-1], range(1, 5)))
                    w.append(sha("msg2", mixed, w[-1]))
                keyed = b.add(w[-1], _vector(*ROUND_CONSTANTS[4 * step : 4 * step + 4]))
                abef, cdgh = work[2 * lane : 2 * lane + 2]
                cdgh = sha("rnds2", cdgh, abef, keyed)
                abef = sha("rnds2", abef, cdgh, b.shuffle(keyed, keyed, (2, 3, 0, 0)))
                work[2 * lane : 2 * lane + 2] = abef, cdgh
        state[:] = map(b.add, list(state), work, strict=True)
    held = [b.unpack(abef) + b.unpack(cdgh) for abef, cdgh in zip(state[::2], state[1::2], strict=True)]
    return [[words[sum(_HALVES, ()).index(index)] for index in range(8)] for words in held]


def alphabet_check(width: int, features: Set[str]) -> str:
    """`bool run(uint8 *text, uint64 length)`: whether 64 or more bytes are all base64 digits."""
    b = _Builder(_I8, _I8.as_pointer(), _I64)
    text, length = b.function.args
    block = ir.VectorType(_I8, BLOCK)

    def bytewise(name: str, first: Value, second: Value) -> Value:
        return b.intrinsic(f"llvm.{name}.v{BLOCK}i8", block, first, second)

    def outside(x: Value, first: str, last: str) -> Value:
        return bytewise("usub.sat", b.sub(x, block(ord(first))), block(ord(last) - ord(first)))

    def odd_at(offset: Value) -> Value:
        """Zero for each digit."""
        x = b.load(b.place(text, offset, block), align=1)
        letter_or_number = bytewise("umin", outside(b.or_(x, block(0x20)), "a", "z"), outside(x, "/", "9"))
        return bytewise("umin", letter_or_number, b.xor(x, block(ord("+"))))

    odd = [odd_at(b.sub(length, _I64(BLOCK)))]
    with b.each_block(b.and_(length, _I64(-BLOCK)), odd) as offset:
        odd[0] = b.or_(odd[0], odd_at(offset))
    any_odd = b.intrinsic(f"llvm.vector.reduce.or.v{BLOCK}i8", _I8, odd[0])
    b.ret(b.zext(b.icmp_unsigned("==", any_odd, _I8(0)), _I8))
    return str(b.module)
