"""Walks through a tree ensemble.

One kernel has rows as a vector's lanes, and the other, for few rows, has draws. Both add the same
integers, so a row's path is the same in any batch and on any processor.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Bytes, Floats, Ints, Records
from shapframe.algorithms.controlled.draws import Draws
from shapframe.algorithms.controlled.leaf_sets import LeafSets, fill_words, leaf_sets
from shapframe.algorithms.controlled.walkers import RowScores, Walker
from shapframe.algorithms.tree import Background, TreeEngine
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.lookup import lookup
from shapframe.runtime.memory import aligned
from shapframe.runtime.simd import REGISTER_BYTES as LANES
from shapframe.runtime.simd import broadcast, load, store, where
from shapframe.trees import Ensemble

_CACHED_WORDS = 256
"""So many words stay in the cache while every draw passes through them."""
_ALL, _ONE = np.uint16(0xFFFF), np.uint64(1)
_STEP = np.dtype(
    [
        ("switched", "u4"),  # Where its vector starts in `Workspace.switched`.
        ("player", "u2"),
        ("remaining", "u2"),  # The AND of the reference's words that are still to go.
    ]
)


class TreeWalker(Walker):
    fewest_draws, most_draws = 32, 320

    def __init__(
        self,
        ensemble: Ensemble,
        players: Ints,
        n_players: int,
        background: Background,
        n_jobs: int | None,
    ) -> None:
        outputs = list(range(ensemble.n_outputs))
        self.engine = TreeEngine(ensemble, background, players, n_players, outputs, n_jobs=n_jobs)
        self.predictor, self.of_references = ensemble.predictor, self.engine.of_references

    @cached_property
    def sets(self) -> list[LeafSets]:
        edges, players = self.predictor.edges, np.ascontiguousarray(self.engine.steps["player"])
        return [leaf_sets(edges, *self.predictor.trees_of(k), players) for k in self.engine.outputs]

    @cached_property
    def rounding(self) -> float:  # type: ignore[override]
        return len(self.predictor.starts) * max(sets.unit for sets in self.sets)

    def solve(self, matrix: Floats) -> RowScores:
        encoded = self.predictor.channels.encode(matrix)[:, : matrix.shape[1]]
        return RowScores(*self.engine(matrix), encoded)

    def walk(self, encoded: Bytes, draws: Draws, path: Floats) -> None:
        (n_draws, n_players), n_rows = draws.ranks.shape, encoded.shape[1]
        references = _padded(self.engine.references[:, draws.references])
        ranks = _padded(draws.ranks.T.astype(np.int16))
        # The rows beyond the last whole vector take the draws as lanes if that is cheaper. Such a
        # lane costs about twice as much, but fewer stay empty.
        remainder = n_rows % LANES
        is_cheaper = 2 * remainder * ranks.shape[1] <= LANES * n_draws
        cut = n_rows - remainder if is_cheaper else n_rows
        for by_rows, start, stop in ((True, 0, cut), (False, cut, n_rows)):
            if start == stop:
                continue
            rows, walk = _padded(encoded[:, start:stop]), _walk_rows if by_rows else _walk_draws
            work = Workspace.fitting(rows.shape[1], ranks.shape[1], n_players, by_rows)
            outer, lanes = (n_draws, rows.shape[1]) if by_rows else (stop - start, ranks.shape[1])
            for sets, starts, scores in zip(self.sets, self.of_references, path, strict=True):
                steps = aligned((outer, 2, n_players, lanes), np.uint32)
                walk(sets, rows, references, ranks, work, steps)
                steps = steps if by_rows else np.ascontiguousarray(steps.swapaxes(0, 3)[:n_draws])
                firsts = starts[draws.references]
                sum_steps(steps.view(np.int32), draws, firsts, sets.unit, start, stop, scores)


def _padded(matrix: Any) -> Any:
    """A copy with whole vectors along its last axis."""
    padded = aligned((len(matrix), -(-matrix.shape[1] // LANES) * LANES), matrix.dtype)
    padded[:, : matrix.shape[1]] = matrix
    return padded


class Workspace(NamedTuple):
    row_words: Ints
    """(words, rows)"""
    reference_words: Ints
    """(words, draws)"""
    places: Ints
    """(words, draws): each word's place in its group, in each draw's order."""
    order: Ints
    """Some of one group's words."""
    listed: Records
    """(2, steps): for each direction, the steps that can change a row's leaf, the last first."""
    switched: Ints
    """For each direction and step, a vector: the AND of the rows' words so far."""

    @classmethod
    def fitting(cls, n_rows: int, n_draws: int, n_players: int, by_rows: bool) -> "Workspace":
        n_words = n_players + by_rows * _CACHED_WORDS
        return cls(
            aligned((n_words, n_rows + LANES), np.uint16),  # Words fall in different cache sets.
            aligned((n_words, n_draws), np.uint16),
            aligned((n_words, n_draws), np.uint16),
            np.empty(n_players, dtype=np.uint64),
            np.empty((2, n_players + 1), dtype=_STEP),
            aligned((2 * n_players * LANES,), np.uint16),
        )


