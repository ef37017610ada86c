"""The margins of all of a row's hybrids, without walking each of them through the trees.

A hybrid reaches a leaf if its coalition holds every player on which the reference fails the leaf's
path, and none on which the row does. So each leaf is added once for each reference, to the least
such coalition, and sums over subsets (Yates, 1937) carry it to the others.
"""

from typing import Any

import numpy as np

from shapframe._types import Bytes, Floats, Ints, Records
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.memory import aligned
from shapframe.runtime.simd import broadcast, count_bits, load, lowest_bit, prefetch, store, where
from shapframe.trees.channels import passes
from shapframe.trees.edges import is_leaf
from shapframe.trees.predict import Predictor

_LANES = 64
_MOST_PLAYERS = 10
_MOST_KEPT = 1 << 25
"""Nodes × references. Each leaf keeps one or two bytes for each reference."""
_AHEAD = 8
"""A leaf's line is asked for so many leaves before it is read."""


class CoalitionMargins:
    """The margins of some hybrids, each given by its coalition and its reference.

    `players` has each feature's player, and `matrix` is (features, references).
    """

    def __init__(
        self,
        trees: Predictor,
        players: Ints,
        n_players: int,
        matrix: Floats,
        coalitions: Ints,
        references: Ints,
    ) -> None:
        self.trees, self.n_players = trees, n_players
        bits = 1 << np.append(players[trees.channels.features], 0)  # There is always a channel.
        self.bits = bits.astype(np.uint8 if n_players <= 8 else np.uint16)
        """For each channel, its player's bit."""
        self.depth = int(trees.edges["depth"].max(initial=0))
        self.leaves = np.flatnonzero(trees.edges["end"] == np.arange(len(trees.edges)) + 1)
        roots = trees.starts[np.searchsorted(trees.starts, self.leaves, "right") - 1]
        by_output = map(trees.trees_of, range(trees.ensemble.n_outputs))
        self.values = [values[self.leaves] * np.isin(roots, starts) for starts, values in by_output]
        self.of_references = self._failures(matrix)
        n_last = (matrix.shape[1] - 1) % _LANES + 1
        self.of_references[-1, :, n_last:] = 2**n_players - 1  # Empty lanes reach few leaves.
        block, lane = np.divmod(references, _LANES)
        self.places = ((block << n_players) + coalitions) * _LANES + lane

    @staticmethod
    def pays(trees: Predictor, n_players: int, n_references: int) -> bool:
        """Whether the sums over subsets cost less than the walks, and the references' side fits."""
        n_lanes, n_trees = max(n_references, _LANES), len(trees.trees_of(0)[0])
        fits = n_players <= _MOST_PLAYERS and len(trees.edges) * n_lanes <= _MOST_KEPT
        return fits and 1.5**n_players * n_lanes < 4 * n_references * n_trees

    def _failures(self, matrix: Floats) -> Ints:
        """(blocks of rows, leaves, 64): the players on which a row fails a leaf's path, as bits."""
        shape = -(-matrix.shape[1] // _LANES), len(self.leaves), _LANES
        failures, rows = aligned(shape, self.bits.dtype), self.trees.channels.encode(matrix)
        _find_failures(self.trees.edges, self.bits, self.depth, rows, failures)
        return failures

    def __call__(self, row: Floats) -> Floats:
        """(hybrids, outputs) for a (features, 1) row."""
        of_row = np.ascontiguousarray(self._failures(row)[0, :, 0])
        order, margins = np.argsort(of_row, kind="stable"), []
        for values, intercept in zip(self.values, self.trees.ensemble.intercept, strict=True):
            shape = len(self.of_references) + self.n_players, 1 << self.n_players, _LANES
            tables, leaves = aligned(shape), order[values[order] != 0]
            _sum_leaves(values, leaves, of_row, self.of_references, tables)
            margins.append(tables.take(self.places) + intercept)
        return np.array(margins).T


@kernel
def _find_failures(edges: Records, bits: Ints, depth: int, rows: Bytes, failures: Ints) -> None:
    on_path = np.zeros((depth + 1, _LANES), dtype=bits.dtype)
    for block in range(len(failures)):
        leaf = 0
        for e in range(len(edges)):
            edge = edges[e]
            if edge.depth:
                before, passing = (
                    load(on_path, (edge.depth - 1, 0)),
                    passes(rows, edge, _LANES * block),
                )
                store(on_path, (edge.depth, 0), where(passing, before, before | bits[edge.channel]))
            store(failures, (block, leaf, 0), load(on_path, (edge.depth, 0)))
            leaf += is_leaf(edges, e)


@kernel
def _sum_leaves(
    values: Floats, leaves: Ints, of_row: Ints, of_references: Ints, tables: Floats
) -> None:
    """Fill a table, (coalitions, 64), for each block of references. Those after them are space.

    The leaves are sorted by the row's failures, and those that fail alike share a table. As in a
    binary counter, two tables that differ in one player become one, in 2 · 3^players steps in all.
    """
    n_players, everyone = len(tables) - len(of_references), tables.shape[1] - 1
    for block in range(len(of_references)):
        failures, i = of_references[block], 0
        for absent in range(everyone + 1):
            level = block + count_bits(np.uint64(absent))
            while i < len(leaves) and of_row[leaves[i]] == absent:
                prefetch(failures, (leaves[min(i + _AHEAD, len(leaves) - 1)], 0))
                leaf = np.uint64(leaves[i])
                value, reaching = values[leaf], load(failures, (leaf, 0)) & absent == 0
                while reaching:
                    lane = np.uint64(lowest_bit(reaching))
                    tables[np.uint64(level), failures[leaf, lane], lane] += value
                    reaching &= reaching - np.uint64(1)
                i += 1
            for player in range(n_players):
                bit = 1 << player
                others = everyone & ~(absent & -bit) & ~bit
                if not absent & bit:
                    _add_subsets(tables, others, level, level, bit)
                    break
                _add_subsets(tables, others, level, level - 1, 0)
                level -= 1


@helper
def _add_subsets(tables: Floats, players: Any, source: Any, target: Any, joining: Any) -> None:
    """Add each subset's line to that of the subset with `joining`. With none, move it."""
    subset = players
    while True:
        for lane in range(0, _LANES, 8):
            line, at = load(tables, (source, subset, lane)), (target, subset | joining, lane)
            store(tables, at, load(tables, at) + line)
            if not joining:
                store(tables, (source, subset, lane), broadcast(0.0))
        if not subset:
            break
        subset = (subset - 1) & players
