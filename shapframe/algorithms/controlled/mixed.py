"""Walks through leaves that have features of several players, such as ratios.

On a walk, a feature of k players takes k − 1 values between the reference's and the row's. The
model's own steps derive those from a few hybrids, which features and draws share. Every point of
the walk is then put together from a table of the references, the row and those hybrids.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.controlled.draws import Draws
from shapframe.algorithms.controlled.leaf_sets import leaf_sets
from shapframe.algorithms.controlled.mixed_trees import Walks, Words, walk_hybrids
from shapframe.algorithms.controlled.trees import sum_steps
from shapframe.algorithms.controlled.walkers import RowScores, Walker
from shapframe.core.leaves import Leaf
from shapframe.runtime.memory import aligned
from shapframe.runtime.simd import REGISTER_BYTES as LANES
from shapframe.runtime.threads import spans
from shapframe.trees import Ensemble

_TABLE_VALUES = 1 << 21
_POINT_VALUES = 1 << 18
_FEW_PLAYERS = 4
"""Features of more players than this count as reading all of each other's, and share hybrids."""
_FEWEST_LANES = 4
"""Fewer rows are predicted point by point, since they would leave most of a vector empty."""


class _Plan(NamedTuple):
    """The hybrids that some walks need, with those of a reference side by side."""

    hybrids: Ints
    """(draws, 2, points, sets): the hybrid that has a set's features as they are at a point."""
    present: Bools
    """(players, hybrids)"""
    references: Ints


Table = list[tuple[Any, Floats]]
"""Some of the hybrids, with their features: (features, hybrids or 1, rows or 1)."""


