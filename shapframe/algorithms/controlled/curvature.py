"""What a link's curvature adds to the steps of a control, with a mean of 0 over the orders.

Let a player's step d in the score be centred u away from the middle between the two ends. In the
reverse order that is −u, so the two gains in the output depend on u², whose mean is known: any
other two players are on the same side of it in two orders out of three.
"""

from typing import NamedTuple

from shapframe._types import Floats, Ints
from shapframe.runtime.jit import kernel
from shapframe.runtime.simd import broadcast, load, store


class Curvature(NamedTuple):
    """Both fields are (bands, rows)."""

    rise: Floats
    """By what share the link's slope is greater at a typical reach from the middle than there."""
    reach: Floats
    """The square of that distance, which is positive."""


@kernel
def bend(steps: Floats, orders: Ints, bands: Ints, curvature: Curvature) -> None:
    """Multiply each of (draws, players, rows) by 1 + κ·(u² − mean u²). The rows are whole vectors.

    The further a walk reaches, the smaller is its κ, since a link levels off.
    """
    for draw, band in enumerate(bands):
        for row in range(0, steps.shape[2], 8):
            total = squares = broadcast(0.0, 8)
            for player in range(steps.shape[1]):
                step = load(steps, (draw, player, row))
                total, squares = total + step, squares + step * step
            reach = squares / 2 + total * total / 4 + load(curvature.reach, (band, row))
            kappa, before = load(curvature.rise, (band, row)) * 2 / reach, total * -0.5
            for player in orders[draw]:
                step = load(steps, (draw, player, row))
                offset, others = before + step * 0.5, total - step
                mean = (squares - step * step) * (1 / 6) + others * others * (1 / 12)
                store(steps, (draw, player, row), step * (kappa * (offset * offset - mean) + 1))
                before += step
