"""What the samplers with a control variate share."""

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.algorithms.value_function import Attribution
from shapframe.games.game import Game
from shapframe.games.keys import rare_values
from shapframe.games.problem import CHUNK_VALUES
from shapframe.models.expressions import Expression
from shapframe.runtime.progress import ProgressCallback
from shapframe.solvers.sampled import SamplingSolver

if TYPE_CHECKING:
    from shapframe.algorithms.controlled.sampler import Walks
    from shapframe.algorithms.controlled.scores import Walker

FEWEST_DRAWS = 32
"""With fewer, the control's slope and the standard error are guesses."""


class ControlledSolver(SamplingSolver):
    def __init__(self, game: Game) -> None:
        super().__init__(game, max(2 * (len(game.active) - 1), 1), FEWEST_DRAWS)
        self.weights = game.weights

    def start(self, of_references: Floats, n_scores: int, n_bands: int = 1) -> None:
        """Plan the draws, given the references' outputs."""
        from shapframe.algorithms.controlled.draws import Strata
        from shapframe.algorithms.controlled.sampler import ControlledSampler

        game, options = self.game, self.problem.options
        rarity = sum((rare / rare.mean() for rare in rare_values(game)), 0 * self.weights)
        self.strata = strata = Strata(of_references, self.weights, rarity, n_bands)
        sample_size = len(game.references) if game.is_sample else np.inf
        self.sampler = ControlledSampler(
            strata, self.n_draws, options.tol, options.seed, game.threads, sample_size
        )
        self.base = (self.weights @ of_references)[:, None]
        width = max(game.n_outputs, n_scores) * max(8 * len(game.active), n_bands * n_scores)
        self.chunk = int(np.clip(CHUNK_VALUES // width, 64, 16_384))

    def walker(self, leaf: Expression, players: Ints, references: Floats) -> "Walker":
        from shapframe.solvers.walkers import walker_for

        n_players, n_jobs = len(self.game.active), self.problem.options.n_jobs
        return walker_for(leaf, players, n_players, references, self.weights, n_jobs)

    @abstractmethod
    def walks(self, frame: pd.DataFrame) -> "Walks": ...

    def sample(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        return self.sampler(self.walks(frame), advance)
