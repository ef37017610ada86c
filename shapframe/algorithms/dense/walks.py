"""A network's scores along walks.

A step adds a vector to the first layer's sums. The reverse walk meets the complements of the walk's
points, and the sums of a point and of its complement add up to those of the two ends.
"""

from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Floats, Ints, Singles
from shapframe.algorithms.dense.activations import LANES, RELU, activate
from shapframe.algorithms.dense.layers import Network, Points, into_lanes, multiply
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import (
    REGISTER_BYTES,
    as_doubles,
    broadcast,
    load,
    rectified,
    store,
    transpose,
    where,
)

_ROWS = REGISTER_BYTES // 4
"""So many rows fill a register."""


class _Changes(NamedTuple):
    """The features in which a row differs from a reference, in the order of a walk."""

    features: Ints
    sizes: Singles
    points: Ints
    """The point that each leads to. The first after the reference is 0."""


@kernel
def walk(
    network: Network,
    rows: Points,
    references: Points,
    orders: Ints,
    ends: tuple[Floats, Floats],
    path: Floats,
) -> None:
    """Fill a path. `ends` has the scores of the rows and of the references, (scores, points).

    A vector's lanes are units, so one row costs as little as each of many. Only a player that
    differs makes a step, so the others gain exactly 0. The points between the ends are numbered
    from 0, and then their complements.
    """
    n_features, n_players = len(network.players), orders.shape[1]
    buffers = np.zeros((2, 2 * n_players + 8, network.lines.shape[1]), np.float32)
    units, words = buffers[1 - len(network.codes) % 2], np.empty(buffers.shape[2], np.uint64)
    indices, reached = np.empty((2, n_features), np.uint64), np.zeros(n_players + 1, np.uint64)
    changes = _Changes(indices[0], np.empty(n_features, np.float32), indices[1])
    products, scores = np.empty(len(units), np.float32), np.empty((2, n_players + 1))
    # The slopes of many features would cost a lone row more than they spare it.
    splits = len(network.codes) > 1 and network.codes[0] == RELU and n_features <= 4 * n_players
    signs = np.ones(network.widths[0], np.float32)
    slopes = np.zeros((2, splits * n_features + 1, buffers.shape[2]), np.float32)
    for draw in range(len(orders)):
        if splits:
            _split(network, references.sums[draw], signs, slopes, words)
        for row in range(path.shape[-1]):
            features = rows.features[row], references.features[draw]
            n_changes = _list_changes(network, features, orders[draw], changes, reached)
            n_between: Any = np.int64(reached[-1]) - 1
            sums = rows.sums[row], references.sums[draw]
            if splits:
                _linear_part(network, sums[1], slopes[1], changes, n_changes, n_between, buffers[1])
            while n_changes and changes.points[n_changes - 1] == n_between:
                n_changes -= 1  # The last step leads to the row, whose scores are known.
            _first_layer(network, sums, signs, changes, n_changes, n_between, buffers[0])
            _later_layers(network, buffers, 2 * n_between, splits, words)
            for score, bias in enumerate(network.bias):
                _dot(units, 2 * n_between, network.last[score], products)
                for point in range(n_between):
                    scores[0, point + 1] = products[point] + bias
                    scores[1, point + 1] = products[np.uint64(n_between + point)] + bias
                scores[0, 0] = scores[1, reached[-1]] = ends[1][score, draw]
                scores[1, 0] = scores[0, reached[-1]] = ends[0][score, row]
                for step, point in enumerate(reached):
                    path[score, draw, 0, step, row] = scores[0, point]
                    path[score, draw, 1, np.uint64(n_players - step), row] = scores[1, point]


@helper
def _list_changes(network: Network, ends: Any, order: Ints, out: _Changes, reached: Ints) -> Any:
    """Return their number. `reached` counts the steps after each player."""
    (row, reference), one = ends, np.uint64(1)
    count = n_steps = np.uint64(0)
    for rank, player in enumerate(order):
        before, feature = count, network.first_feature[np.uint64(player)]
        stop = network.first_feature[np.uint64(player + 1)]
        while feature < stop:
            size = row[feature] - reference[feature]
            out.features[count], out.sizes[count], out.points[count] = feature, size, n_steps
            count, feature = count + np.uint64(size != 0), feature + one
        reached[rank + 1] = n_steps = n_steps + np.uint64(count > before)
    return np.int64(count)


