"""Enumeration on frames."""

from abc import abstractmethod

import numpy as np
import pandas as pd

from shapframe import columns
from shapframe._types import Floats, Ints
from shapframe.runtime.progress import Advance
from shapframe.shapley import enumeration
from shapframe.shapley.game import Values
from shapframe.solvers.game import Game, GameSolver
from shapframe.solvers.hybrids import Hybrids, value_keys, widen
from shapframe.solvers.problem import CHUNK_VALUES


class Enumerator(GameSolver):
    """Finds the worth of every coalition."""

    algorithm = "exact"

    def __init__(self, game: Game, n_references: int) -> None:
        super().__init__(game)
        self.active, self.n_references = game.active, n_references
        self.chunk = max(1, (CHUNK_VALUES >> len(self.active)) // game.n_outputs)

    @abstractmethod
    def worth(self, frame: pd.DataFrame, advance: Advance) -> Floats:
        """(outputs, rows, 2^active players)"""

    def __call__(self, frame: pd.DataFrame, advance: Advance) -> Values:
        return self.of_worth(self.worth(frame, advance))

    def of_worth(self, worth: Floats) -> Values:
        values = enumeration.shapley_values(worth)
        values = widen(values, self.active, len(self.game.problem.players))
        return Values(values, worth[..., 0], worth[..., -1])


class ExactSolver(Enumerator):
    """The interventional game. Each distinct hybrid is evaluated once."""

    def __init__(self, hybrids: Hybrids, weights: Floats | None = None) -> None:
        self.hybrids, n = hybrids, len(hybrids.references)
        self.keys = self._keys(hybrids.references)
        self.weights = np.full(n, 1 / n) if weights is None else weights
        super().__init__(hybrids, len(np.unique(self.keys.sum(axis=0))))

    def _keys(self, frame: pd.DataFrame) -> Ints:
        members = list(self.hybrids.problem.players.members.values())
        return np.array(
            [value_keys(columns.select(frame, members[i]), i) for i in self.hybrids.active]
        )

    def worth(self, frame: pd.DataFrame, advance: Advance) -> Floats:
        keys, payoff = self._keys(frame), self.hybrids.payoff(frame, self.hybrids.problem.n_jobs)
        return enumeration.coalition_worth(payoff, keys, self.keys, self.weights, advance)
