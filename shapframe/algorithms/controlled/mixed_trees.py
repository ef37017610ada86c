"""The kernel that walks trees whose features may read several players.

The leaves that are possible at a point are the AND of a word for each set of players. A lone
player's word is the reference's until its step, and then the row's. Only the words of larger sets
have to be looked up anew at every point.
"""

from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Bools, Bytes, Ints
from shapframe.algorithms.controlled.leaf_sets import LeafSets, fill_words
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.lookup import lookup
from shapframe.runtime.simd import REGISTER_BYTES as LANES
from shapframe.runtime.simd import broadcast, load, store

_ONE = np.uint64(1)


class Words(NamedTuple):
    """Whose words each group of leaves has, numbered within the group."""

    tested: Bools
    """(groups, players): whether the group depends on the player."""
    lone: Ints
    """(groups, players): the word of that player alone, or else the number of sets."""
    shared: Ints
    """(groups, words): those of the other sets, which come first in each line."""
    n_shared: Ints

    @classmethod
    def of(cls, sets: LeafSets, player_sets: Bools) -> "Words":
        """`player_sets`, (sets, players), marks the members of what `sets` takes for players."""
        firsts, reads = sets.first_word.astype(np.int64), player_sets[sets.players]
        groups = np.arange(len(firsts) - 1).repeat(np.diff(firsts))
        numbers, is_lone = np.arange(len(groups)) - firsts[groups], reads.sum(axis=1) == 1
        tested = np.logical_or.reduceat(reads, firsts[:-1])
        lone = np.full(tested.shape, len(player_sets))
        lone[groups[is_lone], reads[is_lone].argmax(axis=1)] = numbers[is_lone]
        is_shared = np.zeros((len(tested), np.diff(firsts).max(initial=0)), dtype=bool)
        is_shared[groups, numbers] = ~is_lone
        shared = np.argsort(~is_shared, axis=1, kind="stable")
        return cls(tested, lone, shared, is_shared.sum(axis=1))


class Walks(NamedTuple):
    """What the kernel reads of some draws."""

    table: Bytes
    """(channels, hybrids × rows)"""
    columns: Ints
    """(draws, 2, points, sets): where each point's values begin in the table."""
    runs: Ints
    """Where each reference's hybrids begin in it, and where the last end."""
    orders: Ints
    """(draws, 2, players)"""


class _ListedPoints(NamedTuple):
    """The first point of one walk, and those at which one group can change."""

    numbers: Ints
    gained: Ints
    """Where the row's word is for the player whose step leads to each."""
    remaining: Ints
    """The AND of the reference's words for the players that have yet to step."""
    shared: Ints
    """(points, words): where the words of larger sets are."""


@kernel
def walk_hybrids(sets: LeafSets, owners: Words, walks: Walks, words: Ints, steps: Ints) -> None:
    """Add what each player adds to the score, (draws, 2, players, rows). The sums wrap round.

    `words`, (sets + 1, a reference's hybrids × rows), is workspace, and full of ones at its end.
    """
    n_points, flat = walks.columns.shape[2], words.ravel()
    points = _ListedPoints(
        np.zeros(n_points + 1, np.uint64),
        np.zeros(n_points, np.uint64),
        np.zeros(n_points, np.uint16),
        np.zeros((n_points, len(words)), np.uint64),
    )
    firsts = walks.columns[:, 0, 0, 0]
    for run in range(len(walks.runs) - 1):
        start, stop = walks.runs[run], walks.runs[run + 1]
        draws = np.flatnonzero((start <= firsts) & (firsts < stop))
        for group in range(len(sets.members)):
            fill_words(sets, group, walks.table[:, start:stop], words, 0)
            for draw in draws:
                for backward in range(2):
                    walk = draw, backward
                    count = _list_points(sets, owners, group, walks, walk, start, words, points)
                    _add_steps(sets, owners, group, walks, walk, flat, points, count, steps)


@helper
def _list_points(
    sets: LeafSets,
    owners: Words,
    group: int,
    walks: Walks,
    walk: Any,
    start: int,
    words: Ints,
    out: _ListedPoints,
) -> Any:
    """Return their number."""
    (draw, backward), n_players, count = walk, np.uint64(walks.orders.shape[2]), _ONE
    for step in range(n_players):  # There is no branch to mispredict.
        out.numbers[count] = step + _ONE
        count += np.uint64(owners.tested[group, walks.orders[draw, backward, step]])
    width, remaining = words.shape[1], sets.members[group]
    reference = np.uint64(walks.columns[draw, backward, 0, 0] - start)
    row = walks.columns[draw, backward, n_players, 0] - start
    for back in range(_ONE, count):
        i = count - back
        word = owners.lone[group, walks.orders[draw, backward, out.numbers[i] - _ONE]]
        out.gained[i], out.remaining[i] = word * width + row, remaining
        remaining &= words[np.uint64(word), reference]
    out.remaining[0] = remaining
    for k in range(owners.n_shared[group]):
        word = owners.shared[group, k]
        number = np.uint64(sets.players[sets.first_word[group] + np.uint64(word)])
        for point in range(count):
            column = walks.columns[draw, backward, out.numbers[point], number]
            out.shared[point, k] = word * width + column - start
    return count


@helper
def _add_steps(
    sets: LeafSets,
    owners: Words,
    group: int,
    walks: Walks,
    walk: Any,
    words: Ints,
    points: _ListedPoints,
    count: Any,
    steps: Ints,
) -> None:
    (draw, backward), leaves = walk, load(sets.tables, (group, 0))
    n_shared = np.uint64(owners.n_shared[group])
    for row in range(0, steps.shape[3], LANES):
        of_row, lane = broadcast(sets.members[group], LANES), np.uint64(row)
        before = lookup(leaves, _possible(words, points, 0, n_shared, lane, of_row))
        for i in range(_ONE, count):
            of_row = of_row & load(words, (points.gained[i] + lane,), LANES)
            after = lookup(leaves, _possible(words, points, i, n_shared, lane, of_row))
            at = (draw, backward, walks.orders[draw, backward, points.numbers[i] - _ONE], row)
            store(steps, at, load(steps, at, LANES) + (after - before))
            before = after


@helper
def _possible(
    words: Ints, points: _ListedPoints, i: int, n_shared: Any, lane: Any, of_row: Any
) -> Any:
    """The leaves that are possible at one point, for a vector of rows."""
    possible = of_row & broadcast(points.remaining[i], LANES)
    for k in range(n_shared):
        possible = possible & load(words, (points.shared[i, k] + lane,), LANES)
    return possible
