"""Conditioning on any data: draw the absent columns one by one, each from a small tree.

A column's tree reads its strongest predictors among the columns known so far. The reference's value
has some quantile in the reference's own leaf, and the draw is that quantile in the hybrid's leaf.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from shapframe._types import Bools, Bytes, Floats, Ints, Records
from shapframe.algorithms.enumeration import members
from shapframe.games.conditional.growing import grow, summaries
from shapframe.games.conditional.table import BINS, Table
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.threads import run

MAX_PREDICTORS = 8
MAX_GIVEN = 4
"""A tree reads up to 4 of a column's 8 predictors. So 163 trees a column serve every coalition."""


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
        for column in range(n):
            ranked = np.argsort(-strength[column], kind="stable")
            column_predictors = ranked[linked[column, ranked] & (ranked != column)][:MAX_PREDICTORS]
            predictors[column, : len(column_predictors)] = column_predictors

        trees, grown, offsets = (
            np.zeros((n, 1 << MAX_PREDICTORS, 2), dtype=np.int64),
            [],
            np.zeros(2, int),
        )
        for column in range(n):
            column_predictors = predictors[column, predictors[column] >= 0]
            sets = [
                known
                for known in range(1 << len(column_predictors))
                if known.bit_count() <= MAX_GIVEN
            ]
            given = [
                column_predictors[chosen]
                for chosen in members(np.array(sets), len(column_predictors))
            ]
            work = partial(
                grow, bins, table.labelled, column, summaries(table, column), table.redundancy
            )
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
        bins, extremes = self.table.bins(matrix), self.table.sorted[:, [0, -1]]
        informative = np.isfinite(matrix) | (matrix[..., None] == extremes[:, None]).any(axis=-1)
        informative |= np.isnan(matrix) & np.isnan(extremes[:, 1:])

        def draw(row_indices: Ints, known: Bools) -> Ints:
            donors = np.empty((len(bins), len(references), len(row_indices)), dtype=np.int64)
            rows, known = np.ascontiguousarray(bins[:, row_indices]), np.ascontiguousarray(known)
            frontier = Frontier(
                np.empty(len(bins), bool), np.empty(len(bins), np.int64), np.empty(len(bins))
            )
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
