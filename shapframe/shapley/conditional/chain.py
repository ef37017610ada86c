"""Conditioning on any data: draw the absent columns one by one, each from a small tree.

A column's tree reads its strongest partners among the columns known so far. The reference's value
has some quantile in the reference's own leaf, and the draw is that quantile in the hybrid's leaf.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shapframe._types import Bools, Bytes, Floats, Ints, Records
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.threads import run
from shapframe.shapley.conditional.growing import grow, summaries
from shapframe.shapley.conditional.table import BINS, Table

PARTNERS = 8
GIVEN = 4
"""A tree reads up to 4 of a column's 8 partners. So 163 trees a column serve every coalition."""


class Forest(NamedTuple):
    strength: Floats
    """(columns, columns): how much a column tells about one whose partner it is, else 0."""
    partners: Ints
    """(columns, PARTNERS), strongest first, padded with -1."""
    trees: Ints
    """(columns, set of known partners, 2): a tree's first node, and its first histogram."""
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
        partners, kept = np.full((n, PARTNERS), -1), np.zeros((n, n))
        for column in range(n):
            ranked = np.argsort(-strength[column], kind="stable")
            own = ranked[linked[column, ranked] & (ranked != column)][:PARTNERS]
            partners[column, : len(own)] = own
            kept[column, own] = np.maximum(strength[column, own], 1e-9)

        def trees_of(column: int) -> dict[int, tuple[Records, Ints]]:
            own, described = partners[column, partners[column] >= 0], summaries(table, column)
            sets = {
                known: (known >> np.arange(len(own))) & 1 == 1 for known in range(1 << len(own))
            }
            return {
                known: grow(bins, table.labelled, column, described, own[given])
                for known, given in sets.items()
                if given.sum() <= GIVEN
            }

        trees, grown, place = np.zeros((n, 1 << PARTNERS, 2), dtype=np.int64), [], np.zeros(2, int)
        for column, found in enumerate(run(trees_of, range(n), n_jobs)):
            for known, tree in found.items():
                trees[column, known] = place
                place += len(tree[0]), len(tree[1])
                grown.append(tree)
        nodes, below = (np.concatenate(parts) for parts in zip(*grown, strict=True))
        starts = np.array([np.searchsorted(np.sort(own), np.arange(BINS + 1)) for own in bins])
        self.forest = Forest(
            kept, partners, trees, nodes, below, bins, table.ranks, table.order, starts
        )

    def donors(self, matrix: Floats, present: Bools, references: Ints) -> Callable[[Ints], Ints]:
        bins, present = self.table.bins(matrix), np.ascontiguousarray(present)

        def find(some: Ints) -> Ints:
            found = np.empty((len(bins), len(references), len(some)), dtype=np.int64)
            rows, pull = np.ascontiguousarray(bins[:, some]), np.empty(len(bins))
            _draw(self.forest, present, references, rows, rows.copy(), pull, found)
            return found

        return find


_KNOWN = -1.0


@kernel
def _draw(
    forest: Forest,
    present: Bools,
    references: Ints,
    rows: Bytes,
    hybrids: Bytes,
    pull: Floats,
    donors: Ints,
) -> None:
    n_columns, n_rows = rows.shape
    for i, reference in enumerate(references):
        for column in range(n_columns):
            pull[column] = 0
        for column in range(n_columns):
            for row in range(n_rows):
                hybrids[column, row], donors[column, i, row] = rows[column, row], reference
            if present[i, column]:
                _learn(forest, column, pull)
        for _ in range(n_columns):
            column = _strongest(pull)
            if pull[column] == _KNOWN:
                break
            tree = forest.trees[column, _known_partners(forest, column, pull)]
            home = _leaf(forest, tree, forest.bins, reference)
            share = _quantile(forest, column, home, reference)
            for row in range(n_rows):
                leaf = _leaf(forest, tree, hybrids, row)
                donor = reference if leaf == home else _at_quantile(forest, column, leaf, share)
                hybrids[column, row], donors[column, i, row] = forest.bins[column, donor], donor
            _learn(forest, column, pull)


@helper
def _learn(forest: Forest, column: int, pull: Floats) -> None:
    """Mark a column as known. `pull` is each other's strongest tie to a known one."""
    pull[column] = _KNOWN
    for other in range(len(pull)):
        if pull[other] != _KNOWN:
            pull[other] = max(pull[other], forest.strength[other, column])


@helper
def _strongest(pull: Floats) -> int:
    best = 0
    for column in range(len(pull)):
        best = column if pull[column] > pull[best] else best
    return best


@helper
def _known_partners(forest: Forest, column: int, pull: Floats) -> int:
    known = count = 0
    for place, partner in enumerate(forest.partners[column]):
        if partner >= 0 and pull[partner] == _KNOWN and count < GIVEN:
            known, count = known | 1 << place, count + 1
    return known


@helper
def _leaf(forest: Forest, tree: Ints, bins: Bytes, row: int) -> int:
    node = forest.nodes[tree[0]]
    while node.column >= 0:
        own = bins[node.column, row]
        node = forest.nodes[tree[0] + node.next + ((own < node.low) | (own > node.high))]
    return tree[1] + node.next


@helper
def _quantile(forest: Forest, column: int, leaf: int, reference: int) -> float:
    """Within a bin, every leaf spreads as the whole column does."""
    b, below, starts = forest.bins[column, reference], forest.below[leaf], forest.starts[column]
    within = (forest.ranks[column, reference] + 0.5 - starts[b]) / (starts[b + 1] - starts[b])
    return (below[b] + within * (below[b + 1] - below[b])) / below[BINS]


@helper
def _at_quantile(forest: Forest, column: int, leaf: int, share: float) -> int:
    below, starts = forest.below[leaf], forest.starts[column]
    wanted, b = share * below[BINS], 0
    for level in range(5, -1, -1):
        b += (below[b + (1 << level)] <= wanted) << level
    within = (wanted - below[b]) / (below[b + 1] - below[b])
    return forest.order[column, starts[b] + int(within * (starts[b + 1] - starts[b]))]
