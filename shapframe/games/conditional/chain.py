"""Conditioning on any data: draw the absent columns one by one, each from a small tree.

A column's tree reads its strongest predictors among the columns known so far. The reference's value
has some quantile in the reference's own leaf, and the draw is that quantile in the hybrid's leaf.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Bools, Bytes, Floats, Ints, Records
from shapframe.algorithms.enumeration import members
from shapframe.games.conditional.table import BINS, Table
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import broadcast, load, store
from shapframe.runtime.threads import run

MAX_PREDICTORS = 8
MAX_GIVEN = 4
"""A tree reads up to 4 of a column's 8 predictors. So 163 trees a column serve every coalition."""

NODE = np.dtype(
    [
        ("column", "i4"),  # -1 at a leaf.
        ("low", "i4"),  # The bins from low to high go to the first child.
        ("high", "i4"),
        ("next", "i4"),  # The first child, or a leaf's histogram. Both count from the tree's first.
        ("start", "i4"),  # Its rows, while growing.
        ("stop", "i4"),
    ]
)

_MAX_LEAVES = 256
_MIN_Z_SQUARED = 12.0
"""The squared z-score that a split needs. The best of many random splits seldom reaches it."""


class Forest(NamedTuple):
    strength: Floats
    """(columns, columns): how much one tells about the other."""
    predictors: Ints
    """(columns, MAX_PREDICTORS), strongest first, padded with -1."""
    trees: Ints
    """(columns, set of known predictors, 2): a tree's first node, and its first histogram."""
    nodes: Records
    below: Ints
    """(leaves, BINS + 1): a leaf's rows below each bin."""
    bins: Bytes
    """(columns, references)"""
    ranks: Ints
    order: Ints
    starts: Ints
    """(columns, BINS + 1): the first rank of each bin."""


class Chain:
    def __init__(self, table: Table, n_jobs: int | None) -> None:
        self.table, n, bins = table, table.n_columns, table.bins(table.matrix)
        strength, linked = table.dependence()
        predictors = np.full((n, MAX_PREDICTORS), -1)
        trees = np.zeros((n, 1 << MAX_PREDICTORS, 2), dtype=np.int64)
        grown, offsets = [], np.zeros(2, int)
        for column in range(n):
            ranked = np.argsort(-strength[column], kind="stable")
            best = ranked[linked[column, ranked] & (ranked != column)][:MAX_PREDICTORS]
            predictors[column, : len(best)] = best
            sets = [known for known in range(1 << len(best)) if known.bit_count() <= MAX_GIVEN]
            given = [best[chosen] for chosen in members(np.array(sets), len(best))]
            work = partial(grow, table, bins, column, summaries(table, column))
            for known, tree in zip(sets, run(work, given, n_jobs), strict=True):
                trees[column, known] = offsets
                offsets += len(tree[0]), len(tree[1])
                grown.append(tree)
        nodes, below = (np.concatenate(parts) for parts in zip(*grown, strict=True))
        starts = np.array([np.searchsorted(np.sort(row), np.arange(BINS + 1)) for row in bins])
        self.forest = Forest(
            strength, predictors, trees, nodes, below, bins, table.ranks, table.order, starts
        )

    def donors(self, matrix: Floats, present: Bools, references: Ints) -> Callable[[Ints], Ints]:
        """A missing or infinite value of which the background has none tells nothing."""
        n, bins, extremes = len(matrix), self.table.bins(matrix), self.table.sorted[:, [0, -1]]
        informative = np.isfinite(matrix) | (matrix[..., None] == extremes[:, None]).any(axis=-1)
        informative |= np.isnan(matrix) & np.isnan(extremes[:, 1:])

        def draw(row_indices: Ints, known: Bools) -> Ints:
            donors = np.empty((n, len(references), len(row_indices)), dtype=np.int64)
            rows, known = np.ascontiguousarray(bins[:, row_indices]), np.ascontiguousarray(known)
            frontier = Frontier(np.empty(n, bool), np.empty(n, np.int64), np.empty(n))
            _draw_donors(self.forest, known, references, rows, rows.copy(), frontier, donors)
            return donors

        def find(row_indices: Ints) -> Ints:
            donors, usable = draw(row_indices, present), informative[:, row_indices].T
            for pattern in np.unique(usable[~usable.all(axis=1)], axis=0):
                has_pattern = (usable == pattern).all(axis=1)
                donors[..., has_pattern] = draw(row_indices[has_pattern], present & pattern)
            return donors

        return find


