"""What follows from the linearity of Shapley values: a linear model's, and those of a sum."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.algorithms.value_function import Attribution
from shapframe.core.columns import CHECKED_ROWS
from shapframe.core.heads import Affine
from shapframe.errors import ModelMismatchError
from shapframe.games.marginals import MARGINAL, encoded_samples
from shapframe.games.problem import CHUNK_VALUES, Problem
from shapframe.models.composition import Composition
from shapframe.models.expressions import Linear
from shapframe.models.output import ModelOutput
from shapframe.runtime.progress import ProgressCallback, part_of
from shapframe.runtime.sums import weighted_sum
from shapframe.solvers.solver import Batch, LeafSolver, Solver, UnsupportedError


class LinearSolver(LeafSolver[Linear]):
    """Each coefficient times its feature's distance from the mean."""

    algorithm, leaf_kind = "linear", Linear
    methods = ("interventional", "path_dependent", *MARGINAL)

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        if not len(problem.background):  # Among path-dependent values, only an offset has one.
            raise UnsupportedError(self.refusal())
        outputs = problem.model_output.positions
        self.linear = Linear(self.leaf.coefficients[:, outputs], self.leaf.intercept[outputs])
        self.mean = self._finite(Batch.of(problem, problem.background)) @ problem.weights[:, None]
        if problem.options.method == "uniform":
            factors, samples = encoded_samples(problem)
            for matrix, weights, served in samples:
                features = np.isin(factors, served)
                self.mean[features, 0] = matrix[features] @ weights
        self.chunk = max(1, CHUNK_VALUES // (len(self.mean) * len(outputs)))

    def refusal(self) -> str:
        return (
            "algorithm='linear' needs a linear model on scale='raw', a background, and not "
            "method='conditional'."
        )

    def _finite(self, batch: Batch) -> Floats:
        if len(unusable := np.flatnonzero(~np.isfinite(batch.matrix).all(axis=0))):
            # The model's own error says what it cannot take.
            self.problem.model_output.predict(batch.frame.iloc[unusable])
        return batch.matrix

    def of_batch(self, batch: Batch, advance: ProgressCallback) -> Attribution:
        return self.of_matrix(self._finite(batch), advance)

    def of_matrix(self, matrix: Floats, advance: ProgressCallback) -> Attribution:
        players = self.problem.feature_players
        values = np.zeros((len(self.linear.intercept), len(self.problem.players), matrix.shape[1]))
        for player in np.unique(players):
            features = players == player
            values[:, player] += weighted_sum(
                self.linear.coefficients[features], matrix[features] - self.mean[features]
            )
        advance(1)
        base, prediction = self.linear.predict(self.mean).T, self.linear.predict(matrix).T
        return self.problem.mirror(Attribution(values, base, prediction))


def splits_into_members(problem: Problem) -> bool:
    """Whether each member should take its own algorithm."""
    output, options = problem.model_output, problem.options
    wanted = options.algorithm in ("auto", "tree") and options.method != "conditional"
    return wanted and isinstance(output.model.structure, Composition) and not output.linked


class SumSolver(Solver):
    """Gives each member of a sum its own solver, and records the algorithm of the least exact."""

    def __init__(self, problem: Problem, solver_for: Callable[[Problem], Solver]) -> None:
        super().__init__(problem)
        output, terms = problem.model_output, problem.model_output.model.structure
        assert isinstance(terms, Composition)
        assert isinstance(terms.head, Affine)
        weights = terms.head.weights[:, output.positions]
        ends = np.cumsum([member.model.n_outputs for member in terms.members])
        self.intercept = terms.head.intercept[output.positions]
        self.solvers, self.weights = [], []
        for i, (member, matrix) in enumerate(
            zip(terms.members, np.split(weights, ends[:-1]), strict=True)
        ):
            # As a function of its inputs: only the outputs that the sum reads, and no mirror image.
            read = np.flatnonzero(matrix.any(axis=1)) if matrix.any() else np.zeros(1, np.int64)
            model = replace(member.model, classes=None, outputs=tuple(range(len(matrix))))
            inputs = [output.inputs[position] for position in member.positions]
            part = ModelOutput(model, inputs, "raw", read.tolist(), problem.background)
            # Members draw independently, so their variances add.
            options = replace(problem.options, algorithm="auto", seed=problem.options.seed + i)
            self.solvers.append(solver_for(replace(problem, model_output=part, options=options)))
            self.weights.append(matrix[read])
        ranked = sorted(
            self.solvers, key=lambda s: (s.exact, s.uses_replica, s.algorithm != "tree")
        )
        self.algorithm, self.exact = ranked[0].algorithm, ranked[0].exact
        if problem.options.algorithm not in ("auto", self.algorithm):
            raise ValueError(
                f"algorithm='tree' does not apply: a member of this {output.model.kind} takes "
                f"{self.algorithm!r}. Use algorithm='auto'."
            )
        self.uses_replica = output.model.replica is not None
        self.chunk = min(solver.chunk for solver in self.solvers)

    @property
    def model_rows(self) -> float:
        return max((s.model_rows for s in self.solvers if not s.uses_replica), default=1)

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        parts = [solver(frame, part_of(advance, 1 / len(self.solvers))) for solver in self.solvers]

        def total(arrays: list[Floats | None], power: int = 1) -> Floats:
            pairs = zip(arrays, self.weights, strict=True)
            terms = [weighted_sum(w**power, a**power) for a, w in pairs if a is not None]
            return sum(terms[1:], terms[0])

        summed = Attribution(
            total([part.values for part in parts]),
            total([part.base for part in parts]) + self.intercept[:, None],
            total([part.prediction for part in parts]) + self.intercept[:, None],
        )
        if not self.exact:
            settled = [part.converged for part in parts if part.converged is not None]
            stderr = np.sqrt(total([part.stderr for part in parts], power=2))
            summed = summed._replace(stderr=stderr, converged=np.all(settled, axis=0))
        summed = self.problem.mirror(summed)
        if not self.uses_replica:
            self._check(frame.iloc[:CHECKED_ROWS], summed)
        return summed

    def _check(self, rows: pd.DataFrame, summed: Attribution) -> None:
        """Without a replica, no guard has seen the formula."""
        output = self.problem.model_output
        direct = output.pick(output.direct(rows, linked=False)).T
        gap = np.abs(summed.prediction[:, : len(rows)] - direct).max()
        if not gap <= 1e-4 * (np.abs(direct).max() + np.abs(summed.base).max()):
            raise ModelMismatchError(
                f"The sum of this {output.model.kind}'s members misses its prediction by up to "
                f"{gap:.3g}. To explain it as a black box, pass a function such as "
                "`lambda rows: model.predict(rows)` in place of the model."
            )
