"""A network as a linear function between a row and a reference, by DeepLIFT's rescale rule.

Each activation is replaced by its secant between the two. A vector's lanes are rows.
"""

from typing import Any

import numpy as np

from shapframe._types import Floats, Ints, Singles
from shapframe.algorithms.dense.activations import LANES
from shapframe.algorithms.dense.layers import Network, Points, into_lanes
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import as_doubles, broadcast, load, store, where


@kernel
def add_steps(
    network: Network, rows: Points, references: Points, slots: Ints, weights: Floats, out: Floats
) -> None:
    """Add each player's step to `out`, (scores, slots, players, rows in whole vectors).

    Each reference has a slot and a weight.
    """
    n_features, n_units = len(network.players), rows.sums.shape[1]
    lanes = Points(
        np.empty((n_features, LANES), np.float32),
        np.empty((n_units, LANES), np.float32),
        np.empty((n_units, LANES), np.float32),
    )
    buffers = np.empty((2, max(n_features, n_units), LANES), np.float32)
    for first in range(0, len(rows.sums), LANES):
        into_lanes(rows.features, first, lanes.features)
        into_lanes(rows.sums, first, lanes.sums)
        into_lanes(rows.units, first, lanes.units)
        for reference, slot in enumerate(slots):
            for score in range(len(out)):
                _slopes(network, score, lanes, references, reference, buffers)
                for feature, player in enumerate(network.players):
                    change = load(lanes.features, (feature, 0), LANES)
                    change = change - references.features[reference, feature]
                    step = as_doubles(change * load(buffers, (1, feature, 0), LANES))
                    index = (score, slot, player, first)
                    store(out, index, load(out, index, LANES) + step * weights[reference])


@helper
def _slopes(
    network: Network,
    score: int,
    lanes: Points,
    references: Points,
    reference: int,
    buffers: Singles,
) -> None:
    """Pass a score's slopes back to the features, which end in the second of the two buffers."""
    n_layers, first = len(network.widths), len(lanes.sums)
    for layer in range(n_layers - 1, -1, -1):
        slopes, first = buffers[layer % 2, : network.n_units[layer]], first - network.widths[layer]
        for unit in range(network.n_units[layer]):
            if layer == n_layers - 1:
                slope = broadcast(network.last[score, unit], LANES)
            else:
                slope = load(slopes, (unit, 0), LANES)
            secant = _secant(lanes, references, reference, np.uint64(first + unit))
            store(slopes, (unit, 0), slope * secant)
        weights = network.lines[network.first_line[layer] + 1 : network.first_line[layer + 1]]
        _pass_back(weights, slopes, buffers[1 - layer % 2])


@helper
def _pass_back(weights: Singles, slopes: Singles, out: Singles) -> None:
    """Find `weights @ slopes`, for five inputs at a time."""
    for first in range(0, len(weights), 5):
        end = len(weights) - 1
        inputs = (
            first,
            min(first + 1, end),
            min(first + 2, end),
            min(first + 3, end),
            min(first + 4, end),
        )
        a = b = c = d = e = broadcast(np.float32(0), LANES)
        for unit in range(len(slopes)):
            slope = load(slopes, (unit, 0), LANES)
            a += slope * weights[inputs[0], unit]
            b += slope * weights[inputs[1], unit]
            c += slope * weights[inputs[2], unit]
            d += slope * weights[inputs[3], unit]
            e += slope * weights[inputs[4], unit]
        for k in range(5):
            store(out, (inputs[k], 0), (a, b, c, d, e)[k])


@helper
def _secant(lanes: Points, references: Points, reference: int, unit: Any) -> Any:
    run = load(lanes.sums, (unit, 0), LANES) - references.sums[reference, unit]
    rise = load(lanes.units, (unit, 0), LANES) - references.units[reference, unit]
    return where(broadcast(np.float32(1e-12), LANES) < run * run, rise / run, 0)
