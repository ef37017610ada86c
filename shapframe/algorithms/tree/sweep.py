"""Independent players without tables: products go down the tree, and sums of leaves come up.

At a quadrature point t, a split's player has the factor f = t + (1 − t)·q, where q is its share so
far. A child of ratio r multiplies the product P by r + β·t/f. A row's *excess* β is 1 − r if it
goes that way, −r if it does not, and 0 if it has failed the player before. With S for the sum of
a child's leaves, each times the factors below the child, the split gives its player

    ∫ P · q/f² · (β_left·S_left + β_right·S_right) dt
"""

from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Bools, Bytes, Floats, Ints, Records
from shapframe.algorithms.tree.paths import Paths
from shapframe.algorithms.tree.quadrature import gauss_legendre
from shapframe.runtime import simd
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.memory import aligned
from shapframe.runtime.simd import where
from shapframe.trees.channels import passes


@helper
def load(array: Floats, index: Any) -> Any:
    return simd.load(array, index, 64)


@helper
def broadcast(x: float) -> Any:
    return simd.broadcast(x, 64)


store = simd.store
_PRODUCT, _LEFT_SUM, _RIGHT_SUM, _POINT = 0, 64, 128, 192
"""Where a quadrature point keeps its vectors, and their total length."""

_LEVEL = np.dtype(
    [
        (
            "passed",
            "u8",
        ),  # The rows that pass the edge into the node and its player's earlier tests.
        ("share", "f8"),  # The chance that an absent player does.
        ("left", "u8"),  # The rows that go left at the node's split.
    ]
)


