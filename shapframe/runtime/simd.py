"""Vectors as values in Numba kernels.

A vector has 8 lanes of a 64-bit type or 64 lanes of a narrower one, whatever the processor: LLVM
splits it into the registers that exist. Operators work on each lane and spread a scalar on their
right. A comparison gives an integer with one bit a lane, which `where` takes. Nothing is bounds
checked, so arrays are padded to whole vectors.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int = 0) -> None:
        self.dtype = dtype
        self.lanes = lanes or (8 if dtype.bitwidth == 64 else 64)
        super().__init__(name=f"Vector({dtype}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    """A function that kernels call, defined by its signature and the code that it emits."""
    return intrinsic(typer)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    order = ir.Constant(ir.VectorType(_I32, len(lanes)), lanes)
    return builder.shuffle_vector(first, second, order)


def _as_vector(context: Any, builder: Any, value: Any, value_type: Any, vector: Vector) -> Any:
    if isinstance(value_type, Vector):
        return value
    blank = ir.Constant(context.get_value_type(vector), None)
    scalar = context.cast(builder, value, value_type, vector.dtype)
    return _shuffle(
        builder, builder.insert_element(blank, scalar, _I32(0)), blank, [0] * vector.lanes
    )


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    index = [context.cast(builder, part, part_type, types.intp) for part, part_type in parts]
    first = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(first, context.get_value_type(Vector(array_type.dtype)).as_pointer())


@_primitive
def load(typing: Any, array: Any, index: Any) -> Any:
    """The vector that starts at `array[index]`, for a tuple `index`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return Vector(array.dtype)(array, index), emit


@_primitive
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        builder.store(
            arguments[2], builder.bitcast(address, arguments[2].type.as_pointer()), align=1
        )

    return types.void(array, index, vector), emit


@_primitive
def broadcast(typing: Any, scalar: Any) -> Any:
    """The scalar in every lane."""
    vector = Vector(scalar)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, arguments[0], scalar, vector)

    return vector(scalar), emit


@_primitive
def quarter(typing: Any, vector: Any) -> Any:
    """The first 16 of 64 lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _shuffle(builder, arguments[0], arguments[0], list(range(16)))

    return Vector(vector.dtype, 16)(vector), emit


@_primitive
def cut_like(typing: Any, vector: Any, like: Any) -> Any:
    """As many of the first lanes as another vector has."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _shuffle(builder, arguments[0], arguments[0], list(range(like.lanes)))

    return like(vector, like), emit


@_primitive
def where(typing: Any, bits: Any, if_set: Any, if_clear: Any) -> Any:
    """`if_set` in the lanes whose bit is set, and `if_clear` in the others."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        low = builder.trunc(arguments[0], ir.IntType(if_set.lanes))
        mask = builder.bitcast(low, ir.VectorType(ir.IntType(1), if_set.lanes))
        return builder.select(
            mask, arguments[1], _as_vector(context, builder, arguments[2], if_clear, if_set)
        )

    return if_set(types.uint64, if_set, if_clear), emit


@_primitive
def total(typing: Any, vector: Any) -> Any:
    """The sum of 8 floats."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for step in (4, 2, 1):
            sums = builder.fadd(sums, _shuffle(builder, sums, sums, [i ^ step for i in range(8)]))
        return builder.extract_element(sums, _I32(0))

    return vector.dtype(vector), emit


@_primitive
def transpose(typing: Any, square: Any) -> Any:
    """Turn a tuple of 8 rows of 8 floats into its 8 columns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, arguments[0])
        for step in (1, 2, 4):  # Swap the off-diagonal blocks of this size.
            upper = [8 + i - step if i & step else i for i in range(8)]
            lower = [lane + step for lane in upper]
            rows = [
                _shuffle(builder, rows[i & ~step], rows[i | step], lower if i & step else upper)
                for i in range(8)
            ]
        return context.make_tuple(builder, square, rows)

    return square(square), emit


@_primitive
def at_highest_bit(typing: Any, table: Any, words: Any) -> Any:
    """For each 32-bit word, the lane of `table` at its count of leading zeros, modulo 32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table, whole = arguments
        low, high = (_shuffle(builder, table, table, [*range(i, i + 16)]) for i in (0, 16))
        parts = []
        for first in range(0, words.lanes, 16):
            part = _shuffle(builder, whole, whole, list(range(first, first + 16)))
            zeros = _call(builder, "llvm.ctlz.v16i32", part.type, part, ir.IntType(1)(0))
            parts.append(_permute(context, builder, low, high, zeros))
        if len(parts) == 1:
            return parts[0]
        front, back = (_shuffle(builder, parts[i], parts[i + 1], list(range(32))) for i in (0, 2))
        return _shuffle(builder, front, back, list(range(64)))

    return words(table, words), emit


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _permute(context: Any, builder: Any, low: Any, high: Any, positions: Any) -> Any:
    """Look up 16 positions, modulo 32, in two vectors. AVX-512 has an instruction for it."""
    if "+avx512f" in context.codegen().magic_tuple()[2]:
        return _call(builder, "llvm.x86.avx512.vpermi2var.d.512", low.type, low, positions, high)
    table, entries = _shuffle(builder, low, high, list(range(32))), ir.Constant(low.type, None)
    for lane in map(_I32, range(16)):
        position = builder.and_(builder.extract_element(positions, lane), _I32(31))
        entries = builder.insert_element(entries, builder.extract_element(table, position), lane)
    return entries


@_primitive
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.uint64), emit


@_primitive
def count_bits(typing: Any, word: Any) -> Any:
    """The number of set bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), emit


def _define(function: Any, instruction: str) -> None:
    """Give vectors an operator, from an LLVM instruction or a comparison, unsigned for integers."""
    compares = not instruction[0].isalpha()

    @type_callable(function)  # type: ignore[untyped-decorator]
    def typed(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            if isinstance(left, Vector) and (right == left or isinstance(right, types.Number)):
                return types.uint64 if compares else left
            return None

        return typer

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, right_type = signature.args
        left, right = arguments[0], _as_vector(context, builder, arguments[1], right_type, vector)
        real = isinstance(vector.dtype, types.Float)
        if compares:
            mask = (builder.fcmp_ordered if real else builder.icmp_unsigned)(
                instruction, left, right
            )
            return builder.zext(builder.bitcast(mask, ir.IntType(vector.lanes)), _I64)
        if real:
            return getattr(builder, f"f{instruction}")(left, right, flags=["contract"])
        return getattr(builder, instruction)(left, right)

    lower_builtin(function, Vector, Vector)(emit)
    lower_builtin(function, Vector, types.Number)(emit)


for _function, _instruction in {
    operator.add: "add",
    operator.iadd: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
    operator.and_: "and_",
    operator.lt: "<",
    operator.le: "<=",
    operator.eq: "==",
    operator.ne: "!=",
}.items():
    _define(_function, _instruction)
