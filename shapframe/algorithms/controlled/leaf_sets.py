"""Trees as sets of leaves, a bit for each, after QuickScorer (Lucchese et al., 2015).

A tree's leaves are cut into groups of at most 16. For each player that is tested on the way to a
group, a row has one word: the leaves that its value leaves possible. A hybrid's leaf is the one bit
in the AND of its players' words, or lies in another group if no bit is left.
"""

from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Bytes, Floats, Ints, Records
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.lookup import BITS, lookup_tables
from shapframe.runtime.simd import REGISTER_BYTES as LANES
from shapframe.runtime.simd import broadcast, load, store, where
from shapframe.trees.channels import TEST_FIELDS, copy_test

CONDITION = np.dtype([("word", "u4"), ("keep", "u2", 2), *TEST_FIELDS], align=True)
"""A split, with the bits of one word that a row keeps if it goes left, and if it goes right."""
_GROUP_COST = 3
"""What one more group costs a walk, as a number of tests."""


class LeafSets(NamedTuple):
    tables: Bytes
    """(groups, 64): the leaves in whole multiples of `unit`, so that their sums are exact."""
    members: Ints
    """(groups,): a bit for each of a group's leaves."""
    first_word: Ints
    """(groups + 1,)"""
    players: Ints
    """(words,)"""
    tested: Ints
    """(words,): the leaves whose paths test the word's player."""
    first_condition: Ints
    """(groups + 1,)"""
    conditions: Records
    unit: float


def leaf_sets(edges: Records, starts: Ints, values: Floats, players: Ints) -> LeafSets:
    """The trees that begin at `starts`, given each edge's value and player."""
    sizes = edges["end"][starts] - starts
    tree = np.repeat(np.arange(len(starts)), sizes)
    records = np.arange(len(tree)) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    counts = (values[records] != 0) & (sizes[tree] > 1)  # Only leaves have values.
    leaves, tree = records[counts], tree[counts]
    largest = np.zeros(len(starts))
    np.maximum.at(largest, tree, np.abs(values[leaves]))
    unit = float(largest.sum() / (2**30 - len(starts))) or 1.0  # No walk moves twice that far.
    bounds = _cut(edges, leaves, tree)
    n_groups, lengths = len(bounds) - 1, np.diff(bounds)
    multiples = np.zeros((n_groups, BITS), dtype=np.int64)
    multiples[np.arange(BITS) < lengths[:, None]] = np.round(values[leaves] / unit)
    most = len(records) + n_groups * int(edges["depth"].max(initial=0))
    sets = LeafSets(
        lookup_tables(multiples),
        (2**lengths - 1).astype(np.uint16),
        np.zeros(n_groups + 1, dtype=np.uint64),
        np.zeros(most, dtype=np.uint64),
        np.zeros(most, dtype=np.uint16),
        np.zeros(n_groups + 1, dtype=np.uint64),
        np.zeros(most, dtype=CONDITION),
        unit,
    )
    if n_groups:
        _list_conditions(edges, players, leaves, bounds, sets)
    return sets._replace(
        players=sets.players[: sets.first_word[-1]].copy(),
        tested=sets.tested[: sets.first_word[-1]].copy(),
        conditions=sets.conditions[: sets.first_condition[-1]].copy(),
    )


@kernel
def _cut(edges: Records, leaves: Ints, trees: Ints) -> Ints:
    """The groups' bounds among the leaves, such that the fewest tests stand in two groups."""
    cost, previous = np.zeros(len(leaves) + 1, np.int64), np.zeros(len(leaves) + 1, np.int64)
    for stop in range(1, len(leaves) + 1):
        best = stop - 1
        for start in range(stop - 2, max(stop - BITS, 0) - 1, -1):
            if trees[start] == trees[stop - 1] and cost[start] <= cost[best]:
                best = start
        previous[stop], cost[stop] = best, cost[best] + _GROUP_COST
        if stop < len(leaves) and trees[stop] == trees[stop - 1]:
            e = leaves[stop]
            while e > leaves[stop - 1]:  # Up to the last split that both sides of the cut pass.
                e = edges[e].parent
            cost[stop] += edges[e].depth + 1
    bounds, first = np.full(len(leaves) + 1, len(leaves)), len(leaves)
    while bounds[first]:
        bounds[first - 1] = previous[bounds[first]]
        first -= 1
    return bounds[first:]


@kernel
def _list_conditions(
    edges: Records, players: Ints, leaves: Ints, bounds: Ints, sets: LeafSets
) -> None:
    condition_of, word_of = np.full(len(edges), -1), np.full(players.max() + 2, -1)
    n_words = n_conditions = 0
    for group in range(len(bounds) - 1):
        first_word, first_condition = n_words, n_conditions
        for place in range(bounds[group + 1] - bounds[group]):
            e = leaves[bounds[group] + place]
            while edges[e].depth:
                player, split = players[e], edges[e].parent
                if word_of[player] < first_word:
                    word_of[player], sets.players[n_words] = n_words, player
                    n_words += 1
                if condition_of[split] < first_condition:
                    condition = sets.conditions[n_conditions]
                    copy_test(edges[split + 1], condition)
                    condition.word = word_of[player] - first_word
                    condition.keep[0] = condition.keep[1] = sets.members[group]
                    condition_of[split] = n_conditions
                    n_conditions += 1
                is_left = np.int64(e == split + 1)  # Then a row that goes right loses the leaf.
                sets.conditions[condition_of[split]].keep[is_left] &= ~(1 << place)
                sets.tested[word_of[player]] |= 1 << place
                e = split
        sets.first_word[group + 1], sets.first_condition[group + 1] = n_words, n_conditions


@helper
def fill_words(sets: LeafSets, group: int, rows: Bytes, words: Ints, first: Any) -> None:
    """Write a group's words for some rows, from `words[first]` on. Both are padded to `LANES`."""
    for word in range(first, first + np.int64(sets.first_word[group + 1] - sets.first_word[group])):
        for row in range(0, rows.shape[1], LANES):
            store(words, (word, row), broadcast(sets.members[group], LANES))
    for c in range(sets.first_condition[group], sets.first_condition[group + 1]):
        test = sets.conditions[c]
        channel, offset, mask, limit = test.channel, test.offset, test.mask, test.limit
        target, left, right = first + np.int64(test.word), test.keep[0], test.keep[1]
        for row in range(0, rows.shape[1], LANES):
            goes_left = (load(rows, (channel, row), LANES) - offset) & mask <= limit
            kept = where(goes_left, broadcast(left, LANES), right)
            store(words, (target, row), load(words, (target, row), LANES) & kept)
