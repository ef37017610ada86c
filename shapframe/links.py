"""Links from a margin to a response, by the names that results record."""

import re
from collections.abc import Callable

import numpy as np

from shapframe._types import Floats

UNKNOWN = "unknown"


def logistic(margin: Floats) -> Floats:
    """The sigmoid, without overflow."""
    small = np.exp(-np.abs(margin))
    return np.where(margin >= 0, 1.0, small) / (1 + small)


def softmax(margins: Floats) -> Floats:
    """Class probabilities along the last axis."""
    weights = np.exp(margins - margins.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


_LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda margin: margin,
    "logistic": logistic,
    "softmax": softmax,
    "exp": np.exp,
    "softplus": lambda margin: np.logaddexp(0, margin),
    "signed_square": lambda margin: margin * np.abs(margin),
    "step": lambda margin: (margin > 0).astype(np.float64),
}


def link_function(name: str) -> Callable[[Floats], Floats] | None:
    """The function that a name stands for, or None if it is unknown.

    "logistic(2)" is the sigmoid of twice the margin. "softmax" works along the last axis, and the
    others on each value.
    """
    if steep := re.fullmatch(r"logistic\((.+)\)", name):
        slope = float(steep[1])
        return lambda margin: logistic(slope * margin)
    return _LINKS.get(name)
