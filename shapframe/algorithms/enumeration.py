"""Exact values from every coalition. Nothing here knows of trees."""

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


def coalition_worth(
    predict: PredictHybrids,
    row_keys: Ints,
    reference_keys: Ints,
    weights: Floats,
    advance: ProgressCallback = silent,
) -> Floats:
    """The weighted mean output of every coalition: (outputs, rows, 2^players).

    Keys, (players, rows), are random 64-bit numbers that equal values share. With them each
    distinct hybrid is evaluated once, which on discrete data saves nearly all the work.
    """
    (n_players, n_rows), n_references = row_keys.shape, len(weights)
    batch, parts = batch_size(n_players), []
    for block in spans(1 << n_players, max(1, 4 * batch // (n_rows + n_references))):
        present = members(np.arange(block.start, block.stop), n_players)
        rows, references = _classes(present, row_keys), _classes(~present, reference_keys)
        mass = np.bincount(references.of.ravel(), np.tile(weights, len(present)))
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
                references.example[reference],
            )
            means.append(np.add.reduceat(predict(picks) * mass[reference, None], starts))
            advance(len(starts) / len(count) * len(present) / (1 << n_players))
        parts.append(np.concatenate(means)[rows.of].T)
    return np.concatenate(parts, axis=-1)
