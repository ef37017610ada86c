"""Vectors as values in Numba kernels.

Unless a constant number of lanes is given, a vector has 8 lanes of a 64-bit type or 64 lanes of a
narrower one, whatever the processor: LLVM splits it into the registers that exist. Operators work
on each lane and spread a scalar on their right. A comparison gives an integer with one bit a lane,
which `where` takes. Nothing is bounds checked, so arrays are padded to whole vectors.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from shapframe.runtime.threads import spans

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()

FEATURES = frozenset(_FEATURES.split(",")) | {_TRIPLE.partition("-")[0]}
"""The architecture that kernels are compiled for, and its extensions, as LLVM names them."""
REGISTER_BYTES = 64 if "+avx512bw" in FEATURES else 32 if "+avx2" in FEATURES else 16


def vector_spans(n_rows: int, most: int, threads: int) -> list[slice]:
    """Even blocks of at most `most` rows that start on whole vectors and fill the threads."""
    count = max(1, -(-n_rows // (most * threads))) * threads
    return spans(n_rows, max(1, -(-n_rows // (64 * count))) * 64)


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


def primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    """A function that kernels call, defined by its signature and the code that it emits."""
    return intrinsic(prefer_literal=True)(typer)


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    """Emit the vector of these lanes, numbered through the first vector and on into the second."""
    order = ir.Constant(ir.VectorType(_I32, len(lanes)), lanes)
    return builder.shuffle_vector(first, second, order)


def _as_vector(context: Any, builder: Any, value: Any, value_type: Any, vector: Vector) -> Any:
    if isinstance(value_type, Vector):
        return value
    blank = ir.Constant(context.get_value_type(vector), None)
    scalar = context.cast(builder, value, value_type, vector.dtype)
    return shuffle(
        builder, builder.insert_element(blank, scalar, _I32(0)), blank, [0] * vector.lanes
    )


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    index = [context.cast(builder, part, part_type, types.intp) for part, part_type in parts]
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _vector_type(dtype: Any, lanes: Any) -> Vector:
    is_default = lanes is None or isinstance(lanes, types.NoneType | types.Omitted)
    return Vector(types.unliteral(dtype), 0 if is_default else lanes.literal_value)


@primitive
def load(typing: Any, array: Any, index: Any, lanes: Any = None) -> Any:
    """The vector that starts at `array[index]`, for a tuple `index`."""
    vector = _vector_type(array.dtype, lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        pointer_type = context.get_value_type(vector).as_pointer()
        return builder.load(builder.bitcast(address, pointer_type), align=1)

    return vector(array, index, lanes or types.none), emit


@primitive
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        builder.store(
            arguments[2], builder.bitcast(address, arguments[2].type.as_pointer()), align=1
        )

    return types.void(array, index, vector), emit


@primitive
def broadcast(typing: Any, scalar: Any, lanes: Any = None) -> Any:
    """The scalar in every lane."""
    vector = _vector_type(scalar, lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, arguments[0], scalar, vector)

    return vector(scalar, lanes or types.none), emit


@primitive
def where(typing: Any, bits: Any, if_set: Any, if_clear: Any) -> Any:
    """`if_set` in the lanes whose bit is set, and `if_clear` in the others."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        low = builder.trunc(arguments[0], ir.IntType(if_set.lanes))
        mask = builder.bitcast(low, ir.VectorType(ir.IntType(1), if_set.lanes))
        return builder.select(
            mask, arguments[1], _as_vector(context, builder, arguments[2], if_clear, if_set)
        )

    return if_set(types.uint64, if_set, if_clear), emit


@primitive
def total(typing: Any, vector: Any) -> Any:
    """The sum of a vector of floats, whose lanes are a power of two."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, lanes = arguments[0], list(range(vector.lanes))
        while half := len(lanes) // 2:
            lanes, upper = lanes[:half], lanes[half:]
            sums = builder.fadd(*(shuffle(builder, sums, sums, part) for part in (lanes, upper)))
        return builder.extract_element(sums, _I32(0))

    return vector.dtype(vector), emit


@primitive
def power_of_two(typing: Any, vector: Any) -> Any:
    """The floats whose biased exponents stand in the lowest bits of these floats."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)
        shift = ir.Constant(words, [52 if vector.dtype.bitwidth == 64 else 23] * vector.lanes)
        moved = builder.shl(builder.bitcast(arguments[0], words), shift)
        return builder.bitcast(moved, arguments[0].type)

    return vector(vector), emit


@primitive
def as_integers(typing: Any, vector: Any) -> Any:
    """The bits of a vector of float32."""
    integers = Vector(types.int32, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(integers))

    return integers(vector), emit


@primitive
def as_doubles(typing: Any, vector: Any) -> Any:
    """The values of a vector of float32, in float64."""
    doubles = Vector(types.float64, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fpext(arguments[0], context.get_value_type(doubles))

    return doubles(vector), emit


@primitive
def rectified(typing: Any, vector: Any, wanted: Any) -> Any:
    """A vector of float32, with 0 for its negative lanes if that is `wanted`.

    It is a maximum of integers, which leaves the processor's multipliers free.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers = Vector(types.int32, vector.lanes)
        bits = builder.bitcast(arguments[0], context.get_value_type(integers))
        floor = builder.select(arguments[1], _I32(0), _I32(-(2**31)))
        floor = _as_vector(context, builder, floor, types.int32, integers)
        larger = builder.select(builder.icmp_signed(">", bits, floor), bits, floor)
        return builder.bitcast(larger, arguments[0].type)

    return vector(vector, types.boolean), emit


@primitive
def transpose(typing: Any, square: Any) -> Any:
    """Turn a tuple of 8 rows of 8 floats into its 8 columns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, arguments[0])
        for step in (1, 2, 4):  # Swap the off-diagonal blocks of this size.
            upper = [8 + i - step if i & step else i for i in range(8)]
            lower = [lane + step for lane in upper]
            rows = [
                shuffle(builder, rows[i & ~step], rows[i | step], lower if i & step else upper)
                for i in range(8)
            ]
        return context.make_tuple(builder, square, rows)

    return square(square), emit


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of one of LLVM's intrinsic functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


@primitive
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring the line of `array[index]`, for a tuple `index`, to the second-level cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [line.type, _I32, _I32, _I32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [line.type], function_type)
        read, second_level, data = _I32(0), _I32(2), _I32(1)
        builder.call(function, [line, read, second_level, data])

    return types.void(array, index), emit


@primitive
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.uint64), emit


@primitive
def count_bits(typing: Any, word: Any) -> Any:
    """The number of set bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), emit


def _define(function: Any, instruction: str) -> None:
    """Give vectors an operator, from an LLVM instruction or a comparison."""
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
            signed = not real and vector.dtype.signed
            of_integers = builder.icmp_signed if signed else builder.icmp_unsigned
            mask = (builder.fcmp_ordered if real else of_integers)(instruction, left, right)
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
    operator.or_: "or_",
    operator.xor: "xor",
    operator.lt: "<",
    operator.le: "<=",
    operator.eq: "==",
    operator.ne: "!=",
}.items():
    _define(_function, _instruction)
