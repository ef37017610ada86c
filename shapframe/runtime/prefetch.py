"""A hint to the processor that a kernel will soon read some memory."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shapframe.runtime.simd import _I32, _address, _primitive

_READ, _SECOND_LEVEL, _DATA = _I32(0), _I32(2), _I32(1)


@_primitive
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring the line of `array[index]`, for a tuple `index`, to the second-level cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [line.type, _I32, _I32, _I32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [line.type], function_type)
        builder.call(function, [line, _READ, _SECOND_LEVEL, _DATA])

    return types.void(array, index), emit
