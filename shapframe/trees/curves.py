"""An ensemble's margins along a grid of values of some features, without predicting at each.

A row reaches a leaf at a grid point if the row passes the path's tests of the other features, and
the point passes those of the varied ones. The two are found apart, 64 at a time, as bit sets. A
leaf's points form runs, so a curve is the running sum of its leaves' steps at the runs' ends.
"""

import numpy as np

from shapframe._types import Bools, Bytes, Floats, Ints, Records
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import count_bits, load, lowest_bit, store, where
from shapframe.trees.channels import passes
from shapframe.trees.edges import is_leaf
from shapframe.trees.ensemble import Ensemble


class TreeCurves:
    """`grid` is a (features, points) matrix, of which the `varied` features are read."""

    def __init__(self, ensemble: Ensemble, varied: Bools, grid: Floats) -> None:
        self.ensemble, self.n_points = ensemble, grid.shape[1]
        self.channels, edges = ensemble.predictor.channels, ensemble.predictor.edges
        self.starts = ensemble.predictor.starts
        on_grid = np.append(varied[self.channels.features], False)[edges["channel"]]
        self.edges = _without_tests(edges, on_grid)
        of_grid, points = _without_tests(edges, ~on_grid), self.channels.encode(grid)
        self.firsts = np.zeros(len(edges) + 1, np.int64)
        """Where each record's steps start in `ends`."""
        _run_ends(of_grid, points, self.n_points, self.firsts[1:], np.empty(0, np.int64))
        self.firsts = np.cumsum(self.firsts)
        self.ends = np.empty(self.firsts[-1], np.int64)
        """The points at which a leaf is entered and left, in turn."""
        _run_ends(of_grid, points, self.n_points, self.firsts[:-1].copy(), self.ends)

    def individual(self, matrix: Floats) -> Floats:
        """Each row's margins: (rows, points, outputs)."""
        rows = self.channels.encode(matrix)
        steps = np.zeros((self.ensemble.n_outputs, matrix.shape[1], self.n_points))
        for output, of_output in enumerate(steps):
            starts, values = self.ensemble.predictor.trees_of(output)
            _add_steps(self.edges, starts, values, rows, self.firsts, self.ends, of_output)
        steps[:, :, 0] += self.ensemble.intercept[:, None]
        return np.moveaxis(np.cumsum(steps, axis=2, out=steps), 0, 2)

    def total(self, matrix: Floats, weights: Floats) -> Floats:
        """The weighted sum of the rows' margins: (points, outputs)."""
        mass, alike = np.zeros(len(self.edges)), bool((weights == weights[0]).all())
        _weigh_leaves(self.edges, self.starts, self.channels.encode(matrix), weights, alike, mass)
        leaf = np.repeat(np.arange(len(mass)), np.diff(self.firsts))
        sign = 1 - 2 * ((np.arange(len(leaf)) - self.firsts[leaf]) % 2)
        tree = np.searchsorted(self.starts, leaf, "right") - 1
        sums = np.empty((self.n_points, self.ensemble.n_outputs))
        for output in range(self.ensemble.n_outputs):
            starts, values = self.ensemble.predictor.trees_of(output)
            steps = sign * (mass * values)[leaf] * np.isin(self.starts, starts)[tree]
            sums[:, output] = np.bincount(self.ends, steps, self.n_points).cumsum()
        return sums + weights.sum() * self.ensemble.intercept


def _without_tests(edges: Records, dropped: Bools) -> Records:
    """Every row passes a test with an empty mask."""
    edges = edges.copy()
    edges["mask"][dropped] = 0
    return edges


@helper
def _first_bits(count: int) -> np.uint64:
    return ~np.uint64(0) >> np.uint64(64 - min(count, 64))


@helper
def _descend(edges: Records, root: int, rows: Bytes, first: int, count: int, bits: Records) -> int:
    """List the leaves that any of 64 rows reach, in `bits[1]`, and their rows, in `bits[2]`."""
    bits[0, 0], n_leaves, e, end = _first_bits(count), 0, root, edges[root].end
    while e < end:
        edge = edges[e]
        reached = bits[0, edge.depth] & passes(rows, edge, first)
        bits[0, edge.depth + 1] = reached
        bits[1, n_leaves], bits[2, n_leaves] = e, reached
        n_leaves += is_leaf(edges, e) & (reached != 0)
        # Skipping a small subtree saves less than a mispredicted branch costs.
        if edge.end - e > 15 and reached == 0:
            e = edge.end
        else:
            e += 1
    return n_leaves


@kernel
def _run_ends(edges: Records, points: Bytes, n_points: int, cursors: Ints, ends: Ints) -> None:
    """Advance each leaf's cursor by its runs' ends, and write them if `ends` has room."""
    bits, inside = np.zeros((len(edges) + 2), np.uint64), np.zeros(len(edges), np.uint64)
    for first in range(0, n_points, 64):
        bits[0] = valid = _first_bits(n_points - first)
        for e in range(len(edges)):
            reached = bits[edges[e].depth] & passes(points, edges[e], first)
            bits[edges[e].depth + 1] = reached
            if is_leaf(edges, e):
                changes = (reached ^ (reached << np.uint64(1) | inside[e])) & valid
                inside[e] = reached >> np.uint64(63)
                while changes:
                    if len(ends):
                        ends[cursors[e]] = first + lowest_bit(changes)
                    cursors[e] += 1
                    changes &= changes - np.uint64(1)


@kernel
def _weigh_leaves(
    edges: Records, starts: Ints, rows: Bytes, weights: Floats, alike: bool, mass: Floats
) -> None:
    bits = np.empty((3, len(edges) + 2), np.uint64)
    for root in starts:
        for first in range(0, len(weights), 64):
            for i in range(_descend(edges, root, rows, first, len(weights) - first, bits)):
                leaf, reached = bits[1, i], bits[2, i]
                if alike:
                    mass[leaf] += count_bits(reached) * weights[0]
                    continue
                weight = 0.0
                while reached:
                    weight += weights[first + lowest_bit(reached)]
                    reached &= reached - np.uint64(1)
                mass[leaf] += weight


@kernel
def _add_steps(
    edges: Records,
    starts: Ints,
    values: Floats,
    rows: Bytes,
    firsts: Ints,
    ends: Ints,
    steps: Floats,
) -> None:
    bits = np.empty((3, len(edges) + 2), np.uint64)
    for first in range(0, len(steps), 64):
        block = np.zeros((steps.shape[1], 64))
        count = min(64, len(steps) - first)
        for root in starts:
            for i in range(_descend(edges, root, rows, first, count, bits)):
                leaf, reached = np.int64(bits[1, i]), bits[2, i]
                step = values[leaf]
                for end in range(firsts[leaf], firsts[leaf + 1]):
                    point = ends[end]
                    for lane in range(0, 64, 8):
                        before = load(block, (point, lane))
                        eight = reached >> np.uint64(lane)
                        store(block, (point, lane), where(eight, before + step, before))
                    step = -step
        for row in range(count):
            for point in range(steps.shape[1]):
                steps[first + row, point] = block[point, row]