class MixedWalker(Walker):
    """`parts` are the leaves, each with its run of the features.

    `reads` marks the players of each feature, (features, players).
    """

    exact = False
    fewest_draws = 64
    rows: Floats
    derive: Callable[[Ints], Floats]

    def __init__(
        self, parts: Sequence[tuple[Leaf, slice]], reads: Bools, references: Floats
    ) -> None:
        is_wide = reads.sum(axis=1) > _FEW_PLAYERS
        reads = np.where(is_wide[:, None], reads[is_wide].any(axis=0), reads)
        self.player_sets, feature_sets = np.unique(reads, axis=0, return_inverse=True)
        """The distinct sets of players that features read, (sets, players)."""
        self.colours = _colours(self.player_sets)
        self.leaves: list[tuple[_Points, slice]] = []
        for leaf, span in parts:
            kind: Any = _Trees if isinstance(leaf, Ensemble) else _Points
            self.leaves.append((kind(leaf, feature_sets.ravel()[span], self.player_sets), span))
        self.references, self.of_references = references, self._scores(references)
        self.rounding = sum(leaf.rounding for leaf, _ in self.leaves)

    def for_rows(self, matrix: Floats, derive: Callable[[Ints], Floats]) -> "MixedWalker":
        """The walker for these rows. `derive` gives the features of their hybrids, from picks."""
        walker = copy(self)
        walker.rows, walker.derive = matrix, derive
        return walker

    def _scores(self, matrix: Floats) -> Floats:
        return np.vstack([part.leaf.predict(matrix[span], 1).T for part, span in self.leaves])

    def solve(self, matrix: Floats) -> RowScores:
        values = np.zeros((len(self.of_references), len(self.colours), matrix.shape[1]))
        return RowScores(values, self._scores(matrix), np.arange(matrix.shape[1]))

    def walk(self, encoded: Ints, draws: Draws, path: Floats) -> None:
        plan, n_features = self._plan(draws), len(self.references)
        width = max(n_features, len(self.colours)) * len(encoded)
        if len(plan.references) * width > _TABLE_VALUES and len(draws.ranks) > 1:
            for half in spans(len(draws.ranks), (len(draws.ranks) + 1) // 2):
                self.walk(encoded, draws.part(half), path[:, half])
            return
        is_row, is_reference = plan.present.all(axis=0), ~plan.present.any(axis=0)
        between = np.flatnonzero(~(is_row | is_reference))
        rows = self.references.shape[1] + encoded
        picks = np.where(plan.present[:, between, None], rows, plan.references[between, None])
        derived = self.derive(picks.reshape(len(picks), -1))
        table = [
            (is_reference, self.references[:, plan.references[is_reference], None]),
            (is_row, self.rows[:, None, encoded]),
            (between, derived.reshape(n_features, len(between), len(encoded))),
        ]
        first = 0
        for part, span in self.leaves:
            scores = slice(first, first := first + part.leaf.n_outputs)
            starts = self.of_references[scores, draws.references]
            part.walk([(at, block[span]) for at, block in table], plan, draws, starts, path[scores])

    def _plan(self, draws: Draws) -> _Plan:
        n_draws, n_players = draws.ranks.shape
        ranks = np.stack([draws.ranks, n_players - 1 - draws.ranks], axis=1)
        # Each walk needs its reference, the row, and each set's values between the two.
        n_colours = self.colours.max() + 1
        needs = [
            np.zeros((n_draws, 2, 1, n_colours), bool),
            np.ones((n_draws, 2, 1, n_colours), bool),
        ]
        need_at = np.empty((n_draws, 2, n_players + 1, len(self.player_sets)), dtype=np.int64)
        n_needs, points = 2, np.arange(n_players + 1)[:, None]
        for number, members in enumerate(self.player_sets):
            of_members = ranks[:, :, None, members]
            turns = np.sort(of_members[:, :, 0], axis=2)[..., :-1, None]
            # A hybrid takes from the row every player that has the colour of a switched member.
            needs.append(np.zeros((*turns.shape[:3], n_colours), dtype=bool))
            needs[-1][..., self.colours[members]] = of_members <= turns
            states = np.r_[0, n_needs : (n_needs := n_needs + turns.shape[2]), 1]
            need_at[..., number] = states[(of_members < points).sum(axis=3)]
        colours = np.concatenate(needs, axis=2).reshape(-1, n_colours)
        references = draws.references.repeat(2 * n_needs)
        keys = np.hstack([references[:, None].view(np.uint8), np.packbits(colours, axis=1)])
        keys = keys.view(f"V{keys.shape[1]}").ravel()
        _, firsts, hybrids = np.unique(keys, return_index=True, return_inverse=True)
        need_at += n_needs * np.arange(2 * n_draws).reshape(n_draws, 2, 1, 1)
        return _Plan(hybrids[need_at], colours[firsts][:, self.colours].T, references[firsts])


def _colours(player_sets: Bools) -> Ints:
    """Colour the players greedily, so that no set has two of one colour.

    Then the hybrid of some colours gives every feature one of its values. Ratios mostly need two.
    """
    colours = np.full(player_sets.shape[1], -1)
    for player in np.argsort(-player_sets.sum(axis=0), kind="stable"):
        taken = set(colours[player_sets[player_sets[:, player]].any(axis=0)].tolist())
        colours[player] = next(colour for colour in count() if colour not in taken)
    return colours


class _Points:
    """Any leaf, which predicts every point. `sets` has the number of each feature's players."""

    rounding = 0.0

    def __init__(self, leaf: Leaf, sets: Ints, player_sets: Bools) -> None:
        self.leaf, self.walked, self.sets = leaf, leaf, sets

    def walk(self, table: Table, plan: _Plan, draws: Draws, starts: Floats, path: Floats) -> None:
        """Fill the path, given each walk's first scores."""
        hybrids = np.empty((len(self.sets), len(plan.references), path.shape[-1]))
        for lines, block in table:
            hybrids[:, lines] = block
        features = np.arange(len(hybrids))[:, None, None, None]
        size = max(_POINT_VALUES // (len(hybrids) * path[0, 0].size), 1)
        for span in spans(len(draws.ranks), size):
            points = hybrids[features, np.moveaxis(plan.hybrids[span][..., self.sets], 3, 0)]
            scores = self.walked.predict(points.reshape(len(hybrids), -1), 1)
            path[:, span] = scores.T.reshape(path[:, span].shape)
        path += starts[:, :, None, None, None] - path[:, :, :, :1]


class _Trees(_Points):
    """Trees as sets of leaves. A set of players takes the place of a player, and has a word."""

    def __init__(self, ensemble: Ensemble, sets: Ints, player_sets: Bools) -> None:
        super().__init__(ensemble, sets, player_sets)
        predictor = ensemble.predictor
        self.channels, edges = predictor.channels, predictor.edges
        of_edges = sets[ensemble.feature[edges["node"][edges["parent"]]]]
        self.leaf_sets = [
            leaf_sets(edges, *predictor.trees_of(output), of_edges)
            for output in range(ensemble.n_outputs)
        ]
        self.owners = [Words.of(each, player_sets) for each in self.leaf_sets]
        units = np.array([each.unit for each in self.leaf_sets])
        self.rounding = len(ensemble.roots) * units.max()
        if ensemble.value.shape[1] == 1:
            units = units[ensemble.node_outputs, None]
        # Few rows meet the same rounded leaves as many do.
        self.walked = replace(ensemble, value=np.round(ensemble.value / units) * units)

    def walk(self, table: Table, plan: _Plan, draws: Draws, starts: Floats, path: Floats) -> None:
        if (n_rows := path.shape[-1]) < _FEWEST_LANES:
            super().walk(table, plan, draws, starts, path)
            return
        (n_draws, n_players), n_lanes = draws.ranks.shape, -(-n_rows // LANES) * LANES
        ranks = aligned((max(len(self.channels), 1), len(plan.references), n_lanes), np.uint8)
        for lines, block in table:
            encoded = self.channels.encode(block.reshape(len(block), -1))[:, : block[0].size]
            ranks[:, lines, :n_rows] = encoded.reshape(len(ranks), *block.shape[1:])
        runs = np.flatnonzero(np.diff(plan.references, prepend=-1, append=-1))
        order, n_sets = np.argsort(draws.ranks, axis=1).astype(np.uint64), plan.hybrids.shape[3]
        words = aligned((n_sets + 1, np.diff(runs).max() * n_lanes), np.uint16)
        words[-1] = 0xFFFF
        walks = Walks(
            ranks.reshape(len(ranks), -1),
            plan.hybrids * n_lanes,
            runs * n_lanes,
            np.stack([order, order[:, ::-1]], axis=1),
        )
        for i, sets in enumerate(self.leaf_sets):
            steps = aligned((n_draws, 2, n_players, n_lanes), np.uint32)
            walk_hybrids(sets, self.owners[i], walks, words, steps)
            firsts = np.ascontiguousarray(starts[i])
            sum_steps(steps.view(np.int32), draws, firsts, sets.unit, 0, n_rows, path[i])