@helper
def _split(network: Network, sums: Singles, signs: Singles, slopes: Singles, words: Ints) -> None:
    """Split the first ReLUs at a reference, so that most of what is left to multiply is 0.

    For a unit that is on there, relu(z) is z + relu(−z). The terms z make the second layer's sums
    linear in the features. Their slopes go into `slopes[1]`, (features, units).
    """
    n_features, zero = len(network.players), broadcast(np.float32(0), LANES)
    for unit in range(0, len(signs), LANES):
        is_on = zero < load(sums, (unit,), LANES)
        store(signs, (unit,), where(is_on, zero - 1, 1))
        for feature in range(n_features):
            weights = load(network.lines, (feature + 1, unit), LANES)
            store(slopes, (0, feature, unit), where(is_on, weights, 0))
    second = network.lines[network.first_line[1] : network.first_line[2]]
    zeros = slopes[0, n_features:]
    multiply(slopes[0], n_features, second, zeros, network.widths[1], False, words, slopes[1])


@helper
def _linear_part(
    network: Network,
    reference: Singles,
    slopes: Singles,
    changes: _Changes,
    n_changes: int,
    n_between: int,
    out: Singles,
) -> None:
    """Find the part of the second layer's sums that `_split` has made linear."""
    for unit in range(0, network.widths[1], LANES):
        sums = start = load(reference, (network.widths[0] + unit,), LANES)
        for i in range(n_changes):
            sums += load(slopes, (changes.features[i], unit), LANES) * changes.sizes[i]
            store(out, (changes.points[i], unit), sums)
        both = start + sums
        for point in range(n_between):
            store(out, (n_between + point, unit), both - load(out, (point, unit), LANES))


@helper
def _first_layer(
    network: Network,
    ends: Any,
    signs: Singles,
    changes: _Changes,
    n_changes: int,
    n_between: int,
    out: Singles,
) -> None:
    """A ReLU is applied as the sums are stored."""
    weights, rectifies = network.lines[1:], network.codes[0] == RELU
    for unit in range(0, network.widths[0], LANES):
        sign, sums = load(signs, (unit,), LANES), load(ends[1], (unit,), LANES)
        sums, both = sums * sign, (load(ends[0], (unit,), LANES) + sums) * sign
        for i in range(n_changes):
            sums += load(weights, (changes.features[i], unit), LANES) * sign * changes.sizes[i]
            point = changes.points[i]
            store(out, (point, unit), rectified(sums, rectifies))
            store(out, (point + np.uint64(n_between), unit), rectified(both - sums, rectifies))


@helper
def _later_layers(
    network: Network, buffers: Singles, n_points: int, splits: bool, words: Ints
) -> None:
    """Lead from the first layer to the last hidden one. They take turns with the two buffers."""
    for layer, code in enumerate(network.codes):
        units, width = buffers[layer % 2], network.widths[layer]
        if layer:
            lines = network.lines[network.first_line[layer] : network.first_line[layer + 1]]
            inputs, bias = buffers[1 - layer % 2], units if splits and layer == 1 else lines[:1]
            multiply(inputs, n_points, lines, bias, width, code == RELU, words, units)
        if code != RELU:
            activate(units, n_points, width, code, network.alphas[layer])


@helper
def _dot(units: Singles, n_points: int, weights: Singles, out: Singles) -> None:
    """Find each point's weighted sum of units, for eight points at once, also beyond the last."""
    for first in range(0, n_points, 8):
        a = b = c = d = e = f = g = h = broadcast(np.float32(0), 8)
        for unit in range(0, len(weights), 8):
            line = load(weights, (unit,), 8)
            a += line * load(units, (first, unit), 8)
            b += line * load(units, (first + 1, unit), 8)
            c += line * load(units, (first + 2, unit), 8)
            d += line * load(units, (first + 3, unit), 8)
            e += line * load(units, (first + 4, unit), 8)
            f += line * load(units, (first + 5, unit), 8)
            g += line * load(units, (first + 6, unit), 8)
            h += line * load(units, (first + 7, unit), 8)
        a, b, c, d, e, f, g, h = transpose((a, b, c, d, e, f, g, h))
        store(out, (first,), ((a + b) + (c + d)) + ((e + f) + (g + h)))


