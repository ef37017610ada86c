"""Independent players without tables: products go down the tree, and sums of leaves come up.

At a quadrature point t, a split's player has the factor f = t + (1 − t)·q, where q is its share so
far. A child of ratio r multiplies the product P by r + β·t/f. A row's *excess* β is 1 − r if it
goes that way, −r if it does not, and 0 if it has failed the player before. With S for the sum of
a child's leaves, each times the factors below the child, the split gives its player

    ∫ P · q/f² · (β_a·S_a + β_b·S_b) dt

where a and b are its children. If only one of them splits, that one is a. Each tree is first
written out as a list of visits, which every vector of rows then follows.
"""

from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Bools, Bytes, Floats, Ints, Records
from shapframe.algorithms.tree.paths import Paths
from shapframe.algorithms.tree.quadrature import gauss_legendre
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.memory import aligned
from shapframe.runtime.simd import REGISTER_BYTES, broadcast, load, store, where
from shapframe.trees.channels import TEST_FIELDS, copy_test

LANES, _ROWS = (64, 64) if REGISTER_BYTES == 64 else (8, 32)
"""Three vectors of so many lanes stay in registers, and so many rows share each visit."""

# A level of the stack has, for a and then b, a 1 for the rows that pass the child's edge and its
# player's earlier tests; then their excesses; then P and S for each point. The S of a child b takes
# the place of its P.
_PASSED, _EXCESS, _PRODUCT, _SUM, _POINT = 0, 2 * LANES, 4 * LANES, 5 * LANES, 2 * LANES

_SPLIT = np.dtype(
    [
        ("ratio", "f8"),  # Of the edge into it.
        ("ratio_a", "f8"),
        ("ratio_b", "f8"),
        ("value_a", "f8"),
        ("value_b", "f8"),
        ("level", "u4"),  # Places in the stack: its level,
        ("excess", "u4"),  # the excess of the edge into it,
        ("before", "u4"),  # the rows that pass its player's earlier tests,
        ("sum", "u4"),  # and its own S.
        ("player", "u4"),
        ("n_splitting", "u1"),  # How many of its children split.
        *TEST_FIELDS,  # Of the edge into a.
    ],
    align=True,
)
_SCALES = np.dtype([("rise", "f8"), ("slope", "f8"), ("parent_rise", "f8")])
"""At one point: t/f, q/f², and the parent's t/f."""


