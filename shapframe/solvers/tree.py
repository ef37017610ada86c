"""The tree engine on frames."""

from typing import TYPE_CHECKING

import pandas as pd

from shapframe.runtime.progress import Advance
from shapframe.shapley.game import Values
from shapframe.solvers.marginals import MARGINAL, encoded_samples
from shapframe.solvers.problem import CHUNK_VALUES, Problem, Solver
from shapframe.trees import Ensemble

if TYPE_CHECKING:
    from shapframe.shapley.tree import Background, Independent


def tree_game(problem: Problem, ensemble: Ensemble) -> "Background | Independent":
    """The method, as the engine plays it."""
    from shapframe.shapley.tree import Background, cover_game, marginal_game

    if problem.method == "path_dependent":
        return cover_game(ensemble)
    if problem.method in MARGINAL:
        return marginal_game(ensemble, *encoded_samples(problem))
    return Background(problem.encode(problem.background))


class TreeSolver(Solver):
    algorithm, uses_replica = "tree", True

    def __init__(self, problem: Problem, ensemble: Ensemble) -> None:
        from shapframe.shapley.tree import TreeEngine

        self.problem, readout = problem, problem.readout
        self.engine = TreeEngine(
            ensemble,
            tree_game(problem, ensemble),
            problem.feature_players,
            len(problem.players),
            readout.positions,
            n_jobs=problem.n_jobs,
        )
        width = max(len(problem.feature_players), len(problem.players) * len(readout.labels))
        self.chunk = max(4096, CHUNK_VALUES // width)

    def __call__(self, frame: pd.DataFrame, advance: Advance) -> Values:
        values, margins = self.engine(self.problem.encode(frame), advance)
        return self.problem.mirror(Values(values, self.engine.base[:, None], margins))