@kernel
def _walk_rows(
    sets: LeafSets, rows: Bytes, references: Bytes, ranks: Ints, work: Workspace, steps: Ints
) -> None:
    """Add what each player adds to the score, (draws, 2, players, rows). The sums wrap round."""
    start = 0
    while start < len(sets.members):
        stop, offset = start, sets.first_word[start]
        while stop < len(sets.members) and sets.first_word[stop] - offset < _CACHED_WORDS:
            first = np.int64(sets.first_word[stop] - offset)
            fill_words(sets, stop, rows, work.row_words, first)
            fill_words(sets, stop, references, work.reference_words, first)
            _fill_places(sets, stop, ranks, work.places, first)
            stop += 1
        for draw in range(np.uint64(len(steps))):
            for group in range(start, stop):
                _walk_group(sets, group, offset, draw, work, steps[draw])
        start = stop


@helper
def _fill_places(sets: LeafSets, group: int, ranks: Ints, places: Ints, first: Any) -> None:
    """Sort a group's words for a vector of draws at once, by counting those that come earlier."""
    players = sets.players[sets.first_word[group] : sets.first_word[group + 1]]
    for draw in range(0, ranks.shape[1], LANES):
        for word in range(len(players)):
            rank, place = load(ranks, (players[word], draw), LANES), broadcast(np.uint16(0), LANES)
            for other in players:
                place = where(load(ranks, (other, draw), LANES) < rank, place + 1, place)
            store(places, (first + word, draw), place)


@helper
def _walk_group(
    sets: LeafSets, group: int, offset: Any, draw: Any, work: Workspace, steps: Ints
) -> None:
    """One group in both directions, for every row."""
    first, count = sets.first_word[group], sets.first_word[group + 1] - sets.first_word[group]
    order, width = work.order, np.uint64(LANES)
    for word in range(first - offset, first - offset + count):
        order[np.uint64(work.places[word, draw])] = word
    ahead = behind = _ALL, np.uint64(0)
    for i in range(count):
        place = count - _ONE - i
        ahead = _list_step(sets, offset, order[place], draw, place, *ahead, work, 0)
        behind = _list_step(sets, offset, order[i], draw, count + place, *behind, work, 1)
    table = load(sets.tables, (group, 0))
    of_reference = lookup(table, broadcast(ahead[0], LANES))
    for row in range(0, steps.shape[2], LANES):
        forward = backward = broadcast(_ALL, LANES)
        for i in range(count):
            forward = forward & load(work.row_words, (order[i], row), LANES)
            backward = backward & load(work.row_words, (order[count - _ONE - i], row), LANES)
            store(work.switched, (i * width,), forward)
            store(work.switched, ((count + i) * width,), backward)
        _take_steps(table, of_reference, work.listed[0], ahead[1], row, work.switched, steps[0])
        _take_steps(table, of_reference, work.listed[1], behind[1], row, work.switched, steps[1])


@helper
def _list_step(
    sets: LeafSets,
    offset: Any,
    word: Any,
    draw: Any,
    place: Any,
    remaining: Any,
    count: Any,
    work: Workspace,
    direction: int,
) -> tuple[Any, Any]:
    """List a step, unless the reference's remaining words rule out every leaf that it tests.

    It returns `remaining` and `count` for the step before. There is no branch to mispredict.
    """
    step = work.listed[direction, count]
    step.switched, step.player = place * np.uint64(LANES), sets.players[offset + word]
    step.remaining = remaining
    count += np.uint64(remaining & sets.tested[offset + word] != 0)
    return np.uint16(remaining & work.reference_words[word, draw]), count


