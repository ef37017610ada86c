"""Each objective's starting margins and derivatives. Arrays are (outputs, rows)."""

from typing import Protocol

import numpy as np

from shapframe._types import Floats
from shapframe.boosting.targets import Target
from shapframe.core.links import SOFTMAX

MIN_GAIN = 1e-12
MIN_SHARE = 1e-6
"""Class shares are clipped to this before their logarithm is taken."""


class Loss(Protocol):
    start: Floats
    """(outputs,): the best constant margins."""
    min_gain: float
    """A split must gain more than this."""

    def derivatives(self, margins: Floats) -> tuple[Floats, Floats]:
        """The gradients and hessians, before weighting. The next call may overwrite them."""


class LogLoss:
    """Two classes, with one margin: the log-odds of the second."""

    def __init__(self, labels: Floats, weights: Floats | None) -> None:
        self.labels = labels
        share = np.clip(np.average(labels, weights=weights), MIN_SHARE, 1 - MIN_SHARE)
        self.start = np.array([np.log(share / (1 - share))])
        self.min_gain = MIN_GAIN
        self._buffers = np.empty((2, 1, len(labels)))

    def derivatives(self, margins: Floats) -> tuple[Floats, Floats]:
        # In place: new arrays in every round would cost more than the arithmetic.
        p, hessians = self._buffers
        with np.errstate(over="ignore"):  # An overflow gives p = 1 / inf, the right limit.
            np.exp(np.negative(margins, out=p), out=p)
        np.divide(1, np.add(1, p, out=p), out=p)
        np.multiply(p, np.subtract(1, p, out=hessians), out=hessians)
        return np.subtract(p, self.labels, out=p), hessians


class SoftmaxLoss:
    """Several classes, with a margin each."""

    def __init__(self, labels: Floats, weights: Floats | None) -> None:
        totals = np.bincount(labels.astype(np.intp), weights)
        self.is_class = labels == np.arange(len(totals))[:, None]
        self.start = np.log(np.maximum(totals / totals.sum(), MIN_SHARE))
        self.min_gain = MIN_GAIN

    def derivatives(self, margins: Floats) -> tuple[Floats, Floats]:
        p, classes = SOFTMAX(margins.T).T, len(margins)
        # K margins have K − 1 degrees of freedom, so K separate Newton steps would overshoot.
        return p - self.is_class, classes / (classes - 1) * p * (1 - p)


class SquaredLoss:
    """Half the squared error."""

    def __init__(self, targets: Floats, weights: Floats | None) -> None:
        self.targets = targets
        self.start = np.array([np.average(targets, weights=weights)])
        # Gains are in the target's unit squared, and the trees must not depend on that unit.
        self.min_gain = MIN_GAIN * float(targets.var())

    def derivatives(self, margins: Floats) -> tuple[Floats, Floats]:
        return margins - self.targets, np.ones_like(margins)


def loss_for(target: Target, weights: Floats | None) -> Loss:
    """The loss of the target's objective."""
    if target.objective == "binary":
        return LogLoss(target.values, weights)
    if target.objective == "multiclass":
        return SoftmaxLoss(target.values, weights)
    return SquaredLoss(target.values, weights)
