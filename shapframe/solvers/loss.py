"""Shapley values of each row's loss, which is averaged over the background after it is taken."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.algorithms.value_function import Attribution
from shapframe.games.interventional import InterventionalGame
from shapframe.games.losses import Loss, log_loss
from shapframe.games.problem import Problem
from shapframe.runtime.progress import ProgressCallback, part_of
from shapframe.runtime.sums import weighted_sum
from shapframe.solvers.controlled import CompiledSolver
from shapframe.solvers.exact import Enumerator
from shapframe.solvers.solver import Batch, Solver, game_of

if TYPE_CHECKING:
    from shapframe.algorithms.controlled.sampler import Integrand
    from shapframe.algorithms.controlled.walkers import Walker

_SQUARED_ERROR_SHARE = 0.34
"""Of `tol`. Squared errors are mostly averaged over rows, whose values then nearly cancel, while
their errors, which come from the same draws, do not."""


class LossSolver(Solver):
    """Each term of the loss has a solver, which explains the rows that give it a weight.

    Where that would be the compiled sampler, one solver walks each row's own loss instead.
    """

    def __init__(self, problem: Problem, solver_for: Callable[[Problem], Solver]) -> None:
        super().__init__(problem)
        self.loss = Loss(problem)
        terms = map(solver_for, self.loss.terms())
        first = next(terms)
        self.whole = CompiledLossSolver(self.loss) if isinstance(first, CompiledSolver) else None
        self.solvers = [self.whole] if self.whole else [first, *terms]
        first = min(self.solvers, key=lambda solver: solver.exact)
        self.algorithm, self.exact = first.algorithm, first.exact
        self.conditioner, self.uses_replica = first.conditioner, first.uses_replica
        self.chunk = min(solver.chunk for solver in self.solvers)

    @property
    def model_rows(self) -> float:
        return self.solvers[0].model_rows

    def warning(self, frame: pd.DataFrame) -> str:
        return self.solvers[0].warning(frame)

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        if self.whole:
            return self.whole(frame, advance)
        weights, constant = self.loss.weights(frame)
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


class CompiledLossSolver(CompiledSolver):
    """Rows of every class share the trees and the walks, so the cost is linear in the classes."""

    def __init__(self, loss: Loss) -> None:
        self.loss = loss
        game = game_of(loss.problem_of(loss.predictions))
        assert isinstance(game, InterventionalGame)
        super().__init__(game)

    def stratified(self) -> Floats:
        return self.of_references if self.loss.classes is None else log_loss(self.of_references)

    def enumerator(self, budget: int) -> Solver:
        return LossSolver(self.loss.problem.with_options(budget=budget), Enumerator.create)

    def integrand(self, batch: Batch) -> "Integrand":
        integrand = self._integrand(batch)
        if self.loss.classes is None:
            integrand.tol_share = _SQUARED_ERROR_SHARE
        return integrand

    def _integrand(self, batch: Batch) -> "Integrand":
        from shapframe.algorithms.controlled.integrands import Linked, SquaredError

        weights, constant = self.loss.weights(batch.frame)
        scores = self.scores(self.walkers, batch)
        if self.loss.classes is not None:
            labels = weights.argmax(axis=0)
            rounding = 1e-12 + sum(walker.rounding for walker in self.walkers)

            def log_losses(path: Floats, rows: Ints, fast: bool) -> Floats:
                probabilities = self.link(path, fast)[..., np.arange(len(rows)), labels[rows], None]
                if fast and self.is_affine:  # Rounded leaves must not lift a probability of 0.
                    probabilities[probabilities <= rounding] = 0
                return log_loss(probabilities)

            return Linked(scores, log_losses, self.strata, self.base[labels].T)

        def squared_errors(path: Floats, rows: Ints, fast: bool) -> Floats:
            return (self.link(path, fast) - targets[rows, None]) ** 2

        # The predictions are centred on the background's, but for the library's rounding.
        targets, references = weights[1] / -2, self.of_references[:, 0]
        means = self.game.weights @ np.column_stack([references**2, references])
        base = (weighted_sum(means, weights) + constant)[None]
        if self.game.is_sample or not (self.is_affine and scores.is_exact.all()):
            return Linked(scores, squared_errors, self.strata, base)
        # The mean over references of f(b) times the values against b is found from a background
        # that is weighted by f(b), raised until it is positive.
        predicted, (walkers, lowest, mass) = self.link(scores.of_rows.T)[:, 0], self._tilted
        values = scores.exact * (predicted - 2 * targets + lowest)
        values += mass * self.scores(walkers, batch).exact
        known, prediction = weighted_sum(self.slopes.T, values), (predicted - targets)[None] ** 2
        return SquaredError(scores, self.slopes, known, prediction, base)

    @cached_property
    def _tilted(self) -> tuple[list["Walker"], float, float]:
        """Walkers against references weighted by f(b) − c, then c, and the weights' sum."""
        predicted = self.of_references[:, 0]
        lowest = predicted.min() - (np.ptp(predicted) or 1.0)
        weights = self.game.weights * (predicted - lowest)
        return self.walkers_against(weights / weights.sum()), lowest, weights.sum()