class Stack(NamedTuple):
    """The state at each depth of the current path, for 64 rows.

    The arrays are flat, since finding a place in several dimensions costs as much as the work.
    """

    n_points: int
    points: Floats
    """Padded to whole vectors."""
    levels: Records
    scales: Floats
    """For each depth, t/f at the padded points, and then q/f²."""
    vectors: Floats
    """For each depth and point: P, which starts from the quadrature weight, S_left and S_right."""

    @classmethod
    def allocate(cls, depth: int, width: int) -> "Stack":
        points, weights = gauss_legendre((width + 1) // 2)
        vectors = aligned((depth + 1, len(points), _POINT))
        vectors[0, :, :_LEFT_SUM] = weights[:, None]
        levels = np.zeros(depth + 1, dtype=_LEVEL)
        levels[0] = ~np.uint64(0), 1, 0
        points = np.resize(points, -(-len(points) // 8) * 8)
        scales = aligned((2 * (depth + 1) * len(points),))
        return cls(len(weights), points, levels, scales, vectors.ravel())


@kernel
def sweep(
    paths: Paths,
    starts: Ints,
    direct: Bools,
    rows: Bytes,
    start: int,
    stop: int,
    stack: Stack,
    out: Floats,
) -> None:
    """Add the direct leaves of the given trees to `out`, for the rows from start to stop."""
    edges = paths.edges
    for root in starts:
        for first in range(start, stop, 64):
            e, finished = np.int64(root), np.int64(-1)  # The child that we came back from.
            while e >= 0:
                left = e + 1
                right = np.int64(edges[np.uint64(left)].end)
                if finished < 0:
                    _enter(paths, np.uint64(left), rows, first, stack)
                left_splits = _splits(paths, direct, np.uint64(left))
                right_splits = _splits(paths, direct, np.uint64(right))
                if (finished < 0 and left_splits) or (finished != right and right_splits):
                    child = left if finished < 0 and left_splits else right
                    _descend(paths, np.uint64(child), child == right, stack)
                    e, finished = child, np.int64(-1)
                else:
                    _ascend(paths, direct, np.uint64(e), first, stack, out)
                    e, finished = np.int64(edges[np.uint64(e)].parent), e


@helper
def _splits(paths: Paths, direct: Bools, e: Any) -> bool:
    """Whether a node is a split with direct leaves below it."""
    return direct[e] & (paths.edges[e].end != np.int64(e) + 1)


@helper
def _enter(paths: Paths, left: Any, rows: Bytes, first: int, stack: Stack) -> None:
    """Apply a split's test, and find its player's scales."""
    depth, size = paths.edges[left].depth - 1, len(stack.points)
    stack.levels[np.uint64(depth)].left = passes(rows, paths.edges[left], first)
    share, ones = stack.levels[np.uint64(paths.steps[left].earlier)].share, simd.broadcast(1.0)
    i = 0
    while i < size:
        t = simd.load(stack.points, (i,))
        inverse = ones / (t + (ones - t) * share)
        simd.store(stack.scales, (2 * depth * size + i,), t * inverse)
        simd.store(stack.scales, ((2 * depth + 1) * size + i,), inverse * inverse * share)
        i += 8


@helper
def _scales(stack: Stack, depth: int, i: int) -> tuple[float, float]:
    size = len(stack.points)
    place = 2 * depth * size + i
    return stack.scales[np.uint64(place)], stack.scales[np.uint64(place + size)]


@helper
def _excess(ratio: float, before: Any, passing: Any) -> Any:
    return where(before, where(passing, broadcast(1 - ratio), -ratio), 0.0)


@helper
def _descend(paths: Paths, child: Any, is_right: bool, stack: Stack) -> None:
    step, depth = paths.steps[child], paths.edges[child].depth - 1
    ratio, level = step.ratio, stack.levels[np.uint64(depth + 1)]
    before, left = stack.levels[np.uint64(step.earlier)].passed, stack.levels[np.uint64(depth)].left
    passing = ~left if is_right else left
    level.passed, level.share = before & passing, step.share
    excess, stride = _excess(ratio, before, passing), stack.n_points * _POINT
    for i in range(stack.n_points):
        place = depth * stride + i * _POINT + _PRODUCT
        change = excess * _scales(stack, depth, i)[0] + ratio
        store(stack.vectors, (place + stride,), load(stack.vectors, (place,)) * change)


@helper
def _ascend(paths: Paths, direct: Bools, e: Any, first: int, stack: Stack, out: Floats) -> None:
    """Credit a split's player, and sum its children. A leaf's sum is its value at every point."""
    edges, steps, values = paths
    depth, left, vectors = edges[e].depth, e + np.uint64(1), stack.vectors
    right, before = np.uint64(edges[left].end), stack.levels[np.uint64(steps[left].earlier)].passed
    swapped = not _splits(paths, direct, left)  # If just one child splits, it is a.
    a, b = (right, left) if swapped else (left, right)
    to_a = stack.levels[np.uint64(depth)].left
    to_a = ~to_a if swapped else to_a
    ratio_a, ratio_b = steps[a].ratio, steps[b].ratio
    value_a, value_b = values[a] * direct[a], values[b] * direct[b]
    excess_a, excess_b = _excess(ratio_a, before, to_a), _excess(ratio_b, before, ~to_a)

    # A node's sum lies with the products of its own depth.
    stride, credit = stack.n_points * _POINT, broadcast(0.0)
    to_sum = _LEFT_SUM if np.int64(e) == edges[e].parent + 1 else _RIGHT_SUM
    to_sum_a = stride + (_RIGHT_SUM if swapped else _LEFT_SUM)
    if _splits(paths, direct, b):
        for i in range(stack.n_points):
            place, (rise, slope) = depth * stride + i * _POINT, _scales(stack, depth, i)
            sum_a = load(vectors, (place + to_sum_a,))
            sum_b = load(vectors, (place + stride + _RIGHT_SUM,))
            gain = excess_a * sum_a + excess_b * sum_b
            credit += load(vectors, (place + _PRODUCT,)) * slope * gain
            store(vectors, (place + to_sum,), sum_a * ratio_a + sum_b * ratio_b + gain * rise)
    elif _splits(paths, direct, a):
        gain_b, mean_b = excess_b * value_b, ratio_b * value_b
        for i in range(stack.n_points):
            place, (rise, slope) = depth * stride + i * _POINT, _scales(stack, depth, i)
            sum_a = load(vectors, (place + to_sum_a,))
            gain = excess_a * sum_a + gain_b
            credit += load(vectors, (place + _PRODUCT,)) * slope * gain
            store(vectors, (place + to_sum,), sum_a * ratio_a + mean_b + gain * rise)
    else:
        gain, mean = excess_a * value_a + excess_b * value_b, ratio_a * value_a + ratio_b * value_b
        for i in range(stack.n_points):
            place, (rise, slope) = depth * stride + i * _POINT, _scales(stack, depth, i)
            credit += load(vectors, (place + _PRODUCT,)) * slope
            store(vectors, (place + to_sum,), gain * rise + mean)
        credit = credit * gain
    position = (steps[left].player, first)
    store(out, position, load(out, position) + credit)
