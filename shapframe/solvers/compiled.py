"""Compiled permutation sampling of a link over trees or additive terms."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapframe.games.interventional import InterventionalGame
from shapframe.games.problem import Problem
from shapframe.solvers.controlled import ControlledSolver
from shapframe.solvers.solver import Solver, UnsupportedError, game_of

if TYPE_CHECKING:
    from shapframe.algorithms.controlled.sampler import Walks

_BANDS = 24


class CompiledSolver(ControlledSolver):
    """The margins' exact Shapley values are the control for those of the output."""

    algorithm = "permutation"
    default_budget = 4 * ControlledSolver.default_budget

    @classmethod
    def create(cls, problem: Problem) -> Solver:
        applies = problem.runs_compiled and problem.model_output.linked
        if applies and problem.options.method != "conditional":
            game = game_of(problem)
            if isinstance(game, InterventionalGame):
                return cls(game)
        raise UnsupportedError("It takes a known link over a model that we have a copy of.")

    def __init__(self, game: InterventionalGame) -> None:
        super().__init__(game)
        self.link = self.problem.model_output.of_margins
        self.walkers = [self.walker(self.problem.replica.expression, game.slots, game.encoded)]
        scores = np.concatenate([walker.of_references for walker in self.walkers])
        self.start(self.link(scores.T), len(scores), max(_BANDS // len(scores), 4))

    def walks(self, frame: pd.DataFrame) -> "Walks":
        from shapframe.algorithms.controlled.linked import LinkedWalks, Scores

        return LinkedWalks(
            Scores(self.walkers, [self.problem.encode(frame)]), self.link, self.strata, self.base
        )
