"""Look up 32-bit values by the one set bit of 16-bit words, a whole vector at a time.

A multiplication by a de Bruijn number turns the bit into an index of four bits (Leiserson, Prokop
and Randall, 1998). A byte shuffle then reads one byte of every value, and four such planes are
interleaved. AVX-512 counts the zeros above the bit instead, and permutes whole values.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from shapframe._types import Bytes, Ints
from shapframe.runtime.simd import FEATURES, REGISTER_BYTES, Vector, call, primitive, shuffle

BITS = 16
_DE_BRUIJN, _SHIFT = 0b0000_1001_1010_1111, 11
_INDICES = (((_DE_BRUIJN << np.arange(BITS)) % 2**BITS >> _SHIFT) - 1) % 16
_SHUFFLES = {
    "+avx2": "llvm.x86.avx2.pshuf.b",
    "+ssse3": "llvm.x86.ssse3.pshuf.b.128",
    "aarch64": "llvm.aarch64.neon.tbl1.v16i8",
    "arm64": "llvm.aarch64.neon.tbl1.v16i8",
}
_PERMUTATION = "llvm.x86.avx512.vpermi2var.d.512"
_SHUFFLE = next((name for feature, name in _SHUFFLES.items() if feature in FEATURES), None)


def lookup_tables(values: Ints) -> Bytes:
    """From (tables, 16) values, one for each bit, to the (tables, 64) bytes that `lookup` reads."""
    planes = np.empty((len(values), 4, BITS), dtype=np.uint8)
    planes[:, :, _INDICES] = values[:, None] >> 8 * np.arange(4)[:, None] & 255
    return planes.reshape(-1, 64)


@primitive
def lookup(typing: Any, table: Any, words: Any) -> Any:
    """The table's value for each word's bit, or 0 for an empty word.

    There are `REGISTER_BYTES` words, and none has more than one bit set.
    """
    assert words.lanes == REGISTER_BYTES

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        quarters = (_by_values if REGISTER_BYTES == 64 else _by_bytes)(builder, *arguments)
        return _joined(builder, _joined(builder, *quarters[:2]), _joined(builder, *quarters[2:]))

    return Vector(types.uint32, words.lanes)(table, words), emit


def _by_bytes(builder: Any, table: Any, words: Any) -> list[Any]:
    width = words.type.count
    windows = builder.lshr(builder.mul(words, _all(words, _DE_BRUIJN)), _all(words, _SHIFT))
    indices = builder.trunc(windows, ir.VectorType(ir.IntType(8), width))
    indices = builder.sub(indices, _all(indices, 1))  # An empty word gets 255.
    # Interleaving works within blocks of 16 bytes. This order makes the result's the natural one.
    order = np.arange(width).reshape(4, -1, 4).swapaxes(0, 1).ravel().tolist()
    indices = shuffle(builder, indices, indices, order)
    planes = [
        _bytes_at(builder, shuffle(builder, table, table, plane * (width // 16)), indices)
        for plane in np.arange(64).reshape(4, 16).tolist()
    ]
    halves = zip(*(_interleaved(builder, *planes[i : i + 2]) for i in (0, 2)), strict=True)
    return [quarter for half in halves for quarter in _interleaved(builder, *half)]


def _by_values(builder: Any, table: Any, words: Any) -> list[Any]:
    """A bit has 16 to 31 zeros above it, and an empty word 32, which wraps round to a 0."""
    register = ir.VectorType(ir.IntType(32), 16)
    order = (_INDICES[::-1, None] + 16 * np.arange(4)).ravel().tolist()
    values, quarters = builder.bitcast(shuffle(builder, table, table, order), register), []
    for lanes in np.arange(64).reshape(4, 16).tolist():
        part = builder.zext(shuffle(builder, words, words, lanes), register)
        zeros = call(builder, "llvm.ctlz.v16i32", register, part, ir.IntType(1)(0))
        quarters.append(call(builder, _PERMUTATION, register, _all(values, 0), zeros, values))
    return quarters


def _all(vector: Any, number: int) -> Any:
    return ir.Constant(vector.type, [number] * vector.type.count)


def _joined(builder: Any, first: Any, second: Any) -> Any:
    return shuffle(builder, first, second, list(range(2 * first.type.count)))


def _bytes_at(builder: Any, table: Any, indices: Any) -> Any:
    """The bytes of a 16-byte table at each index's low four bits, or 0 where its top bit is set."""
    if _SHUFFLE and "x86" in _SHUFFLE:
        return call(builder, _SHUFFLE, table.type, table, indices)
    indices = builder.and_(indices, _all(indices, 0x8F))
    if _SHUFFLE:
        return call(builder, _SHUFFLE, table.type, table, indices)
    entries = _all(table, 0)
    for index in range(16):
        entry = shuffle(builder, table, table, [index] * table.type.count)
        chosen = builder.icmp_unsigned("==", indices, _all(indices, index))
        entries = builder.or_(entries, builder.select(chosen, entry, _all(table, 0)))
    return entries


def _interleaved(builder: Any, low: Any, high: Any) -> list[Any]:
    """Two vectors' lanes joined in pairs: those from the front of each block, then the back."""
    count, bits = low.type.count, low.type.element.width
    pairs = np.arange(2 * count).reshape(2, -1, 2, 64 // bits).transpose(2, 1, 3, 0)
    wide = ir.VectorType(ir.IntType(2 * bits), count // 2)
    return [builder.bitcast(shuffle(builder, low, high, p.ravel().tolist()), wide) for p in pairs]
