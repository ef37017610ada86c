"""Walks through a sum of radial basis functions."""

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.controlled.draws import Draws
from shapframe.algorithms.controlled.walkers import RowScores, Walker
from shapframe.algorithms.radial import RadialBasis
from shapframe.algorithms.radial.factors import LANES, Factors, tabulate
from shapframe.algorithms.radial.quadrature import Quadrature
from shapframe.runtime.jit import kernel
from shapframe.runtime.simd import broadcast, load, store, total

MOST_CONTROLLED = 1024
"""Against more references, the exact values would take longer than the draws that they spare."""


class RadialWalker(Walker):
    """On a walk, a basis function is the row's first factors times the reference's last ones."""

    fewest_draws, most_rows, most_draws = 32, 64, 64

    def __init__(
        self,
        leaf: RadialBasis,
        players: Ints,
        n_players: int,
        references: Floats,
        weights: Floats,
        n_jobs: int | None,
    ) -> None:
        self.leaf, self.n_players, self.n_jobs = leaf, n_players, n_jobs
        self.factors = leaf.factors(players, n_players)
        self.references = self.factors.points(references)
        self.of_references = leaf.predict(references, n_jobs).T
        self.exact = len(weights) <= MOST_CONTROLLED
        if self.exact:
            self.quadrature = Quadrature(self.factors, references, weights, n_jobs)

    def solve(self, matrix: Floats) -> RowScores:
        scores = self.leaf.predict(matrix, self.n_jobs).T
        shape = (len(scores), self.n_players, matrix.shape[1])
        return RowScores(
            self.quadrature(matrix)[0] if self.exact else np.zeros(shape), scores, matrix
        )

    def walk(self, encoded: Floats, draws: Draws, path: Floats) -> None:
        path[:] = self.leaf.intercept[:, None, None, None, None]
        rows, references = self.factors.points(encoded), self.references[draws.references]
        _add_walks(self.factors, rows, references, np.argsort(draws.ranks), path)


@kernel
def _add_walks(
    factors: Factors, rows: Floats, references: Floats, orders: Ints, path: Floats
) -> None:
    n_scores, n_players = len(path), orders.shape[1]
    of_rows, of_reference = np.empty((len(rows), n_players, LANES)), np.empty((n_players, LANES))
    remaining, order = np.empty((n_players + 1, LANES)), np.empty(n_players, dtype=np.int64)
    for block in range(len(factors.centres)):
        for row in range(len(rows)):
            tabulate(factors, block, rows[row], of_rows[row])
        for draw in range(len(references)):
            tabulate(factors, block, references[draw], of_reference)
            for backward, score in np.ndindex(2, n_scores):
                # What the reference's factors and the coefficient give after each step.
                product = load(factors.coefficients, (block, score, 0), LANES)
                store(remaining, (n_players, 0), product)
                for step in range(n_players - 1, -1, -1):
                    order[step] = orders[draw, n_players - 1 - step if backward else step]
                    product = product * load(of_reference, (order[step], 0), LANES)
                    store(remaining, (step, 0), product)
                start = total(product)
                for row in range(len(rows)):
                    path[score, draw, backward, 0, row] += start
                    product = broadcast(1.0, LANES)
                    for step in range(n_players):
                        product = product * load(of_rows, (row, order[step], 0), LANES)
                        terms = product * load(remaining, (step + 1, 0), LANES)
                        path[score, draw, backward, step + 1, row] += total(terms)
