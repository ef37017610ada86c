"""The closed form of a linear model: each coefficient times the distance from the mean."""

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.algorithms.value_function import Values
from shapframe.games.marginals import encoded_samples
from shapframe.games.problem import CHUNK_VALUES, Problem, Solver
from shapframe.models.model import Linear
from shapframe.runtime.progress import ProgressCallback


class LinearSolver(Solver):
    algorithm, uses_replica = "linear", True

    def __init__(self, problem: Problem, form: Linear) -> None:
        self.problem, outputs = problem, problem.model_output.positions
        self.form = Linear(form.coefficients[:, outputs], form.intercept[outputs])
        self.mean = self._encode(problem.background).mean(axis=1, keepdims=True)
        if problem.method == "uniform":
            factors, samples = encoded_samples(problem)
            for matrix, weights, served in samples:
                own = np.isin(factors, served)
                self.mean[own, 0] = matrix[own] @ weights
        self.chunk = max(1, CHUNK_VALUES // (len(self.mean) * len(outputs)))

    def _encode(self, frame: pd.DataFrame) -> Floats:
        matrix = self.problem.encode(frame)
        if len(unusable := np.flatnonzero(~np.isfinite(matrix).all(axis=0))):
            self.problem.model_output.predict(
                frame.iloc[unusable]
            )  # Its own error says what it cannot take.
        return matrix

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Values:
        matrix, players = self._encode(frame), self.problem.feature_players
        values = np.zeros((len(self.form.intercept), len(self.problem.players), len(frame)))
        for player in np.unique(players):
            own = players == player
            values[:, player] += self.form.coefficients[own].T @ (matrix[own] - self.mean[own])
        advance(1)
        base, prediction = self.form.predict(self.mean).T, self.form.predict(matrix).T
        return self.problem.mirror(Values(values, base, prediction))
