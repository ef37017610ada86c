"""Integrals over [0, 1] that are exact for the engine's polynomials."""

from functools import cache

import numpy as np

from shapframe._types import Floats


@cache
def gauss_legendre(n: int) -> tuple[Floats, Floats]:
    """Points and weights, exact up to degree 2n − 1."""
    points, weights = np.polynomial.legendre.leggauss(n)
    return (points + 1) / 2, weights / 2


@cache
def beta_table(n: int) -> Floats:
    """∫ t^a (1 − t)^b at [a + 2, b + 2] for a and b up to n, and 0 for negative powers."""
    a, b = np.ogrid[: n + 1, : n + 1]
    steps = np.where(b == 0, 1 / (a + 1), b / (a + b + 1))
    return np.pad(np.cumprod(steps, axis=1), (2, 0))
