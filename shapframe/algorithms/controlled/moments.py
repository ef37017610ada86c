"""Running sums of the draws, and the regression estimator that they give.

y is a draw's estimate of a Shapley value, and c its control, whose mean is known. The differences
dy and dc between a stratum's two draws measure the variance that stratifying has left.
"""

from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.controlled.draws import Draws
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import broadcast, load, store
from shapframe.runtime.sums import total

N_SUMS = 6
_Y, _C, _YY, _YC, _CC, _CCCC = range(N_SUMS)


class Controls(NamedTuple):
    """The control is a sum of the scores' steps, each times its slope."""

    path: Floats
    steps: Floats
    """(controls, draws, players, rows): what stands in for the steps of some scores."""
    positions: Ints
    """Each score's position among those, or -1."""
    slopes: Floats
    """(bands, outputs, scores, rows)"""


@helper
def _control_gain(
    controls: Controls, score: int, draw: int, ranks: Ints, player: int, row: int, n: int
) -> Any:
    position = controls.positions[score]
    if position >= 0:
        return load(controls.steps, (position, draw, player, row), n) * 2
    return _gain(controls.path, score, draw, ranks, player, row, n)


@helper
def _gain(path: Floats, score: int, draw: int, ranks: Ints, player: int, row: int, n: int) -> Any:
    """What a player adds to a score in both directions together, for n rows."""
    ahead = np.uint64(ranks[draw, player])
    back = np.uint64(ranks.shape[1] - 1) - ahead
    after = load(path, (score, draw, 0, ahead + np.uint64(1), row), n)
    after_back = load(path, (score, draw, 1, back + np.uint64(1), row), n)
    before = load(path, (score, draw, 0, ahead, row), n)
    return (after - before) + (after_back - load(path, (score, draw, 1, back, row), n))


@kernel
def add_draws(outputs: Floats, controls: Controls, draws: Draws, sums: Floats) -> None:
    """Add the draws of the outputs' path to `sums`, (sums, outputs, players, rows)."""
    n_rows, gains = sums.shape[3], np.empty((len(controls.path), 2, 8))
    for draw in range(0, len(draws.ranks), 2):
        for player in range(draws.ranks.shape[1]):
            for row in range(0, n_rows - 7, 8):
                _add_pair(outputs, controls, draws, draw, player, row, 8, gains, sums)
            for row in range(n_rows // 8 * 8, n_rows):
                _add_pair(outputs, controls, draws, draw, player, row, 1, gains, sums)


@helper
def _add_pair(
    outputs: Floats,
    controls: Controls,
    draws: Draws,
    draw: int,
    player: int,
    row: int,
    n: int,
    gains: Floats,
    sums: Floats,
) -> None:
    """Add one stratum's two draws, for one player and n rows."""
    ranks, slopes, last_band = draws.ranks, controls.slopes, len(controls.slopes) - 1
    first, second = draws.weights[draw] / 2, draws.weights[draw + 1] / 2
    band1, band2 = min(draws.bands[draw], last_band), min(draws.bands[draw + 1], last_band)
    for score in range(len(controls.path)):
        gain1 = _control_gain(controls, score, draw, ranks, player, row, n)
        gain2 = _control_gain(controls, score, draw + 1, ranks, player, row, n)
        store(gains, (score, 0, 0), gain1 * first)
        store(gains, (score, 1, 0), gain2 * second)
    for output in range(len(outputs)):
        y1 = _gain(outputs, output, draw, ranks, player, row, n) * first
        y2 = _gain(outputs, output, draw + 1, ranks, player, row, n) * second
        c1 = c2 = broadcast(0.0, n)
        for score in range(len(controls.path)):
            c1 += load(gains, (score, 0, 0), n) * load(slopes, (band1, output, score, row), n)
            c2 += load(gains, (score, 1, 0), n) * load(slopes, (band2, output, score, row), n)
        dy, dc = y1 - y2, c1 - c2
        terms = (y1 + y2, c1 + c2, dy * dy, dy * dc, dc * dc, (dc * dc) * (dc * dc))
        for i in range(N_SUMS):
            at = (i, output, player, row)
            store(sums, at, load(sums, at, n) + terms[i])


def estimate(
    sums: Floats, n_draws: int, control: Floats, whole: Floats, follows_control: bool
) -> tuple[Floats, Floats]:
    """Values that add up to `whole`, (outputs, rows), and their variances.

    `control` is the known mean of c. `follows_control` says that a player which moves the control
    moves the output too, also if no draw has shown it yet.
    """
    y, c, yy, yc, cc, cccc = sums
    excess = c - n_draws * control
    # An excess far beyond the control's variance comes from references that no draw has met. For
    # that part the slope is taken to be 1, give or take 1.
    moves = yy > 1e-24 * total(yy + y**2, 1)[:, None]  # By more than rounding.
    unmet = np.maximum(excess**2 - 9 * cc, 0) * (follows_control | moves)
    slope = _quotient(yc + unmet, cc + unmet)
    residual = np.maximum(yy - 2 * slope * yc + slope**2 * cc, 0) * n_draws / (n_draws - 4)
    # A slope that rests on a few large draws fits them too well, and may itself be off by half.
    leverage = _quotient(cccc, cc**2)
    variances = (residual + unmet + leverage * (slope * excess) ** 2 / 4) / n_draws**2
    values = (y - slope * excess) / n_draws
    # Each player has its own slope, so the values miss the total a little. The least certain
    # take most of the gap, and an ignored player none.
    doubt = variances + 1e-12 * values**2
    correction = _quotient(doubt, total(doubt, 1)[:, None])
    correction *= (whole - total(values, 1))[:, None]
    return values + correction, np.maximum(variances, correction**2)


def _quotient(part: Floats, whole: Floats) -> Floats:
    return np.divide(part, whole, out=np.zeros(part.shape), where=whole > 0)
