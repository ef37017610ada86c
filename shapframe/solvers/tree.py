"""The tree engine on frames."""

from typing import TYPE_CHECKING

import pandas as pd

from shapframe._types import Floats
from shapframe.algorithms.value_function import Attribution
from shapframe.games.marginals import MARGINAL, encoded_samples
from shapframe.games.problem import CHUNK_VALUES, Problem
from shapframe.runtime.progress import ProgressCallback
from shapframe.solvers.solver import Solver, UnsupportedError
from shapframe.trees import Ensemble

if TYPE_CHECKING:
    from shapframe.algorithms.tree import Background, Independent


def tree_game(problem: Problem, ensemble: Ensemble) -> "Background | Independent":
    """The method, as the engine plays it."""
    from shapframe.algorithms.tree import Background, cover_game, marginal_game

    if problem.options.method == "path_dependent":
        return cover_game(ensemble)
    if problem.options.method in MARGINAL:
        return marginal_game(ensemble, *encoded_samples(problem))
    weights = problem.weights if problem.weighted else None
    return Background(problem.encode(problem.background), weights)


def _ensemble(problem: Problem) -> Ensemble:
    """The trees to explain, if the engine can serve."""
    output, model, method = problem.model_output, problem.model_output.model, problem.options.method
    if method == "conditional":
        raise UnsupportedError(
            "Conditional values do not run on the tree engine. Use algorithm='auto'."
        )
    if output.linked:
        cause = f"It explains a tree model on scale='raw', not {output.scale!r}."
    elif problem.ensemble is not None:
        return problem.ensemble
    elif model.unsupported_reason:
        cause = f"It cannot represent this {model.kind}, which has {model.unsupported_reason}."
    elif model.path_dependent:
        cause = f"It cannot represent this {model.kind}, which has splits on combined categories."
    else:
        cause = f"It needs a tree model, and {model.kind} is not one."
    need = (
        "Path-dependent values come from the tree engine."
        if method == "path_dependent"
        else "algorithm='tree' does not apply."
    )
    raise UnsupportedError(
        f"{need} {cause} Use method='interventional' and algorithm='auto', with a background."
    )


class TreeSolver(Solver):
    algorithm, exact, uses_replica = "tree", True, True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        ensemble, model_output = _ensemble(problem), problem.model_output
        from shapframe.algorithms.tree import TreeEngine

        self.engine = TreeEngine(
            ensemble,
            tree_game(problem, ensemble),
            problem.feature_players,
            len(problem.players),
            model_output.positions,
            n_jobs=problem.options.n_jobs,
        )
        width = max(len(problem.feature_players), len(problem.players) * len(model_output.labels))
        self.chunk = max(4096, CHUNK_VALUES // width)

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        return self.of_matrix(self.problem.encode(frame), advance)

    def of_matrix(self, matrix: Floats, advance: ProgressCallback) -> Attribution:
        """The same, for rows that are already encoded."""
        values, margins = self.engine(matrix, advance)
        return self.problem.mirror(Attribution(values, self.engine.base[:, None], margins))
