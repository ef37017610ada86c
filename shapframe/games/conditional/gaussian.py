"""Conditioning in a joint normal distribution, of the values or of their normal scores."""

from collections.abc import Callable

import numpy as np
from scipy import special

from shapframe._types import Bools, Floats, Ints
from shapframe.games.conditional import table as tables
from shapframe.games.conditional.table import Table, correlation, standardised

_RIDGE = 1e-8
"""Keeps collinear columns solvable."""


class Regression:
    """Moves absent columns by their regression on the present ones (Matheron's rule).

    A reference keeps its own residual, which for normal data is a draw from the conditional.
    """

    def __init__(self, matrix: Floats, n_observations: int) -> None:
        self.references, self.scale = matrix.T.copy(), tables.scales(matrix)
        correlations = correlation(matrix)
        linked = tables.blocks(tables.correlation_p_values(correlations, n_observations))
        self.correlation = np.where(linked, correlations, 0)

    def slopes(self, present: Bools) -> Floats:
        """(coalitions, present column, moved column). Equal coalitions share one fit."""
        packed = np.ascontiguousarray(np.packbits(present, axis=1))
        keys = packed.view(f"V{packed.shape[1]}")[:, 0]
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        known, eye = present[first, :, None], np.eye(present.shape[1])
        among_known = np.where(known & known.swapaxes(1, 2), self.correlation + _RIDGE * eye, eye)
        slopes = np.linalg.solve(among_known, known * self.correlation)
        return (slopes * self.scale / self.scale[:, None])[inverse]

    def mover(self, present: Bools, references: Ints) -> Callable[[Floats], Floats]:
        """From rows, (rows, columns), to the references moved to suit each: (n, rows, columns).

        A row's missing or infinite value says nothing about its other columns.
        """
        start, slopes = self.references[references, None], self.slopes(present)

        def move(rows: Floats) -> Floats:
            known = np.isfinite(rows)
            shifts = np.where(known, rows, 0) - start
            moved = start + shifts @ slopes
            for pattern in np.unique(known[~known.all(axis=1)], axis=0):
                alike = (known == pattern).all(axis=1)
                moved[:, alike] = start + shifts[:, alike] @ self.slopes(present & pattern)
            return moved

        return move


class Copula:
    """The same on normal scores, so that every value drawn is one that the background has."""

    def __init__(self, table: Table) -> None:
        self.table, self.regression = table, Regression(table.normal_scores(), table.n_observations)

    def donors(self, matrix: Floats, present: Bools, references: Ints) -> Callable[[Ints], Ints]:
        table, move = self.table, self.regression.mover(present, references)
        scores, starts = table.normal_scores(matrix).T, table.n_rows * np.arange(table.n_columns)

        def find(row_indices: Ints) -> Ints:
            ranks = (special.ndtr(move(scores[row_indices])) * table.n_rows).astype(np.int64)
            donors = table.order.take(np.minimum(ranks, table.n_rows - 1) + starts)
            return donors.transpose(2, 0, 1)

        return find


def is_normal(table: Table) -> bool:
    """Whether each column that varies lies close to its own normal scores."""
    gaps = (standardised(table.matrix) - table.normal_scores())[np.ptp(table.matrix, axis=1) > 0]
    return bool(((gaps**2).mean(axis=1) < 0.002 + 8 / table.n_observations).all())


def is_monotone(table: Table) -> bool:
    """Whether a copula leaves nothing to explain: no column foretells another's residual."""
    scores = table.normal_scores()
    precision = np.linalg.inv(correlation(scores) + 1e-3 * np.eye(table.n_columns))
    residuals = precision @ scores * (np.diag(precision) < 100)[:, None]  # A copy leaves none.
    for column, bins in enumerate(table.coarse):
        others = np.delete(residuals, column, axis=0)
        responses = standardised(np.vstack([others, np.abs(others)]))
        members = np.eye(bins.max() + 1)[bins]
        explained = ((responses @ members) ** 2 / members.sum(axis=0)).sum(axis=1)
        if (explained > 0.02 * table.n_rows + 4 * members.shape[1] * table.redundancy).any():
            return False
    return True
