"""Compiled permutation sampling of a link over trees or additive terms."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core.heads import Affine
from shapframe.games.interventional import InterventionalGame
from shapframe.games.problem import Problem
from shapframe.models.expressions import Composite, Linear, leaves_of
from shapframe.solvers.controlled import ControlledSolver
from shapframe.solvers.solver import Solver, UnsupportedError, game_of
from shapframe.trees import Ensemble

if TYPE_CHECKING:
    from shapframe.algorithms.controlled.sampler import Walks

_BANDS = 24


class CompiledSolver(ControlledSolver):
    """The margins' exact Shapley values are the control for those of the output."""

    algorithm = "permutation"
    default_budget = 4 * ControlledSolver.default_budget

    @classmethod
    def create(cls, problem: Problem) -> Solver:
        if problem.runs_compiled and problem.options.method != "conditional":
            # The margin of plain trees or terms is sampled only to check the exact algorithms.
            plain = isinstance(problem.replica.expression, Ensemble | Linear)
            if problem.model_output.linked or not plain:
                game = game_of(problem)
                if isinstance(game, InterventionalGame):
                    return cls(game)
        raise UnsupportedError("It takes a known link over a model that we have a copy of.")

    def __init__(self, game: InterventionalGame) -> None:
        super().__init__(game)
        self.leaves = leaves_of(self.problem.replica.expression)
        self.walkers = [
            self.walker(leaf, game.slots[at], game.encoded[at]) for leaf, at in self.leaves
        ]
        scores = np.concatenate([walker.of_references for walker in self.walkers])
        self.start(self.link(scores.T), len(scores), max(_BANDS // len(scores), 4))

    def link(self, scores: Floats, fast: bool = False) -> Floats:
        """From the leaves' scores to the explained outputs."""
        if isinstance(expression := self.problem.replica.expression, Composite):
            scores = expression.head(scores, fast)
        return self.problem.model_output.of_margins(scores, fast)

    def walks(self, frame: pd.DataFrame) -> "Walks":
        from shapframe.algorithms.controlled.affine import AffineWalks
        from shapframe.algorithms.controlled.linked import LinkedWalks, Scores

        matrix = self.problem.encode(frame)
        scores = Scores(self.walkers, [matrix[features] for _, features in self.leaves])
        # References that are a sample leave an error in the exact scores too, which draws measure.
        in_parts = self._is_affine and not (scores.is_exact.all() or self.game.is_sample)
        return (AffineWalks if in_parts else LinkedWalks)(scores, self.link, self.strata, self.base)

    @property
    def _is_affine(self) -> bool:
        expression = self.problem.replica.expression
        affine = not isinstance(expression, Composite) or isinstance(expression.head, Affine)
        return affine and not self.problem.model_output.linked
