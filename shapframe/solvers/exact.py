"""Enumeration on frames."""

from abc import abstractmethod

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.algorithms import enumeration
from shapframe.algorithms.value_function import Values
from shapframe.games.game import Game, GameSolver
from shapframe.games.interventional import InterventionalGame, player_keys, widen
from shapframe.games.problem import CHUNK_VALUES
from shapframe.runtime.progress import ProgressCallback


class Enumerator(GameSolver):
    """Finds the worth of every coalition."""

    algorithm = "exact"

    def __init__(self, game: Game, n_references: int) -> None:
        super().__init__(game)
        self.active, self.n_references = game.active, n_references
        self.chunk = max(1, (CHUNK_VALUES >> len(self.active)) // game.n_outputs)

    @abstractmethod
    def worth(self, frame: pd.DataFrame, advance: ProgressCallback) -> Floats:
        """(outputs, rows, 2^active players)"""

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Values:
        return self.of_worth(self.worth(frame, advance))

    def of_worth(self, worth: Floats) -> Values:
        values = enumeration.shapley_values(worth)
        values = widen(values, self.active, len(self.game.problem.players))
        return Values(values, worth[..., 0], worth[..., -1])


class ExactSolver(Enumerator):
    """The interventional game. Each distinct hybrid is evaluated once."""

    def __init__(self, hybrids: InterventionalGame, weights: Floats | None = None) -> None:
        self.hybrids, n = hybrids, len(hybrids.references)
        self.keys = player_keys(hybrids, hybrids.references)
        self.weights = np.full(n, 1 / n) if weights is None else weights
        super().__init__(hybrids, len(np.unique(self.keys.sum(axis=0))))

    def worth(self, frame: pd.DataFrame, advance: ProgressCallback) -> Floats:
        keys = player_keys(self.hybrids, frame)
        payoff = self.hybrids.payoff(frame, self.hybrids.problem.n_jobs)
        return enumeration.coalition_worth(payoff, keys, self.keys, self.weights, advance)
