"""Comparisons made in float32, restated in the ensemble's float64 `value <= threshold`."""

import numpy as np
from numpy.typing import ArrayLike

from shapframe._types import Floats


def at_most_in_float32(limits: ArrayLike) -> Floats:
    """The largest float64 x with `float32(x) <= limit`, for each float64 limit."""
    limits = np.asarray(limits, dtype=np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        near = limits.astype(np.float32)
        below = np.where(near > limits, np.nextafter(near, np.float32(-np.inf)), near)
        above = np.nextafter(below, np.float32(np.inf))
        # Past the largest float32, rounding treats infinity as the next power of two.
        ends = np.clip([below, above], -(2.0**128), 2.0**128, dtype=np.float64)
        halfway = ends.mean(axis=0)
        largest = np.where(
            halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf)
        )
    return np.where(np.isposinf(limits), np.inf, largest)


def below_in_float32(limits: ArrayLike) -> Floats:
    """The largest float64 x with `float32(x) < float32(limit)`, for each limit above −infinity."""
    with np.errstate(over="ignore"):
        rounded = np.asarray(limits, dtype=np.float64).astype(np.float32)
        return at_most_in_float32(np.nextafter(rounded, np.float32(-np.inf)))
