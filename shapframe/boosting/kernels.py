"""The compiled loops of tree growing.

Gradients and hessians arrive as 64-bit fixed-point integers, so their sums are exact. A histogram
is then the same in any row order, on any number of threads, and by subtraction from its parent's;
and two splits that part the rows alike tie exactly, where floats would let rounding choose.

Indices are unsigned where it matters: Numba tests a signed one for being negative at each use.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from shapframe._types import Bools, Floats, Ints
from shapframe.runtime.jit import helper, kernel

GRADIENT, HESSIAN, COUNT = range(3)
LANES = 4
"""A histogram is (bins, LANES) int64: the three sums, padded to the width of a vector."""

NO_SPLIT = -1

MIN_CURVATURE = 1e-16
"""The floor of H + λ, which with λ = 0 is 0 in a leaf whose probabilities have saturated."""

Sums = tuple[int, int, int]
"""The gradient, hessian and count of some rows."""


class Rule(NamedTuple):
    """How the splits of one node are scored."""

    gradient_unit: float
    hessian_unit: float
    l2: float
    min_gain: float
    lowest: float
    """With `highest`, the steps that monotone splits above the node still allow."""
    highest: float


@kernel
def to_fixed_point(numbers: Floats, unit: float, multiples: Ints) -> None:
    """Write each number as a whole multiple of `unit`, a power of two."""
    scale = 1 / unit
    for i in range(len(numbers)):
        multiples[i] = np.int64(numbers[i] * scale)


@intrinsic  # type: ignore[untyped-decorator]
def _add_to_bin(typing_context: Any, histogram: Any, slot: Any, gradient: Any, hessian: Any) -> Any:
    """`histogram[slot] += (gradient, hessian, 1, 0)`, as one vector addition.

    Numba would emit three scalar ones, and the histograms would take twice as long.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, index, *derivatives = arguments
        vector = ir.VectorType(ir.IntType(64), LANES)
        addend = ir.Constant(vector, [int(lane == COUNT) for lane in range(LANES)])
        for lane, value in zip((GRADIENT, HESSIAN), derivatives, strict=True):
            addend = builder.insert_element(addend, value, ir.IntType(32)(lane))
        data = context.make_array(histogram)(context, builder, array).data
        address = builder.gep(builder.bitcast(data, vector.as_pointer()), [index])
        builder.store(builder.add(builder.load(address, align=8), addend), address, align=8)

    return types.void(histogram, types.int64, types.int64, types.int64), emit


@kernel
def fill_histogram(
    histogram: Ints, bins: Ints, offsets: Ints, rows: Ints, gradients: Ints, hessians: Ints
) -> None:
    """Add the rows to a C-ordered histogram. `bins` is (all rows, columns)."""
    for i in range(len(rows)):
        row = rows[i]
        gradient, hessian = gradients[row], hessians[row]
        for column in range(bins.shape[1]):
            _add_to_bin(histogram, offsets[column] + bins[row, column], gradient, hessian)


@kernel
def partition(rows: Ints, bins: Ints, goes_left: Bools, left: Ints, right: Ints) -> None:
    """Partition the rows by one column's bins. `left` and `right` each need one spare entry.

    Writing every row to both sides avoids a branch that no processor could predict.
    """
    n_left = 0
    for i in range(len(rows)):
        row = rows[i]
        left[np.uint64(n_left)] = row
        right[np.uint64(i - n_left)] = row
        n_left += goes_left[bins[row]]


@kernel
def add_to_rows(margins: Floats, rows: Ints, value: float) -> None:
    """Add a leaf's value to the margins of its rows."""
    for i in range(len(rows)):
        margins[rows[i]] += value


@helper
def _sums(histogram: Ints, slot: int) -> Sums:
    return histogram[slot, GRADIENT], histogram[slot, HESSIAN], histogram[slot, COUNT]


@helper
def _plus(a: Sums, b: Sums) -> Sums:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@helper
def _step_and_score(sums: Sums, rule: Rule) -> tuple[float, float]:
    """A leaf's step −G/(H+λ) and its score G²/(H+λ), or what the bounds leave of them."""
    gradient = sums[GRADIENT] * rule.gradient_unit
    curvature = max(sums[HESSIAN] * rule.hessian_unit + rule.l2, MIN_CURVATURE)
    step = -gradient / curvature
    if rule.lowest <= step <= rule.highest:
        return step, gradient * gradient / curvature
    step = rule.lowest if step < rule.lowest else rule.highest
    return step, -step * (2 * gradient + curvature * step)


@helper
def _split_score(left: Sums, total: Sums, sign: int, min_leaf: int, rule: Rule) -> float:
    """The two sides' scores together, or −inf if the split is not allowed."""
    right = total[0] - left[0], total[1] - left[1], total[2] - left[2]
    if left[COUNT] < min_leaf or right[COUNT] < min_leaf:
        return -np.inf
    left_step, left_score = _step_and_score(left, rule)
    right_step, right_score = _step_and_score(right, rule)
    return left_score + right_score if sign * (right_step - left_step) >= 0 else -np.inf


@kernel
def best_split(
    histogram: Ints,
    offsets: Ints,
    order: Ints,
    signs: Ints,
    min_leaf: Ints,
    total: Sums,
    rule: Rule,
) -> tuple[int, int, bool, Sums]:
    """Scan each column's bins as `order` lists them. The first of equal gains wins.

    Returns the column or `NO_SPLIT`, how many of its bins go left, whether its missing values
    do, and the sums on the left.
    """
    parent_score = _step_and_score(total, rule)[1]
    best_gain, best = rule.min_gain, (NO_SPLIT, 0, False, total)
    for column in range(len(signs)):
        first, last = offsets[column], offsets[column + 1] - 1
        missing, below = _sums(histogram, last), (0, 0, 0)
        for position in range(first, last):
            if histogram[order[position], COUNT] == 0:
                continue
            below = _plus(below, _sums(histogram, order[position]))
            n_left_bins, sign = position + 1 - first, signs[column]
            if below[COUNT] + missing[COUNT] == total[COUNT]:
                # Present against missing: every value goes left, so no order can be broken.
                n_left_bins, sign = last - first, 0
            for side in range(2 if missing[COUNT] else 1):
                left = _plus(below, missing) if side else below
                gain = _split_score(left, total, sign, min_leaf[column], rule) - parent_score
                if gain > best_gain:
                    best_gain, best = gain, (column, n_left_bins, side == 1, left)
    return best
