"""The activations of `ACTIVATIONS`, on vectors of float32. Each is good to about 2e-7."""

from typing import Any

import numpy as np

from shapframe._types import Singles
from shapframe.algorithms.dense import ACTIVATIONS
from shapframe.runtime.jit import helper
from shapframe.runtime.simd import broadcast, load, power_of_two, rectified, store, where

LANES = 16
CODES = {name: code for code, name in enumerate(ACTIVATIONS)}
_, RELU, _LEAKY_RELU, _ELU, _TANH, _LOGISTIC, _GELU, _GELU_TANH, _SILU, _SOFTPLUS = CODES.values()
_ROUNDER = 1.5 * 2**23 + 127
"""Adding this to a float32 rounds it, and leaves it in the last bits as an exponent would be."""
_LOWEST_EXPONENT = -40.0
"""Lower ones would lead to subnormal numbers, which are slow."""


@helper
def activate(units: Singles, n_points: int, width: int, code: int, alpha: float) -> None:
    """Apply an activation in place, to (points, units)."""
    for point in range(n_points):
        for unit in range(0, width, LANES):
            store(units, (point, unit), _activated(load(units, (point, unit), LANES), code, alpha))


@helper
def _at_least(x: Any, floor: Any) -> Any:
    return where(floor < x, x, floor)


@helper
def _activated(x: Any, code: int, alpha: float) -> Any:
    zero, one = broadcast(np.float32(0), LANES), broadcast(np.float32(1), LANES)
    if code <= RELU:  # Only the identity comes before it.
        return rectified(x, code == RELU)
    if code == _LEAKY_RELU:
        return where(zero < x, x, x * alpha)
    size = _at_least(x, zero - x)
    if code == _GELU:
        return rectified(x, True) - size * _normal_tail(size)
    if code == _TANH:
        size = size + size
    elif code == _GELU_TANH:
        size = size * (size * size * 0.044715 + 1) * np.sqrt(8 / np.pi)
    decay = _exp(zero - size)
    if code == _ELU:
        return where(zero < x, x, (decay - 1) * alpha)
    if code == _SOFTPLUS:
        return rectified(x, True) + _log1p(decay)
    logistic = where(zero < x, one, decay) / (decay + 1)
    if code == _TANH:
        return logistic * 2 - 1
    return logistic if code == _LOGISTIC else x * logistic


@helper
def _exp(x: Any) -> Any:
    """For x up to 0, it is a whole power of 2 times a Taylor series of the remainder."""
    x = _at_least(x, broadcast(np.float32(_LOWEST_EXPONENT), LANES))
    rounded = x * np.log2(np.e) + _ROUNDER
    remainder = x - (rounded - _ROUNDER) * np.log(2)
    series = remainder * (1 / 720) + 1 / 120
    for coefficient in (1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * remainder + coefficient
    return series * power_of_two(rounded)


@helper
def _log1p(x: Any) -> Any:
    """For x from 0 to 1, it is the series of 2·artanh(x / (2 + x))."""
    ratio = x / (x + 2)
    square = ratio * ratio
    series = square * (2 / 13) + 2 / 11
    for coefficient in (2 / 9, 2 / 7, 2 / 5, 2 / 3, 2.0):
        series = series * square + coefficient
    return series * ratio


@helper
def _normal_tail(x: Any) -> Any:
    """The chance of a normal value above x ≥ 0, by Abramowitz and Stegun's formula 26.2.17."""
    t = broadcast(np.float32(1), LANES) / (x * 0.2316419 + 1)
    series = t * 1.330274429 - 1.821255978
    for coefficient in (1.781477937, -0.356563782, 0.319381530):
        series = series * t + coefficient
    return series * t * _exp(x * x * -0.5) * (1 / np.sqrt(2 * np.pi))
