"""Shapley values of each row's loss, which is averaged over the background after it is taken."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from shapframe.algorithms.value_function import Attribution
from shapframe.games.losses import loss_of
from shapframe.games.problem import Problem
from shapframe.runtime.progress import ProgressCallback, part_of
from shapframe.solvers.solver import Solver


class LossSolver(Solver):
    """Each term of the loss has a solver, which explains the rows that give it a weight."""

    def __init__(self, problem: Problem, solver_for: Callable[[Problem], Solver]) -> None:
        super().__init__(problem)
        self.loss = loss_of(problem)
        self.solvers = [solver_for(term) for term in self.loss.terms]
        first = min(self.solvers, key=lambda solver: solver.exact)
        self.algorithm, self.exact, self.conditioner = (
            first.algorithm,
            first.exact,
            first.conditioner,
        )
        self.uses_replica = first.uses_replica
        self.chunk = min(solver.chunk for solver in self.solvers)

    @property
    def model_rows(self) -> float:
        return self.solvers[0].model_rows

    def notice(self, frame: pd.DataFrame) -> str:
        return self.solvers[0].notice(frame)

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        weights, constant = self.loss.weights(frame[self.problem.options.target])
        values, variance = np.zeros((2, 1, len(self.problem.players), len(frame)))
        base, prediction = constant[None].copy(), constant[None].copy()
        converged = np.ones(len(frame), dtype=bool)
        for solver, of_term in zip(self.solvers, weights, strict=True):
            if not len(rows := np.flatnonzero(of_term)):
                continue
            share, weight = len(rows) / np.count_nonzero(weights), of_term[rows]
            part = solver(frame.iloc[rows], part_of(advance, share))
            values[..., rows] += weight * part.values
            base[:, rows] += weight * part.base
            prediction[:, rows] += weight * part.prediction
            if part.stderr is not None and part.converged is not None:
                variance[..., rows] += (weight * part.stderr) ** 2
                converged[rows] &= part.converged
        if self.exact:
            return Attribution(values, base, prediction)
        return Attribution(values, base, prediction, np.sqrt(variance), converged)
