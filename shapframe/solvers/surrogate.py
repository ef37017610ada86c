"""Permutation sampling of a black box, with a tree surrogate as its control variate."""

from typing import TYPE_CHECKING

import pandas as pd

from shapframe.games.interventional import InterventionalGame
from shapframe.games.problem import Problem
from shapframe.games.surrogate import Surrogate
from shapframe.solvers.controlled import ControlledSolver
from shapframe.solvers.solver import Solver, UnsupportedError, game_of

if TYPE_CHECKING:
    from shapframe.algorithms.controlled.sampler import Walks


class SurrogateSolver(ControlledSolver):
    """The surrogate's values are exact, and what it misses is sampled. So it adds no bias."""

    algorithm = "surrogate"

    @classmethod
    def create(cls, problem: Problem) -> Solver:
        game = game_of(problem)
        if not isinstance(game, InterventionalGame):
            raise UnsupportedError(
                "algorithm='surrogate' does not apply to conditional values. Use algorithm='auto'."
            )
        return cls(game)

    def __init__(self, game: InterventionalGame, surrogate: Surrogate | None = None) -> None:
        super().__init__(game)
        self.surrogate = surrogate = surrogate or Surrogate(game)
        references = surrogate.encode(game.references)
        self.walkers = [
            self.walker(trees, surrogate.players, references) for trees in surrogate.trees
        ]
        self.of_references = game.outputs(game.references)
        self.start(self.of_references, game.n_outputs)

    def walks(self, frame: pd.DataFrame) -> "Walks":
        from shapframe.algorithms.controlled.linked import Scores
        from shapframe.algorithms.controlled.opaque import OpaqueWalks

        game = self.game
        scores = Scores(self.walkers, [self.surrogate.encode(frame)] * len(self.walkers))
        ends = self.of_references.T, game.outputs(frame).T
        return OpaqueWalks(game.value_function(frame), scores, *ends, self.base, game.batch)
