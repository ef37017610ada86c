"""Walks through trees with combined splits, 64 rows at a time or, for few rows, 64 draws.

A step looks up only the combinations that read its player, and moves only the lanes for which a
split has changed. Both kernels add in the same order, so a row's path is the same in any batch.
"""

from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.combinations import CombinedTrees
from shapframe.algorithms.combinations.predict import Predictor, fill_masks, leaf_of, read
from shapframe.algorithms.controlled.draws import Draws
from shapframe.algorithms.controlled.walkers import RowScores, Walker
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import broadcast, count_bits, lowest_bit, store, where

_ROW_COST = 12
"""With draws as the lanes, a row costs as much as so many draws do with rows as the lanes."""
_ONE = np.uint64(1)


class Readers(NamedTuple):
    """What each player and each split can change."""

    players: Ints
    """(elements,)"""
    first_combination: Ints
    """(players + 1,)"""
    combinations: Ints
    n_players: Ints
    """(combinations,): how many each reads."""
    first_use: Ints
    """(splits + 1,)"""
    trees: Ints
    bits: Ints
    """For each use of a split, its tree, and the bit that it sets in the leaf's number."""

    @classmethod
    def of(cls, trees: CombinedTrees, players: Ints, n_players: int) -> "Readers":
        players = players[trees.feature].astype(np.int64)
        player, combination = np.unique([players, _runs(trees.first_element)], axis=1)
        levels = np.argsort(trees.split, kind="stable")
        tree = _runs(trees.first_level)[levels]
        return cls(
            players,
            np.searchsorted(player, np.arange(n_players + 1)),
            np.ascontiguousarray(combination),
            np.bincount(combination),
            np.searchsorted(trees.split[levels], np.arange(len(trees.first_bucket))),
            tree,
            (1 << (levels - trees.first_level[tree])).astype(np.uint16),
        )


def _runs(firsts: Ints) -> Ints:
    """The run that each item belongs to."""
    return np.repeat(np.arange(len(firsts) - 1), np.diff(firsts))


class CombinationWalker(Walker):
    exact = False
    fewest_draws = most_rows = most_draws = 64

    def __init__(
        self,
        trees: CombinedTrees,
        players: Ints,
        n_players: int,
        references: Floats,
        n_jobs: int | None,
    ) -> None:
        self.trees, self.references, self.n_jobs = trees, references, n_jobs
        self.n_players, self.readers = n_players, Readers.of(trees, players, n_players)
        self.of_references = trees.predict(references, n_jobs).T

    def solve(self, matrix: Floats) -> RowScores:
        scores = self.trees.predict(matrix, self.n_jobs).T
        return RowScores(np.zeros((len(scores), self.n_players, matrix.shape[1])), scores, matrix)

    def walk(self, encoded: Floats, draws: Draws, path: Floats) -> None:
        trees = self.trees.predictor
        references = read(trees, self.references.take(draws.references, axis=1))
        path[:, :, :, 0] = self.of_references[:, draws.references, None, None]
        orders = np.argsort(draws.ranks, axis=1)
        walk = _walk_draws if _ROW_COST * encoded.shape[1] <= len(orders) else _walk_rows
        walk(trees, self.readers, *read(trees, encoded), *references, orders, path)


@kernel
def _walk_rows(
    trees: Predictor,
    readers: Readers,
    row_elements: Ints,
    row_masks: Ints,
    reference_elements: Ints,
    reference_masks: Ints,
    orders: Ints,
    path: Floats,
) -> None:
    n_outputs, n_draws, _, n_points, n_rows = path.shape
    everyone = ~np.uint64(0) >> np.uint64(64 - n_rows)
    elements, buckets = np.empty_like(row_elements), np.empty(n_rows, dtype=np.uint64)
    masks, new_masks = np.empty_like(row_masks), np.empty_like(row_masks)
    leaves = np.empty((n_outputs, len(trees.first_leaf) - 1, n_rows), dtype=np.uint16)
    waiting, switched = np.empty_like(readers.n_players), np.empty(n_points, dtype=np.bool_)
    scores = np.empty((n_outputs, 64))
    for draw in range(n_draws):
        for backward in range(2):
            _start(trees, reference_masks, draw, everyone, masks, leaves)
            waiting[:], switched[:] = readers.n_players, False
            scores[:, :n_rows] = path[:, draw, backward, 0]
            for step in range(1, n_points):
                player = orders[draw, n_points - 1 - step if backward else step - 1]
                switched[player] = True
                for i in range(
                    readers.first_combination[player], readers.first_combination[player + 1]
                ):
                    c = readers.combinations[i]
                    waiting[c] -= 1
                    if waiting[c]:  # Otherwise the combination is the row's own.
                        for e in range(trees.first_element[c], trees.first_element[c + 1]):
                            from_row = switched[readers.players[e]]
                            of_reference = reference_elements[e, draw]
                            for row in range(n_rows):
                                elements[e, row] = (
                                    row_elements[e, row] if from_row else of_reference
                                )
                        fill_masks(trees, c, elements, buckets, new_masks)
                    for split in range(trees.first_split[c], trees.first_split[c + 1]):
                        mask = new_masks[split] if waiting[c] else row_masks[split]
                        if mask != masks[split]:
                            _flip(trees, readers, split, mask ^ masks[split], leaves, scores)
                            masks[split] = mask
                for output in range(n_outputs):
                    for row in range(n_rows):
                        path[output, draw, backward, step, row] = scores[output, row]


