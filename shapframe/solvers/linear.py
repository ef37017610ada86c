"""The closed form of a linear model: each coefficient times the distance from the mean."""

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.algorithms.value_function import Attribution
from shapframe.games.marginals import encoded_samples
from shapframe.games.problem import CHUNK_VALUES, Problem
from shapframe.models.model import Linear
from shapframe.runtime.progress import ProgressCallback
from shapframe.solvers.solver import Solver, UnsupportedError


class LinearSolver(Solver):
    algorithm, exact, uses_replica = "linear", True, True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        replica, outputs = problem.model_output.model.replica, problem.model_output.positions
        linear = replica.expression if replica and not problem.model_output.linked else None
        # Among path-dependent values, only an offset has a background.
        independent = problem.options.method != "conditional" and len(problem.background) > 0
        if not (isinstance(linear, Linear) and independent):
            raise UnsupportedError(
                "algorithm='linear' needs a linear model on scale='raw', a background, and not "
                "method='conditional'."
            )
        self.linear = Linear(linear.coefficients[:, outputs], linear.intercept[outputs])
        self.mean = self._encode(problem.background) @ problem.weights[:, None]
        if problem.options.method == "uniform":
            factors, samples = encoded_samples(problem)
            for matrix, weights, served in samples:
                features = np.isin(factors, served)
                self.mean[features, 0] = matrix[features] @ weights
        self.chunk = max(1, CHUNK_VALUES // (len(self.mean) * len(outputs)))

    def _encode(self, frame: pd.DataFrame) -> Floats:
        matrix = self.problem.encode(frame)
        if len(unusable := np.flatnonzero(~np.isfinite(matrix).all(axis=0))):
            # The model's own error says what it cannot take.
            self.problem.model_output.predict(frame.iloc[unusable])
        return matrix

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        return self.of_matrix(self._encode(frame), advance)

    def of_matrix(self, matrix: Floats, advance: ProgressCallback) -> Attribution:
        """The same, for finite rows that are already encoded."""
        players = self.problem.feature_players
        values = np.zeros((len(self.linear.intercept), len(self.problem.players), matrix.shape[1]))
        for player in np.unique(players):
            features = players == player
            values[:, player] += self.linear.coefficients[features].T @ (
                matrix[features] - self.mean[features]
            )
        advance(1)
        base, prediction = self.linear.predict(self.mean).T, self.linear.predict(matrix).T
        return self.problem.mirror(Attribution(values, base, prediction))
