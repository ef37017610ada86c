"""The logistic function for the samplers' millions of hybrids, several times NumPy's speed."""

import numpy as np

from shapframe._types import Floats
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import broadcast, load, store, where

_LIMIT, _SQUARINGS = 40.0, 9


def fast_expit(margins: Floats) -> Floats:
    """Good to 1e-11 of each value, for finite margins, which are clipped at ±40."""
    probabilities = np.empty_like(margins, dtype=np.float64)
    _expit(np.ravel(margins, "K").astype(np.float64, copy=False), np.ravel(probabilities, "K"))
    return probabilities


@kernel
def _expit(margins: Floats, out: Floats) -> None:
    for first in range(0, len(margins) - 31, 32):  # Several registers hide each step's latency.
        _expit_at(margins, out, first, 32)
    for first in range(len(margins) // 32 * 32, len(margins)):
        _expit_at(margins, out, first, 1)


@helper
def _expit_at(margins: Floats, out: Floats, first: int, n: int) -> None:
    """exp(x) is a short Taylor series of x / 2⁹, squared nine times."""
    x = load(margins, (first,), n)
    x = where(x < _LIMIT, x, _LIMIT)
    x = where(broadcast(-_LIMIT, n) < x, x, -_LIMIT) * (-1 / 2**_SQUARINGS)
    power = broadcast(1 / 5040, n)
    for coefficient in (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        power = power * x + coefficient
    for _ in range(_SQUARINGS):
        power = power * power
    store(out, (first,), broadcast(1.0, n) / (power + 1.0))
