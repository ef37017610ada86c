"""Exact values of kernel machines with a radial basis function."""

import numpy as np

from shapframe._types import Floats
from shapframe.algorithms.radial import RadialBasis
from shapframe.algorithms.value_function import Attribution
from shapframe.games.problem import CHUNK_VALUES, Problem
from shapframe.runtime.progress import ProgressCallback
from shapframe.solvers.solver import LeafSolver, widen


class QuadratureSolver(LeafSolver[RadialBasis]):
    """Gauss-Legendre quadrature, with as many points as a bound on each row's error asks for."""

    algorithm, leaf_kind, methods = "quadrature", RadialBasis, ("interventional",)

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        from shapframe.algorithms.radial.quadrature import Quadrature

        chosen = self.leaf.mixed(np.eye(self.leaf.n_outputs)[:, problem.model_output.positions])
        self.active, players = np.unique(problem.feature_players, return_inverse=True)
        self.intercept = chosen.intercept[:, None]
        self.quadrature = Quadrature(
            chosen.factors(players, len(self.active)),
            problem.encode(problem.background),
            problem.weights,
            problem.options.n_jobs,
        )
        self.chunk = int(np.clip(CHUNK_VALUES // (len(players) * chosen.n_outputs), 1, 1024))

    def refusal(self) -> str:
        return (
            "algorithm='quadrature' needs the margin of a model with an RBF kernel, on "
            "scale='raw', and method='interventional'. Use algorithm='auto'."
        )

    def of_matrix(self, matrix: Floats, advance: ProgressCallback) -> Attribution:
        values, sums = self.quadrature(matrix, advance)
        values = widen(values, self.active, len(self.problem.players))
        base = self.quadrature.base[:, None] + self.intercept
        return self.problem.mirror(Attribution(values, base, sums + self.intercept))
