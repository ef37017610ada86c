"""What the model-agnostic algorithms see of a model, and what every algorithm returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from shapframe._types import Bools, Floats, Ints

Plan = TypeVar("Plan")

PredictHybrids = Callable[[Ints], Floats]
"""The outputs, (hybrids, outputs), of hybrid rows given as picks, (players, hybrids).

A pick says where a player's values come from: the references are numbered first, then the rows.
"""

CELLS = 1 << 21
"""One call of the model takes about this many picks at most, which bounds the memory."""


class ValueFunction(ABC, Generic[Plan]):
    """The value of a coalition against one reference, for each of the rows being explained.

    Every row meets the same coalitions, so the work that they share is planned once.
    """

    @abstractmethod
    def plan(self, coalitions: Bools, references: Ints) -> Plan:
        """Prepare coalitions, (n, players), each with the position of its reference."""

    @abstractmethod
    def __call__(self, plan: Plan, rows: Ints) -> Floats:
        """Their values, (n, rows, outputs), for the rows at these positions."""


def batch_size(n_players: int) -> int:
    """Hybrid rows in one call of the model."""
    return max(256, CELLS // max(n_players, 32))


def without_noise(values: Floats, magnitude: Floats) -> Floats:
    """Zero the values below the rounding of outputs of this magnitude, so a dummy gets exactly 0.

    Sums in another order, ours or the model's, leave such traces.
    """
    return np.where(np.abs(values) <= 32 * np.finfo(np.float64).eps * magnitude, 0.0, values)


class Attribution(NamedTuple):
    """What an algorithm finds for some rows."""

    values: Floats
    """(outputs, players, rows)"""
    base: Floats
    """(outputs, rows), or (outputs, 1) where every row has the same."""
    prediction: Floats
    """(outputs, rows)"""
    stderr: Floats | None = None
    """Shaped like `values`, or None where they are exact."""
    converged: Bools | None = None
    """(rows,), or None where nothing is sampled."""
