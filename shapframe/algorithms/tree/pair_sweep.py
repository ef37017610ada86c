"""The sweep for interactions: products go down the tree, and sums of leaves come up.

At a quadrature point t, a player whose row has passed so far (p) with share q has the factor
f = t·p + (1 − t)·q and the slope (p − q) / f. Two edges of a path are credited with the leaves
below both, times the changes in their players' slopes, so that repeated tests telescope.
"""

from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Bools, Bytes, Floats, Ints
from shapframe.algorithms.tree.paths import Paths
from shapframe.algorithms.tree.quadrature import gauss_legendre
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.memory import aligned
from shapframe.runtime.simd import broadcast, load, store, where
from shapframe.trees.channels import passes

_PASS, _FAIL, _PASS_SLOPE, _FAIL_SLOPE = range(4)


class Stack(NamedTuple):
    """The state at each depth of the current path, for 64 rows."""

    points: Floats
    """(points,), padded to whole vectors."""
    edge: Ints
    passed: Ints
    """The rows that pass the edge and its player's earlier tests."""
    before: Ints
    """The rows that pass those earlier tests."""
    changes: Floats
    """(depths, 4, points): in factor and in slope, for rows that pass and that newly fail."""
    products: Floats
    """(depths, 8, points, 8). It starts from the quadrature weights."""
    sums: Floats

    @classmethod
    def allocate(cls, depth: int, width: int) -> "Stack":
        points, weights = gauss_legendre((width + 1) // 2)
        products, sums = aligned((2, depth + 1, 8, len(points), 8))
        products[0] = weights[:, None]
        points = np.pad(points, (0, -len(points) % 8), constant_values=0.5)
        passed, before = np.full((2, depth + 1), ~np.uint64(0))
        edge, changes = np.zeros(depth + 1, dtype=np.int64), np.empty((depth + 1, 4, len(points)))
        return cls(points, edge, passed, before, changes, products, sums)


@kernel
def sweep(
    paths: Paths,
    starts: Ints,
    direct: Bools,
    pairs: Ints,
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
            vectors = min(8, (stop - first + 7) // 8)
            stack.edge[0], e, top, end = root, root + 1, 0, edges[root].end
            while e < end or top:
                if e < end and not direct[e]:
                    e = edges[e].end
                elif e < end and edges[e].depth > top:
                    top += 1
                    _descend(paths, e, rows, first, vectors, stack)
                    e += 1
                else:
                    _credit_pairs(paths, top, pairs, first, vectors, stack, out)
                    _ascend(top, vectors, stack)
                    top -= 1


@helper
def _descend(paths: Paths, e: int, rows: Bytes, first: int, vectors: int, stack: Stack) -> None:
    step, depth, changes = paths.steps[e], paths.edges[e].depth, stack.changes
    before = stack.passed[step.earlier]
    passed = before & passes(rows, paths.edges[e], first)
    stack.edge[depth], stack.before[depth], stack.passed[depth] = e, before, passed

    ones, earlier_share = broadcast(1.0), paths.steps[stack.edge[step.earlier]].share
    for i in range(0, len(stack.points), 8):
        t = load(stack.points, (i,))
        absent, inverse_factor = (ones - t) * step.share, ones / (t + (ones - t) * earlier_share)
        slope = inverse_factor * (1 - earlier_share)
        store(changes, (depth, _PASS, i), (t + absent) * inverse_factor)
        store(changes, (depth, _FAIL, i), absent * inverse_factor)
        store(changes, (depth, _PASS_SLOPE, i), broadcast(1 - step.share) / (t + absent) - slope)
        store(changes, (depth, _FAIL_SLOPE, i), ones / (t - 1.0) - slope)

    value, ratio, edge_changes = paths.values[e], step.ratio, changes[depth]
    for v in range(vectors):
        passing, earlier = passed >> np.uint64(8 * v), before >> np.uint64(8 * v)
        for i in range(stack.products.shape[2]):
            change = where(
                passing,
                broadcast(edge_changes[_PASS, i]),
                where(earlier, broadcast(edge_changes[_FAIL, i]), ratio),
            )
            product = load(stack.products, (depth - 1, v, i, 0)) * change
            store(stack.products, (depth, v, i, 0), product)
            store(stack.sums, (depth, v, i, 0), product * value)


@helper
def _by_outcome(stack: Stack, depth: int, v: int, if_passed: Any, if_failed: Any) -> Any:
    """`if_passed` for rows that pass an edge, `if_failed` for those that newly fail, else 0."""
    shift = np.uint64(8 * v)
    return where(
        stack.passed[depth] >> shift, if_passed, where(stack.before[depth] >> shift, if_failed, 0.0)
    )


@helper
def _ascend(depth: int, vectors: int, stack: Stack) -> None:
    for v in range(vectors):
        for i in range(stack.sums.shape[2]):
            below, above = load(stack.sums, (depth, v, i, 0)), (depth - 1, v, i, 0)
            store(stack.sums, above, load(stack.sums, above) + below)


@helper
def _slope(stack: Stack, depth: int, v: int, i: int) -> Any:
    if_passed, if_failed = (
        stack.changes[depth, _PASS_SLOPE, i],
        stack.changes[depth, _FAIL_SLOPE, i],
    )
    return _by_outcome(stack, depth, v, broadcast(if_passed), broadcast(if_failed))


@helper
def _credit_pairs(
    paths: Paths, depth: int, pairs: Ints, first: int, vectors: int, stack: Stack, out: Floats
) -> None:
    """Credit an edge together with each edge above it that tests another player."""
    player = paths.steps[stack.edge[depth]].player
    for above in range(1, depth):
        target = pairs[player, paths.steps[stack.edge[above]].player]
        for v in range(vectors if target >= 0 else 0):
            credit = broadcast(0.0)
            for i in range(stack.sums.shape[2]):
                slopes = _slope(stack, depth, v, i) * _slope(stack, above, v, i)
                credit += load(stack.sums, (depth, v, i, 0)) * slopes
            position = (target, first + 8 * v)
            store(out, position, load(out, position) + credit * 0.5)
