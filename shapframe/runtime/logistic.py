"""The logistic function for the samplers' millions of hybrids, several times NumPy's speed."""

import numpy as np

from shapframe._types import Floats
from shapframe.runtime.jit import kernel
from shapframe.runtime.simd import broadcast, load, store, where

_LIMIT, _SQUARINGS = 40.0, 9


def fast_expit(margins: Floats) -> Floats:
    """Good to 1e-11 of each value, for finite margins, which are clipped at ±40."""
    probabilities = np.empty_like(margins, dtype=np.float64)
    flat, out = np.ravel(margins, "K"), np.ravel(probabilities, "K")
    whole = len(flat) // 8 * 8
    _expit(flat[:whole], out[:whole])
    if whole < len(flat):
        rest = np.resize(flat[whole:], 8)
        _expit(rest, rest)
        out[whole:] = rest[: len(flat) - whole]
    return probabilities


@kernel
def _expit(margins: Floats, out: Floats) -> None:
    """exp(x) is a short Taylor series of x / 2⁹, squared nine times."""
    for first in range(0, len(margins), 8):
        x = load(margins, (first,))
        x = where(x < _LIMIT, where(x <= -_LIMIT, broadcast(-_LIMIT), x), _LIMIT)
        x = x * (-1 / 2**_SQUARINGS)
        power = broadcast(1 / 5040)
        for coefficient in (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
            power = power * x + coefficient
        for _ in range(_SQUARINGS):
            power = power * power
        store(out, (first,), broadcast(1.0) / (power + 1.0))