@helper
def _start(
    trees: Predictor, reference_masks: Ints, draw: int, everyone: Any, masks: Ints, leaves: Ints
) -> None:
    """Put every row where the draw's reference is."""
    for split in range(len(masks)):
        masks[split] = everyone * ((reference_masks[split] >> np.uint64(draw)) & np.uint64(1))
    for tree in range(leaves.shape[1]):
        leaf = leaf_of(trees, tree, reference_masks, draw)
        for output in range(len(leaves)):
            for row in range(leaves.shape[2]):
                leaves[output, tree, row] = leaf


@kernel
def _walk_draws(
    trees: Predictor,
    readers: Readers,
    row_elements: Ints,
    row_masks: Ints,
    reference_elements: Ints,
    reference_masks: Ints,
    orders: Ints,
    path: Floats,
) -> None:
    """The same for few rows. Each lane has an order of its own, so a step moves many players."""
    n_outputs, n_draws, _, n_points, n_rows = path.shape
    elements, buckets = np.empty_like(reference_elements), np.empty(n_draws, dtype=np.uint64)
    masks, looked_up = np.empty_like(row_masks), np.empty_like(row_masks)
    leaves = np.empty((n_outputs, len(trees.first_leaf) - 1, 64), dtype=np.uint16)
    moving, switched = np.empty(n_points, dtype=np.uint64), np.empty(n_points, dtype=np.uint64)
    scores = np.empty((n_outputs, 64))
    for row, backward in np.ndindex(n_rows, 2):
        _start_lanes(trees, reference_masks, masks, leaves)
        switched[:], scores[:, :n_draws] = 0, path[:, :, backward, 0, row]
        for step in range(1, n_points):
            moving[:] = 0
            for draw in range(n_draws):
                player = orders[draw, n_points - 1 - step if backward else step - 1]
                moving[player] |= _ONE << np.uint64(draw)
            switched |= moving
            for c in range(len(readers.n_players)):
                moved, whole = np.uint64(0), ~np.uint64(0)
                for e in range(trees.first_element[c], trees.first_element[c + 1]):
                    moved |= moving[readers.players[e]]
                    whole &= switched[readers.players[e]]
                mixed = moved & ~whole
                if mixed:  # These lanes are packed together and looked up.
                    for e in range(trees.first_element[c], trees.first_element[c + 1]):
                        from_row, value = switched[readers.players[e]], row_elements[e, row]
                        _pack(mixed, from_row, value, reference_elements, e, elements)
                    fill_masks(trees, c, elements, buckets[: count_bits(mixed)], looked_up)
                for split in range(trees.first_split[c], trees.first_split[c + 1]):
                    of_row = whole * ((row_masks[split] >> np.uint64(row)) & _ONE)
                    mask = of_row | _unpacked(looked_up[split], mixed)
                    changed = (mask ^ masks[split]) & moved
                    if changed:
                        _flip(trees, readers, split, changed, leaves, scores)
                        masks[split] ^= changed
            path[:, :, backward, step, row] = scores[:, :n_draws]


@helper
def _start_lanes(trees: Predictor, reference_masks: Ints, masks: Ints, leaves: Ints) -> None:
    """Put each lane where its draw's reference is."""
    for split in range(len(masks)):
        masks[split] = reference_masks[split]
    for tree in range(leaves.shape[1]):
        leaf = broadcast(np.uint16(0))
        for level in range(trees.first_level[tree], trees.first_level[tree + 1]):
            bit = 1 << (level - trees.first_level[tree])
            leaf = where(masks[trees.split[level]], leaf | bit, leaf)
        for output in range(len(leaves)):
            store(leaves, (output, tree, 0), leaf)


@helper
def _pack(
    lanes: Any, from_row: Any, of_row: int, of_references: Ints, element: int, packed: Ints
) -> None:
    """Write an element of these lanes' hybrids, one after another."""
    for i in range(count_bits(lanes)):
        lane = np.uint64(lowest_bit(lanes))
        packed[element, i] = of_row if (from_row >> lane) & _ONE else of_references[element, lane]
        lanes &= lanes - _ONE


@helper
def _unpacked(bits: Any, lanes: Any) -> Any:
    """The lowest bits, each moved to the next of these lanes."""
    mask = np.uint64(0)
    while lanes:
        mask |= (bits & _ONE) << np.uint64(lowest_bit(lanes))
        bits, lanes = bits >> _ONE, lanes & (lanes - _ONE)
    return mask


@helper
def _flip(
    trees: Predictor, readers: Readers, split: int, changed: int, leaves: Ints, scores: Floats
) -> None:
    """Move the lanes of a mask to the other side of a split, in every tree that has it."""
    for use in range(readers.first_use[split], readers.first_use[split + 1]):
        tree, bit = readers.trees[use], readers.bits[use]
        for output in range(len(scores)):
            values = trees.value[output, trees.first_leaf[tree] :]
            in_tree, sums, rows = leaves[output, tree], scores[output], np.uint64(changed)
            while rows:
                row = np.uint64(lowest_bit(rows))
                before = in_tree[row]
                in_tree[row] = after = np.uint16(before ^ bit)
                sums[row] += values[after] - values[before]
                rows &= rows - np.uint64(1)
