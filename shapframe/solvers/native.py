"""A library's own path-dependent values, for trees that the engine cannot represent."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.errors import ModelMismatchError
from shapframe.runtime.progress import Advance
from shapframe.shapley.game import Values
from shapframe.solvers.hybrids import widen
from shapframe.solvers.problem import Problem, Solver


class NativeSolver(Solver):
    algorithm, uses_replica, chunk = "native", False, 16_384

    def __init__(self, problem: Problem, contributions: Callable[[pd.DataFrame], Floats]) -> None:
        self.problem, self.contributions = problem, contributions
        self.players = problem.players.positions(problem.readout.inputs)
        if len(set(self.players)) < len(self.players):
            model = problem.readout.model
            raise ValueError(
                f"This {model.kind} has {model.obstacle}, so its path-dependent values cannot "
                "treat a group as one player. Pass background=, or sum them with collapse()."
            )

    def __call__(self, frame: pd.DataFrame, advance: Advance) -> Values:
        readout = self.problem.readout
        found = self.contributions(readout.select(frame)).T[readout.positions]
        own = readout.call(readout.model.raw, frame).T[readout.positions]
        gap = np.abs(found.sum(axis=1) - own)
        if not (gap <= 1e-7 * np.abs(found).sum(axis=1)).all():
            raise ModelMismatchError(
                f"The library's path-dependent values miss this {readout.model.kind}'s prediction "
                f"by up to {gap.max():.3g}. Pass background= for interventional values."
            )
        advance(1)
        values = widen(found[:, :-1], self.players, len(self.problem.players))
        return self.problem.mirror(Values(values, found[:, -1], own))
