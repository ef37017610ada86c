"""The tree engine on frames."""

from typing import TYPE_CHECKING

import pandas as pd

from shapframe.algorithms.value_function import Values
from shapframe.games.marginals import MARGINAL, encoded_samples
from shapframe.games.problem import CHUNK_VALUES, Problem, Solver
from shapframe.runtime.progress import ProgressCallback
from shapframe.trees import Ensemble

if TYPE_CHECKING:
    from shapframe.algorithms.tree import Background, Independent


def tree_game(problem: Problem, ensemble: Ensemble) -> "Background | Independent":
    """The method, as the engine plays it."""
    from shapframe.algorithms.tree import Background, cover_game, marginal_game

    if problem.method == "path_dependent":
        return cover_game(ensemble)
    if problem.method in MARGINAL:
        return marginal_game(ensemble, *encoded_samples(problem))
    return Background(problem.encode(problem.background))


class TreeSolver(Solver):
    algorithm, uses_replica = "tree", True

    def __init__(self, problem: Problem, ensemble: Ensemble) -> None:
        from shapframe.algorithms.tree import TreeEngine

        self.problem, model_output = problem, problem.model_output
        self.engine = TreeEngine(
            ensemble,
            tree_game(problem, ensemble),
            problem.feature_players,
            len(problem.players),
            model_output.positions,
            n_jobs=problem.n_jobs,
        )
        width = max(len(problem.feature_players), len(problem.players) * len(model_output.labels))
        self.chunk = max(4096, CHUNK_VALUES // width)

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Values:
        values, margins = self.engine(self.problem.encode(frame), advance)
        return self.problem.mirror(Values(values, self.engine.base[:, None], margins))
