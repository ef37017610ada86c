"""What the operators and functions of an expression do to arrays.

An array holds NumPy's numbers or booleans, or else labels as objects. A missing value is NaN in
either. A constant is one of Python's scalars, so that it leaves a float32 column float32.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shapframe.core import columns


class Operation(NamedTuple):
    function: Callable[..., Any]
    n_operands: int
    text_operands: tuple[int, ...] = ()
    """The positions of the operands that may be text."""


def of_series(values: "pd.Series[Any]") -> NDArray[Any]:
    """Return a column as an operand. Times are seconds, as everywhere."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = pd.Series(np.asarray(values))
    if columns.kind_of(values) == "label":
        return values.to_numpy(dtype=object, na_value=np.nan)
    dtype: Any = getattr(values.dtype, "numpy_dtype", values.dtype)
    if dtype.kind in "biu" and not values.hasnans:
        return values.to_numpy(dtype)
    return columns.numbers(values).astype(np.float32 if dtype == np.float32 else float, copy=False)


def of_cells(cells: Sequence[Any]) -> NDArray[Any]:
    """Return the checked values of a record's field as an operand. None is missing."""
    has_text = any(isinstance(cell, str) for cell in cells)
    return np.array([np.nan if c is None else c for c in cells], object if has_text else float)


def _kind(operand: Any) -> str:
    return "O" if isinstance(operand, str) else np.asarray(operand).dtype.kind


def _present(operand: Any) -> list[Any]:
    """Return the first value that is not missing, if there is one."""
    values = np.ravel(operand)
    return values[~pd.isna(values)][:1].tolist()


def _numbers(operand: Any) -> Any:
    if _kind(operand) != "O":
        return operand
    if texts := [value for value in np.ravel(operand).tolist() if isinstance(value, str)]:
        raise ValueError(f"it takes numbers, and is given the text {texts[0]!r}")
    return np.asarray(operand, dtype=np.float64)


def _arithmetic(function: Callable[..., Any], keeps_whole: bool, *operands: Any) -> Any:
    """Integers and booleans are computed as floats, so they neither overflow nor refuse a 0."""
    if not all(_kind(operand) in "biu" for operand in operands):
        return function(*map(_numbers, operands))
    values = function(*(np.asarray(operand, dtype=np.float64) for operand in operands))
    return values.astype(np.int64) if keeps_whole and (np.abs(values) < 2**53).all() else values


def _ordered(function: Callable[..., Any], left: Any, right: Any) -> Any:
    return function(_numbers(left), _numbers(right))


def _equal(left: Any, right: Any) -> Any:
    """A number never equals a text, so a comparison of the two is a mistake."""
    if "O" not in (_kind(left), _kind(right)):
        return np.equal(left, right)
    if _kind(left) != _kind(right) and len(pair := _present(left) + _present(right)) == 2:
        raise ValueError(f"it compares a text with a number, {pair[0]!r} and {pair[1]!r}")
    return np.equal(np.asarray(left, dtype=object), np.asarray(right, dtype=object))


def _unequal(left: Any, right: Any) -> Any:
    return np.logical_not(_equal(left, right))


def _where(condition: Any, *choices: Any) -> Any:
    if any(_kind(choice) == "O" for choice in choices):
        choices = tuple(np.asarray(choice, dtype=object) for choice in choices)
    else:  # A narrow integer could not hold the other choice.
        choices = tuple(c.astype(int) if np.ndim(c) and _kind(c) in "iu" else c for c in choices)
    flags = _numbers(condition)
    return np.where(np.not_equal(flags, 0) & ~np.isnan(flags), *choices)


def _whole(function: Callable[..., Any], n_operands: int = 2) -> Operation:
    """Make an operation that gives integers of integers."""
    return Operation(partial(_arithmetic, function, True), n_operands)


def _real(function: Callable[..., Any], n_operands: int = 1) -> Operation:
    return Operation(partial(_arithmetic, function, False), n_operands)


FUNCTIONS = {
    "log": _real(np.log),
    "log1p": _real(np.log1p),
    "exp": _real(np.exp),
    "sqrt": _real(np.sqrt),
    "abs": _whole(np.abs, 1),
    "minimum": _whole(np.minimum),
    "maximum": _whole(np.maximum),
    "where": Operation(_where, 3, (1, 2)),
    "isna": Operation(pd.isna, 1, (0,)),
}
COMPARISONS = {
    "==": Operation(_equal, 2, (0, 1)),
    "!=": Operation(_unequal, 2, (0, 1)),
    "<": Operation(partial(_ordered, np.less), 2),
    "<=": Operation(partial(_ordered, np.less_equal), 2),
    ">": Operation(partial(_ordered, np.greater), 2),
    ">=": Operation(partial(_ordered, np.greater_equal), 2),
}
SUMS = {"+": _whole(np.add), "-": _whole(np.subtract)}
PRODUCTS = {
    "*": _whole(np.multiply),
    "/": _real(np.divide, 2),
    "//": _whole(np.floor_divide),
    "%": _whole(np.mod),
}
SIGNS = {"+": _whole(np.positive, 1), "-": _whole(np.negative, 1)}
POWER = _real(np.power, 2)
BOTH = Operation(np.logical_and, 2)
"""It joins the links of a chain of comparisons."""