class Frontier(NamedTuple):
    """The columns to draw next."""

    known: Bools
    columns: Ints
    strengths: Floats
    """Each one's dependence on its strongest known predictor, in falling order."""


@kernel
def _draw_donors(
    forest: Forest,
    present: Bools,
    references: Ints,
    rows: Bytes,
    hybrids: Bytes,
    frontier: Frontier,
    donors: Ints,
) -> None:
    n_columns, n_rows = rows.shape
    for i, reference in enumerate(references):
        for column in range(n_columns):
            frontier.known[column] = present[i, column]
            for row in range(n_rows):
                hybrids[column, row], donors[column, i, row] = rows[column, row], reference
        size = _fill_frontier(forest, frontier)
        while size:
            for column in frontier.columns[:size]:
                tree = forest.trees[column, _known_predictors(forest, column, frontier.known)]
                reference_leaf = _leaf(forest, tree, forest.bins, reference)
                quantile = _quantile(forest, column, reference_leaf, reference)
                for row in range(n_rows):
                    leaf = _leaf(forest, tree, hybrids, row)
                    donor = (
                        reference
                        if leaf == reference_leaf
                        else _at_quantile(forest, column, leaf, quantile)
                    )
                    hybrids[column, row], donors[column, i, row] = forest.bins[column, donor], donor
                frontier.known[column] = True
            size = _fill_frontier(forest, frontier)


@helper
def _fill_frontier(forest: Forest, frontier: Frontier) -> int:
    """List the absent columns that have a known predictor or, if none has, any one. Count them."""
    size, fallback = 0, -1
    for column in range(len(frontier.known)):
        if frontier.known[column]:
            continue
        fallback = column
        for predictor in forest.predictors[column]:
            if predictor >= 0 and frontier.known[predictor]:
                position, strength = size, forest.strength[column, predictor]
                while position and frontier.strengths[position - 1] < strength:
                    frontier.columns[position], frontier.strengths[position] = (
                        frontier.columns[position - 1],
                        frontier.strengths[position - 1],
                    )
                    position -= 1
                frontier.columns[position], frontier.strengths[position] = column, strength
                size += 1
                break
    if size == 0 and fallback >= 0:
        frontier.columns[0], size = fallback, 1
    return size


@helper
def _known_predictors(forest: Forest, column: int, is_known: Bools) -> int:
    known = count = 0
    for rank, predictor in enumerate(forest.predictors[column]):
        if predictor >= 0 and is_known[predictor] and count < MAX_GIVEN:
            known, count = known | 1 << rank, count + 1
    return known


@helper
def _leaf(forest: Forest, tree: Ints, bins: Bytes, row: int) -> int:
    node = forest.nodes[tree[0]]
    while node.column >= 0:
        row_bin = bins[node.column, row]
        node = forest.nodes[tree[0] + node.next + ((row_bin < node.low) | (row_bin > node.high))]
    return tree[1] + node.next


@helper
def _quantile(forest: Forest, column: int, leaf: int, reference: int) -> float:
    """Within a bin, every leaf spreads as the whole column does."""
    b, below, starts = forest.bins[column, reference], forest.below[leaf], forest.starts[column]
    within = (forest.ranks[column, reference] + 0.5 - starts[b]) / (starts[b + 1] - starts[b])
    return (below[b] + within * (below[b + 1] - below[b])) / below[BINS]


@helper
def _at_quantile(forest: Forest, column: int, leaf: int, quantile: float) -> int:
    below, starts = forest.below[leaf], forest.starts[column]
    rank, b = quantile * below[BINS], 0
    for level in range(5, -1, -1):
        b += (below[b + (1 << level)] <= rank) << level
    within = (rank - below[b]) / (below[b + 1] - below[b])
    return forest.order[column, starts[b] + int(within * (starts[b + 1] - starts[b]))]


