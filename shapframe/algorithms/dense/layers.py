"""A network in float32, and the products that its kernels share.

A point is one input of the network. Each is computed by itself, so its batch changes no bit.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Floats, Ints, Singles
from shapframe.algorithms.dense import Layer
from shapframe.algorithms.dense.activations import CODES, LANES, activate
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.memory import aligned
from shapframe.runtime.simd import as_integers, load, lowest_bit, rectified, store

_NEGLIGIBLE = 1e-18
"""The weights of dead units decay to subnormal numbers, which are slow, and are taken to be 0."""


class Network(NamedTuple):
    """Its features are sorted by their players, and its widths are whole vectors."""

    lines: Singles
    """For each hidden layer, a line of its biases and then one of each input's weights."""
    first_line: Ints
    """(hidden layers + 1,)"""
    n_units: Ints
    widths: Ints
    codes: Ints
    alphas: Floats
    """These four are (hidden layers,)."""
    last: Singles
    """(scores, units): the last layer's weights."""
    bias: Floats
    """(scores,)"""
    players: Ints
    """(features,)"""
    first_feature: Ints
    """(players + 1,): each player has a run of the features."""

    @classmethod
    def of(cls, layers: Sequence[Layer], players: Ints, n_players: int) -> "Network":
        *hidden, last = layers
        n_units = np.array([len(layer.bias) for layer in hidden], dtype=np.int64)
        # An odd number of vectors puts the lines in different cache sets.
        longest = in_vectors(n_units.max()) | LANES
        matrices = [np.vstack([layer.bias, layer.weights]) for layer in hidden]
        return cls(
            _stacked(matrices, longest),
            np.cumsum([0, *map(len, matrices)], dtype=np.int64),
            n_units,
            in_vectors(n_units),
            np.array([CODES[layer.activation] for layer in hidden], dtype=np.int64),
            np.array([layer.alpha for layer in hidden], dtype=np.float64),
            _stacked([last.weights.T], in_vectors(n_units[-1])),
            last.bias,
            players.astype(np.uint64),
            np.searchsorted(players, np.arange(n_players + 1)).astype(np.uint64),
        )


class Points(NamedTuple):
    """Rows or references, each along the first axis of every field."""

    features: Singles
    sums: Singles
    """What goes into the activations, layer after layer."""
    units: Singles
    """What comes out of them."""


def in_vectors(count: Any) -> Any:
    """Round up to a multiple of `LANES`."""
    return -(-count // LANES) * LANES


def _stacked(matrices: list[Floats], width: int) -> Singles:
    stack, first = aligned((sum(map(len, matrices)), width), np.float32), 0
    for matrix in matrices:
        lines = slice(first, first := first + len(matrix))
        stack[lines, : matrix.shape[1]] = np.where(np.abs(matrix) < _NEGLIGIBLE, 0, matrix)
    return stack


@kernel
def forward(network: Network, features: Singles) -> Points:
    """Pass (points, features), in whole vectors, through the hidden layers."""
    n_points, first = len(features), 0
    sums = np.empty((n_points, network.widths.sum()), np.float32)
    units, inputs = np.empty_like(sums), features
    words = np.empty(len(network.lines) // 64 + 1, np.uint64)
    for layer, width in enumerate(network.widths):
        out = np.empty((n_points, width), np.float32)
        lines = network.lines[network.first_line[layer] : network.first_line[layer + 1]]
        multiply(inputs, n_points, lines, lines[:1], width, False, words, out)
        _copy(out, sums, first)
        activate(out, n_points, width, network.codes[layer], network.alphas[layer])
        _copy(out, units, first)
        inputs, first = out, first + width
    return Points(features, sums, units)


@helper
def _copy(part: Singles, whole: Singles, first: int) -> None:
    for point in range(len(part)):
        for unit in range(0, part.shape[1], LANES):
            store(whole, (point, first + unit), load(part, (point, unit), LANES))


@helper
def multiply(
    inputs: Singles,
    n_points: int,
    lines: Singles,
    bias: Singles,
    width: int,
    rectifies: bool,
    words: Ints,
    out: Singles,
) -> None:
    """Find `inputs @ lines[1:] + bias`, or its ReLU. `bias` has one line, or one for each point.

    A vector for each of six points fills the registers of AVX2. An input that is 0 for all six is
    skipped, as many are on a walk. `words` has room for a bit for each input.
    """
    n_inputs, end = len(lines) - 1, n_points - 1
    stride = np.uint64(len(bias) > 1)
    for first in range(0, n_points, 6):
        points = (
            np.uint64(first),
            np.uint64(min(first + 1, end)),
            np.uint64(min(first + 2, end)),
            np.uint64(min(first + 3, end)),
            np.uint64(min(first + 4, end)),
            np.uint64(min(first + 5, end)),
        )
        _mark_nonzero(inputs, points, n_inputs, words)
        for unit in range(0, width, LANES):
            a = load(bias, (stride * points[0], unit), LANES)
            b = load(bias, (stride * points[1], unit), LANES)
            c = load(bias, (stride * points[2], unit), LANES)
            d = load(bias, (stride * points[3], unit), LANES)
            e = load(bias, (stride * points[4], unit), LANES)
            f = load(bias, (stride * points[5], unit), LANES)
            for start in range(0, n_inputs, 64):
                word = words[start // 64]
                while word:
                    i = np.uint64(start + lowest_bit(word))
                    word &= word - np.uint64(1)
                    # With the index i itself, LLVM loads this line last and runs out of registers.
                    line = load(lines, (i + np.uint64(1), unit), LANES)
                    a += line * inputs[points[0], i]
                    b += line * inputs[points[1], i]
                    c += line * inputs[points[2], i]
                    d += line * inputs[points[3], i]
                    e += line * inputs[points[4], i]
                    f += line * inputs[points[5], i]
            store(out, (points[0], unit), rectified(a, rectifies))
            store(out, (points[1], unit), rectified(b, rectifies))
            store(out, (points[2], unit), rectified(c, rectifies))
            store(out, (points[3], unit), rectified(d, rectifies))
            store(out, (points[4], unit), rectified(e, rectifies))
            store(out, (points[5], unit), rectified(f, rectifies))


@helper
def _mark_nonzero(inputs: Singles, points: Any, n_inputs: int, words: Ints) -> None:
    """Set the bit of each input that is not 0 for all of the points."""
    for start in range(0, n_inputs, 64):
        word, count = np.uint64(0), min(n_inputs - start, 64)
        for i in range(0, count, LANES):
            bits = as_integers(load(inputs, (points[0], start + i), LANES))
            for k in range(1, 6):
                bits = bits | as_integers(load(inputs, (points[k], start + i), LANES))
            word |= ((bits == 0) ^ np.uint64(2**LANES - 1)) << np.uint64(i)
        words[start // 64] = word & (~np.uint64(0) >> np.uint64(64 - count))


@helper
def into_lanes(values: Singles, first: int, out: Singles) -> None:
    """Transpose the points from `first` on into (values, lanes). The last fills any spare lanes."""
    for lane in range(out.shape[1]):
        point = values[min(first + lane, len(values) - 1)]
        for i in range(len(out)):
            out[i, lane] = point[i]
