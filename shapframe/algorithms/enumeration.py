"""Exact values from every coalition. Nothing here knows of trees."""

from functools import lru_cache
from math import comb
from typing import NamedTuple

import numpy as np

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.value_function import PredictHybrids, batch_size, without_noise
from shapframe.runtime.progress import ProgressCallback, silent
from shapframe.runtime.threads import cuts, spans

MAX_PLAYERS = 20
MAX_MODEL_ROWS = 100_000_000
"""For one explained row: coalitions × distinct references."""


def members(coalitions: Ints, n_players: int) -> Bools:
    """Coalitions, numbered by their players' bits, as (coalitions, players)."""
    return (coalitions[:, None] >> np.arange(n_players)) & 1 == 1


def _sizes(n_players: int) -> Ints:
    sizes = np.zeros(1, dtype=np.int64)
    for _ in range(n_players):
        sizes = np.concatenate([sizes, sizes + 1])
    return sizes


def _gains(worth: Floats, player: int) -> Floats:
    """What a player adds to each coalition of the others, along the last axis."""
    halves = worth.reshape(*worth.shape[:-1], -1, 2, 1 << player)
    return (halves[..., 1, :] - halves[..., 0, :]).reshape(*worth.shape[:-1], -1)


@lru_cache(4)
def _weights(n_others: int) -> Floats:
    """Shapley's weight of each coalition of the other players."""
    by_size = [1 / ((n_others + 1) * comb(n_others, size)) for size in range(n_others + 1)]
    return np.array(by_size)[_sizes(n_others)]


def _mean(gains: Floats, weights: Floats) -> Floats:
    """Unlike a matrix product, this rounds a row alike in a batch of any size."""
    return np.multiply(gains, weights, order="C").sum(axis=-1)


def shapley_values(worth: Floats) -> Floats:
    """From every coalition's worth, (outputs, rows, 2^players), to (outputs, players, rows)."""
    n = worth.shape[-1].bit_length() - 1
    weights = _weights(n - 1)
    values = np.stack([_mean(_gains(worth, player), weights) for player in range(n)], axis=1)
    return without_noise(values, np.abs(worth).max(axis=-1)[:, None])


def interaction(worth: Floats, earlier: int, later: int) -> Floats:
    """The Shapley interaction index of two players: (outputs, rows)."""
    index = _mean(_gains(_gains(worth, later), earlier), _weights(worth.shape[-1].bit_length() - 3))
    return without_noise(index, np.abs(worth).max(axis=-1))


class _Classes(NamedTuple):
    """Rows that agree on a set of players, for each of several sets."""

    of: Ints
    """(sets, rows): each row's class."""
    example: Ints
    """(classes,): a row of each."""
    counts: Ints
    """(sets,): the number of classes."""


def _classes(sets: Bools, keys: Ints) -> _Classes:
    digests = sets.astype(np.uint64) @ keys
    order = np.argsort(digests, axis=1, kind="stable")
    ordered = np.take_along_axis(digests, order, axis=1)
    first = np.ones(digests.shape, dtype=bool)
    first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    of = np.empty(digests.shape, dtype=np.int64)
    np.put_along_axis(of, order, np.cumsum(first).reshape(first.shape) - 1, axis=1)
    return _Classes(of, order[first], first.sum(axis=1))


class References:
    """The distinct references.

    Keys, (players, rows), are random 64-bit numbers that equal values share. With them each
    distinct hybrid is evaluated once, which on discrete data saves nearly all the work.
    """

    def __init__(self, keys: Ints, weights: Floats) -> None:
        _, first, places = np.unique(keys.sum(axis=0), return_index=True, return_inverse=True)
        self.positions, self.places = first, places
        """Where each stands among all the references, and which of them each of all is."""
        self.keys, self.weights = keys[:, first], np.bincount(places, weights)

    def classes(self, present: Bools) -> tuple[_Classes, Floats]:
        """Those that agree on the players whom each coalition lacks, and each class's weight."""
        classes = _classes(~present, self.keys)
        masses = np.bincount(classes.of.ravel(), np.tile(self.weights, len(present)))
        return classes, np.asarray(masses, np.float64)


class Hybrids:
    """The distinct hybrids of one row. They are the same for every row, so they are listed once."""

    def __init__(self, references: References) -> None:
        coalitions = np.arange(1 << len(references.keys))
        classes, self._masses = references.classes(members(coalitions, len(references.keys)))
        self.of = classes.of
        """(coalitions, distinct references): the hybrid that they make."""
        self.coalitions, self.references = coalitions.repeat(classes.counts), classes.example
        self._starts = np.cumsum(classes.counts) - classes.counts

    def worth(self, outputs: Floats) -> Floats:
        """From (rows, hybrids, outputs) to what `coalition_worth` gives, to the last bit."""
        means = [np.add.reduceat(each * self._masses[:, None], self._starts) for each in outputs]
        return np.array(means).transpose(2, 0, 1)


def coalition_worth(
    predict: PredictHybrids,
    row_keys: Ints,
    distinct: References,
    advance: ProgressCallback = silent,
) -> Floats:
    """The weighted mean output of every coalition: (outputs, rows, 2^players)."""
    (n_players, n_rows), n_references = row_keys.shape, len(distinct.places)
    batch, parts = batch_size(n_players), []
    for block in spans(1 << n_players, max(1, 4 * batch // (n_rows + len(distinct.weights)))):
        present = members(np.arange(block.start, block.stop), n_players)
        rows, (references, mass) = _classes(present, row_keys), distinct.classes(present)
        examples = distinct.positions[references.example]
        coalition = np.repeat(np.arange(len(present)), rows.counts)
        first = (np.cumsum(references.counts) - references.counts)[coalition]
        count, means = references.counts[coalition], []
        for classes in cuts(count, batch):  # Each class of rows meets its coalition's references.
            starts = np.cumsum(count[classes]) - count[classes]
            row = np.repeat(np.arange(classes.start, classes.stop), count[classes])
            reference = np.arange(len(row)) + np.repeat(first[classes] - starts, count[classes])
            picks = np.where(
                present.T[:, coalition[row]],
                n_references + rows.example[row],
                examples[reference],
            )
            means.append(np.add.reduceat(predict(picks) * mass[reference, None], starts))
            advance(len(starts) / len(count) * len(present) / (1 << n_players))
        parts.append(np.concatenate(means)[rows.of].T)
    return np.concatenate(parts, axis=-1)
