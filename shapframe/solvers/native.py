"""A library's own path-dependent values, for trees that the engine cannot represent."""

import numpy as np
import pandas as pd

from shapframe.algorithms.value_function import Attribution
from shapframe.errors import ModelMismatchError
from shapframe.games.problem import Problem
from shapframe.runtime.progress import ProgressCallback
from shapframe.solvers.solver import Solver, UnsupportedError, widen


class NativeSolver(Solver):
    algorithm, exact, uses_replica, chunk = "native", True, False, 16_384

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        model, linked = problem.model_output.model, problem.model_output.linked
        if problem.options.method != "path_dependent" or linked or not model.path_dependent:
            raise UnsupportedError("The library has only path-dependent values of a margin.")
        # A replica has no paths of its own only where it combines categories.
        self.reason = model.unsupported_reason or "splits on combined categories"
        self.contributions = model.path_dependent
        self.players = problem.players.positions(problem.model_output.inputs)
        if len(set(self.players)) < len(self.players):
            raise ValueError(
                f"This {model.kind} has {self.reason}, so its path-dependent "
                "values cannot treat a group as one player. Pass background=, or sum them "
                "with collapse()."
            )

    def notice(self, frame: pd.DataFrame) -> str:
        model = self.problem.model_output.model
        if model.unsupported_reason or self.problem.options.algorithm != "auto":
            return ""
        return (
            f"This {model.kind} has {self.reason}. It is explained by the library's own "
            "algorithm, 'native', which shares a combination's credit equally. Pass background= "
            "for the Shapley values of the columns."
        )

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        model_output = self.problem.model_output
        terms = self.contributions(model_output.select(frame)).T[model_output.positions]
        margins = model_output.call(model_output.model.raw, frame).T[model_output.positions]
        gap = np.abs(terms.sum(axis=1) - margins)
        if not (gap <= 1e-7 * np.abs(terms).sum(axis=1)).all():
            raise ModelMismatchError(
                f"The library's path-dependent values miss this {model_output.model.kind}'s "
                f"prediction by up to {gap.max():.3g}. Pass background= for interventional "
                "values."
            )
        advance(1)
        values = widen(terms[:, :-1], self.players, len(self.problem.players))
        return self.problem.mirror(Attribution(values, terms[:, -1], margins))
