"""Vectors of 64 floats: several registers that a loop works on side by side.

They take the operators and `where` of `simd`. Independent chains hide each instruction's
latency, and share the loop's counting and its scalars.
"""

from typing import Any

from numba import types
from numba.extending import register_model

from shapframe.runtime.simd import Vector, _address, _as_vector, _primitive, _VectorModel

LANES = 64


class _Unrolled(Vector):
    def __init__(self) -> None:
        super().__init__(types.float64)
        self.lanes, self.name = LANES, "Unrolled(float64)"


register_model(_Unrolled)(_VectorModel)
_FLOATS = _Unrolled()


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first = _address(context, builder, signature, arguments)
    return builder.bitcast(first, context.get_value_type(_FLOATS).as_pointer())


@_primitive
def load(typing: Any, array: Any, index: Any) -> Any:
    """The 64 floats that start at `array[index]`, for a tuple `index`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments), align=1)

    return _FLOATS(array, index), emit


@_primitive
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write 64 floats from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=1)

    return types.void(array, index, _FLOATS), emit


@_primitive
def broadcast(typing: Any, scalar: Any) -> Any:
    """The scalar in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, arguments[0], scalar, _FLOATS)

    return _FLOATS(scalar), emit