class Stack(NamedTuple):
    """One tree's splits, and the state at each depth of the current path."""

    points: Floats
    splits: Records
    scales: Records
    """(splits, points)"""
    visits: Ints
    """A split's number on the way down, and its complement on the way up."""
    path: Ints
    """For each level: its split's number, and the place of the rows that have reached it."""
    stride: int
    levels: Floats
    """A flat stack for each vector of rows, since finding a place in several dimensions costs as
    much as the work. The first level stands above the root: every row passes it, and its P is
    the quadrature weight."""

    @classmethod
    def allocate(cls, depth: int, width: int, n_splits: int) -> "Stack":
        points, weights = gauss_legendre((width + 1) // 2)
        levels = aligned((_ROWS // LANES, depth + 2, _PRODUCT + _POINT * len(points)))
        levels[:, 0, :LANES] = 1
        levels[:, 0, _PRODUCT:] = weights.repeat(_POINT)
        return cls(
            points,
            np.empty(n_splits, _SPLIT),
            np.zeros((n_splits, len(points)), _SCALES),
            np.empty(2 * n_splits, np.int64),
            np.zeros((depth + 2, 2), np.int64),
            levels.shape[2],
            levels.reshape(len(levels), -1),
        )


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
    for root in starts:
        n_visits = _list_visits(paths, direct, root, stack)
        for first in range(start, stop, _ROWS):
            for i in range(np.uint64(n_visits)):
                visit = stack.visits[i]
                for part in range(_ROWS // LANES):
                    levels, row = stack.levels[part], first + part * LANES
                    if visit >= 0:
                        _descend(np.uint64(visit), rows, row, stack, levels, out)
                    else:
                        _ascend(np.uint64(~visit), row, stack, levels, out)


@helper
def _splits(paths: Paths, direct: Bools, e: Any) -> bool:
    """Whether a node is a split with direct leaves below it."""
    return direct[e] & (paths.edges[e].end != e + 1)


@helper
def _list_visits(paths: Paths, direct: Bools, root: int, stack: Stack) -> int:
    """Write out a tree. A split whose children are leaves is finished on the way down."""
    e, end, n_splits, n_visits, n_open = root, paths.edges[root].end, 0, 0, 0
    while e < end or n_open:
        if e < end and not _splits(paths, direct, e):
            e = paths.edges[e].end
            continue
        if e < end and paths.edges[e].depth == n_open:
            _write_split(paths, direct, e, n_splits, stack)
            stack.visits[n_visits], n_open = (
                n_splits,
                n_open + (stack.splits[n_splits].n_splitting > 0),
            )
            e, n_splits = e + 1, n_splits + 1
        else:
            stack.visits[n_visits], n_open = ~stack.path[n_open, 0], n_open - 1
        n_visits += 1
    return n_visits


@helper
def _write_split(paths: Paths, direct: Bools, e: int, number: int, stack: Stack) -> None:
    edges, steps, values = paths
    split, depth, parent = stack.splits[number], edges[e].depth, edges[e].parent
    is_b = depth > 0 and e != parent + 1 and _splits(paths, direct, parent + 1)
    left, right = np.int64(e + 1), np.int64(edges[e + 1].end)
    a, b = (left, right) if _splits(paths, direct, left) else (right, left)
    copy_test(edges[a], split)
    split.ratio, split.ratio_a, split.ratio_b = (
        steps[e].ratio if depth else 1,
        steps[a].ratio,
        steps[b].ratio,
    )
    split.value_a, split.value_b = values[a] * direct[a], values[b] * direct[b]
    split.player = steps[a].player
    split.n_splitting = np.int64(_splits(paths, direct, a)) + _splits(paths, direct, b)

    above = depth * stack.stride
    split.level, split.excess = above + stack.stride, above + _EXCESS + is_b * LANES
    split.sum = split.level + (_PRODUCT if is_b else _SUM)
    stack.path[depth + 1, 0], stack.path[depth + 1, 1] = number, above + _PASSED + is_b * LANES
    split.before = stack.path[steps[a].earlier + 1, 1]

    earlier = e
    while edges[earlier].depth > steps[a].earlier:
        earlier = edges[earlier].parent
    share = steps[earlier].share
    for i, t in enumerate(stack.points):
        scales, inverse = stack.scales[number, i], 1 / (t + (1 - t) * share)
        scales.rise, scales.slope = t * inverse, share * inverse * inverse
        scales.parent_rise = stack.scales[stack.path[depth, 0], i].rise


@helper
def _at(levels: Floats, place: Any) -> Any:
    return load(levels, (place,), LANES)


@helper
def _credit(player: int, first: int, credit: Any, out: Floats) -> None:
    store(out, (player, first), load(out, (player, first), LANES) + credit)


@helper
def _descend(
    number: Any, rows: Bytes, first: int, stack: Stack, levels: Floats, out: Floats
) -> None:
    """Apply a split's test, and find its P. A leaf's sum is its value at every point."""
    split, scales = stack.splits[number], stack.scales[number]
    level, ratio, before = np.int64(split.level), split.ratio, _at(levels, split.before)
    outcomes = load(rows, (split.channel, first), LANES) - split.offset
    passed_a = where(outcomes & split.mask <= split.limit, before, 0.0)
    passed_b = before - passed_a
    excess_a, excess_b = passed_a - before * split.ratio_a, passed_b - before * split.ratio_b
    above = level - stack.stride + _PRODUCT
    if split.n_splitting:
        for place, vector in enumerate((passed_a, passed_b, excess_a, excess_b)):
            store(levels, (level + _PASSED + place * LANES,), vector)
        excess = _at(levels, split.excess)
        for i in range(np.uint64(len(scales))):
            point = np.int64(i) * _POINT
            product = _at(levels, above + point) * (excess * scales[i].parent_rise + ratio)
            store(levels, (level + _PRODUCT + point,), product)
        return
    gain = excess_a * split.value_a + excess_b * split.value_b
    mean, to_sum = (
        split.ratio_a * split.value_a + split.ratio_b * split.value_b,
        np.int64(split.sum),
    )
    excess, credit = _at(levels, split.excess), broadcast(0.0, LANES)
    for i in range(np.uint64(len(scales))):
        point, slope = np.int64(i) * _POINT, scales[i].slope
        change = excess * (scales[i].parent_rise * slope) + ratio * slope
        credit += _at(levels, above + point) * change
        store(levels, (to_sum + point,), gain * scales[i].rise + mean)
    _credit(split.player, first, credit * gain, out)


@helper
def _ascend(number: Any, first: int, stack: Stack, levels: Floats, out: Floats) -> None:
    """Credit a split's player, and sum its children."""
    split, scales = stack.splits[number], stack.scales[number]
    level, to_sum, ratio_a = np.int64(split.level), np.int64(split.sum), split.ratio_a
    excess_a, excess_b = _at(levels, level + _EXCESS), _at(levels, level + _EXCESS + LANES)
    below, credit, ratio_b = level + stack.stride, broadcast(0.0, LANES), split.ratio_b
    if split.n_splitting == 2:
        for i in range(np.uint64(len(scales))):
            point = np.int64(i) * _POINT
            sum_a, sum_b = _at(levels, below + _SUM + point), _at(levels, below + _PRODUCT + point)
            gain = excess_a * sum_a + excess_b * sum_b
            credit += _at(levels, level + _PRODUCT + point) * scales[i].slope * gain
            total = sum_a * ratio_a + sum_b * ratio_b + gain * scales[i].rise
            store(levels, (to_sum + point,), total)
    else:
        gain_b, mean_b = excess_b * split.value_b, ratio_b * split.value_b
        for i in range(np.uint64(len(scales))):
            point = np.int64(i) * _POINT
            sum_a = _at(levels, below + _SUM + point)
            gain = excess_a * sum_a + gain_b
            credit += _at(levels, level + _PRODUCT + point) * scales[i].slope * gain
            store(levels, (to_sum + point,), sum_a * ratio_a + mean_b + gain * scales[i].rise)
    _credit(split.player, first, credit, out)
