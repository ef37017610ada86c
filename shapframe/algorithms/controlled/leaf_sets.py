"""Trees as sets of leaves, a bit for each, after QuickScorer (Lucchese et al., 2015).

A tree's leaves are dealt into groups of 31. For each player that is tested on the way to a group,
a row has one word: the leaves that its value leaves possible. A hybrid's leaf is the one bit in the
AND of its players' words, or lies in another group if no bit is left.
"""

from typing import NamedTuple

import numpy as np

from shapframe._types import Bytes, Floats, Ints, Records
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import broadcast, load, store, where
from shapframe.trees.channels import TEST_FIELDS, copy_test, passes

GROUP = 31
"""A word's highest bit stays clear, so that its entry can serve the empty set."""
CONDITION = np.dtype([("word", "i4"), ("keep", "u4"), *TEST_FIELDS], align=True)
"""A row that fails the test keeps only these bits of one of the group's words."""


class LeafSets(NamedTuple):
    values: Ints
    """(groups + 1, 32): the leaves in whole multiples of `unit`, so that their sums are exact."""
    members: Ints
    """(groups,): a bit for each of a group's leaves."""
    first_word: Ints
    """(groups + 1,)"""
    players: Ints
    """(words,)"""
    first_condition: Ints
    """(groups + 1,)"""
    conditions: Records
    unit: float


def leaf_sets(edges: Records, starts: Ints, values: Floats, players: Ints) -> LeafSets:
    """The trees that begin at `starts`, given each edge's value and player."""
    sizes = edges["end"][starts] - starts
    tree = np.repeat(np.arange(len(starts)), sizes)
    records = np.arange(len(tree)) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    is_leaf = edges["end"][records] == records + 1
    leaves, tree = records[is_leaf], tree[is_leaf]
    # A walk's steps are differences, so a tree may be shifted until its first leaf needs no bit.
    shifted = values[leaves] - values[leaves[np.searchsorted(tree, tree)]]
    leaves, tree, shifted = (array[shifted != 0] for array in (leaves, tree, shifted))
    largest = np.zeros(len(starts))
    np.maximum.at(largest, tree, np.abs(shifted))
    unit = float(largest.sum() / 2**29) or 1.0  # No walk moves further than twice their sum.
    place = (np.arange(len(tree)) - np.searchsorted(tree, tree)) % GROUP
    bounds = np.append(np.flatnonzero(place == 0), len(leaves))
    n_groups = len(bounds) - 1
    room = len(records) + n_groups * int(edges["depth"].max(initial=0))
    sets = LeafSets(
        np.zeros((n_groups + 1, GROUP + 1), dtype=np.uint32),
        (2**GROUP - 2 ** (GROUP - np.diff(bounds))).astype(np.uint32),
        np.zeros(n_groups + 1, dtype=np.int64),
        np.zeros(room, dtype=np.int64),
        np.zeros(n_groups + 1, dtype=np.int64),
        np.zeros(room, dtype=CONDITION),
        unit,
    )
    multiples = np.round(shifted / unit).astype(np.int32)
    sets.values[np.cumsum(place == 0) - 1, place + 1] = multiples.view(np.uint32)
    if n_groups:
        _list_conditions(edges, players, leaves, bounds, sets)
    return sets._replace(
        players=sets.players[: sets.first_word[-1]].copy(),
        conditions=sets.conditions[: sets.first_condition[-1]].copy(),
    )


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
                player = players[e]
                if word_of[player] < first_word:
                    word_of[player], sets.players[n_words] = n_words, player
                    n_words += 1
                if condition_of[e] < first_condition:
                    condition = sets.conditions[n_conditions]
                    copy_test(edges[e], condition)
                    condition.word, condition.keep = word_of[player] - first_word, 0xFFFFFFFF
                    condition_of[e] = n_conditions
                    n_conditions += 1
                sets.conditions[condition_of[e]].keep &= ~(1 << (GROUP - 1 - place))
                e = edges[e].parent
        sets.first_word[group + 1], sets.first_condition[group + 1] = n_words, n_conditions


@helper
def fill_words(sets: LeafSets, group: int, rows: Bytes, words: Ints, first: int) -> None:
    """Write a group's words for 64 rows, from `words[first]` on."""
    for word in range(sets.first_word[group + 1] - sets.first_word[group]):
        store(words, (first + word, 0), broadcast(sets.members[group]))
    for c in range(sets.first_condition[group], sets.first_condition[group + 1]):
        condition = sets.conditions[c]
        at = (first + condition.word, 0)
        possible = load(words, at)
        store(words, at, where(passes(rows, condition, 0), possible, possible & condition.keep))