def summaries(table: Table, column: int) -> Floats:
    """Return eight numbers for each row, whose means describe a column's distribution."""
    values, statistics = table.matrix[column], np.zeros((table.n_rows, 8))
    known = ~np.isnan(values)
    statistics[:, 7] = ~known
    if table.labelled[column]:
        statistics[np.flatnonzero(known), values[known].astype(np.int64) % 7] = 1
    else:  # Place, spread and skew, as polynomials in the rank.
        sides = [np.searchsorted(table.sorted[column], values[known], s) for s in ("left", "right")]
        centred_ranks = sum(sides) / known.sum() - 1
        statistics[known, :3] = np.polynomial.legendre.legvander(centred_ranks, 3)[:, 1:]
    return statistics


def grow(
    table: Table, bins: Bytes, target: int, statistics: Floats, given: Ints
) -> tuple[Records, Ints]:
    """Grow one column's tree. Returns its nodes, and each leaf's rows below each of the bins."""
    n_rows, labelled, redundancy = table.n_rows, table.labelled, table.redundancy
    nodes, rows = np.zeros(2 * _MAX_LEAVES + 2, dtype=NODE), np.arange(n_rows)
    counts = np.zeros((_MAX_LEAVES + 1, BINS + 1), dtype=np.int32)
    limits = max(round(5 * redundancy), -(-n_rows // _MAX_LEAVES)), _MIN_Z_SQUARED * redundancy
    scratch = np.empty((BINS + 1, 8)), np.empty(BINS, dtype=np.int64)
    size = _grow(bins, labelled, target, statistics, given, limits, rows, scratch, nodes, counts)
    return nodes[:size].copy(), counts[: (size + 1) // 2].cumsum(axis=1, dtype=np.int32)


@kernel
def _grow(
    bins: Bytes,
    labelled: Bools,
    target: int,
    statistics: Floats,
    given: Ints,
    limits: tuple[int, float],
    rows: Ints,
    scratch: tuple[Floats, Ints],
    nodes: Records,
    counts: Ints,
) -> int:
    nodes[0].stop, size, current, n_leaves = len(rows), 1, 0, 0
    while current < size:
        node, current = nodes[current], current + 1
        node_rows, node.column = rows[node.start : node.stop], -1
        if len(node_rows) >= 2 * limits[0]:
            _choose_split(node, node_rows, bins, labelled, statistics, given, limits, scratch)
        if node.column < 0:
            node.next, n_leaves = n_leaves, n_leaves + 1
            for row in node_rows:
                counts[node.next, bins[target, row] + 1] += 1
            continue
        inside = 0
        for i in range(len(node_rows)):
            node_rows[i], node_rows[inside] = node_rows[inside], node_rows[i]
            inside += node.low <= bins[node.column, node_rows[inside]] <= node.high
        nodes[size].start, nodes[size].stop = node.start, node.start + inside
        nodes[size + 1].start, nodes[size + 1].stop = node.start + inside, node.stop
        node.next, size = size, size + 2
    return size


@helper
def _choose_split(
    node: Any,
    rows: Ints,
    bins: Bytes,
    labelled: Bools,
    statistics: Floats,
    given: Ints,
    limits: tuple[int, float],
    scratch: tuple[Floats, Ints],
) -> None:
    """Take the split that shifts any summary most: a threshold, or one label against the rest.

    `limits` are the fewest rows of a leaf, and the least squared z-score.
    """
    (sums, sizes), n, (min_leaf, best) = scratch, len(rows), limits
    total = squares = broadcast(0.0)
    for row in rows:
        statistic = load(statistics, (row, 0))
        total, squares = total + statistic, squares + statistic * statistic
    mean = total / n
    precision = broadcast(1.0) / (squares / n - mean * mean + 1e-9)
    for column in given:
        for b in range(BINS):
            sizes[b] = 0
            store(sums, (b, 0), broadcast(0.0))
        for row in rows:
            b = bins[column, row]
            sizes[b] += 1
            store(sums, (b, 0), load(sums, (b, 0)) + load(statistics, (row, 0)))
        inside, count = broadcast(0.0), 0
        for b in range(BINS):
            if labelled[column]:
                inside, count = broadcast(0.0), 0
            inside, count = inside + load(sums, (b, 0)), count + sizes[b]
            if sizes[b] and min_leaf <= count <= n - min_leaf:
                excess = inside - mean * count
                store(sums, (BINS, 0), excess * excess * precision * (n / count / (n - count)))
                for z_squared in sums[BINS]:
                    if z_squared > best:
                        best, node.column = z_squared, column
                        node.low, node.high = b * labelled[column], b
