"""Conditioning on any data: draw the absent columns one by one, each from a small tree.

A column's tree reads its strongest partners among the columns known so far. The reference's value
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

PARTNERS = 8
GIVEN = 4
"""A tree reads up to 4 of a column's 8 partners. So 163 trees a column serve every coalition."""


class Forest(NamedTuple):
    strength: Floats
    """(columns, columns): how much one tells about the other."""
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
        partners = np.full((n, PARTNERS), -1)
        for column in range(n):
            ranked = np.argsort(-strength[column], kind="stable")
            own = ranked[linked[column, ranked] & (ranked != column)][:PARTNERS]
            partners[column, : len(own)] = own

        trees, grown, place = np.zeros((n, 1 << PARTNERS, 2), dtype=np.int64), [], np.zeros(2, int)
        for column in range(n):
            own = partners[column, partners[column] >= 0]
            sets = [known for known in range(1 << len(own)) if known.bit_count() <= GIVEN]
            given = [own[chosen] for chosen in members(np.array(sets), len(own))]
            work = partial(grow, bins, table.labelled, column, summaries(table, column))
            for known, tree in zip(sets, run(work, given, n_jobs), strict=True):
                trees[column, known] = place
                place += len(tree[0]), len(tree[1])
                grown.append(tree)
        nodes, below = (np.concatenate(parts) for parts in zip(*grown, strict=True))
        starts = np.array([np.searchsorted(np.sort(own), np.arange(BINS + 1)) for own in bins])
        self.forest = Forest(
            strength, partners, trees, nodes, below, bins, table.ranks, table.order, starts
        )

    def donors(self, matrix: Floats, present: Bools, references: Ints) -> Callable[[Ints], Ints]:
        """A missing or infinite value of which the background has none tells nothing."""
        bins, seen = self.table.bins(matrix), self.table.sorted[:, [0, -1]]
        tells = np.isfinite(matrix) | (matrix[..., None] == seen[:, None]).any(axis=-1)
        tells |= np.isnan(matrix) & np.isnan(seen[:, 1:])

        def draw(some: Ints, known: Bools) -> Ints:
            found = np.empty((len(bins), len(references), len(some)), dtype=np.int64)
            rows, known = np.ascontiguousarray(bins[:, some]), np.ascontiguousarray(known)
            wave = Wave(
                np.empty(len(bins), bool), np.empty(len(bins), np.int64), np.empty(len(bins))
            )
            _draw(self.forest, known, references, rows, rows.copy(), wave, found)
            return found

        def find(some: Ints) -> Ints:
            found, own = draw(some, present), tells[:, some].T
            for pattern in np.unique(own[~own.all(axis=1)], axis=0):
                alike = (own == pattern).all(axis=1)
                found[..., alike] = draw(some[alike], present & pattern)
            return found

        return find


class Wave(NamedTuple):
    """The columns to draw next."""

    known: Bools
    columns: Ints
    pulls: Floats
    """Each one's tie to its strongest known partner, in falling order."""


@kernel
def _draw(
    forest: Forest,
    present: Bools,
    references: Ints,
    rows: Bytes,
    hybrids: Bytes,
    wave: Wave,
    donors: Ints,
) -> None:
    n_columns, n_rows = rows.shape
    for i, reference in enumerate(references):
        for column in range(n_columns):
            wave.known[column] = present[i, column]
            for row in range(n_rows):
                hybrids[column, row], donors[column, i, row] = rows[column, row], reference
        size = _gather(forest, wave)
        while size:
            for column in wave.columns[:size]:
                tree = forest.trees[column, _known_partners(forest, column, wave.known)]
                home = _leaf(forest, tree, forest.bins, reference)
                share = _quantile(forest, column, home, reference)
                for row in range(n_rows):
                    leaf = _leaf(forest, tree, hybrids, row)
                    donor = reference if leaf == home else _at_quantile(forest, column, leaf, share)
                    hybrids[column, row], donors[column, i, row] = forest.bins[column, donor], donor
                wave.known[column] = True
            size = _gather(forest, wave)


@helper
def _gather(forest: Forest, wave: Wave) -> int:
    """List the absent columns that have a known partner or, if none has, any one. Count them."""
    size, other = 0, -1
    for column in range(len(wave.known)):
        if wave.known[column]:
            continue
        other = column
        for partner in forest.partners[column]:
            if partner >= 0 and wave.known[partner]:
                at, pull = size, forest.strength[column, partner]
                while at and wave.pulls[at - 1] < pull:
                    wave.columns[at], wave.pulls[at] = wave.columns[at - 1], wave.pulls[at - 1]
                    at -= 1
                wave.columns[at], wave.pulls[at] = column, pull
                size += 1
                break
    if size == 0 and other >= 0:
        wave.columns[0], size = other, 1
    return size


@helper
def _known_partners(forest: Forest, column: int, is_known: Bools) -> int:
    known = count = 0
    for place, partner in enumerate(forest.partners[column]):
        if partner >= 0 and is_known[partner] and count < GIVEN:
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
