"""A library's own path-dependent values, for trees that the engine cannot represent."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.algorithms.value_function import Values
from shapframe.errors import ModelMismatchError
from shapframe.games.interventional import widen
from shapframe.games.problem import Problem, Solver
from shapframe.runtime.progress import ProgressCallback


class NativeSolver(Solver):
    algorithm, uses_replica, chunk = "native", False, 16_384

    def __init__(self, problem: Problem, contributions: Callable[[pd.DataFrame], Floats]) -> None:
        self.problem, self.contributions = problem, contributions
        self.players = problem.players.positions(problem.model_output.inputs)
        if len(set(self.players)) < len(self.players):
            model = problem.model_output.model
            raise ValueError(
                f"This {model.kind} has {model.unsupported_reason}, so its path-dependent values cannot "
                "treat a group as one player. Pass background=, or sum them with collapse()."
            )

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Values:
        model_output = self.problem.model_output
        found = self.contributions(model_output.select(frame)).T[model_output.positions]
        own = model_output.call(model_output.model.raw, frame).T[model_output.positions]
        gap = np.abs(found.sum(axis=1) - own)
        if not (gap <= 1e-7 * np.abs(found).sum(axis=1)).all():
            raise ModelMismatchError(
                f"The library's path-dependent values miss this {model_output.model.kind}'s prediction "
                f"by up to {gap.max():.3g}. Pass background= for interventional values."
            )
        advance(1)
        values = widen(found[:, :-1], self.players, len(self.problem.players))
        return self.problem.mirror(Values(values, found[:, -1], own))
