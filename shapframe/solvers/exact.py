"""Enumeration on frames."""

from abc import abstractmethod

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.runtime.progress import Advance
from shapframe.shapley import enumeration
from shapframe.shapley.game import Values
from shapframe.solvers.game import Game, GameSolver
from shapframe.solvers.hybrids import Hybrids, player_keys, widen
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
        self.keys = player_keys(hybrids, hybrids.references)
        self.weights = np.full(n, 1 / n) if weights is None else weights
        super().__init__(hybrids, len(np.unique(self.keys.sum(axis=0))))

    def worth(self, frame: pd.DataFrame, advance: Advance) -> Floats:
        keys = player_keys(self.hybrids, frame)
        payoff = self.hybrids.payoff(frame, self.hybrids.problem.n_jobs)
        return enumeration.coalition_worth(payoff, keys, self.keys, self.weights, advance)
