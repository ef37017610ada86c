"""Walks through a tree ensemble, 64 rows at a time."""

from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Bytes, Floats, Ints
from shapframe.algorithms.controlled.draws import Draws
from shapframe.algorithms.controlled.leaf_sets import LeafSets, fill_words, leaf_sets
from shapframe.algorithms.controlled.scores import Solved, Walker
from shapframe.algorithms.tree import Background, TreeEngine
from shapframe.algorithms.tree.paths import trace
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.memory import aligned
from shapframe.runtime.simd import at_highest_bit, broadcast, cut_like, load, quarter, store, where
from shapframe.trees import Ensemble

_CACHED_WORDS = 768
"""The words of so many players stay in the cache while every draw passes through them."""
_ALL = np.uint32(0xFFFFFFFF)


class TreeWalker(Walker):
    def __init__(
        self,
        ensemble: Ensemble,
        players: Ints,
        n_players: int,
        background: Background,
        n_jobs: int | None,
    ) -> None:
        self.predictor = predictor = ensemble.predictor
        outputs = list(range(ensemble.n_outputs))
        self.engine = TreeEngine(ensemble, background, players, n_players, outputs, n_jobs=n_jobs)
        self.references = predictor.channels.encode(background.matrix)
        self.of_references = predictor.margins(
            self.references, background.matrix.shape[1], n_jobs
        ).T
        tested = np.ascontiguousarray(trace(predictor, players)["player"])
        self.sets = [leaf_sets(predictor.edges, *predictor.trees_of(k), tested) for k in outputs]

    def solve(self, matrix: Floats) -> Solved:
        return Solved(*self.engine(matrix), self.predictor.channels.encode(matrix))

    def walk(self, encoded: Bytes, draws: Draws, path: Floats) -> None:
        n_draws, n_players = draws.ranks.shape
        rows, references = np.zeros((2, len(encoded), 64), dtype=np.uint8)
        rows[:, : encoded.shape[1]] = encoded
        references[:, :n_draws] = self.references[:, draws.references]
        ranks = np.zeros((n_players, 64), dtype=np.uint32)
        ranks[:, :n_draws] = draws.ranks.T
        work = Workspace.fitting(n_draws, n_players)
        for sets, starts, scores in zip(self.sets, self.of_references, path, strict=True):
            work.steps[:] = 0
            _add_steps(sets, rows, references, ranks, encoded.shape[1], work)
            _sum_steps(
                work.steps.view(np.int32), draws, starts[draws.references], sets.unit, scores
            )


class Workspace(NamedTuple):
    steps: Ints
    """(draws, 2, players, 64): what each player adds to the score. The sums wrap round."""
    row_words: Ints
    reference_words: Ints
    """(words, 64), with the draws as lanes."""
    places: Ints
    """(words, 64): each word's place in its group, in each draw's order."""
    order: Ints
    """One group's words in one draw's order."""
    remaining: Ints
    """For each direction and step, the AND of the reference's words that are still to go."""

    @classmethod
    def fitting(cls, n_draws: int, n_players: int) -> "Workspace":
        row_words, reference_words, places = aligned((3, _CACHED_WORDS + n_players, 64), np.uint32)
        return cls(
            aligned((n_draws, 2, n_players, 64), np.uint32),
            row_words,
            reference_words,
            places,
            np.empty(n_players, dtype=np.uint64),
            np.empty((2, n_players + 1), dtype=np.uint32),
        )


@kernel
def _add_steps(
    sets: LeafSets, rows: Bytes, references: Bytes, ranks: Ints, n_rows: int, work: Workspace
) -> None:
    start = 0
    while start < len(sets.members):
        stop, offset = start, sets.first_word[start]
        while stop < len(sets.members) and sets.first_word[stop] - offset < _CACHED_WORDS:
            first = sets.first_word[stop] - offset
            fill_words(sets, stop, rows, work.row_words, first)
            fill_words(sets, stop, references, work.reference_words, first)
            _fill_places(sets, stop, ranks, work.places, first)
            stop += 1
        for draw in range(len(work.steps)):
            for group in range(start, stop):
                if n_rows > 16:
                    _walk_group(sets, group, offset, draw, broadcast(_ALL), work)
                else:
                    _walk_group(sets, group, offset, draw, quarter(broadcast(_ALL)), work)
        start = stop


@helper
def _fill_places(sets: LeafSets, group: int, ranks: Ints, places: Ints, first: int) -> None:
    """Sort a group's words for 64 draws at once, by counting those that come earlier."""
    players = sets.players[sets.first_word[group] : sets.first_word[group + 1]]
    for word in range(len(players)):
        rank, place = load(ranks, (players[word], 0)), broadcast(np.uint32(0))
        for other in players:
            place = where(load(ranks, (other, 0)) < rank, place + 1, place)
        store(places, (first + word, 0), place)


@helper
def _walk_group(
    sets: LeafSets, group: int, offset: int, draw: int, full: Any, work: Workspace
) -> None:
    """`full` has every bit set, in a lane for each row."""
    first = np.uint64(sets.first_word[group] - offset)
    count = np.uint64(sets.first_word[group + 1] - sets.first_word[group])
    order, remaining, lane, one = work.order, work.remaining, np.uint64(draw), np.uint64(1)
    players, values = sets.players[offset:], load(sets.values, (group, 0))
    for word in range(first, first + count):
        order[work.places[word, lane]] = word
    ahead = behind = _ALL
    for step in range(count):
        last = count - one - step
        remaining[0, last], remaining[1, last] = ahead, behind
        ahead = np.uint32(ahead & work.reference_words[order[last], lane])
        behind = np.uint32(behind & work.reference_words[order[step], lane])
    switched = switched_back = full
    before = before_back = at_highest_bit(values, full & ahead)
    forward, backward = work.steps[draw, 0], work.steps[draw, 1]
    for step in range(count):
        word, word_back = order[step], order[count - one - step]
        switched = switched & cut_like(load(work.row_words, (word, 0)), full)
        switched_back = switched_back & cut_like(load(work.row_words, (word_back, 0)), full)
        after = at_highest_bit(values, switched & remaining[0, step])
        after_back = at_highest_bit(values, switched_back & remaining[1, step])
        at, at_back = (players[word], 0), (players[word_back], 0)
        store(forward, at, cut_like(load(forward, at), full) + (after - before))
        store(
            backward, at_back, cut_like(load(backward, at_back), full) + (after_back - before_back)
        )
        before, before_back = after, after_back


@kernel
def _sum_steps(steps: Ints, draws: Draws, starts: Floats, unit: float, path: Floats) -> None:
    n_players, n_rows = steps.shape[2], path.shape[3]
    order, total = np.empty(n_players, dtype=np.int64), np.empty(n_rows, dtype=np.int32)
    for draw in range(len(steps)):
        for player in range(n_players):
            order[draws.ranks[draw, player]] = player
        for backward in range(2):
            total[:] = 0
            path[draw, backward, 0] = starts[draw]
            for step in range(n_players):
                added = steps[draw, backward, order[n_players - 1 - step if backward else step]]
                scores = path[draw, backward, step + 1]
                for row in range(n_rows):
                    total[row] += added[row]
                    scores[row] = starts[draw] + unit * total[row]