@kernel
def walk_shallow(
    network: Network, rows: Points, references: Points, orders: Ints, path: Floats
) -> None:
    """Fill the path of one layer of ReLUs, whose units are never stored. The lanes are rows.

    Each feature in which any of them differs makes a step. The first step is empty.
    """
    n_features, n_players = len(network.players), orders.shape[1]
    features, sums = (
        np.zeros((n_features, _ROWS), np.float32),
        np.zeros((network.widths[0], _ROWS), np.float32),
    )
    changed, sizes = (
        np.zeros(n_features + 1, np.uint64),
        np.zeros((n_features + 1, _ROWS), np.float32),
    )
    scores, reached = (
        np.empty((n_features + 1, 2, _ROWS), np.float32),
        np.zeros(n_players + 1, np.uint64),
    )
    for first in range(0, path.shape[-1], _ROWS):
        n_rows = min(_ROWS, path.shape[-1] - first)
        into_lanes(rows.features, first, features)
        into_lanes(rows.sums, first, sums)
        for draw in range(len(orders)):
            n_steps = 0
            for rank, player in enumerate(orders[draw]):
                for feature in range(
                    network.first_feature[player], network.first_feature[player + 1]
                ):
                    size = load(features, (feature, 0), _ROWS) - references.features[draw, feature]
                    changed[n_steps + 1] = feature
                    store(sizes, (n_steps + 1, 0), size)
                    n_steps += (size != 0) != 0
                reached[rank + 1] = n_steps
            for score, bias in enumerate(network.bias):
                scores[: n_steps + 1] = 0
                ends, steps = (sums, references.sums[draw]), (changed[: n_steps + 1], sizes)
                for unit in range(0, network.n_units[0], 4):
                    _add_units(network, score, unit, ends, steps, scores)
                for step, point in enumerate(reached):
                    ahead, back = path[score, draw, 0, step], path[score, draw, 1, n_players - step]
                    _put(scores[point, 0], bias, ahead, first, n_rows)
                    _put(scores[point, 1], bias, back, first, n_rows)


@helper
def _put(scores: Singles, bias: float, out: Floats, first: int, n_rows: int) -> None:
    if n_rows == _ROWS:
        store(out, (first,), as_doubles(load(scores, (0,), _ROWS)) + bias)
    else:
        for lane in range(n_rows):
            out[first + lane] = scores[lane] + bias


@helper
def _add_units(
    network: Network, score: int, unit: int, ends: Any, steps: Any, out: Singles
) -> None:
    """Add four units to the score of each point and of its complement, (points, 2, rows)."""
    (rows, reference), (changed, sizes) = ends, steps
    first, last = network.lines[1:], network.last[score, unit:]
    weights = last[0], last[1], last[2], last[3]
    a, b = broadcast(reference[unit], _ROWS), broadcast(reference[unit + 1], _ROWS)
    c, d = broadcast(reference[unit + 2], _ROWS), broadcast(reference[unit + 3], _ROWS)
    both = (
        load(rows, (unit, 0), _ROWS) + a,
        load(rows, (unit + 1, 0), _ROWS) + b,
        load(rows, (unit + 2, 0), _ROWS) + c,
        load(rows, (unit + 3, 0), _ROWS) + d,
    )
    for i, feature in enumerate(changed):
        size, line = load(sizes, (i, 0), _ROWS), first[feature, unit:]
        a, b = a + size * line[0], b + size * line[1]
        c, d = c + size * line[2], d + size * line[3]
        _add_rectified((a, b, c, d), weights, out, (i, 0, 0))
        _add_rectified(
            (both[0] - a, both[1] - b, both[2] - c, both[3] - d), weights, out, (i, 1, 0)
        )


@helper
def _add_rectified(sums: Any, weights: Any, out: Singles, index: Any) -> None:
    score = load(out, index, _ROWS)
    for k in range(4):
        score += rectified(sums[k], True) * weights[k]
    store(out, index, score)
