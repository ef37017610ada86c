"""The arithmetic of the links.

A link binds the parameters of one of these with `partial`, so that it can be pickled for a worker.
"""

import math
from collections.abc import Callable
from typing import NoReturn

import numpy as np
from scipy import special

from shapframe._types import Floats

Function = Callable[[Floats], Floats]


def scaled(
    function: Function, slope: float, shift: float, height: float, floor: float, margins: Floats
) -> Floats:
    responses = function(slope * margins + shift if shift else slope * margins)
    return responses if (height, floor) == (1, 0) else floor + height * responses


def divided(function: Function, divisor: float, values: Floats) -> Floats:
    return function(values) / divisor


def in_turn(functions: list[Function], margins: Floats) -> Floats:
    for function in functions:
        margins = function(margins)
    return margins


def mean(functions: list[Function], margins: Floats) -> Floats:
    return np.add.reduce([function(margins) for function in functions]) / len(functions)


def shares(even: bool, functions: list[Function], margins: Floats) -> Floats:
    """Each class stays in a contiguous block, as the samplers keep it."""
    if len(functions) == 1:
        shares = np.moveaxis(functions[0](margins), -1, 0)
    else:
        shares = np.array([f(margins[..., k : k + 1])[..., 0] for k, f in enumerate(functions)])
    total, empty = shares.sum(axis=0), np.full_like(shares, even / len(shares))
    return np.moveaxis(np.divide(shares, total, out=empty, where=total != 0), 0, -1)


def logit(eps: float, probabilities: Floats) -> Floats:
    return special.logit(np.clip(probabilities, eps, 1 - eps, dtype=np.float64))


def log(eps: float, probabilities: Floats) -> Floats:
    return np.log(np.clip(probabilities, eps, 1 - eps, dtype=np.float64))


def shifted_log(binary: bool, probabilities: Floats) -> Floats:
    logarithms = np.log(np.maximum(probabilities, 0) + 1e-12)
    return logarithms - shifted_log(False, 1 - probabilities) if binary else logarithms


def through_probability(dtype: type[np.floating], margins: Floats) -> Floats:
    limit = 12 if dtype is np.float64 else 2  # Nearer to 0, too few digits are lost to matter.
    if -limit <= margins.min(initial=0) and margins.max(initial=0) <= limit:
        return margins
    rounded, far = margins.copy(order="K"), np.abs(margins) > limit
    probabilities = special.expit(margins[far].astype(dtype))
    rounded[far] = logit(float(np.finfo(dtype).eps), probabilities)
    return rounded


def snapped(slack: float, probabilities: Floats) -> Floats:
    return np.where(np.abs(probabilities - 0.5) > 0.5 - slack, probabilities > 0.5, probabilities)


def power(exponent: float, margins: Floats) -> Floats:
    return margins**exponent


def linear(margins: Floats, xp: Floats, fp: Floats) -> Floats:
    return np.interp(margins, xp, fp)


def pchip(margins: Floats, xp: Floats, fp: Floats) -> Floats:
    from scipy.interpolate import PchipInterpolator

    return PchipInterpolator(xp, fp)(np.clip(margins, xp[0], xp[-1]))


def of_odds(odds: Floats) -> Floats:
    return odds / (1 + odds)


def cloglog(margins: Floats) -> Floats:
    return -np.expm1(-np.exp(margins))


def fast_expit(margins: Floats) -> Floats:
    from shapframe.runtime.logistic import fast_expit

    return fast_expit(margins)


def inverse_softplus(responses: Floats) -> Floats:
    return responses + np.log(-np.expm1(-responses))


def signed_power(power: float, values: Floats) -> Floats:
    return np.sign(values) * np.abs(values) ** power


def step(margins: Floats) -> Floats:
    return (margins > 0).astype(np.float64)


def coupled(expit: Function, slopes: Floats, shifts: Floats, margins: Floats) -> Floats:
    from shapframe.core.coupling import couple

    wins = np.ascontiguousarray(expit(slopes * margins + shifts)).reshape(-1, len(slopes))
    probabilities = np.empty((len(wins), _classes_of(len(slopes))))
    couple(wins, probabilities)
    if len(slopes) == 1:
        return probabilities[:, 1].reshape(np.shape(margins))
    return probabilities.reshape(*margins.shape[:-1], probabilities.shape[1])


def votes(margins: Floats) -> Floats:
    n_classes = _classes_of(margins.shape[-1])
    first, second = np.eye(n_classes)[np.array(np.triu_indices(n_classes, 1))]
    won, lead = (margins >= 0) @ (first - second) + second.sum(axis=0), margins @ (first - second)
    return won + lead / (3 * (np.abs(lead) + 1))


def _classes_of(n_pairs: int) -> int:
    n_classes = math.isqrt(2 * n_pairs) + 1
    if math.comb(n_classes, 2) != n_pairs:
        raise ValueError(f"{n_pairs} margins are not one for each pair of some classes.")
    return n_classes


def refuse(margins: Floats) -> NoReturn:
    raise ValueError("The link is unknown, so it cannot be applied.")