@helper
def _take_steps(
    table: Any, before: Any, listed: Records, count: Any, row: int, switched: Ints, steps: Ints
) -> None:
    for i in range(count):
        step = listed[count - _ONE - i]
        after = lookup(table, load(switched, (step.switched,), LANES) & step.remaining)
        store(steps, (step.player, row), load(steps, (step.player, row), LANES) + (after - before))
        before = after


@kernel
def _walk_draws(
    sets: LeafSets, rows: Bytes, references: Bytes, ranks: Ints, work: Workspace, steps: Ints
) -> None:
    """The same for few rows, (rows, 2, players, draws). Each lane has an order of its own.

    So a step is not taken from the one before it. A player's step is found from the words of the
    other players, each the row's or the reference's according to its rank.
    """
    for group in range(len(sets.members)):
        fill_words(sets, group, rows, work.row_words, 0)
        fill_words(sets, group, references, work.reference_words, 0)
        players = sets.players[sets.first_word[group] : sets.first_word[group + 1]]
        table = load(sets.tables, (group, 0))
        for row in range(np.uint64(len(steps))):
            for draw in range(0, ranks.shape[1], LANES):
                reachable, count = _deciding_words(len(players), row, draw, work)
                words = work.order[:count]
                for i in range(count):
                    _add_step(table, players, reachable, words, i, row, draw, ranks, work, steps)


@helper
def _deciding_words(n_words: int, row: Any, draw: int, work: Workspace) -> tuple[Any, Any]:
    """List the words in which row and reference differ on a leaf that some hybrid can reach.

    It returns those leaves, and the number of words in `work.order`.
    """
    reachable, count = broadcast(_ALL, LANES), np.uint64(0)
    for word in range(np.uint64(n_words)):
        either = load(work.reference_words, (word, draw), LANES) | work.row_words[word, row]
        reachable = reachable & either
    for word in range(np.uint64(n_words)):
        differing = load(work.reference_words, (word, draw), LANES) ^ work.row_words[word, row]
        work.order[count] = word
        count += np.uint64(bool(reachable & differing != 0))
    return reachable, count


@helper
def _add_step(
    table: Any,
    players: Ints,
    reachable: Any,
    words: Ints,
    position: Any,
    row: Any,
    draw: int,
    ranks: Ints,
    work: Workspace,
    steps: Ints,
) -> None:
    """Add the step of the word at this position among the deciding ones."""
    word = words[position]
    player = players[word]
    rank, forward, backward = load(ranks, (player, draw), LANES), reachable, reachable
    for i in range(np.uint64(len(words) - 1)):
        other = words[i + np.uint64(i >= position)]
        earlier = load(ranks, (players[other], draw), LANES) < rank
        of_row = broadcast(work.row_words[other, row], LANES)
        of_reference = load(work.reference_words, (other, draw), LANES)
        forward = forward & where(earlier, of_row, of_reference)
        backward = backward & where(earlier, of_reference, of_row)
    of_reference = load(work.reference_words, (word, draw), LANES)
    for direction, possible in enumerate((forward, backward)):
        after = lookup(table, possible & work.row_words[word, row])
        before, at = lookup(table, possible & of_reference), (row, direction, player, draw)
        store(steps, at, load(steps, at, LANES) + (after - before))


@kernel
def sum_steps(
    steps: Ints, draws: Draws, starts: Floats, unit: float, first: int, stop: int, path: Floats
) -> None:
    """Fill the path of the rows from `first` to `stop`."""
    n_players, n_rows = steps.shape[2], stop - first
    order, total = np.empty(n_players, dtype=np.int64), np.empty(n_rows, dtype=np.int32)
    for draw in range(len(steps)):
        start = starts[draw]
        for player in range(n_players):
            order[draws.ranks[draw, player]] = player
        for backward in range(2):
            total[:] = 0
            path[draw, backward, 0, first:stop] = start
            for step in range(n_players):
                added = steps[draw, backward, order[n_players - 1 - step if backward else step]]
                scores = path[draw, backward, step + 1, first:stop]
                for row in range(n_rows):
                    total[row] += added[row]
                    scores[row] = start + unit * total[row]
